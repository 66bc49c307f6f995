"""HDF5 files by the USQCD conventions. The names below are its public API."""

from extforge.exchange.archive.reader import Archive
from extforge.usqcd.lattice import Lattice
from extforge.usqcd.reader import Reader, Reading
from extforge.usqcd.writer import Writer

__all__ = ["Archive", "Lattice", "Reader", "Reading", "Writer"]
