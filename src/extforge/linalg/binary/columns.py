"""This module does the elimination of `sparse` a few columns at a time, for a large matrix.

Only the entries of the reduced columns are kept, so memory is not quadratic. Adding such a column
takes about ten times as long as adding its bits would, so this suits only a matrix that is cleared.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extforge.arrays import Indices, Ints, Words
from extforge.jit import helper, kernel, routine
from extforge.linalg.binary.bits import ONE, add_bit
from extforge.linalg.binary.sparse import SparseEchelon, append_entries, first_entry, sparse_echelon
from extforge.linalg.binary.substitution import Gaps, Steps, append_gap, most_fillers
from extforge.linalg.simd import as_int

_MOST_DENSE_BYTES = 1 << 22
_FEWEST_COLUMNS = 512


def columns_at_a_time(height: int) -> int:
    """Return how many columns to make at once: those that fit in the cache, but not too few."""
    return max(_FEWEST_COLUMNS, 8 * _MOST_DENSE_BYTES // (height + 1))


class _Lists(NamedTuple):
    """These are the columns that are reduced so far, and the additions that they took."""

    steps: Ints
    """By row, the step at which it became a pivot, or −1."""
    ends: Ints
    """Where the entries of each step begin, and then where the last one's end."""
    entries: Gaps
    heads: Indices
    additions: Gaps


@routine
def _with_room(gaps: Gaps, used: int, more: int) -> Gaps:
    if used + more <= len(gaps):
        return gaps
    grown = np.empty(2 * (used + more), np.uint16)
    for at in range(used):
        grown[at] = gaps[at]
    return grown


@helper
def _clear_pivots(column: Words, lists: _Lists, entries: Gaps, added: Ints) -> tuple[int, int]:
    """Add kept columns to one. Return its new pivot or −1, and how many are listed in `added`."""
    pivot, count = first_entry(column, 0), 0
    while pivot >= 0 and lists.steps[pivot] >= 0:
        add_bit(column, pivot, ONE)
        row, step = 0, lists.steps[pivot]
        for gap in entries[lists.ends[step] : lists.ends[step + 1]]:
            row += as_int(gap)
            add_bit(column, row, ONE)
        added[count], count = pivot, count + 1
        pivot = first_entry(column, pivot >> 6)
    return pivot, count


@kernel
def _reduce(columns: Words, done: int, lists: _Lists) -> tuple[Gaps, Gaps]:
    """Reduce the columns before the `done` last ones. Return the lists that may have grown."""
    entries, additions, heads, height = (
        lists.entries,
        lists.additions,
        lists.heads,
        len(lists.steps),
    )
    added, used = np.empty(height, np.int64), as_int(heads[done - 1, 1]) if done else 0
    for step in range(done, done + len(columns)):
        column, end = columns[done + len(columns) - 1 - step], lists.ends[step]
        pivot, count = _clear_pivots(column, lists, entries, added)
        additions = _with_room(additions, used, count + most_fillers(height))
        for i in range(count):
            used = append_gap(additions, used, added[i] - (added[i - 1] if i else 0))
        heads[step, 0], heads[step, 1] = pivot if pivot >= 0 else height + step, used
        if pivot >= 0:
            entries, lists.steps[pivot] = (
                _with_room(entries, end, height + most_fillers(height)),
                step,
            )
            end = append_entries(entries, end, 0, column, pivot, 0)
        lists.ends[step + 1] = end
    return entries, additions


@kernel
def _back_substitution(lists: _Lists) -> Steps:
    """Return the reduced columns as steps, from the last pivot row."""
    rows = np.nonzero(lists.steps >= 0)[0][::-1]
    heads, gaps, used = np.empty((len(rows), 2), np.uint32), np.empty(lists.ends[-1], np.uint16), 0
    for i, row in enumerate(rows):
        for gap in lists.entries[lists.ends[lists.steps[row]] : lists.ends[lists.steps[row] + 1]]:
            gaps[np.uint64(used)], used = gap, used + 1
        heads[i, 0], heads[i, 1] = row, used
    return Steps(heads, gaps)


class ColumnReduction:
    """This reduces the columns with these increasing numbers. The others count as zero."""

    def __init__(self, numbers: Ints, height: int, width: int) -> None:
        self._numbers, self._width, self._done = numbers, width, 0
        none, heads = np.empty(0, np.uint16), np.empty((len(numbers), 2), np.uint32)
        ends = np.zeros(len(numbers) + 1, np.int64)
        self._lists = _Lists(np.full(height, -1), ends, none, heads, none)

    def add(self, columns: Words) -> None:
        """Reduce, in place, the columns that come just before those added so far."""
        entries, additions = _reduce(columns, self._done, self._lists)
        self._lists = self._lists._replace(entries=entries, additions=additions)
        self._done += len(columns)

    def echelon(self) -> SparseEchelon:
        """Return the result, once all columns are added. There must be at least one."""
        lists, numbers, solution = self._lists, self._numbers, _back_substitution(self._lists)
        pivots = np.where(lists.steps >= 0, numbers[::-1][lists.steps], -1)
        additions = Steps(lists.heads, lists.additions[: lists.heads[-1, 1]].copy())
        return SparseEchelon(pivots, self._width, len(solution.heads), numbers, additions, solution)


def echelon_of_columns(
    make: Callable[[Ints], Words], numbers: Ints, height: int, width: int, is_cleared: bool
) -> SparseEchelon:
    """Reduce the columns with these increasing numbers, of which `make` gives any run.

    The matrix `is_cleared` if few of them depend on others.
    """
    step = columns_at_a_time(height)
    if len(numbers) <= step or not is_cleared:
        return sparse_echelon(make(numbers), numbers, height, width)
    reduction = ColumnReduction(numbers, height, width)
    for end in range(len(numbers), 0, -step):
        reduction.add(make(numbers[max(0, end - step) : end]))
    return reduction.echelon()
