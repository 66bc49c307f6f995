"""This module reads and writes BPAT files, which are lists of dense, unnamed tensors of floats.

Example:
    >>> from extforge import bpat
    >>> bpat.write("model.bpat", [[1, 2], [[3.5]]])
    >>> bpat.version("model.bpat"), [tensor.shape for tensor in bpat.read("model.bpat")]
    ('v1', [(2,), (1, 1)])
"""

from extforge.exchange.bpat.tensors import read, version, write

__all__ = ["read", "version", "write"]
