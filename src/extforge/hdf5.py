"""HDF5 files by the USQCD conventions. The names below are its public API."""

from extforge.formats.hdf5.archived import Archive
from extforge.formats.hdf5.boxes import Lattice
from extforge.formats.hdf5.reader import Reader, Reading
from extforge.formats.hdf5.writer import Writer

__all__ = ["Archive", "Lattice", "Reader", "Reading", "Writer"]
