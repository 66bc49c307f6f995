"""Reading and writing BPAT tensor files. The names below are public."""

from extforge.exchange.bpat.tensors import read_bpat as read
from extforge.exchange.bpat.tensors import version_of as version
from extforge.exchange.bpat.tensors import write_bpat as write

__all__ = ["read", "version", "write"]
