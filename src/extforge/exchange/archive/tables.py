"""Many records of 32-bit words in one group: numbered blocks of them, and an index.

An object for each record would take more time and space than most records do.
"""

from array import array
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from extforge.arrays import Indices
from extforge.errors import FormatError
from extforge.usqcd.kinds import Array

_BLOCK_WORDS = 1 << 18
"""A longer record is a block by itself."""
_CACHED_BLOCKS = 48


class IndexRow(NamedTuple):
    """Of an index. The record is `words` words of a block, from `offset` on."""

    n: int
    s: int
    idx: int
    count_: int
    length: int
    block: int
    offset: int
    words: int


class TableWriter:
    def __init__(self, group: str, write: Callable[[str, Array], None]) -> None:
        self._group, self._write = group, write
        self._index, self._waiting = array("q"), bytearray()
        self._blocks = 0

    def _close_block(self) -> None:
        if self._waiting:
            self._write(f"{self._group}/{self._blocks}", np.frombuffer(self._waiting, "<i4"))
            self._waiting, self._blocks = bytearray(), self._blocks + 1

    def add(
        self, n: int, s: int, data: bytes, idx: int = 0, shape: tuple[int, int] = (0, 0)
    ) -> None:
        words = len(data) // 4
        if len(self._waiting) // 4 + words > _BLOCK_WORDS:
            self._close_block()
        self._index.extend(
            IndexRow(n, s, idx, *shape, self._blocks, len(self._waiting) // 4, words)
        )
        self._waiting += data

    def close(self) -> None:
        """There is no empty vector, so a table with no records has no index."""
        self._close_block()
        if self._index:
            self._write(f"{self._group}/index", np.frombuffer(self._index, np.int64))


class Tables:
    """`read` gives a VectorInt, or None if the archive has none of that name."""

    def __init__(
        self, read: Callable[[str], Array | None], error: Callable[[str, str], FormatError]
    ) -> None:
        self._read, self._error = read, error
        self._small_block = lru_cache(_CACHED_BLOCKS)(read)
        self.places = lru_cache(4)(self._places)

    def rows(self, group: str) -> Iterator[IndexRow]:
        index = self._read(name := f"{group}/index")
        if index is None:
            return
        if len(index) % len(IndexRow._fields):
            raise self._error(name, f"it is not made of rows of {len(IndexRow._fields)} numbers")
        if (index := index.reshape(-1, len(IndexRow._fields)))[:, 1:].min() < 0:
            raise self._error(name, "it has a negative number that is not a stem")
        for row in index:
            yield IndexRow._make(row.tolist())

    def _places(self, group: str) -> dict[tuple[int, int, int], IndexRow]:
        places = {}
        for row in self.rows(group):
            if (place := (row.n, row.s, row.idx)) in places:
                raise self._error(f"{group}/index", f"it has (n, s, idx) = {place} twice")
            places[place] = row
        return places

    def words(self, group: str, row: IndexRow) -> Indices:
        if not row.words:
            return np.zeros(0, "<u4")
        read = self._read if row.words > _BLOCK_WORDS else self._small_block
        block = read(name := f"{group}/{row.block}")
        if block is None or row.offset + row.words > len(block):
            raise self._error(name, f"it lacks the record of (n, s) = ({row.n}, {row.s})")
        return block[row.offset : row.offset + row.words].astype("<u4")
