"""This module is elimination over F_2 for a sparse matrix M that is nearly triangular.

It reduces M's columns, from the last to the first, with the first nonzero row as pivot. That pairs
the same rows and columns as the rules of `field` do, since either pairing is fixed by the ranks of
M's upper right corners (de Silva, Morozov and Vejdemo-Johansson, "Dualities in persistent
(co)homology"). Columns that reduce to zero are nearly all the cost, so leave out those that are
known to.

With R = M·V the reduced columns, x·M = v becomes x·R = v·V. Both v·V and then x are found by
substitution, in one array that has a place for each row: a column's entry is put at its pivot.
"""

from dataclasses import dataclass

import numpy as np

from extforge.arrays import Flags, Indices, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.binary.bits import ONE, add_bit, add_row, bit, padded_words, transpose_into
from extforge.linalg.binary.substitution import (
    Gaps,
    Steps,
    append_gap,
    first_gap,
    most_fillers,
    substitute,
)
from extforge.linalg.echelon import DenseQuasiInverse, Echelon, QuasiInverse
from extforge.linalg.simd import VECTOR_WORDS, as_int, count_ones, trailing_zeros

_LANES_AT_A_TIME = 64 * VECTOR_WORDS
_SAME_ORDER: Indices = np.zeros(0, np.uint32)


@helper
def first_entry(row: Words, word: int) -> int:
    """Return the place of the first nonzero entry from this word on, or −1."""
    while word < len(row):
        if row[np.uint64(word)]:
            return 64 * word + trailing_zeros(row[np.uint64(word)])
        word += 1
    return -1


@helper
def append_entries(gaps: Gaps, used: int, last: int, row: Words, pivot: int, offset: int) -> int:
    """Append a row's entries after `pivot`, moved by `offset`, to a step whose last j is given."""
    for word in range(max(0, pivot) >> 6, len(row)):
        entries = row[np.uint64(word)]
        while entries:
            at, entries = 64 * word + trailing_zeros(entries), entries & entries - ONE
            if at > pivot:
                used, last = append_gap(gaps, used, offset + at - last), offset + at
    return used


@helper
def _clear_pivots(columns: Words, at: int, owners: Ints, added: Ints) -> tuple[int, int]:
    """Add later columns to one until it has a new pivot, or is zero.

    Return that pivot or −1, and how many pivots were cleared, which are listed in `added`.
    """
    column, count = columns[at], 0
    pivot = first_entry(column, 0)
    while pivot >= 0 and owners[pivot] >= 0:
        word = pivot >> 6 & -VECTOR_WORDS
        add_row(column[word:], columns[owners[pivot], word:])
        added[count], count = pivot, count + 1
        pivot = first_entry(column, pivot >> 6)
    if pivot >= 0:
        owners[pivot] = at
    return pivot, count


@kernel
def reduce_columns(columns: Words, height: int) -> tuple[Ints, Steps]:
    """Reduce columns in place. Return the column that each row is the pivot of, or −1, and V.

    V has a step for each column, from the last. One with no pivot has a place past the rows.
    """
    owners, added = np.full(height, -1, np.int64), np.empty(height, np.int64)
    heads, gaps, used = np.empty((len(columns), 2), np.uint32), np.empty(0, np.uint16), 0
    for step in range(len(columns)):
        pivot, count = _clear_pivots(columns, len(columns) - 1 - step, owners, added)
        if used + count + most_fillers(height) > len(gaps):
            old, gaps = gaps, np.empty(2 * (used + count + most_fillers(height)), np.uint16)
            for i in range(used):
                gaps[i] = old[i]
        for i in range(count):
            used = append_gap(gaps, used, added[i] - (added[i - 1] if i else 0))
        heads[step, 0], heads[step, 1] = pivot if pivot >= 0 else height + step, used
    return owners, Steps(heads, gaps[:used].copy())


