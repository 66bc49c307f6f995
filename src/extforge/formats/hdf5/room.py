"""Claiming disk space ahead of the HDF5 library.

It writes its metadata late. If the disk is full by then, it ruins the file and crashes.
"""

import errno
import math
import os
from typing import BinaryIO

from extforge.formats.hdf5.kinds import Shape
from extforge.formats.hdf5.options import Options

_METADATA_BYTES = 1 << 17
_ALLOCATIONS = 16
"""These two bound what one call adds to the metadata, apart from an index of chunks."""
_USUAL_ISTORE_K = 32
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def data_room(site_bytes: int, extents: Shape, chunk: Shape | None, options: Options) -> int:
    if chunk is None:
        return site_bytes * math.prod(extents)
    count = math.prod(-(-a // b) for a, b in zip(extents, chunk, strict=True))
    index = 16 * (count + 2 * (options.istoreK or _USUAL_ISTORE_K)) * (len(extents) + 3)
    return count * (site_bytes * math.prod(chunk) + (options.alignment or 0)) + index


class Room:
    def __init__(self, file: BinaryIO, options: Options) -> None:
        self.file, self._claimed = file, 0
        self._spare = _METADATA_BYTES + _ALLOCATIONS * (options.alignment or 0)

    def claim(self, end: int, data_bytes: int = 0) -> None:
        """For one call, after the `end` of what the library has used."""
        needed = end + data_bytes + self._spare
        if needed <= self._claimed or not hasattr(os, "posix_fallocate"):
            return
        try:
            os.posix_fallocate(self.file.fileno(), end, needed + self._spare - end)
        except OSError as error:
            if error.errno in _NO_ROOM:
                self.file.truncate(max(end, self._claimed))
                raise
        self._claimed = needed + self._spare

    def release(self, end: int) -> None:
        self._claimed = 0
        self.file.truncate(end)
