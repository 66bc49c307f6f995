"""This module computes short maps in memory, a batch and a filtration at a time.

It follows the same recursions as the saved maps. A *row* is a filtration of the target, and degrees
are those in the target.
"""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from extforge.algebra.structure_constants import StructureConstants, structure_constants
from extforge.algebra.tabulated import (
    SparseMatrices,
    Tails,
    WordRows,
    add_images,
    add_matrix_products,
    last_entries,
    matrix_of,
    zero_rows,
)
from extforge.algebra.weights import element_weights
from extforge.arrays import Bytes, Ints
from extforge.linalg.field import echelon_of, field_of
from extforge.maps.base import Map, PairingRow, ResolutionView
from extforge.maps.cache import RecentlyUsed
from extforge.maps.short_plan import Batch, is_saved, last_short_stem, own_input
from extforge.resolution.regions import Region

KEPT_TAIL_BYTES = 1 << 28
_DEGREES_AT_A_TIME = 8

Needs = dict[Map, list[Region]]


def _window(values: Ints, first: int, length: int) -> Ints:
    """Return values[first : first + length], with zeros past either end."""
    if 0 <= first <= len(values) - length:
        return values[first : first + length]
    window, lead = np.zeros(length, np.int64), max(0, -first)
    inside = values[max(0, first) : max(0, first + length)]
    window[lead : lead + len(inside)] = inside
    return window


def _counts(resolution: ResolutionView, s: int, first_degree: int, length: int) -> Ints:
    return _window(resolution.counts(s), first_degree - resolution.bottom, length)


def _lengths(f: Map, regions: list[Region]) -> list[int]:
    """Return, for each row, the number of degrees in which a map is needed."""
    rows = range(max((region.max_s + 1 - f.shift.s for region in regions), default=0))
    stems = (max(region.last_stem(f.shift.s + row) for region in regions) for row in rows)
    return [max(0, stem - f.shift.n + 1) + row for row, stem in enumerate(stems)]


class _TailRow:
    """These are the tails of a saved map's values on one filtration, read when first needed."""

    def __init__(self, f: Map, s: int, top: int) -> None:
        """Coefficients above degree `top` are left out."""
        self._f, self._s, counts = f, s, f.source.counts(s)
        widths = np.convolve(f.target.counts(s - f.shift.s), f.target.dims[: top + 1])
        self._widths = _window(widths, -f.shift.t, len(counts))
        sizes = counts * self._widths
        self._starts, self._is_unread = np.cumsum(sizes) - sizes, sizes > 0
        self.entries = np.empty(sizes.sum(), np.uint8)

    def tails(self, first_degree: int, length: int) -> Tails:
        f, first = self._f, first_degree - self._f.source.bottom
        lowest = max(0, first)
        for at in (lowest + np.flatnonzero(self._is_unread[lowest : first + length])).tolist():
            rows = f.source.tails(f, self._s, f.source.bottom + at, int(self._widths[at])).ravel()
            self.entries[self._starts[at] : self._starts[at] + len(rows)] = rows
            self._is_unread[at] = False
        counts = _counts(f.target, self._s - f.shift.s, first_degree - f.shift.t, length)
        widths, starts = (_window(part, first, length) for part in (self._widths, self._starts))
        return Tails(counts, widths, starts, self.entries)


def _extended(old: SparseMatrices | None, matrices: Iterator[Bytes]) -> SparseMatrices:
    """Return sparse matrices with those of some more degrees."""
    start = np.zeros(1, np.int64)
    firsts, spans, entries = ([part] for part in old or (start, start, np.zeros((0, 2), np.uint32)))
    end = spans[0][-1]
    for matrix in matrices:
        rows, columns = np.divmod(np.flatnonzero(matrix.view(bool)), max(1, matrix.shape[1]))
        firsts.append(firsts[-1][-1:] + len(matrix))
        spans.append(end + np.searchsorted(rows, np.arange(1, len(matrix) + 1)))
        entries.append(np.column_stack([columns, matrix[rows, columns]]).astype(np.uint32))
        end += len(rows)
    return SparseMatrices(np.concatenate(firsts), np.concatenate(spans), np.concatenate(entries))


