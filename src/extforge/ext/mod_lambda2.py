"""This module has Ext modulo λ², whose classes are [x] + λx′ with d₂ x = 0, and its products.

x′ counts modulo the image of d₂. An integer vector E stands for [E mod 2] + λh₀·⌊E/2⌋, and pairings
are summed in the integers. The formulas are Chua's (arXiv:2105.07628).
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import LAMBDA, ExtClass
from extforge.ext.d2 import D2, one_stem_less
from extforge.ext.groups import Ext, Solver
from extforge.linalg.subspaces import complement, kernel, modulo, span
from extforge.maps.base import D2_SHIFT, Map
from extforge.maps.definitions import Request, secondary_map
from extforge.resolution.regions import Region

_H0 = Bidegree(n=0, s=1)
MARGINS = Bidegree(n=1, s=1), D2_SHIFT
"""A group modulo λ² needs Ext this far beyond it: for the maps on its λ part, and for its d₂."""


class ExtModLambda2:
    """This is Ext modulo λ², at p = 2."""

    def __init__(self, ext: Ext, d2: D2) -> None:
        self.ext, self.d2 = ext, d2
        self.region = one_stem_less(ext.region)
        self._d2_matrix = cache(d2.matrix)
        self._times_h0 = cache(partial(ext.hopf_matrix, _H0))
        self._secondary_maps: dict[str, Map] = {}

    def holds(self, at: Bidegree) -> bool:
        """Tell whether a group lies far enough inside the region to be known."""
        return self.ext.holds(at + MARGINS[0]) and self.ext.holds(at + MARGINS[1])

    def require(self, at: Bidegree, purpose: str) -> None:
        """Refuse a group that it does not hold, saying how far to resolve."""
        if not self.holds(at):
            self.ext.require(at + Bidegree(n=1, s=2), purpose)

    def up_to(self, at: Bidegree) -> Region:
        """Return the region in which maps are needed, for a result in this bidegree."""
        return self.ext.up_to(at + LAMBDA)

    def lambda_part(self, x: ExtClass) -> Ints:
        """Return x′, which is zero for a class that has none."""
        return self._zero(x.bidegree + LAMBDA) if x.lambda_part is None else x.lambda_part

    def _zero(self, at: Bidegree) -> Ints:
        return np.zeros(self.ext.dimension(at), np.int64)

    def boundaries(self, at: Bidegree) -> Ints:
        """Return the values of d₂ that the λ part of a group counts modulo."""
        return self._d2_matrix(at + LAMBDA - D2_SHIFT)

    def from_integers(self, at: Bidegree, sums: Ints, lambdas: Ints) -> ExtClass:
        """Return the class that an integer vector stands for, plus λ times another."""
        carried = (sums % 4 >> 1) @ self._times_h0(at)
        return ExtClass(2, at, sums % 2, (carried + lambdas) % 2)

    def reduced(self, x: ExtClass) -> ExtClass:
        """Return the class with its λ part reduced by the boundaries, so that == applies."""
        return self.residue(x, [])

    def add(self, x: ExtClass, y: ExtClass) -> ExtClass:
        """Return the sum of two classes, with its λ part not yet reduced."""
        lambdas = self.lambda_part(x) + self.lambda_part(y)
        return self.from_integers(x.bidegree, x.vector + y.vector, lambdas)

    def cycles(self, at: Bidegree) -> list[ExtClass]:
        """Return a basis of the kernel of d₂."""
        return [ExtClass(2, at, row) for row in kernel(2, self._d2_matrix(at))]

    def lambda_multiples(self, at: Bidegree) -> list[ExtClass]:
        """Return a basis of the multiples of λ in a group."""
        rows = complement(self.ext.dimension(at + LAMBDA), span(2, self.boundaries(at))[1])
        return [ExtClass(2, at, self._zero(at), row) for row in rows]

    def is_unique(self, at: Bidegree) -> bool:
        """Tell whether a group is the same for every choice of spectrum."""
        return self.d2.is_unique_through(at.n)

    def require_cycle(self, x: ExtClass, solver: Solver, purpose: str) -> None:
        """Compute d₂ out of a class and into its λ part, and refuse it unless d₂ x = 0."""
        self.require(at := x.bidegree, purpose)
        regions = self.ext.up_to(at + D2_SHIFT), self.up_to(at)
        nonempty = (region for region in regions if region.stem >= region.bottom)
        solver.compute([r for region in nonempty for r in self.d2.requests(region)], purpose)
        if image := self.ext.element(at + D2_SHIFT, x.vector @ self._d2_matrix(at)):
            raise ExtforgeError(f"{x.label or x} does not survive modulo λ²: its d2 is {image}")

    def maps(self, x: ExtClass, unit: "ExtModLambda2") -> tuple[Map, Map]:
        """Return the chain map of a class, and its secondary homotopy."""
        (f,) = self.ext.maps(x, unit.ext)
        if x.name not in self._secondary_maps:
            self._secondary_maps[x.name] = secondary_map(f, self.lambda_part(x))
        return f, self._secondary_maps[x.name]

    def requests(self, x: ExtClass, unit: "ExtModLambda2", region: Region) -> list[Request]:
        """Return what must be computed, for the products with x whose λ parts lie in a region."""
        return [(f, region) for f in (*self.maps(x, unit), self.d2.homotopy)]

    def product(self, y: ExtClass, x: ExtClass, unit: "ExtModLambda2") -> ExtClass:
        """Return y·x with sseq's sign, and with its λ part not yet reduced."""
        (f, h), at = self.maps(x, unit), y.bidegree + x.bidegree
        above, sign = at + LAMBDA, (-1) ** (x.bidegree.s * y.bidegree.t)
        lambdas = h.pairing(above) @ y.vector + f.pairing(above) @ unit.lambda_part(y)
        return self.from_integers(at, sign * f.pairing(at) @ y.vector, lambdas)

    def subgroup(self, at: Bidegree, members: list[ExtClass]) -> list[ExtClass]:
        """Return generators of what the members generate, in echelon form, multiples of λ last."""
        kept, lambdas = list[ExtClass](), [self.boundaries(at)]
        for x in members:
            x = self._cancelled(x, kept)
            kept += [x] * bool(x.vector.any())
            rest = self.add(x, x) if x.vector.any() else x
            lambdas.append(self.lambda_part(rest)[np.newaxis])
        rows, _ = span(2, modulo(2, np.concatenate(lambdas), self.boundaries(at)))
        pure = [ExtClass(2, at, self._zero(at), row) for row in rows]
        return [self.residue(x, pure) for x in kept] + pure

    def _cancelled(self, x: ExtClass, generators: list[ExtClass]) -> ExtClass:
        for other in generators:
            if other.vector.any() and x.vector[other.vector.argmax()]:
                x = self.add(x, other)
        return x

    def residue(self, x: ExtClass, generators: list[ExtClass]) -> ExtClass:
        """Return the normal form of a class modulo a `subgroup`."""
        x = self._cancelled(x, generators)
        pure = [self.lambda_part(g)[np.newaxis] for g in generators if not g.vector.any()]
        rows = np.concatenate([self.boundaries(x.bidegree), *pure])
        return replace(x, lambda_part=modulo(2, self.lambda_part(x), rows))


