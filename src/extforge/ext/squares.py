"""This module has the Steenrod squares on the Ext of F_2. Sq^i goes from (s, t) to (s + i, 2t)."""

from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from extforge.degrees import ORIGIN, Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import ExtClass
from extforge.ext.groups import Ext, Solver
from extforge.ext.products import multiply
from extforge.maps.base import Map, ResolutionView
from extforge.maps.definitions import chain_map, unit_seeds

if TYPE_CHECKING:
    from extforge.maps.cup_products import CupProducts


def square_degree(i: int, at: Bidegree) -> Bidegree:
    """Return where Sq^i of a class lies."""
    return Bidegree.at(s=at.s + i, t=2 * at.t)


class Squares:
    """These are the squares on one Ext. `halved` gives the source and the target of Sq⁰'s map."""

    def __init__(
        self, ext: Ext, solver: Solver, halved: Callable[[], tuple[ResolutionView, ResolutionView]]
    ) -> None:
        if ext.is_ring:
            ext.require_plain("Steenrod squares are")
        if not (ext.is_ring and ext.prime == 2):
            raise ExtforgeError(
                f"Steenrod squares act on the Ext of F_2, which {ext.resolution.name} is not"
            )
        self._ext, self._solver, self._halved = ext, solver, halved
        self._cup_products = lru_cache(1)(self._new_cup_products)

    @cached_property
    def _halving(self) -> Map:
        return chain_map("Sq0", *self._halved(), ORIGIN, unit_seeds(0, np.ones(1, np.int64)))

    def _new_cup_products(self, x: ExtClass) -> "CupProducts":
        # It loads the kernels.
        from extforge.maps.cup_products import CupProducts

        return CupProducts(self._ext.resolution, x.bidegree, x.vector, self._solver.reserve)

    def by_cup_products(self, i: int, x: ExtClass) -> ExtClass:
        """Return Sq^i of a nonzero class, for 0 ≤ i ≤ s, through its Yoneda representative."""
        vector = self._solver.once(lambda: self._cup_products(x).square(i))
        return self._ext.element(square_degree(i, x.bidegree), vector)

    def of_each(self, i: int, classes: list[ExtClass]) -> list[ExtClass]:
        """Return Sq^i of some classes. Raise outside the range."""
        ext = self._ext
        if i < 0:
            raise ExtforgeError(f"there is no Sq^{i}")
        for x in (x for x in classes if i <= x.bidegree.s):
            ext.require(square_degree(i, x.bidegree), f"Sq^{i}")
        values = {x: ext.zero(square_degree(i, x.bidegree)) for x in classes}
        wanted = [x for x in classes if x and i <= x.bidegree.s and len(values[x].vector)]
        last = [x for x in wanted if x.bidegree.s == i]
        values |= zip(last, multiply(ext, ext, [(x, x) for x in last], self._solver), strict=True)
        lower = [x for x in wanted if x.bidegree.s > i]
        if i == 0 and lower:
            self._solver.compute([(self._halving, ext.up_to(x.bidegree)) for x in lower], "Sq^0")
            for x in lower:
                image = x.vector @ self._halving.induced(x.bidegree)
                values[x] = ext.element(square_degree(0, x.bidegree), image)
        else:
            values |= ((x, self.by_cup_products(i, x)) for x in lower)
        return [values[x] for x in classes]

    def of(self, i: int, x: ExtClass) -> ExtClass:
        """Return Sq^i of a class. Raise outside the range."""
        return self.of_each(i, [x])[0]

    def images(self, i: int) -> Iterator[tuple[ExtClass, ExtClass | None]]:
        """Compute Sq^i of the basis, and return each class with its image or None."""
        ext = self._ext
        classes = [x for at in ext.occupied() if at.s >= i for x in ext.basis(at)]
        known = [x for x in classes if ext.holds(square_degree(i, x.bidegree))]
        values = dict(zip(known, self.of_each(i, known), strict=True))
        return ((x, values.get(x)) for x in classes)
