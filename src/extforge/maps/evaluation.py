"""This module evaluates the terms of maps' recursions."""

from collections.abc import Callable

import numpy as np

from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes
from extforge.maps.base import (
    CompositePart,
    Map,
    MapKind,
    MapTask,
    ResolutionView,
    composite_parts,
    part_drop,
)
from extforge.maps.cache import RecentlyUsed
from extforge.maps.linear import Free, LinearMap, Vectors
from extforge.maps.secondary_composites import DualMap, add_y_image, contraction

_VALUES_KEPT = 4096
KEPT_VALUE_BYTES = 1 << 28
_LEAST_SKIPPED_DEGREES = 12
"""For a smaller shift it is quicker to share the whole of d with other maps."""


def free_module(resolution: ResolutionView, s: int) -> Free:
    """Return F_s."""
    return Free(resolution.bottom, resolution.counts(s))


class Values:
    """This reads the values of maps on generators. It keeps those of d, which every map needs.

    Threads may share it.
    """

    def __init__(self, algebra: SteenrodAlgebra, most_bytes: int = KEPT_VALUE_BYTES) -> None:
        self._algebra = algebra
        self._kept = RecentlyUsed[MapTask, Vectors](
            lambda z: z.entries.nbytes, most_bytes, _VALUES_KEPT
        )

    def _read(self, f: Map, s: int, t: int) -> Vectors:
        row, degree = f.image(s, t)
        entries = f.source.values(f, s, t)
        return Vectors.from_file_order(self._algebra, free_module(f.target, row), degree, entries)

    def of(self, f: Map, s: int, t: int) -> Vectors:
        """Return the values of f on the generators at (s, t)."""
        if f is not f.source.d:
            return self._read(f, s, t)
        return self._kept.get((f, s, t), lambda: self._read(f, s, t))

    def from_degree(self, f: Map, s: int, t: int, lowest: int) -> Vectors:
        """Return those values without their terms on generators below a degree."""
        if lowest == f.target.bottom:
            return self.of(f, s, t)
        row, degree = f.image(s, t)
        free = free_module(f.target, row).from_degree(lowest)
        entries = f.source.tails(f, s, t, free.dimension(self._algebra, degree))
        return Vectors.from_file_order(self._algebra, free, degree, entries)

    def evict(self) -> None:
        """Drop the values that it keeps."""
        self._kept.evict()


class _Restriction:
    """This is a map on one filtration, with what is derived from it, read as far as was needed."""

    def __init__(
        self, algebra: SteenrodAlgebra, values: Values, pause: Callable[[], None], f: Map, s: int,
        lowest: int,
    ) -> None:  # fmt: skip
        """The generators below degree `lowest` are left out."""
        self._algebra, self._values, self._f, self._s = algebra, values, f, s
        self._source = free_module(f.source, s).from_degree(lowest)
        self._target = free_module(f.target, s - f.shift.s)
        self._degrees = (lowest + np.flatnonzero(self._source.counts)).tolist()
        self._maps: dict[CompositePart | int, LinearMap] = {}
        self._duals: dict[int, DualMap] = {}
        self._read: dict[int | str, int] = {}
        self._pause = pause

    def _map(self, key: CompositePart | int, drop: int) -> LinearMap:
        if key not in self._maps:
            drop += self._f.shift.t
            self._maps[key] = LinearMap(self._algebra, self._source, self._target, drop)
        return self._maps[key]

    def _unread(self, key: int | str, through: int) -> list[int]:
        first = last = self._read.get(key, 0)
        while last < len(self._degrees) and self._degrees[last] <= through:
            last += 1
        self._read[key] = last
        return [t for t in self._degrees[first:last] if self._f.is_stored(self._s, t)]

    def plain(self, through: int) -> LinearMap:
        result = self._map(0, 0)
        for t in self._unread("plain", through):
            result.add(t, self._values.of(self._f, self._s, t).entries)
        return result

    def contracted(self, slot: int, through: int) -> DualMap:
        """Return the map followed by D_slot^0, which for slot 0 is the map itself."""
        if slot not in self._duals:
            drop = self._f.shift.t + (1 << slot) - 1
            self._duals[slot] = DualMap(
                self._algebra, self._source, self._target, drop, self._pause
            )
        result = self._duals[slot]
        for t in self._unread(slot, through):
            if z := contraction(self._algebra, self._values.of(self._f, self._s, t), slot, 0, 0):
                result.add(t, z.entries)
        return result

    def parts(self, through: int) -> dict[CompositePart | int, LinearMap]:
        """Return the parts of a composite."""
        f, s = self._f, self._s
        for t in self._unread("parts", through):
            for part, entries in f.source.composite_values(f, s, t).items():
                degree = t - f.shift.t - part_drop(part)
                z = Vectors.from_file_order(self._algebra, self._target, degree, entries)
                self._map(part, part_drop(part)).add(t, z.entries)
        return self._maps


