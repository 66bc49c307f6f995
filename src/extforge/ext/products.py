"""Products by given classes, and all products from the maps of generators alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from extforge.algebra.formula import collect
from extforge.arrays import Ints
from extforge.ext.groups import (
    UNKNOWN,
    Ext,
    ExtClass,
    Solver,
    class_name,
    commutation_sign,
    spell,
)
from extforge.ext.tables import Row, Table, coverage, image_rows
from extforge.linalg.subspaces import span, tracked
from extforge.maps.base import Bidegree
from extforge.resolution.regions import Region

HEADER = ("left", "right", "product")
_PURPOSE = "the products"

Key = tuple[int, int, int]
"""(s, t, index) of a basis class."""
Sparse = dict[int, int]
"""The coefficients of a class, by index."""


class _Summand(NamedTuple):
    """coefficient·left·right, where left is the unit's class, or the degree of an h_i."""

    coefficient: int
    left: Key | int
    right: Key


def _sparse(vector: Ints) -> Sparse:
    indices = np.flatnonzero(vector)
    return dict(zip(indices.tolist(), vector[indices].tolist(), strict=True))


def _keys(ext: Ext, places: list[Bidegree]) -> list[Key]:
    return [(s, t, index) for s, t in places for index in range(ext.dimension(s, t))]


def _basis_class(ext: Ext, key: Key) -> ExtClass:
    s, t, index = key
    return ExtClass(s, t, np.eye(1, ext.dimension(s, t), index, dtype=np.int64)[0])


class _Classes:
    """Basis classes, with where their multiples by a class of some bidegree lie."""

    def __init__(self, ext: Ext, keys: list[Key]) -> None:
        self.keys, region = keys, ext.region
        self._s, degrees, _ = np.array(keys, np.int64).reshape(-1, 3).T
        self._stems = degrees - self._s - region.bottom
        # Twice the size, so that every product has a place. Outside the range it holds −1.
        self._dimensions = np.full(
            (2 * ext.chain.region.max_s + 3, 2 * ext.chain.top), -1, np.int32
        )
        for s, width in enumerate(region.widths):
            self._dimensions[s, :width] = 0
        for s, t in ext.occupied():
            self._dimensions[s, t - s - region.bottom] = ext.dimension(s, t)

    def targets(self, y: ExtClass) -> Ints:
        """For each class, the dimension where its product with y lies, or −1 if that is unknown."""
        found: Ints = self._dimensions[self._s + y.s, self._stems + y.t - y.s]
        return found


def _first_unknown_degree(unit: Ext) -> int:
    """The lowest t of a class, other than 1, that is no sum of multiples of the h_i."""
    for s, t in sorted(unit.occupied(), key=lambda place: place[1])[1:]:
        if len(span(unit.prime, _hopf_products(unit, s, t)[1])[1]) < unit.dimension(s, t):
            return t
    return unit.region.max_t + 1


def _hopf_products(ext: Ext, s: int, t: int) -> tuple[list[tuple[Key | int, Key]], Ints]:
    """Those that lie at (s, t), and their values."""
    factors: list[tuple[Key | int, Key]] = []
    rows = [np.zeros((0, ext.dimension(s, t)), np.int64)]
    for degree in ext.hopf_places:
        if ext.dimension(s - 1, t - degree):
            factors += [(degree, key) for key in _keys(ext, [(s - 1, t - degree)])]
            rows.append(ext.hopf_matrix(degree, s - 1, t - degree))
    return factors, np.concatenate(rows)