class ShortMaps:
    """This computes short maps into one resolution of F_p, and keeps what they share.

    Threads may share it.
    """

    def __init__(self, unit: ResolutionView, most_bytes: int = KEPT_TAIL_BYTES) -> None:
        self._unit, self._prime, self._lock = unit, unit.prime, threading.RLock()
        self._table: StructureConstants | None = None
        self._layouts: dict[int, tuple[Ints, Ints]] = {}
        self._matrices: dict[tuple[Map, int], SparseMatrices] = {}
        self._outer_values: dict[Map, tuple[list[int], list[WordRows]]] = {}
        self._tails = RecentlyUsed[tuple[Map, int, int], _TailRow](
            lambda row: row.entries.nbytes, most_bytes
        )

    def evict(self) -> None:
        """Drop what it has read of the sources."""
        self._tails.evict()

    def _rounded(self, top: int) -> int:
        most = last_short_stem(self._unit.module.profile) + 1
        return min(top + -top % _DEGREES_AT_A_TIME, most)

    def _table_through(self, top: int) -> StructureConstants:
        with self._lock:
            if self._table is None or len(self._table.dims) <= top:
                self._table = structure_constants(self._unit.module.profile, self._rounded(top))
            return self._table

    def _layout(self, row: int) -> tuple[Ints, Ints]:
        """Return the degree of each generator of a row, and the row's dimension in each degree."""
        if row not in self._layouts:
            counts = self._unit.counts(row)
            degrees = np.repeat(np.arange(len(counts)), counts)
            self._layouts[row] = degrees, np.convolve(counts, self._unit.dims)
        return self._layouts[row]

    def _kept(
        self, key: tuple[Map, int], length: int, new: Callable[[range], Iterator[Bytes]]
    ) -> SparseMatrices:
        """Return matrices for so many degrees. `new` makes those that are not there yet."""
        if (old := self._matrices.get(key)) is None or len(old.firsts) <= length:
            with self._lock:
                old = self._matrices.get(key)
                degrees = range(len(old.firsts) - 1 if old else 0, length)
                old = self._matrices[key] = _extended(old, new(degrees))
        return old

    def _matrix(self, f: Map, values: WordRows, row: int, t: int) -> Bytes:
        """Return the matrix of a map of the unit to itself, into degree t of a row."""
        unit, s, top = self._unit, row + f.shift.s, t + f.shift.t
        matrix = np.zeros((unit.dimension(s, top), unit.dimension(row, t)), np.uint8)
        if matrix.size:
            lower = np.flatnonzero(unit.counts(s)[: f.shift.t])
            first_row = int(unit.counts(s)[lower] @ unit.dims[top - lower])
            assert self._table is not None
            matrix_of(self._table, self._layout(row)[0], values, t, matrix, first_row)
        return matrix

    def _quasi_inverses(self, row: int, degrees: range) -> Iterator[Bytes]:
        """Yield the matrices that lift boundaries to a row."""
        unit, field = self._unit, field_of(self._prime)
        d = zero_rows(_counts(unit, row, 0, degrees.stop), self._layout(row - 1)[1])
        parts = (unit.values(unit.d, row, t).ravel() for t in np.flatnonzero(d.counts).tolist())
        d.words[:] = np.concatenate([np.zeros(0, np.uint8), *parts])
        for t in degrees:
            matrix = self._matrix(unit.d, d, row - 1, t)
            lifts = np.zeros(matrix.shape[::-1], np.uint8)
            if matrix.size:
                rows, columns = self._in_order(row, t), self._in_order(row - 1, t)
                matrix, no_more = matrix[rows][:, columns], field.zero_rows(0, matrix.shape[1])
                inverse = field.quasi_inverse(echelon_of(field, matrix), no_more)
                lifts[inverse.pivots >= 0] = field.entries(inverse.rows, len(matrix))
                if unit.module.is_motivic:
                    lifts[np.ix_(columns, rows)] = lifts.copy()
            yield lifts

    def _in_order(self, row: int, t: int) -> Any:
        """Index a row's basis in degree t by any weights, so that no lift raises a weight."""
        unit = self._unit
        if not unit.module.is_motivic:
            return slice(None)
        blocks = (
            np.add.outer(
                unit.generator_weights(row, u), element_weights(unit.module.profile, t - u)
            )
            for u in np.flatnonzero(unit.counts(row)[: t + 1]).tolist()
        )
        return np.argsort(np.concatenate([block.ravel() for block in blocks]), kind="stable")

    def _outer_matrices(self, f: Map, row: int, needed: Needs, degrees: range) -> Iterator[Bytes]:
        """Yield the matrices into a row of a map that a whole batch is composed with."""
        lengths, values = self._outer_values.get(f, ([], []))
        wanted = _lengths(f, needed.get(f, []))
        if wanted[row : row + 1] > lengths[row : row + 1]:
            lengths, values = self._outer_values[f] = (
                wanted,
                self._values([f], needed, lambda: None),
            )
        for t in degrees:
            yield self._matrix(f, values[row], row, t)

    def _seeded(self, maps: list[Map], counts: Ints) -> WordRows:
        values = zero_rows(counts, self._layout(0)[1])
        for lane, f in enumerate(maps if len(counts) else ()):
            for seed in f.seeds.values():
                values.words[: len(seed)] |= seed[:, 0].astype(np.uint64) << np.uint64(lane)
        return values

    def _values(self, maps: list[Map], needed: Needs, pause: Callable[[], None]) -> list[WordRows]:
        """Return the values of a batch in each row."""
        f, prime, found = maps[0], self._prime, list[WordRows]()
        lengths = _lengths(f, needed.get(f, []))
        table = self._table_through(max([0, *(n - row for row, n in enumerate(lengths))]))
        inputs = [
            found
            if own_input(term) is f
            else self._values([own_input(g.terms[i]) for g in maps], needed, pause)
            for i, term in enumerate(f.terms)
        ]
        for row, length in enumerate(lengths):
            pause()
            counts = _counts(f.source, f.shift.s + row, f.shift.t, length)
            if row == 0:
                found.append(self._seeded(maps, counts))
                continue
            (degrees, dims_below), (_, dims) = self._layout(row - 1), self._layout(row)
            boundaries, values = zero_rows(counts, dims_below), zero_rows(counts, dims)
            found.append(values)
            if not (len(boundaries.words) and len(values.words)):
                continue
            for (sign, outer, inner, _), own in zip(f.terms, inputs, strict=True):
                if not is_saved(inner):
                    new = partial(self._outer_matrices, outer, row - 1, needed)
                    matrices, z = (
                        self._kept((outer, row - 1), length, new),
                        own[row - 1 + outer.shift.s],
                    )
                    add_matrix_products(prime, matrices, z, outer.shift.t, sign % prime, boundaries)
                elif row <= len(own) and len(own[row - 1].words):
                    key = inner, f.shift.s + row, self._rounded(length - row)
                    tails = self._tails.get(key, partial(_TailRow, *key)).tails(f.shift.t, length)
                    add_images(table, degrees, own[row - 1], tails, sign % prime, boundaries)
            lifts = self._kept((self._unit.d, row), length, partial(self._quasi_inverses, row))
            add_matrix_products(prime, lifts, boundaries, 0, 1, values)
            if prime > 2:
                np.remainder(values.words, np.uint64(prime), out=values.words)
        return found

    def pairings(self, batch: Batch, pause: Callable[[], None]) -> list[PairingRow]:
        """Compute a batch, and return the coefficients of the generators in each row."""
        rows = enumerate(self._values(batch.maps, batch.needed, pause))
        ends = (last_entries(z, _counts(self._unit, row, 0, len(z.counts))) for row, z in rows)
        return [PairingRow(end.starts, end.words) for end in ends]
