"""Reading and writing BPAT tensor files. The names below are public."""

from extforge.formats.bpat import read_bpat as read
from extforge.formats.bpat import version_of as version
from extforge.formats.bpat import write_bpat as write

__all__ = ["read", "version", "write"]
