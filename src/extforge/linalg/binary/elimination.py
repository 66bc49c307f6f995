"""This module is Gauss-Jordan elimination over F_2, by the rules of `field`."""

import numpy as np

from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.binary.bits import ONE, add_bit, add_row, bit
from extforge.linalg.pivots import number_pivots
from extforge.linalg.simd import VECTOR_WORDS, leading_zeros, load, store

_TABLES = 4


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
def eliminate(rows: Words, split: int, first_source: int) -> tuple[Ints, int]:
    """Reduce the first `split` words of the rows, by the method of the four Russians.

    The words after them record the row operations, with row 0 as source `first_source`.
    Returns each row's pivot, and the rank.
    """
    count, width = rows.shape
    for at in range(count):
        add_bit(rows[at], 64 * split + first_source + at, ONE)
    bits = min(8, max(2, 60 - leading_zeros(np.uint64(count))))
    pivots = np.empty(count, np.int64)
    block, columns = np.empty(_TABLES * bits, np.int64), np.empty(_TABLES * bits, np.int64)
    all_places = np.empty(width // VECTOR_WORDS + 1, np.int64)
    tables = np.empty((_TABLES << bits) * width, np.uint64)
    start = rank = 0
    while start < count:
        found, end = _fill_block(rows, split, start, pivots, block, columns)
        places = all_places[: _occupied_vectors(rows, block[:found], all_places)]
        _tabulate(rows, block[:found], places, bits, tables)
        _clear_outside(rows, start, end, pivots, columns[:found], places, bits, tables)
        start, rank = end, rank + found
    return pivots, rank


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
def reduce_by(vectors: Words, rows: Words, pivots: Ints) -> None:
    """Clear, in the vectors, the pivot columns of reduced rows."""
    for i in range(len(vectors)):
        for at in range(len(rows)):
            if pivots[at] >= 0 and bit(vectors[i], pivots[at]):
                add_row(vectors[i], rows[at])


@kernel
def section(
    old: Words, old_pivots: Ints, new: Words, new_pivots: Ints, split: int, target_dim: int
) -> tuple[Ints, Words]:
    """Return the pivot rows' right halves, by pivot, with new pivots cleared from old rows."""
    row_of_column = np.full(target_dim, -1, np.int64)
    rank = number_pivots(old_pivots, new_pivots, row_of_column)
    halves = np.zeros((rank, new.shape[1] - split), np.uint64)
    for at in range(len(old)):
        if old_pivots[at] >= 0:
            row = halves[row_of_column[old_pivots[at]]]
            add_row(row, old[at, split:])
            for i in range(len(new)):
                if new_pivots[i] >= 0 and bit(old[at], new_pivots[i]):
                    add_row(row, new[i, split:])
    for i in range(len(new)):
        if new_pivots[i] >= 0:
            add_row(halves[row_of_column[new_pivots[i]]], new[i, split:])
    return row_of_column, halves
