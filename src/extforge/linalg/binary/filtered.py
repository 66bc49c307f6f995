"""This module is elimination over F_2 for a matrix M that never raises a weight.

Its rows and columns have weights, and a row is zero in the columns of a higher weight than its own.
The entries between equal weights are M *modulo τ*, which is a direct sum over the weights. Those
blocks are eliminated one by one, and decide all pivots. The other entries matter only to cycles and
preimages, which must not raise a weight either. So for those, M is reduced once more in its pivot
columns, with rows and columns in order of weight.
"""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from extforge.arrays import Flags, Indices, Ints, Words
from extforge.jit import kernel
from extforge.linalg.binary.bits import ONE, add_bit, bit, padded_words
from extforge.linalg.binary.columns import columns_at_a_time
from extforge.linalg.binary.reduction import echelon_of_columns
from extforge.linalg.binary.sparse import SparseEchelon, SparseQuasiInverse, solve_for_units
from extforge.linalg.echelon import Echelon
from extforge.linalg.simd import as_int, count_ones, trailing_zeros

_FEWEST_ROWS = 2048
"""Smaller blocks are eliminated side by side, in one call."""


class _Entries(NamedTuple):
    """These are the nonzero entries of M, by column."""

    starts: Ints
    rows: Indices


@kernel
def _listed(columns: Words) -> tuple[Ints, Indices]:
    """Return the number of entries in each column, and all their rows."""
    sizes = np.zeros(len(columns), np.int64)
    for i in range(len(columns)):
        for word in range(columns.shape[1]):
            sizes[i] += count_ones(columns[i, word])
    rows, used = np.empty(sizes.sum(), np.uint32), 0
    for i in range(len(columns)):
        for word in range(columns.shape[1]):
            entries = columns[i, word]
            while entries:
                rows[np.uint64(used)] = 64 * word + trailing_zeros(entries)
                entries, used = entries & entries - ONE, used + 1
    return sizes, rows


@kernel
def _columns_modulo_tau(
    entries: _Entries, row_weights: Ints, column_weights: Ints, places: Ints, height: int,
    chosen: Ints,
) -> Words:  # fmt: skip
    """Return some columns with just the rows of their own weight, each row at its place."""
    columns = np.zeros((len(chosen), padded_words(height)), np.uint64)
    for i, number in enumerate(chosen):
        column, weight = columns[i], column_weights[number]
        for row in entries.rows[entries.starts[number] : entries.starts[number + 1]]:
            if row_weights[row] == weight:
                add_bit(column, places[row], ONE)
    return columns


@kernel
def _whole_columns(entries: _Entries, more_rows: Words, places: Indices, chosen: Ints) -> Words:
    """Return some columns of M with more rows below it, and then each row moved to its place."""
    columns = np.zeros((len(chosen), padded_words(len(places))), np.uint64)
    first = len(places) - len(more_rows)
    for i, number in enumerate(chosen):
        column = columns[i]
        for row in entries.rows[entries.starts[number] : entries.starts[number + 1]]:
            add_bit(column, as_int(places[row]), ONE)
        for more in range(len(more_rows)):
            add_bit(column, as_int(places[first + more]), bit(more_rows[more], number))
    return columns


@kernel
def _rows_modulo_tau(rows: Words, weights: Ints, column_weights: Ints, chosen: Ints) -> Words:
    """Return rows in some columns, with just their entries in those of their own weight."""
    kept = np.zeros((len(rows), padded_words(len(chosen))), np.uint64)
    for i in range(len(rows)):
        for at, number in enumerate(chosen):
            if column_weights[number] == weights[i]:
                add_bit(kept[i], at, bit(rows[i], number))
    return kept


def _by_weight(weights: Ints) -> Ints:
    # NumPy sorts short integers in linear time. The limits on a module keep these short.
    lowest = weights.min() if len(weights) else 0
    return np.argsort((weights - lowest).astype(np.uint16), kind="stable")


def _runs(weights: Ints) -> Iterator[tuple[int, int]]:
    """Cut sorted weights into runs that are not too short, and split no weight."""
    first = 0
    while first < len(weights):
        last = weights[min(len(weights), first + _FEWEST_ROWS) - 1]
        yield first, (first := int(np.searchsorted(weights, last, "right")))


def _eliminate(
    make: Callable[[Ints], Words], chosen: Ints, height: int, is_cleared: bool
) -> SparseEchelon:
    """Eliminate these columns, in this order. The result numbers them from 0."""
    numbers = np.arange(len(chosen))
    return echelon_of_columns(
        lambda some: make(chosen[some]), numbers, height, len(chosen), is_cleared
    )


class _Completed(NamedTuple):
    """This is M with its further rows, reduced in order of weight."""

    reduced: SparseEchelon
    columns: Ints
    places: Indices
    """This is where each row stands in that order."""
    rank: int
    """This is its rank modulo τ."""


