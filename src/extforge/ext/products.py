"""This module finds products by given classes, and all products from the maps of generators."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from extforge.algebra.formula import collect
from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import BasisKey, ExtClass, Images, Sparse, sparse
from extforge.ext.groups import Ext, ExtMap, Solver
from extforge.linalg.subspaces import span, tracked
from extforge.resolution.regions import Region

_PURPOSE = "the products"
_ONE = (0, 0, 0)


class Products(NamedTuple):
    """These are the products of some classes y of the unit with the basis of an Ext."""

    factors: list[ExtClass]
    images: Callable[[ExtClass, bool], Images]
    """`images(y, known_only)` yields the products with one of the factors, as they are taken."""


class _Multiple(NamedTuple):
    """This is coefficient·left·right, where left is the unit's class, or the degree of an h_i."""

    coefficient: int
    left: BasisKey | int
    right: BasisKey


def _commutation_sign(s: int, t: int, other_s: int, other_t: int) -> int:
    return -1 if (s * other_s + t * other_t) % 2 else 1


def _keys(ext: Ext, *groups: Bidegree) -> list[BasisKey]:
    return [(at.s, at.t, index) for at in groups for index in range(ext.dimension(at))]


def _basis_class(ext: Ext, key: BasisKey) -> ExtClass:
    s, t, index = key
    return ext.basis_class(Bidegree.at(s=s, t=t), index)


class _IndexedBasis:
    """These are basis classes, indexed so as to find at once where their multiples lie."""

    def __init__(self, ext: Ext, keys: list[BasisKey]) -> None:
        self.keys, region, resolution = keys, ext.region, ext.resolution
        self._s, degrees, _ = np.array(keys, np.int64).reshape(-1, 3).T
        self._stems = degrees - self._s - region.bottom
        # Twice the size, so that every product has a place. Outside the range it holds −1.
        shape = 2 * resolution.region.max_s + 3, 2 * resolution.top
        self._dimensions = np.full(shape, -1, np.int32)
        for s, width in enumerate(region.widths):
            self._dimensions[s, :width] = 0
        for at in ext.occupied():
            self._dimensions[at.s, at.n - region.bottom] = ext.dimension(at)

    def targets(self, shift: Bidegree) -> Ints:
        """Return, for each class, the dimension of Ext this far above it, or −1 if unknown."""
        found: Ints = self._dimensions[self._s + shift.s, self._stems + shift.n]
        return found

    def images(
        self, shift: Bidegree, product: Callable[[BasisKey], Sparse], known_only: bool
    ) -> Images:
        """Yield the multiples of the classes, asking `product` only where they may be nonzero."""
        targets, keys = self.targets(shift), self.keys
        listed = np.flatnonzero(targets > 0 if known_only else targets)
        for number, dimension in zip(listed.tolist(), targets[listed].tolist(), strict=True):
            if dimension < 0:
                yield keys[number], None
            elif terms := product(keys[number]):
                yield keys[number], terms


def _first_indecomposable_degree(unit: Ext) -> int:
    """Return the lowest t of a class, other than 1, that is no sum of multiples of the h_i."""
    for at in sorted(unit.occupied(), key=lambda at: at.t)[1:]:
        if len(span(unit.prime, _hopf_multiples(unit, at)[1])[1]) < unit.dimension(at):
            return at.t
    return unit.region.max_t + 1


def _hopf_multiples(ext: Ext, at: Bidegree) -> tuple[list[tuple[BasisKey | int, BasisKey]], Ints]:
    """Return the factors of the products h_i·z that lie in a group, and their values."""
    factors: list[tuple[BasisKey | int, BasisKey]] = []
    rows = [np.zeros((0, ext.dimension(at)), np.int64)]
    for h in ext.hopf_bidegrees:
        if keys := _keys(ext, at - h):
            factors += [(h.t, key) for key in keys]
            rows.append(ext.hopf_matrix(h, at - h))
    return factors, np.concatenate(rows)


