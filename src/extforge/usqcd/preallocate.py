"""This module claims disk space ahead of the HDF5 library.

The library writes its metadata late. If the disk is full by then, it ruins the file and crashes.
A collective write that meets a full disk never returns.
"""

import ctypes
import errno
import math
import os
from typing import BinaryIO

from extforge.usqcd.kinds import Shape
from extforge.usqcd.options import Hdf5Options

_METADATA_BYTES = 1 << 17
_ALLOCATIONS = 16
"""These two bound what one call adds to the metadata, apart from an index of chunks."""
_USUAL_METADATA_BYTES = 1 << 12
_LIBC = ctypes.CDLL(None, use_errno=True)
_USUAL_ISTORE_K = 32
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def dataset_bytes(
    site_bytes: int, extents: Shape, chunk: Shape | None, options: Hdf5Options
) -> int:
    """Return a bound on the bytes that a dataset takes, with its padding and chunk index."""
    if chunk is None:
        return site_bytes * math.prod(extents)
    count = math.prod(-(-a // b) for a, b in zip(extents, chunk, strict=True))
    index = 16 * (count + 2 * (options.istoreK or _USUAL_ISTORE_K)) * (len(extents) + 3)
    return count * (site_bytes * math.prod(chunk) + (options.alignment or 0)) + index


def _allocate(descriptor: int, start: int, length: int) -> None:
    """Reserve blocks if the system can. `os.posix_fallocate` would otherwise write to each one."""
    fallocate = getattr(_LIBC, "fallocate64", None)
    failed = fallocate and fallocate(descriptor, 0, ctypes.c_int64(start), ctypes.c_int64(length))
    if failed and (number := ctypes.get_errno()) in _NO_ROOM:
        raise OSError(number, os.strerror(number))


class Preallocator:
    """A preallocator keeps blocks reserved past `Output.end`, or past an estimate of that."""

    def __init__(self, file: BinaryIO, options: Hdf5Options) -> None:
        self.file, self._padding = file, options.alignment or 0
        self._claimed = self._likely_end = file.seek(0, os.SEEK_END)

    def claim(self, end: int | None, data_bytes: int = 0) -> None:
        """Reserve space for the data and the metadata of one call, or raise `OSError`."""
        start = self._likely_end if end is None else end
        spare = _METADATA_BYTES + _ALLOCATIONS * self._padding
        if start + data_bytes + spare > self._claimed:
            size = self.file.seek(0, os.SEEK_END)
            try:
                _allocate(self.file.fileno(), start, data_bytes + 2 * spare)
            except OSError:
                self.file.truncate(size)
                raise
            self._claimed = start + data_bytes + 2 * spare
        self._likely_end = start + data_bytes + _USUAL_METADATA_BYTES + 2 * self._padding

    def release(self, end: int | None) -> None:
        """Give back the unused space after a flush. With MPI-IO, the flush has done that."""
        if end is not None:
            self.file.truncate(end)
        self._claimed = self._likely_end = self.file.seek(0, os.SEEK_END)