class FilteredEchelon(Echelon):
    """This is such a matrix after elimination. Its pivots and its rank are those modulo τ.

    `make` gives the columns with some increasing numbers, and only the `wanted` ones are used. Call
    `complete` before asking for a cycle or the quasi-inverse. Threads may share it.
    """

    def __init__(
        self, make: Callable[[Ints], Words], wanted: Flags, row_weights: Ints,
        column_weights: Ints, is_cleared: bool,
    ) -> None:  # fmt: skip
        self._row_weights, self._column_weights = row_weights, column_weights
        self._completed: _Completed | None = None
        self._lock, numbers, height = threading.Lock(), np.flatnonzero(wanted), len(row_weights)
        step, starts = columns_at_a_time(height), np.zeros(len(wanted) + 1, np.int64)
        parts = [_listed(make(numbers[at : at + step])) for at in range(0, len(numbers) or 1, step)]
        starts[numbers + 1] = np.concatenate([sizes for sizes, _ in parts])
        self._entries = _Entries(starts.cumsum(), np.concatenate([rows for _, rows in parts]))
        self._columns = numbers[_by_weight(column_weights[numbers])]
        self._blocks: list[tuple[Ints, SparseEchelon]] | None = None if is_cleared else []
        """Unless it is cleared, these tell which further columns the further rows need."""
        pivots = self._pivots_modulo_tau(is_cleared)
        super().__init__(pivots, len(wanted), int(np.count_nonzero(pivots >= 0)))

    def _pivots_modulo_tau(self, is_cleared: bool) -> Ints:
        order, pivots = _by_weight(self._row_weights), np.full(len(self._row_weights), -1)
        weights, places = self._row_weights[order], np.empty_like(order)
        of_columns, done = self._column_weights[self._columns], 0
        for first, end in list(_runs(weights)) or [(0, 0)]:
            rows = order[first:end]
            places[rows] = np.arange(len(rows))
            last = (
                len(of_columns) if end == len(order) else np.searchsorted(of_columns, weights[end])
            )
            columns, done = self._columns[done:last], int(last)
            given = self._entries, self._row_weights, self._column_weights, places, len(rows)
            block = _eliminate(partial(_columns_modulo_tau, *given), columns, len(rows), is_cleared)
            pivots[rows[block.pivots >= 0]] = columns[block.image_pivots]
            if self._blocks is not None:
                self._blocks.append((columns, block))
        return pivots

    @property
    def nbytes(self) -> int:
        held = self.pivots.nbytes + self._row_weights.nbytes + self._column_weights.nbytes
        held += self._columns.nbytes + self._entries.starts.nbytes + self._entries.rows.nbytes
        blocks = [block for _, block in self._blocks or ()]
        blocks += [self._completed.reduced] if self._completed else []
        return held + sum(block.nbytes for block in blocks)

    def _pivot_columns(self, more_rows: Words, weights: Ints) -> Ints:
        """Return in order of weight the pivots modulo τ, with those of some further rows."""
        if self._blocks is None:
            return self._columns
        found = []
        for columns, block in self._blocks:
            rows = _rows_modulo_tau(more_rows, weights, self._column_weights, columns)
            inverse = block.quasi_inverse(rows)
            found.append(columns[inverse.places < inverse.source_dim])
        return np.concatenate(found)

    def complete(self, further: Callable[[], tuple[Words, Ints]]) -> None:
        """Put some `further` rows with their weights below M, unless that has been done."""
        with self._lock:
            if self._completed is None:
                more_rows, weights = further()
                order = _by_weight(of_rows := np.concatenate([self._row_weights, weights]))
                places = np.empty(len(order), np.uint32)
                places[order] = np.arange(len(order))
                columns = self._pivot_columns(more_rows, weights)
                make = partial(_whole_columns, self._entries, more_rows, places)
                reduced = _eliminate(make, columns, len(order), is_cleared=True)
                paired = of_rows[order[reduced.pivots >= 0]]
                rank = np.count_nonzero(
                    paired == self._column_weights[columns[reduced.image_pivots]]
                )
                self._completed, self._blocks = (
                    _Completed(reduced, columns, places, int(rank)),
                    None,
                )
                self._entries = _Entries(np.zeros(0, np.int64), np.zeros(0, np.uint32))

    @property
    def completed_rank(self) -> int:
        """This is the rank modulo τ of M with its further rows."""
        assert self._completed is not None
        return self._completed.rank

    def cycles(self, ends: Flags) -> Words:
        """Return the kernel vector that ends at each of these rows, in order of weight.

        It has entries for the further rows too.
        """
        if not ends.any():
            return np.zeros((0, padded_words(len(ends))), np.uint64)
        assert self._completed is not None
        reduced, _, places, _ = self._completed
        return solve_for_units(reduced.solution, places[: len(ends)][ends], len(places), places)

    def quasi_inverse(self) -> SparseQuasiInverse:
        """Return the quasi-inverse of M with its further rows."""
        assert self._completed is not None
        reduced, columns, order, _ = self._completed
        inverse = reduced.quasi_inverse(np.zeros((0, 0), np.uint64))
        places = np.full(self.target_dim, inverse.source_dim, np.uint32)
        places[columns] = inverse.places
        return SparseQuasiInverse(places, inverse.steps, inverse.source_dim, order)
