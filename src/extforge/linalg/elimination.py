"""Gauss-Jordan elimination over F_2, with results that no block size can change.

Rows are taken in order, and a row's pivot is its last nonzero column. A row that depends on the
rows before it is never added to another, so preimages use only the first independent rows.
"""

from typing import NamedTuple

import numpy as np

from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.bits import ONE, add_bit, add_row, bit, padded_words
from extforge.linalg.simd import VECTOR_WORDS, leading_zeros, load, store

_TABLES = 4


class QuasiInverse(NamedTuple):
    """A section of a linear map: v in the image comes from Σ v[c]·rows[pivots[c]].

    `pivots[c]` is −1 where column c is no pivot; the others count up from 0.
    """

    pivots: Ints
    rows: Words
    source_dim: int


class Echelon(NamedTuple):
    """A reduced matrix: row i is [x·M | x] for a vector x whose last entry is at i.

    Later rows may have been added to those with a pivot. `pivots[i]` is −1 where x·M = 0.
    """

    rows: Words
    pivots: Ints
    target_dim: int

    @property
    def image_pivots(self) -> Ints:
        return self.pivots[self.pivots >= 0]

    def kernel_vectors(self, which: Ints) -> Words:
        return np.ascontiguousarray(self.rows[which, padded_words(self.target_dim) :])

    def homology(self, image_pivots: Ints) -> Words:
        """The first kernel vectors that are independent of an image with these pivots.

        The one that ends at a dependent row is zero at all the others. So it is independent of the
        image and of those before it exactly when nothing in the image ends at that row.
        """
        is_new = self.pivots < 0
        is_new[image_pivots] = False
        return self.kernel_vectors(np.flatnonzero(is_new))

    def quasi_inverse(self, more_rows: Words) -> QuasiInverse:
        """The section of the matrix that has `more_rows` below the rows of this one."""
        split, known = padded_words(self.target_dim), len(self.rows)
        source_dim = known + len(more_rows)
        added = np.zeros((len(more_rows), split + padded_words(source_dim)), np.uint64)
        added[:, :split] = more_rows
        _reduce_by(added, self.rows, self.pivots)
        added_pivots = _eliminate(added, split, known)
        pivots, rows = _section(self.rows, self.pivots, added, added_pivots, split, self.target_dim)
        return QuasiInverse(pivots, rows, source_dim)


def blank_matrix(source_dim: int, target_dim: int) -> Words:
    """A zero matrix, with room on its right for `echelon` to record the row operations."""
    return np.zeros((source_dim, padded_words(target_dim) + padded_words(source_dim)), np.uint64)


def echelon(matrix: Words, target_dim: int) -> Echelon:
    """Reduce, in place, a matrix that began as `blank_matrix`."""
    return Echelon(matrix, _eliminate(matrix, padded_words(target_dim), 0), target_dim)


@helper
def _last_column(row: Words, words: int) -> int:
    for word in range(words - 1, -1, -1):
        if row[word]:
            return 64 * word + 63 - leading_zeros(row[word])
    return -1


@helper
def _fill_block(
    rows: Words, split: int, start: int, pivots: Ints, block: Ints, columns: Ints
) -> tuple[int, int]:
    """Reduce rows from `start` against each other until `block` is full of pivot rows.

    Returns the number of pivots found and the first row that was not reached.
    """
    found = 0
    for at in range(start, len(rows)):
        row = rows[at]
        for i in range(found):
            if bit(row, columns[i]):
                add_row(row, rows[block[i]])
        pivot = pivots[at] = _last_column(row, split)
        if pivot >= 0:
            for i in range(found):
                if bit(rows[block[i]], pivot):
                    add_row(rows[block[i]], row)
            block[found], columns[found] = at, pivot
            found += 1
            if found == len(block):
                return found, at + 1
    return found, len(rows)


@helper
def _occupied_vectors(rows: Words, block: Ints, places: Ints) -> int:
    """List in `places` the vectors of a row at which some row of the block is not zero."""
    count = 0
    for at in range(0, rows.shape[1], VECTOR_WORDS):
        seen = np.uint64(0)
        for row in block:
            for word in range(VECTOR_WORDS):
                seen |= rows[row, at + word]
        places[count] = at
        count += seen != 0
    return count