@kernel
def _back_substitution(columns: Words, owners: Ints) -> Steps:
    """Return the steps that solve x·R = w, from the reduced columns: one for each pivot row."""
    rank = room = used = step = 0
    for row in range(len(owners)):
        if owners[row] >= 0:
            rank, room = rank + 1, room + most_fillers(len(owners))
            for word in columns[owners[row], row >> 6 :]:
                room += count_ones(word)
    heads, gaps = np.empty((rank, 2), np.uint32), np.empty(room, np.uint16)
    for row in range(len(owners) - 1, -1, -1):
        if owners[row] >= 0:
            used = append_entries(gaps, used, 0, columns[owners[row]], row, 0)
            heads[step, 0], heads[step, 1], step = row, used, step + 1
    return Steps(heads, gaps[:used])


@helper
def _append_kept(gaps: Gaps, used: int, old: Steps, step: int, kept: Ints) -> tuple[int, int]:
    """Append the terms j of a step at which kept[j] ≥ 0. Return the gaps used, and the last j."""
    at = last = 0
    for gap in old.gaps[first_gap(old, step) : first_gap(old, step + 1)]:
        at += as_int(gap)
        # Half are kept, at random, so it is written anyway in place of a branch.
        after, is_kept = append_gap(gaps, used, at - last), kept[np.uint64(at)] >= 0
        used, last = (after, at) if is_kept else (used, last)
    return used, last


@helper
def _end_step(heads: Indices, count: int, target: int, used: int) -> int:
    """Close a step unless it is empty, and return the number of steps."""
    heads[count, 0], heads[count, 1] = target, used
    return count + int(used > (heads[count - 1, 1] if count else 0))


@kernel
def _complete(
    pivots: Ints, numbers: Ints, additions: Steps, solution: Steps, more_rows: Words, width: int
) -> tuple[Indices, Steps]:
    """Go on with the reduction when more rows are put below M, and keep what preimages need.

    Return the pivot row of each of M's `width` columns, or the number of rows if it has none, and
    the steps from v to x.
    """
    height, more, count = len(pivots), len(more_rows), len(numbers)
    # The new rows' part of each reduced column, in the place that V gives it.
    below = np.zeros((height + count, padded_words(more)), np.uint64)
    for step in range(count):
        for i in range(more):
            entry = bit(more_rows[i], numbers[count - 1 - step])
            add_bit(below[additions.heads[step, 0]], i, entry)
    substitute(additions, below)

    places, rank = np.full(width, height + more, np.uint32), len(solution.heads) + more
    room = (
        len(additions.gaps) + len(solution.gaps) + 2 * rank * (more + most_fillers(height + more))
    )
    heads, gaps = (
        np.empty((2 * rank + 1, 2), np.uint32),
        np.empty(room + most_fillers(height) + 1, np.uint16),
    )
    owners, added = np.full(more, -1, np.int64), np.empty(more, np.int64)
    used = steps = 0
    for step in range(count):
        place, cleared = as_int(additions.heads[step, 0]), 0
        # Only a column that was zero can have its pivot in a new row.
        if place >= height:
            pivot, cleared = _clear_pivots(below, place, owners, added)
            if pivot < 0:
                continue
            place = height + pivot
        places[numbers[count - 1 - step]] = place
        used, last = _append_kept(gaps, used, additions, step, pivots)
        for row in added[:cleared]:
            used, last = append_gap(gaps, used, height + row - last), height + row
        steps = _end_step(heads, steps, place, used)
    # x stays zero at a dependent new row, so its terms do no harm.
    for row in range(more - 1, -1, -1):
        if owners[row] >= 0:
            used = append_entries(gaps, used, 0, below[owners[row]], row, height)
            steps = _end_step(heads, steps, height + row, used)
    for step in range(len(solution.heads)):
        row = as_int(solution.heads[step, 0])
        used, last = _append_kept(gaps, used, solution, step, pivots)
        used = append_entries(gaps, used, last, below[row], -1, height)
        steps = _end_step(heads, steps, row, used)
    return places, Steps(heads[:steps].copy(), gaps[:used].copy())