class Decomposition:
    """This writes the classes of a region as sums of h_i·z and of w·x, for *generators* x.

    Only the generators need chain maps. They are found in runs of degrees, each too short to hold
    both x and a multiple of it that the h_i do not give.
    """

    def __init__(self, ext: Ext, unit: Ext, region: Region, solver: Solver) -> None:
        self._ext, self._unit, self.region = ext, unit, region
        self._generators: dict[BasisKey, ExtClass] = {}
        self._sums: dict[BasisKey, list[_Multiple]] = {}
        self._matrix, self._multiple = cache(self._find_matrix), cache(self._find_multiple)
        groups = [at for at in ext.occupied() if region.holds(at.n, at.s)]
        groups.sort(key=lambda at: (at.t, at.s))
        step = solver.once(partial(_first_indecomposable_degree, unit))
        for first in range(region.bottom, region.max_t + 1, step):
            if run := [at for at in groups if first <= at.t < first + step]:
                self._compute(solver, region.through(run[-1].t))
            for key, terms in solver.once(partial(self._decompose, run)).items():
                self._sums[key] = terms
                if terms == [_Multiple(1, _ONE, key)] and not (ext.is_ring and key == _ONE):
                    self._generators[key] = _basis_class(ext, key)
        self._compute(solver, ext.region)
        self._basis = _IndexedBasis(ext, list(self._sums))

    def _compute(self, solver: Solver, region: Region) -> None:
        parts = (self._ext.requests(x, self._unit, region) for x in self._generators.values())
        solver.compute([request for part in parts for request in part], _PURPOSE)

    def _decompose(self, groups: list[Bidegree]) -> dict[BasisKey, list[_Multiple]]:
        """Return each basis class as a sum, with the new generators of each group first."""
        sums = {}
        for at in groups:
            (factors, rows), keys = _hopf_multiples(self._ext, at), _keys(self._ext, at)
            blocks, s, t = [rows], at.s, at.t
            for x in self._generators:
                if count := self._unit.resolution.count(s - x[0], t - x[1]):
                    factors += [((s - x[0], t - x[1], index), x) for index in range(count)]
                    blocks.append(self._matrix(x, s - x[0], t - x[1]))
            reduced, combinations, pivots = tracked(self._ext.prime, np.concatenate(blocks))
            for index in np.delete(np.arange(len(keys)), pivots).tolist():
                sums[keys[index]] = [_Multiple(1, _ONE, keys[index])]
            for pivot, row, combination in zip(pivots, reduced, combinations, strict=False):
                sums[keys[pivot]] = [
                    *(_Multiple(c, *factors[i]) for i, c in sparse(combination).items()),
                    *(_Multiple(-c, _ONE, keys[i]) for i, c in sparse(row).items() if i != pivot),
                ]
        return sums

    def _find_matrix(self, factor: BasisKey | int, s: int, t: int) -> Ints:
        """Return the matrix of multiplication by a generator, or by the h_i of some degree."""
        if isinstance(factor, int):
            return self._ext.hopf_matrix(Bidegree.at(s=1, t=factor), Bidegree.at(s=s, t=t))
        return self._ext.times(self._generators[factor], self._unit, Bidegree.at(s=s, t=t))

    def _find_multiple(self, left: BasisKey | int, right: BasisKey) -> Sparse:
        if isinstance(left, int):
            return sparse(self._matrix(left, *right[:2])[right[2]])
        if right not in self._generators:
            return {left[2]: 1}
        return sparse(self._matrix(right, *left[:2])[left[2]])

    def multiples(
        self, y: ExtClass, ring_product: Callable[[BasisKey], Sparse] | None = None
    ) -> dict[BasisKey, Sparse]:
        """Return y·z for each z of the region, where that is known and may be nonzero.

        For a module, `ring_product(w)` must be y·w.
        """
        own, found = sparse(y.vector), defaultdict[BasisKey, Sparse](dict)
        ring_product, y_s, y_t = ring_product or found.__getitem__, y.bidegree.s, y.bidegree.t
        for number in np.flatnonzero(self._basis.targets(y.bidegree) > 0).tolist():
            z, terms = self._basis.keys[number], []
            for c, left, right in self._sums[z]:
                if isinstance(left, int):
                    s, t = y_s + right[0], y_t + right[1]
                    c *= _commutation_sign(y_s, y_t, 1, left)
                    pairs = [(d, self._multiple(left, (s, t, i))) for i, d in found[right].items()]
                else:
                    s, t = y_s + left[0], y_t + left[1]
                    inner = ring_product(left) if left[0] else own
                    pairs = [(d, self._multiple((s, t, i), right)) for i, d in inner.items()]
                terms += [(i, c * d * e) for d, multiple in pairs for i, e in multiple.items()]
            if terms:
                found[z] = collect(self._ext.prime, terms)
        return found