class Decomposition:
    """The classes of a region as sums of h_i·z and of w·x, for *generators* x, which have maps.

    Generators are found in runs of degrees, each too short to hold both x and a multiple of it
    that the h_i do not give.
    """

    def __init__(self, ext: Ext, unit: Ext, region: Region, solver: Solver) -> None:
        self._ext, self._unit, self.region = ext, unit, region
        self._generators: dict[Key, ExtClass] = {}
        self._sums: dict[Key, list[_Summand]] = {}
        self._times = cache(lambda x, s, t: ext.times(self._generators[x], unit, s, t))
        self._hopf_matrix = cache(ext.hopf_matrix)
        self._multiple = cache(self._find_multiple)
        places = [(s, t) for s, t in ext.occupied() if region.holds(t - s, s)]
        step = solver.once(partial(_first_unknown_degree, unit))
        for first in range(region.bottom, region.max_t + 1, step):
            run = sorted((t, s) for s, t in places if first <= t < first + step)
            if run:
                self._compute(solver, region.through(run[-1][0]))
            found = solver.once(lambda run=run: [self._decompose(s, t) for t, s in run])  # type: ignore[misc]
            for key, summands in (item for items in found for item in items):
                self._sums[key] = summands
                if summands == [_Summand(1, (0, 0, 0), key)] and not (ext.is_ring and key[0] == 0):
                    self._generators[key] = _basis_class(ext, key)
        self._compute(solver, ext.region)
        self._classes = _Classes(ext, list(self._sums))

    def _compute(self, solver: Solver, region: Region) -> None:
        parts = (self._ext.requests(x, self._unit, region) for x in self._generators.values())
        solver.compute([request for part in parts for request in part], _PURPOSE)

    def _decompose(self, s: int, t: int) -> list[tuple[Key, list[_Summand]]]:
        """The new generators first."""
        factors, rows = _hopf_products(self._ext, s, t)
        blocks = [rows]
        for x in self._generators:
            if self._unit.dimension(s - x[0], t - x[1]):
                factors += [(w, x) for w in _keys(self._unit, [(s - x[0], t - x[1])])]
                blocks.append(self._times(x, s - x[0], t - x[1]))
        reduced, combinations, pivots = tracked(self._ext.prime, np.concatenate(blocks))
        new = np.delete(np.arange(rows.shape[1]), pivots).tolist()
        sums = [((s, t, index), [_Summand(1, (0, 0, 0), (s, t, index))]) for index in new]
        for pivot, row, combination in zip(pivots, reduced, combinations, strict=False):
            summands = [_Summand(c, *factors[i]) for i, c in _sparse(combination).items()]
            summands += [
                _Summand(-c, (0, 0, 0), (s, t, i)) for i, c in _sparse(row).items() if i != pivot
            ]
            sums.append(((s, t, pivot), summands))
        return sums

    def _find_multiple(self, left: Key | int, right: Key) -> Sparse:
        if isinstance(left, int):
            return _sparse(self._hopf_matrix(left, *right[:2])[right[2]])
        if right not in self._generators:
            return {left[2]: 1}
        return _sparse(self._times(right, *left[:2])[left[2]])

    def multiples(
        self, y: ExtClass, ring_product: Callable[[Key], Sparse] | None = None
    ) -> dict[Key, Sparse]:
        """y·z for each z of the region, where that is known and may be nonzero.

        For a module, `ring_product(w)` must be y·w.
        """
        own, found = _sparse(y.vector), defaultdict[Key, Sparse](dict)
        ring_product = ring_product or found.__getitem__
        for at in np.flatnonzero(self._classes.targets(y) > 0).tolist():
            z, terms = self._classes.keys[at], []
            for c, left, right in self._sums[z]:
                if isinstance(left, int):
                    s, t, c = y.s + right[0], y.t + right[1], c * commutation_sign(y[:2], (1, left))
                    pairs = [(d, self._multiple(left, (s, t, i))) for i, d in found[right].items()]
                else:
                    s = y.s + left[0]
                    t = y.t + left[1]
                    inner = ring_product(left) if left[0] else own
                    pairs = [(d, self._multiple((s, t, i), right)) for i, d in inner.items()]
                terms += [(i, c * d * e) for d, multiple in pairs for i, e in multiple.items()]
            if terms:
                found[z] = collect(self._ext.prime, terms)
        return found


