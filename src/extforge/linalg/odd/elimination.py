"""This module is Gauss-Jordan elimination over F_p, by the rules of `field`.

Pivots are scaled to 1.
"""

import numpy as np

from extforge.arrays import Bytes, Ints
from extforge.jit import helper, kernel, routine
from extforge.linalg.odd.residues import LANES, add_row, padded, subtract_vector
from extforge.linalg.pivots import number_pivots

_LARGEST_TABLE = 256


@helper
def _cancel(row: Bytes, other: Bytes, pivot: int, prime: int) -> None:
    if row[pivot]:
        add_row(row, other, prime - row[pivot], prime)


@helper
def _fill_block(
    rows: Bytes, split: int, start: int, pivots: Ints, block: Ints, inverses: Ints
) -> tuple[int, int]:
    """Reduce rows from `start` against each other until `block` is full of pivot rows.

    Returns the number of pivots found and the first row that was not reached.
    """
    found, prime = 0, len(inverses)
    for at in range(start, len(rows)):
        row, pivot = rows[at], split - 1
        for other in block[:found]:
            _cancel(row, rows[other], pivots[other], prime)
        while pivot >= 0 and row[pivot] == 0:
            pivot -= 1
        pivots[at] = pivot
        if pivot >= 0:
            if row[pivot] != 1:
                add_row(row, row, inverses[row[pivot]] - 1, prime)
            for other in block[:found]:
                _cancel(rows[other], row, pivot, prime)
            block[found] = at
            found += 1
            if found == len(block):
                return found, at + 1
    return found, len(rows)


@helper
def _clear_ends(rows: Bytes, at: int, owners: Ints, inverses: Ints) -> int:
    """Add earlier rows to one until it ends at a new pivot, and return that, or −1."""
    row, prime = rows[at], len(inverses)
    for column in range(len(owners) - 1, -1, -1):
        if row[np.uint64(column)]:
            end = padded(column + 1)
            if owners[column] < 0:
                add_row(row, row[:end], inverses[row[column]] - 1, prime)
                owners[column] = at
                return column
            add_row(row, rows[owners[column], :end], prime - row[column], prime)
    return -1


@helper
def _tabulate(rows: Bytes, block: Ints, prime: int, table: Bytes) -> None:
    """Row Σ c_i·p^i of the table is Σ c_i·rows[block[i]]. Row 0 stays zero."""
    size = 1
    for row in block:
        for entry in range(size, size * prime):
            for at in range(table.shape[1]):
                table[entry, at] = table[entry - size, at]
            add_row(table[entry], rows[row], 1, prime)
        size *= prime


@helper
def _subtract(row: Bytes, other: Bytes, first: int, end: int, prime: int) -> None:
    for at in range(first, end, LANES):
        subtract_vector(row, at, other, at, prime)


@kernel
def eliminate(rows: Bytes, split: int, first_source: int, inverses: Ints) -> tuple[Ints, int]:
    """Reduce the first `split` bytes of the rows, a few pivots at a time from a table of sums.

    The bytes after them record the row operations, with row 0 as source `first_source`.
    Returns each row's pivot, and the rank.
    """
    count, prime = len(rows), len(inverses)
    for at in range(count):
        rows[at, split + first_source + at] = 1
    depth = 1
    while prime ** (depth + 1) <= min(_LARGEST_TABLE, count // 8):
        depth += 1
    pivots, whole_block = np.empty(count, np.int64), np.empty(depth, np.int64)
    table = np.zeros((prime**depth if depth > 1 else 0, rows.shape[1]), np.uint8)
    start = rank = 0
    while start < count:
        found, end = _fill_block(rows, split, start, pivots, whole_block, inverses)
        block, highest = whole_block[:found], 0
        for row in block:
            highest = max(highest, pivots[row])
        if depth > 1:
            _tabulate(rows, block, prime, table)
        for at in range(count):
            if start <= at < end:
                continue
            chosen = 0
            for row in block[::-1]:
                chosen = chosen * prime + rows[at, pivots[row]]
            if chosen and depth > 1:
                _subtract(rows[at], table[chosen], 0, highest + 1, prime)
                _subtract(rows[at], table[chosen], split, split + first_source + end, prime)
            elif chosen:
                used = rows[block[0], : split + padded(first_source + end)]
                add_row(rows[at], used, prime - chosen, prime)
        start, rank = end, rank + found
    return pivots, rank


@routine
def row_pivots(rows: Bytes, split: int, inverses: Ints) -> Ints:
    """Return just the pivots that `eliminate` finds, which takes far less. It spoils the rows."""
    pivots, owners = np.empty(len(rows), np.int64), np.full(split, -1, np.int64)
    for at in range(len(rows)):
        pivots[at] = _clear_ends(rows, at, owners, inverses)
    return pivots


@kernel
def section(
    old: Bytes, old_pivots: Ints, new: Bytes, split: int, target_dim: int, inverses: Ints
) -> tuple[Ints, Bytes]:
    """Eliminate new rows below reduced ones, and give the pivot rows' right halves, by pivot."""
    prime = len(inverses)
    for row in new:
        for at in range(len(old)):
            if old_pivots[at] >= 0:
                _cancel(row, old[at], old_pivots[at], prime)
    new_pivots, _ = eliminate(new, split, len(old), inverses)
    row_of_column = np.full(target_dim, -1, np.int64)
    rank = number_pivots(old_pivots, new_pivots, row_of_column)
    halves = np.zeros((rank, new.shape[1] - split), np.uint8)
    for at in range(len(old)):
        if old_pivots[at] >= 0:
            row = halves[row_of_column[old_pivots[at]]]
            add_row(row, old[at, split:], 1, prime)
            for i in range(len(new)):
                if new_pivots[i] >= 0 and old[at, new_pivots[i]]:
                    add_row(row, new[i, split:], prime - old[at, new_pivots[i]], prime)
    for i in range(len(new)):
        if new_pivots[i] >= 0:
            add_row(halves[row_of_column[new_pivots[i]]], new[i, split:], 1, prime)
    return row_of_column, halves