def _left_matrix(ring: Ext, y: ExtClass, s: int, t: int) -> Ints:
    """Return the matrix of x ↦ y·x in Ext(F_p), from the chain map of y."""
    sign = _commutation_sign(y.bidegree.s, y.bidegree.t, s, t)
    return sign * ring.times(y, ring, Bidegree.at(s=s, t=t)) % ring.prime


def hopf_products(ext: Ext) -> Products:
    """Return the products by the Hopf classes, which need no maps."""
    factors = [ExtClass(ext.prime, h, np.ones(1, np.int64)) for h in ext.hopf_bidegrees]
    return Products(factors, lambda y, known_only: ext.hopf_map(y.bidegree).images(known_only))


def products_by(ext: Ext, unit: Ext, factors: list[ExtClass], solver: Solver) -> Products:
    """Compute the maps for the products by some classes of the unit."""
    solver.compute([r for y in factors for r in unit.requests(y, unit, unit.region)], _PURPOSE)
    sums = None if ext.is_ring else Decomposition(ext, unit, ext.region, solver)
    basis = cache(lambda: _IndexedBasis(ext, _keys(ext, *ext.occupied())))

    def images(y: ExtClass, known_only: bool) -> Images:
        matrix = cache(partial(_left_matrix, unit, y))
        if sums is None:
            return ExtMap(ext, ext, y.bidegree, lambda at: matrix(at.s, at.t)).images(known_only)
        found = sums.multiples(y, lambda w: sparse(matrix(*w[:2])[w[2]]))
        return basis().images(y.bidegree, found.__getitem__, known_only)

    return Products(factors, images)


class _Ring:
    """This is Ext(F_p) with all its products.

    A factor of each product lies in the lower half of the range, so only that is decomposed.
    """

    def __init__(self, ring: Ext, solver: Solver) -> None:
        region, self._prime = ring.region, ring.prime
        is_by_t = region.max_t < region.stem + region.max_s
        half = region._replace(
            **({"max_t": region.max_t // 2} if is_by_t else {"stem": region.stem // 2})
        )
        self._low = Decomposition(ring, ring, half.within(region), solver)
        self._multiples = cache(lambda y: self._low.multiples(_basis_class(ring, y)))

    def product(self, y: BasisKey, z: BasisKey) -> Sparse:
        if self._low.region.holds(z[1] - z[0], z[0]):
            return self._multiples(y)[z]
        sign = _commutation_sign(y[0], y[1], z[0], z[1])
        return {i: sign * c % self._prime for i, c in self._multiples(z)[y].items()}


def all_products(ext: Ext, unit: Ext, solver: Solver) -> Products:
    """Compute the maps for the products by every basis class of the unit but 1."""
    ring = _Ring(unit, solver)
    sums = None if ext.is_ring else Decomposition(ext, unit, ext.region, solver)
    basis = cache(lambda: _IndexedBasis(ext, _keys(ext, *ext.occupied())))

    def images(y: ExtClass, known_only: bool) -> Images:
        product = partial(ring.product, (y.bidegree.s, y.bidegree.t, int(y.vector.argmax())))
        found = product if sums is None else sums.multiples(y, product).__getitem__
        return basis().images(y.bidegree, found, known_only)

    return Products([y for at in unit.occupied()[1:] for y in unit.basis(at)], images)
