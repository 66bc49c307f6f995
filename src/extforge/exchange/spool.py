"""This module keeps payloads in a file, so that they need not fit in memory."""

import os
from collections.abc import Iterator, MutableMapping
from typing import IO, TypeVar

Key = TypeVar("Key")


class Spool(MutableMapping[Key, bytes]):
    """A spool is a dict whose values lie in a file. It only appends, so several can share one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._extents: dict[Key, tuple[int, int]] = {}

    def __setitem__(self, key: Key, payload: bytes) -> None:
        self._extents[key] = self._file.seek(0, os.SEEK_END), len(payload)
        self._file.write(payload)

    def __getitem__(self, key: Key) -> bytes:
        offset, length = self._extents[key]
        self._file.seek(offset)
        return self._file.read(length)

    def __delitem__(self, key: Key) -> None:
        del self._extents[key]

    def __contains__(self, key: object) -> bool:
        return key in self._extents

    def __iter__(self) -> Iterator[Key]:
        return iter(self._extents)

    def __len__(self) -> int:
        return len(self._extents)
