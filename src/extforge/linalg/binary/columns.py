"""This module does the elimination of `sparse` a few columns at a time, for a large matrix.

Only the entries of the reduced columns are kept, so memory is not quadratic. Adding such a column
takes about ten times as long as adding its bits would, so few columns may reduce to zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extforge.arrays import Indices, Ints, Words
from extforge.jit import helper, kernel, routine
from extforge.linalg.binary.bits import ONE, add_bit
from extforge.linalg.binary.sparse import SparseEchelon, append_entries, first_entry
from extforge.linalg.binary.substitution import Gaps, Steps, append_gap, most_fillers
from extforge.linalg.simd import VECTOR_WORDS, as_int, load, store, zero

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


@kernel
def _annihilate(lists: _Lists, x: Words) -> None:
    width = x.shape[1]
    for row in range(len(x) - 1, -1, -1):
        step = lists.steps[row]
        # Two vectors are a line of the cache.
        for word in range(0, width if step >= 0 else 0, 2 * VECTOR_WORDS):
            low, high, at = zero(), zero(), word
            for gap in lists.entries[lists.ends[step] : lists.ends[step + 1]]:
                at += as_int(gap) * width
                low, high = low ^ load(x, at), high ^ load(x, at + VECTOR_WORDS)
            store(x, row * width + word, low)
            store(x, row * width + word + VECTOR_WORDS, high)


class ColumnReduction:
    """This reduces at most so many columns, from the last. The others count as zero."""

    def __init__(self, most: int, height: int, width: int) -> None:
        self._numbers, self._width, self._done = np.empty(most, np.int64), width, 0
        none, heads = np.empty(0, np.uint16), np.empty((most, 2), np.uint32)
        self._lists = _Lists(np.full(height, -1), np.zeros(most + 1, np.int64), none, heads, none)

    def add(self, columns: Words, numbers: Ints) -> None:
        """Reduce, in place, columns whose numbers increase and are below those added so far."""
        entries, additions = _reduce(columns, self._done, self._lists)
        self._lists = self._lists._replace(entries=entries, additions=additions)
        self._numbers[self._done : self._done + len(numbers)] = numbers[::-1]
        self._done += len(numbers)

    def annihilate(self, functionals: Words) -> None:
        """Change some functionals at the pivot rows, so that they vanish on the columns so far.

        They are the bits of each row, which has a multiple of 512.
        """
        _annihilate(self._lists, functionals)

    def echelon(self) -> SparseEchelon:
        """Return the result, once all columns are added."""
        lists, done = self._lists, self._done
        solution = _back_substitution(lists._replace(ends=lists.ends[: done + 1]))
        pivots = np.append(self._numbers[:done], -1)[lists.steps]
        gaps = lists.additions[: lists.heads[done - 1, 1] if done else 0].copy()
        numbers, additions = self._numbers[:done][::-1].copy(), Steps(lists.heads[:done], gaps)
        return SparseEchelon(pivots, self._width, len(solution.heads), numbers, additions, solution)


def reduce_cleared(
    make: Callable[[Ints], Words], numbers: Ints, height: int, width: int
) -> SparseEchelon:
    """Reduce the columns with these increasing numbers, of which `make` gives any."""
    reduction, step = ColumnReduction(len(numbers), height, width), columns_at_a_time(height)
    for end in range(len(numbers), 0, -step):
        some = numbers[max(0, end - step) : end]
        reduction.add(make(some), some)
    return reduction.echelon()