class Evaluator:
    """An evaluator sums the terms of maps whose values lie in one filtration of a target.

    One thread at a time may use it, though any may `evict`.
    """

    def __init__(self, algebra: SteenrodAlgebra, values: Values, pause: Callable[[], None]) -> None:
        self._algebra, self._values, self._pause = algebra, values, pause
        self._rows: dict[tuple[Map, int, int], _Restriction] = {}

    def evict(self) -> None:
        """Drop the maps that it has read."""
        self._rows.clear()

    def _row(self, f: Map, s: int, lowest: int | None = None) -> _Restriction:
        key = f, s, f.source.bottom if lowest is None else lowest
        if (row := self._rows.get(key)) is None:
            row = self._rows[key] = _Restriction(self._algebra, self._values, self._pause, *key)
        return row

    def _inner(
        self, inner: Map, s: int, t: int, lowest: int | None = None
    ) -> tuple[Vectors, int] | None:
        """Return a map's values unless zero, and the highest degree of a generator in them."""
        lowest = inner.target.bottom if lowest is None else lowest
        z = self._values.from_degree(inner, s, t, lowest) if inner.is_stored(s, t) else None
        return None if z is None or z.last_degree is None else (z, z.last_degree)

    def boundary(self, f: Map, s: int, t: int) -> Bytes:
        """Return what d of f's values on (s, t) must be, in tail order."""
        row, degree = f.image(s, t)
        total = np.zeros((f.source.count(s, t), f.target.dimension(row - 1, degree)), np.uint8)
        for sign, outer, inner, is_phi in f.terms if total.size else ():
            # The outer map is zero below this, where most of a long differential lies.
            lowest = outer.target.bottom + outer.shift.t
            if f.kind is MapKind.SECONDARY or lowest < outer.source.bottom + _LEAST_SKIPPED_DEGREES:
                lowest = outer.source.bottom
            if found := self._inner(inner, s, t, lowest):
                (z, through), middle = found, s - inner.shift.s
                self._row(outer, middle, lowest).plain(through).add_image(z, sign, total)
                if is_phi and outer.composite is not None:
                    self._add_phi(self._row(outer.composite, middle).parts(through), z, total)
        if f.target.module.is_unstable and total.size:
            free, algebra = free_module(f.target, row - 1), self._algebra
            kept = algebra.excesses.are_kept(*free, degree - free.bottom)
            total[:, free.places(algebra, degree)[~kept]] = 0
        return total

    def intermediate(self, composite: Map, s: int, t: int) -> Bytes:
        """Return Φ(d g) without h(d g), in sseq's order."""
        free = free_module(composite.target, s - 1 - composite.shift.s)
        degree = t - composite.shift.t - 1
        total = np.zeros(
            (composite.source.count(s, t), free.dimension(self._algebra, degree)), np.uint8
        )
        if found := self._inner(composite.source.d, s, t):
            self._add_phi(self._row(composite, s - 1).parts(found[1]), found[0], total)
        return Vectors(free, degree, total).in_file_order(self._algebra)

    def _add_phi(
        self, parts: dict[CompositePart | int, LinearMap], z: Vectors, total: Bytes
    ) -> None:
        for part, f in parts.items():
            self._pause()
            if isinstance(part, tuple):
                add_y_image(self._algebra, f, *part, z, total)
            elif kappa := contraction(self._algebra, z, 1, 0, 0):
                f.add_image(kappa, 1, total)

    def composite(self, f: Map, s: int, t: int) -> dict[CompositePart, Bytes]:
        """Return the parts of a composite on (s, t), in sseq's order."""
        algebra, (row, degree), count = self._algebra, f.image(s, t), f.source.count(s, t)
        parts = {
            part: np.zeros((count, f.target.dimension(row, degree - part_drop(part))), np.uint8)
            for part in composite_parts(degree - f.target.bottom - row)
        }
        for sign, outer, inner, _ in f.terms:
            if found := self._inner(inner, s, t):
                (z, through), v = found, self._row(outer, s - inner.shift.s)
                v.contracted(0, through).add_image(z, parts[None], sign)
                for (m, n), total in ((p, total) for p, total in parts.items() if p and total.size):
                    for k in range(m + 1):
                        if w := contraction(algebra, z, m - k, n - k, k):
                            v.contracted(k + 1, through).add_image(w, total)
        if (parts[None] & 1).any():
            raise ArithmeticError(f"a composite at (s, t) = ({s}, {t}) is not zero modulo 2")
        parts[None][:] = parts[None] >> 1 & 1
        free = free_module(f.target, row)
        return {
            part: Vectors(free, degree - part_drop(part), entries).in_file_order(algebra)
            for part, entries in parts.items()
        }


def intermediate(h: Map, s: int, t: int) -> Bytes:
    """Return `Evaluator.intermediate` in a low degree, with an algebra of its own."""
    assert h.composite is not None
    algebra = SteenrodAlgebra(h.source.module.profile, t - h.source.bottom + 1)
    return Evaluator(algebra, Values(algebra), lambda: None).intermediate(h.composite, s, t)