class SecondaryProducts:
    """These are the products modulo λ² of some classes of the unit with the d₂-cycles of Ext.

    Making it computes their maps. The factors are by default the Hopf classes that survive.
    """

    def __init__(
        self, own: ExtModLambda2, unit: ExtModLambda2, factors: list[ExtClass], solver: Solver
    ) -> None:
        ext, purpose = own.ext, "the secondary products"
        own.d2.compute(solver)
        if not factors:
            unit.d2.compute(solver)
            factors = [y for h in ext.hopf_bidegrees if unit.holds(h) for y in unit.cycles(h)]
        for y in factors:
            unit.require_cycle(y, solver, purpose)
        self.own, self._unit, self._factors = own, unit, factors
        self._classes = solver.once(lambda: list(self._possible_cycles()))
        requests = []
        for y, (x, is_cycle) in itertools.product(factors, self._classes):
            if is_cycle and own.holds(at := y.bidegree + x.bidegree):
                if own.is_unique(at):
                    # In the ring, it is the factor that has the maps.
                    requests += own.requests(y if ext.is_ring else x, unit, own.up_to(at))
                else:
                    requests += ext.requests(x, unit.ext, own.up_to(at))
        solver.compute(requests, purpose)

    def _possible_cycles(self) -> Iterator[tuple[ExtClass, bool]]:
        for at in self.own.ext.occupied():
            for rows, is_cycle in zip(self.own.d2.possible_cycles(at), (True, False), strict=True):
                yield from ((ExtClass(2, at, row), is_cycle) for row in rows)

    def _product(self, y: ExtClass, x: ExtClass, at: Bidegree) -> ExtClass | None:
        own, ext = self.own, self.own.ext
        if own.is_unique(at):
            return own.reduced(own.product(*((x, y) if ext.is_ring else (y, x)), self._unit))
        # A choice of spectrum can change only the λ part.
        return None if ext.dimension(at + LAMBDA) else ext.product(y, x, self._unit.ext)

    def values(self, in_range: bool) -> Iterator[tuple[ExtClass, ExtClass, ExtClass | None]]:
        """Yield y, x and y·x, or None if it is unknown. `in_range` skips those past the region."""
        for y, (x, is_cycle) in itertools.product(self._factors, self._classes):
            if self.own.holds(at := y.bidegree + x.bidegree):
                yield y, x, self._product(y, x, at) if is_cycle else None
            elif not in_range:
                yield y, x, None
