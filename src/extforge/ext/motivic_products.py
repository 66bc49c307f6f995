"""This module has the products and the Massey products of motivic Ext, and the inversion of τ.

They come from the chain maps of cocycles, as classically. But the resolution is not minimal, so a
product that is zero is only a coboundary. The cochain that bounds it then enters the bracket.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import ORIGIN, Bidegree
from extforge.ext.classes import Coset, ExtClass
from extforge.ext.groups import Ext, ExtMap, Solver
from extforge.ext.motivic import MotivicExt, weight_of
from extforge.ext.summands import FREE
from extforge.linalg.subspaces import kernel, rank, times, tracked
from extforge.maps.base import D_SHIFT, Map
from extforge.maps.definitions import Request, null_homotopy
from extforge.maps.short_plan import is_short

Pairs = Sequence[tuple[ExtClass, ExtClass]]


class Action(NamedTuple):
    """This is the action of the motivic unit's Ext on another, which may be the same."""

    ext: MotivicExt
    unit: MotivicExt
    solver: Solver

    @staticmethod
    def of(ext: MotivicExt, unit: Ext, solver: Solver) -> "Action":
        """Return the action. A ring is its own unit, as another range of it may be too small."""
        assert isinstance(unit, MotivicExt)
        return Action(ext, ext if ext.is_ring else unit, solver)

    def _map(self, x: ExtClass) -> Map:
        return self.ext.cochains.maps(self.ext.cocycle(x), self.unit.cochains)[0]

    def _is_hopf(self, y: ExtClass) -> bool:
        return (
            y.bidegree in self.unit.hopf_bidegrees and self.unit.cochains.dimension(y.bidegree) == 1
        )

    def _ordered(self, pairs: Pairs) -> Iterator[tuple[ExtClass, ExtClass]]:
        """Put second the class whose map is cheaper to lift. The ring is commutative."""
        is_shared, profile = len({y for y, _ in pairs}) == 1, self.ext.resolution.module.profile
        for y, x in pairs:
            low, high = (y, x) if y.bidegree.t <= x.bidegree.t else (x, y)
            if not self.ext.is_ring or y.bidegree.s <= 1:
                yield y, x
            elif x.bidegree.s <= 1:
                yield x, y
            elif is_short(profile, self.unit.up_to(low.bidegree)):
                yield low, high
            else:
                # A long map serves many products, so lift as few as there can be.
                yield (x, y) if is_shared else (high, low)

    def multiply(self, pairs: Pairs) -> list[ExtClass]:
        """Return y·x for each class y of the unit and x of the Ext. Raise outside the range."""
        ext, unit, ordered = self.ext, self.unit, list(self._ordered(pairs))
        map_of, cocycle_of = cache(self._map), cache(lambda y: unit.cocycle(y).vector)
        hopf_matrix, requests = cache(ext.hopf_matrix), dict[Request, None]()
        for y, x in ordered:
            ext.require(at := y.bidegree + x.bidegree, "the product")
            if y and x and ext.dimension(at) and y.bidegree.s and not self._is_hopf(y):
                requests[map_of(x), ext.up_to(at)] = None
        self.solver.lift(requests, "products")

        def product(y: ExtClass, x: ExtClass) -> ExtClass:
            at, weight = y.bidegree + x.bidegree, weight_of(y) + weight_of(x)
            if not (y and x and ext.dimension(at)):
                is_known = None not in (y.weight, x.weight)
                return ext.in_weight(at, ext.zero(at).vector, weight if is_known else None)
            if y.bidegree.s == 0:
                return ext.in_weight(at, x.vector, weight)
            if self._is_hopf(y):
                return ext.in_weight(at, x.vector @ hopf_matrix(y.bidegree, x.bidegree), weight)
            return ext.class_of(at, cocycle_of(y) @ map_of(x).induced(y.bidegree), weight)

        return [product(y, x) for y, x in ordered]

    def _bounding(self, y: ExtClass, x: ExtClass) -> Ints:
        """Return a cochain whose δ is y∘f_x, for classes whose product is zero."""
        summands = self.ext.summands(y.bidegree + x.bidegree)
        product = self.unit.cocycle(y).vector @ self._map(x).induced(y.bidegree)
        return times(2, summands.coordinates(product[np.newaxis])[0], summands.bounding)

    def brackets(self, a: ExtClass, b: ExtClass, classes: Sequence[ExtClass]) -> list[Coset]:
        """Return ⟨a, b, x⟩ for each x. It must be defined, with it and b·x in the range.

        If δu = a∘f_b and d H + H d = f_b∘f_x, it holds the cocycle a∘H + u∘f_x.
        """
        ext, unit, solver = self
        ring, pair = Action(unit, unit, solver), a.bidegree + b.bidegree
        f_b, maps = ring._map(b), [self._map(x) for x in classes]
        places = [pair + x.bidegree - D_SHIFT for x in classes]
        requests = [(f_b, unit.up_to(pair))]
        for f_x, at in zip(maps, places, strict=True):
            requests += [(f_x, ext.up_to(at)), (f_x, ext.up_to(b.bidegree + f_x.shift))]
        solver.lift(requests, "the bracket")
        homotopies = [
            null_homotopy(f_b, f_x, self._bounding(b, x))
            for x, f_x in zip(classes, maps, strict=True)
        ]
        solver.lift(zip(homotopies, map(ext.up_to, places), strict=True), "the bracket")
        u, own = ring._bounding(a, b), unit.cocycle(a).vector
        lefts = unit.basis_in_weight(pair - D_SHIFT, weight_of(a) + weight_of(b))
        terms = [
            [(y, x) for y in lefts]
            + [(a, z) for z in ext.basis_in_weight(h.shift, weight_of(b) + weight_of(x))]
            for x, h in zip(classes, homotopies, strict=True)
        ]
        others = iter(self.multiply([term for pairs in terms for term in pairs]))
        found = []
        for x, f_x, h, at, pairs in zip(classes, maps, homotopies, places, terms, strict=True):
            cocycle = own @ h.induced(a.bidegree) + u @ f_x.induced(pair - D_SHIFT)
            value = ext.class_of(at, cocycle, sum(map(weight_of, (a, b, x))))
            found.append(ext.coset(value, [next(others) for _ in pairs]))
        return found

    def _products_by_group(self, y: ExtClass) -> dict[Bidegree, list[ExtClass]]:
        ext, found = self.ext, defaultdict(list)
        classes = [x for at in ext.occupied() if ext.holds(at + y.bidegree) for x in ext.basis(at)]
        for x, product in zip(classes, self.multiply([(y, x) for x in classes]), strict=True):
            found[x.bidegree].append(product)
        return found

    def multiplication(self, y: ExtClass) -> ExtMap:
        """Compute y times every basis class. A row is the coordinates in that product's weight."""
        ext, found = self.ext, self._products_by_group(y)

        def matrix(at: Bidegree) -> Ints:
            rows = [x.vector for x in found.get(at, ())]
            return np.array(rows, np.int64).reshape(len(rows), ext.dimension(at + y.bidegree))

        return ExtMap(ext, ext, y.bidegree, matrix)

    def killed_by(self, y: ExtClass) -> Iterator[ExtClass]:
        """Yield generators over F_2[τ] of the kernel of y, or a basis where that is unknown."""
        ext, times_y = self.ext, self.multiplication(y)
        for at in ext.occupied():
            if not times_y.knows(at):
                yield from ext.basis(at)
                continue
            own, target = ext.summands(at), ext.summands(at + y.bidegree)
            found = np.zeros((0, len(own.weights)), np.int64)
            # The kernel can grow only where a class begins, or where τ kills an image.
            deaths = (target.weights - target.orders - weight_of(y))[target.orders != FREE]
            for weight in sorted({*own.weights.tolist(), *deaths.tolist()}, reverse=True):
                alive = own.are_alive(weight)
                basis, images = np.diag(alive)[alive > 0], target.are_alive(weight + weight_of(y))
                for row in kernel(2, basis @ times_y.matrix(at) * images) @ basis:
                    if rank(2, np.vstack([found * alive, row])) > rank(2, found * alive):
                        found = np.vstack([found, row])
                        yield ext.in_weight(at, row, weight)


def inverting_tau(ext: MotivicExt, classical: Ext, f: Map) -> ExtMap:
    """Return the map to classical Ext, given the chain map f at τ = 1 that lifts the identity.

    f carries classical Ext isomorphically onto the free summands, so this is its inverse there.
    """

    @cache
    def matrix(at: Bidegree) -> Ints:
        summands = ext.summands(at)
        is_free = summands.orders == FREE
        images = summands.coordinates(f.induced(at))[:, is_free]
        _, inverse, pivots = tracked(2, images)
        if not len(pivots) == len(images) == is_free.sum():
            raise ArithmeticError(f"the free summands at {at} are not classical Ext")
        found = np.zeros((len(is_free), len(images)), np.int64)
        found[is_free] = inverse
        return found

    return ExtMap(ext, classical, ORIGIN, matrix)
