"""This module reads and writes HDF5 files by the USQCD conventions, and reads archives of stores.

`Writer` and `Reader` move single objects, a `Lattice` splits one among MPI ranks, and `Archive`
reads what `extforge export` writes. Each has an example in its `help`.
"""

from extforge.exchange.archive.reader import Archive
from extforge.usqcd.lattice import Lattice
from extforge.usqcd.reader import Reader, Reading
from extforge.usqcd.writer import Writer

__all__ = ["Archive", "Lattice", "Reader", "Reading", "Writer"]
