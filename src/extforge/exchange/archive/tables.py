"""This module keeps many records of 32-bit words as a table: numbered blocks, and an index.

An object for each record would take more time and space than most records do.
"""

from array import array
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from extforge.arrays import Indices
from extforge.degrees import Bidegree
from extforge.errors import FormatError
from extforge.usqcd.kinds import Array

_BLOCK_WORDS = 1 << 18
"""A longer record is a block by itself."""
_CACHED_BLOCKS = 48


class IndexRow(NamedTuple):
    """A row of the index says that a record is `words` words of a block, from `offset` on."""

    n: int
    s: int
    idx: int
    count_: int
    length: int
    block: int
    offset: int
    words: int


class TableWriter:
    """A table writer gathers the records of one group into blocks, and writes each when full."""

    def __init__(self, group: str, write: Callable[[str, Array], None]) -> None:
        self._group, self._write = group, write
        self._index, self._waiting = array("q"), bytearray()
        self._blocks = 0

    def _close_block(self) -> None:
        if self._waiting:
            self._write(f"{self._group}/{self._blocks}", np.frombuffer(self._waiting, "<i4"))
            self._waiting, self._blocks = bytearray(), self._blocks + 1

    def add(self, at: Bidegree, data: bytes, idx: int = 0, shape: tuple[int, int] = (0, 0)) -> None:
        """Append a record. `shape` is the number and the length of its vectors, if it has any."""
        words = len(data) // 4
        if len(self._waiting) // 4 + words > _BLOCK_WORDS:
            self._close_block()
        offset = len(self._waiting) // 4
        self._index.extend(IndexRow(at.n, at.s, idx, *shape, self._blocks, offset, words))
        self._waiting += data

    def close(self) -> None:
        """Write the last block and the index. An empty table has none, as no vector is empty."""
        self._close_block()
        if self._index:
            self._write(f"{self._group}/index", np.frombuffer(self._index, np.int64))


class Tables:
    """An archive's tables come from `read`, which gives a VectorInt, or None if it is absent."""

    def __init__(
        self, read: Callable[[str], Array | None], error: Callable[[str, str], FormatError]
    ) -> None:
        self._read, self._error = read, error
        self._small_block = lru_cache(_CACHED_BLOCKS)(read)
        self.places = lru_cache(4)(self._places)

    def rows(self, group: str) -> Iterator[IndexRow]:
        """Yield the rows of a table's index."""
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
        """Return the words of the record that a row names."""
        if not row.words:
            return np.zeros(0, "<u4")
        read = self._read if row.words > _BLOCK_WORDS else self._small_block
        block = read(name := f"{group}/{row.block}")
        if block is None or row.offset + row.words > len(block):
            raise self._error(name, f"it lacks the record of (n, s) = ({row.n}, {row.s})")
        return block[row.offset : row.offset + row.words].astype("<u4")
