"""This module evaluates the terms of maps' recursions."""

from collections.abc import Callable, Iterator
from functools import cached_property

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
from extforge.maps.dual_maps import DualMap, DualMaps, Sum
from extforge.maps.linear import Free, Vectors
from extforge.maps.linear_maps import LinearMap, linear_map
from extforge.maps.secondary_composites import alpha_from, contraction
from extforge.resolution.regions import Region

_VALUES_KEPT = 4096
KEPT_VALUE_BYTES = 1 << 28
_LEAST_SKIPPED_DEGREES = 12
"""For a smaller shift it is quicker to share the whole of d with other maps."""


def free_module(resolution: ResolutionView, s: int) -> Free:
    """Return F_s."""
    return Free(resolution.bottom, resolution.counts(s))


def _lowest_read(f: Map, outer: Map) -> int:
    """Return the degree from which a term of f reads the generators between its two maps."""
    # The outer map is zero below this, where most of a long differential lies.
    lowest = outer.target.bottom + outer.shift.t
    is_secondary = f.kind in (MapKind.SECONDARY, MapKind.COMPOSITE)
    if is_secondary or lowest < outer.source.bottom + _LEAST_SKIPPED_DEGREES:
        return outer.source.bottom
    return lowest


def highest_coefficient(f: Map, region: Region) -> int:
    """Return the highest degree of a coefficient that f's terms read, on a part of its source."""
    degrees = (
        min(
            region.max_t - inner.shift.t - _lowest_read(f, outer),
            region.stem - inner.shift.n - inner.target.bottom,
        )
        for _, outer, inner, _ in f.terms
    )
    return max(degrees, default=0)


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
        self._read: dict[object, int] = {}
        self._pause = pause
        self._derived: dict[CompositePart | int | Map, DualMap] = {}

    def _unread(self, key: object, f: Map, through: int) -> list[int]:
        first = last = self._read.get(key, 0)
        while last < len(self._degrees) and self._degrees[last] <= through:
            last += 1
        self._read[key] = last
        return [t for t in self._degrees[first:last] if f.is_stored(self._s, t)]

    @cached_property
    def _plain(self) -> LinearMap:
        return linear_map(self._algebra, self._source, self._target, self._f.shift.t)

    def plain(self, through: int) -> LinearMap:
        for t in self._unread("plain", self._f, through):
            self._plain.add(t, self._values.of(self._f, self._s, t).entries)
        return self._plain

    @cached_property
    def family(self) -> DualMaps:
        """This holds the contractions of a map, or the parts of a composite."""
        return DualMaps(self._algebra, self._target, self._pause)

    def _member(self, key: CompositePart | int | Map, drop: int) -> DualMap:
        if key not in self._derived:
            self._derived[key] = self.family.new(self._f.shift.t + drop)
        return self._derived[key]

    def contracted(self, slot: int, through: int) -> DualMap:
        """Return the map followed by D_slot^0, which for slot 0 is the map itself."""
        result = self._member(slot, (1 << slot) - 1)
        for t in self._unread(slot, self._f, through):
            if z := contraction(self._algebra, self._values.of(self._f, self._s, t), slot, 0, 0):
                result.add(t, z.entries)
        return result

    def add_phi(self, h: Map | None, z: Vectors, through: int, total: Bytes) -> None:
        """Add Φ(z) of a composite with the homotopy h, or without that term."""
        algebra, f, s = self._algebra, self._f, self._s
        for t in self._unread("parts", f, through):
            for part, entries in f.source.composite_values(f, s, t).items():
                degree = t - f.shift.t - part_drop(part)
                values = Vectors.from_file_order(algebra, self._target, degree, entries)
                self._member(part, part_drop(part)).add(t, values.entries)
        if h is not None:
            for t in self._unread(h, h, through):
                self._member(h, 1).add(t, self._values.of(h, s, t).entries)
        terms = []
        for key, outer in self._derived.items():
            if isinstance(key, tuple) and outer.meets(z):
                terms.append((outer, alpha_from(algebra, z, *key, outer.lowest)))
            elif key is None and (kappa := contraction(algebra, z, 1, 0, 0)):
                terms.append((outer, kappa))
            elif h and key is h:
                terms.append((outer, z))
        self.family.add_sums([Sum(terms, total)])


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
            lowest = _lowest_read(f, outer)
            if found := self._inner(inner, s, t, lowest):
                (z, through), middle = found, s - inner.shift.s
                if is_phi and outer.composite is not None:
                    self._row(outer.composite, middle).add_phi(outer, z, through, total)
                else:
                    self._row(outer, middle, lowest).plain(through).add_image(z, sign, total)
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
            self._row(composite, s - 1).add_phi(None, *found, total)
        return Vectors(free, degree, total).in_file_order(self._algebra)

    def _y_terms(
        self, outer: _Restriction, z: Vectors, through: int, m: int, n: int
    ) -> Iterator[tuple[DualMap, Vectors]]:
        """Yield the terms of the part Y^(m,n) of a composite."""
        for k in range(m + 1):
            if w := contraction(self._algebra, z, m - k, n - k, k):
                yield outer.contracted(k + 1, through), w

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
                v.family.add_sums([Sum([(v.contracted(0, through), z)], parts[None])], sign)
                sums = [
                    Sum(list(self._y_terms(v, z, through, *part)), total)
                    for part, total in parts.items()
                    if part and total.size
                ]
                v.family.add_sums(sums)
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