@helper
def _tabulate(rows: Words, block: Ints, places: Ints, bits: int, tables: Words) -> None:
    """Table q holds every sum of the block's rows q·bits, q·bits + 1, …, at `places` only."""
    width = len(places) * VECTOR_WORDS
    for q in range(_TABLES):
        tables[(q << bits) * width : ((q << bits) + 1) * width] = 0
    for i in range(len(block)):
        row, first, half = rows[block[i]], (i // bits) << bits, 1 << (i % bits)
        for entry in range(first, first + half):
            for j in range(len(places)):
                at = entry * width + j * VECTOR_WORDS
                store(tables, at + half * width, load(tables, at) ^ load(row, places[j]))


@helper
def _clear_columns(row: Words, columns: Ints, places: Ints, bits: int, tables: Words) -> None:
    chosen = 0
    for i in range(len(columns)):
        chosen |= int(bit(row, columns[i])) << i
    if chosen == 0:
        return
    size, width = 1 << bits, len(places) * VECTOR_WORDS
    a = (chosen & (size - 1)) * width
    b = (size + (chosen >> bits & (size - 1))) * width
    c = (2 * size + (chosen >> 2 * bits & (size - 1))) * width
    d = (3 * size + (chosen >> 3 * bits)) * width
    for j in range(len(places)):
        at = j * VECTOR_WORDS
        total = load(tables, a + at) ^ load(tables, b + at) ^ load(tables, c + at)
        store(row, places[j], load(row, places[j]) ^ total ^ load(tables, d + at))


@kernel
def _eliminate(rows: Words, split: int, first_source: int) -> Ints:
    """Reduce the first `split` words of the rows, by the method of the four Russians.

    The words after them record the row operations, with row 0 as source `first_source`.
    """
    count, width = rows.shape
    for at in range(count):
        add_bit(rows[at], 64 * split + first_source + at, ONE)
    bits = min(8, max(2, 60 - leading_zeros(np.uint64(count))))
    pivots = np.empty(count, np.int64)
    block, columns = np.empty(_TABLES * bits, np.int64), np.empty(_TABLES * bits, np.int64)
    all_places = np.empty(width // VECTOR_WORDS + 1, np.int64)
    tables = np.empty((_TABLES << bits) * width, np.uint64)
    start = 0
    while start < count:
        found, end = _fill_block(rows, split, start, pivots, block, columns)
        places = all_places[: _occupied_vectors(rows, block[:found], all_places)]
        _tabulate(rows, block[:found], places, bits, tables)
        _clear_outside(rows, start, end, pivots, columns[:found], places, bits, tables)
        start = end
    return pivots


@helper
def _clear_outside(
    rows: Words,
    start: int,
    end: int,
    pivots: Ints,
    columns: Ints,
    places: Ints,
    bits: int,
    tables: Words,
) -> None:
    """Clear a block's pivot columns in the rows outside `start` … `end`."""
    lowest = 64 * rows.shape[1]
    for column in columns:
        lowest = min(lowest, column)
    for at in range(len(rows)):
        # A reduced row ends at its pivot.
        if at >= end or (at < start and pivots[at] > lowest):
            _clear_columns(rows[at], columns, places, bits, tables)


@kernel
def _reduce_by(vectors: Words, rows: Words, pivots: Ints) -> None:
    for i in range(len(vectors)):
        for at in range(len(rows)):
            if pivots[at] >= 0 and bit(vectors[i], pivots[at]):
                add_row(vectors[i], rows[at])


@kernel
def _section(
    old: Words, old_pivots: Ints, new: Words, new_pivots: Ints, split: int, target_dim: int
) -> tuple[Ints, Words]:
    """The pivot rows' right halves, by pivot, with the new pivots cleared from the old rows."""
    row_of_column = np.full(target_dim, -1, np.int64)
    for pivots in (old_pivots, new_pivots):
        for pivot in pivots:
            if pivot >= 0:
                row_of_column[pivot] = 0
    rank = 0
    for column in range(target_dim):
        if row_of_column[column] == 0:
            row_of_column[column] = rank
            rank += 1
    section = np.zeros((rank, new.shape[1] - split), np.uint64)
    for at in range(len(old)):
        if old_pivots[at] >= 0:
            row = section[row_of_column[old_pivots[at]]]
            add_row(row, old[at, split:])
            for i in range(len(new)):
                if new_pivots[i] >= 0 and bit(old[at], new_pivots[i]):
                    add_row(row, new[i, split:])
    for i in range(len(new)):
        if new_pivots[i] >= 0:
            add_row(section[row_of_column[new_pivots[i]]], new[i, split:])
    return row_of_column, section