@kernel
def solve_for_units(steps: Steps, places: Indices, length: int, order: Indices) -> Words:
    """Return, as rows, what the steps make of the unit vector at each place.

    Entry i of a result is read at order[i], if an order is given.
    """
    rows = np.zeros((len(places), padded_words(length)), np.uint64)
    for first in range(0, len(places), _LANES_AT_A_TIME):
        numbers = np.arange(first, min(len(places), first + _LANES_AT_A_TIME))
        x = np.zeros((length, VECTOR_WORDS), np.uint64)
        for number in numbers:
            add_bit(x[places[number]], as_int(number - first), ONE)
        substitute(steps, x)
        transpose_into(x[order] if len(order) else x, numbers, rows)
    return rows


class SparseQuasiInverse(QuasiInverse):
    """To lift v, put each v[c] at x[places[c]], and take the steps.

    A column that is no pivot has the place `source_dim`, which nothing reads. If there is an
    `order`, entry i of the lift is at x[order[i]].
    """

    def __init__(
        self, places: Indices, steps: Steps, source_dim: int, order: Indices = _SAME_ORDER
    ) -> None:
        self.places, self.steps, self.source_dim, self.order = places, steps, source_dim, order
        self.rank = int(np.count_nonzero(places < source_dim))

    def dense(self) -> DenseQuasiInverse:
        is_pivot = self.places < self.source_dim
        rows = solve_for_units(self.steps, self.places[is_pivot], self.source_dim, self.order)
        pivots = np.where(is_pivot, np.cumsum(is_pivot) - 1, -1)
        return DenseQuasiInverse(pivots, rows, self.source_dim)

    @property
    def nbytes(self) -> int:
        return self.places.nbytes + self.steps.nbytes + self.order.nbytes


@dataclass(eq=False)
class SparseEchelon(Echelon):
    """This form keeps V and R as steps of substitution."""

    numbers: Ints
    """The columns of M that were reduced."""
    additions: Steps
    solution: Steps

    @property
    def nbytes(self) -> int:
        return sum(a.nbytes for a in (self.pivots, self.numbers, self.additions, self.solution))

    def cycles(self, ends: Flags) -> Words:
        places = ends.nonzero()[0].astype(np.uint32)
        return solve_for_units(self.solution, places, len(ends), _SAME_ORDER)

    def quasi_inverse(self, more_rows: Words) -> SparseQuasiInverse:
        """Return the quasi-inverse of the matrix that has `more_rows` below M."""
        places, steps = _complete(
            self.pivots, self.numbers, self.additions, self.solution, more_rows, self.target_dim
        )
        return SparseQuasiInverse(places, steps, len(self.pivots) + len(more_rows))


@kernel
def _eliminate(
    columns: Words, numbers: Ints, height: int
) -> tuple[Ints, Indices, Gaps, Indices, Gaps]:
    """Return the pivots, V and R. Most matrices are tiny, and plain arrays return fastest."""
    pivots, additions = reduce_columns(columns, height)
    solution = _back_substitution(columns, pivots)
    for row in range(height):
        if pivots[row] >= 0:
            pivots[row] = numbers[pivots[row]]
    return pivots, additions.heads, additions.gaps, solution.heads, solution.gaps


def sparse_echelon(columns: Words, numbers: Ints, height: int, width: int) -> SparseEchelon:
    """Reduce, in place, the columns with these increasing numbers. The others count as zero."""
    pivots, added, added_gaps, solved, solved_gaps = _eliminate(columns, numbers, height)
    additions, solution = Steps(added, added_gaps), Steps(solved, solved_gaps)
    return SparseEchelon(pivots, width, len(solved), numbers, additions, solution)