class _Rows:
    def __init__(self, ext: Ext, in_range: bool) -> None:
        self._classes, self._in_range = _Classes(ext, _keys(ext, ext.occupied())), in_range
        self._names = [class_name(*key) for key in self._classes.keys]

    def of(self, y: ExtClass, product: Callable[[Key], Sparse]) -> Iterator[Row]:
        left, targets = str(y), self._classes.targets(y)
        listed = np.flatnonzero(targets > 0 if self._in_range else targets)
        for at, dimension in zip(listed.tolist(), targets[listed].tolist(), strict=True):
            if dimension < 0:
                yield left, self._names[at], UNKNOWN
            elif terms := product(z := self._classes.keys[at]):
                value = spell(y.s + z[0], y.t + z[1], sorted(terms.items()))
                yield left, self._names[at], " + ".join(value)


def _table(ext: Ext, what: str, rows: Callable[[], Iterator[Row]], in_range: bool) -> Table:
    if not in_range:
        return Table(HEADER, coverage(what, ext), rows)
    words = f"complete for {what} in {ext.region}, with zeros left out; no others are listed"
    return Table(HEADER, words, lambda: (row for row in rows() if row[2] != UNKNOWN))


def _left_matrix(ring: Ext, y: ExtClass, s: int, t: int) -> Ints:
    """Of x ↦ y·x, in Ext(F_p)."""
    return commutation_sign(y[:2], (s, t)) * ring.times(y, ring, s, t) % ring.prime


def hopf_products(ext: Ext, in_range: bool) -> Table:
    def rows() -> Iterator[Row]:
        for degree in ext.hopf_places:
            for row in image_rows(ext, (1, degree), ext, partial(ext.hopf_matrix, degree)):
                yield class_name(1, degree, 0), *row

    return _table(ext, "products by filtration one that lie", rows, in_range)


def products_by(ext: Ext, unit: Ext, ys: list[ExtClass], solver: Solver, in_range: bool) -> Table:
    solver.compute(
        [request for y in ys for request in unit.requests(y, unit, unit.region)], _PURPOSE
    )
    sums = None if ext.is_ring else Decomposition(ext, unit, ext.region, solver)
    listing = cache(partial(_Rows, ext, in_range))

    def rows_for(y: ExtClass) -> Iterator[Row]:
        matrix = cache(partial(_left_matrix, unit, y))
        if sums is None:
            return ((str(y), *row) for row in image_rows(ext, y[:2], ext, matrix))
        found = sums.multiples(y, lambda w: _sparse(matrix(*w[:2])[w[2]]))
        return listing().of(y, found.__getitem__)

    return _table(
        ext, "products that lie", lambda: (row for y in ys for row in rows_for(y)), in_range
    )


class _Ring:
    """A factor of each product lies in the lower half of the range, so only that is decomposed."""

    def __init__(self, ring: Ext, solver: Solver) -> None:
        region, self._ring = ring.region, ring
        is_by_t = region.max_t < region.stem + region.max_s
        half = region._replace(
            **({"max_t": region.max_t // 2} if is_by_t else {"stem": region.stem // 2})
        )
        self._low = Decomposition(ring, ring, half.within(region), solver)
        self._multiples = cache(lambda y: self._low.multiples(_basis_class(ring, y)))

    def product(self, y: Key, z: Key) -> Sparse:
        if self._low.region.holds(z[1] - z[0], z[0]):
            return self._multiples(y)[z]
        sign = commutation_sign(y[:2], z[:2])
        return {i: sign * c % self._ring.prime for i, c in self._multiples(z)[y].items()}


def all_products(ext: Ext, unit: Ext, solver: Solver, in_range: bool) -> Table:
    ring = _Ring(unit, solver)
    sums = None if ext.is_ring else Decomposition(ext, unit, ext.region, solver)

    def rows() -> Iterator[Row]:
        listing = _Rows(ext, in_range)
        for s, t in unit.occupied()[1:]:
            for index, y in enumerate(unit.basis(s, t)):
                product = partial(ring.product, (s, t, index))
                found = product if sums is None else sums.multiples(y, product).__getitem__
                yield from listing.of(y, found)

    return _table(ext, "all products that lie", rows, in_range)
