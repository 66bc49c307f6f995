"""This module finds Massey products modulo λ², by Chua's formulas (arXiv:2105.07628)."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import LAMBDA, Coset, ExtClass
from extforge.ext.groups import Solver
from extforge.ext.massey import PURPOSE, BracketListing, bracket_degree, require_zero, undefined
from extforge.ext.mod_lambda2 import ExtModLambda2
from extforge.linalg.subspaces import kernel, modulo, solve
from extforge.maps.definitions import Request, null_homotopy, secondary_homotopy
from extforge.resolution.regions import Region


def _null_start(group: ExtModLambda2, left: ExtClass, right: ExtClass, unit: ExtModLambda2) -> Ints:
    """Return the z whose d₂ is the λ part of a product. Refuse a product that is not zero."""
    product = group.product(left, right, unit)
    found = solve(2, group.boundaries(product.bidegree), group.lambda_part(product))
    if product.vector.any() or found is None:
        raise undefined(left, right, group.reduced(product))
    return found


class SecondaryBrackets:
    """These are the brackets with a given b and x, whose product must have been computed."""

    def __init__(self, own: ExtModLambda2, unit: ExtModLambda2, b: ExtClass, x: ExtClass) -> None:
        self._own, self._unit, self._b, self._x = own, unit, b, x
        self._outer, self._inner = unit.maps(b, unit), own.maps(x, unit)
        self._null = null_homotopy(self._outer[0], self._inner[0], _null_start(own, b, x, unit))
        self._homotopy = secondary_homotopy(self._null, self._outer, self._inner)
        self._fillers = own.cycles(self._null.shift) + own.lambda_multiples(self._null.shift)

    def requests(self, region: Region) -> list[Request]:
        """Return what must be computed, for the brackets whose λ parts lie in a region."""
        requests = [(self._null, region), (self._homotopy, region)]
        for z in [self._x, *self._fillers]:
            requests += self._own.requests(z, self._unit, region)
        return requests

    def lambda_terms(self, a: ExtClass, w: Ints) -> dict[str, Ints]:
        """Return the terms of the bracket's λ part, where a·b is λ·d₂w.

        The last two are needed for the coset not to depend on the lifts. ρ is the carry of a∘f_b,
        which is even but need not be zero in the integers.
        """
        (f_b, _), (f_x, h_x) = self._outer, self._inner
        above = a.bidegree + self._null.shift + LAMBDA
        halves = a.vector @ f_b.induced(a.bidegree) >> 1
        return {
            "a∘h_H": self._homotopy.pairing(above) @ a.vector,
            "a′∘H": self._null.pairing(above) @ self._unit.lambda_part(a),
            "w∘h_x": h_x.pairing(above) @ w,
            "ρ": halves @ self._own.ext.theta_coefficients(f_x, above, 1),
        }

    def coset(self, a: ExtClass) -> Coset:
        """Return ⟨a, b, x⟩, with generators of its indeterminacy."""
        own, unit, b, x = self._own, self._unit, self._b, self._x
        at, left = a.bidegree + self._null.shift, bracket_degree(a, b)
        w = _null_start(unit, a, b, unit)
        sums = self._null.pairing(at) @ a.vector - self._inner[0].pairing(at) @ w
        lambdas = np.sum(list(self.lambda_terms(a, w).values()), axis=0)
        members = [own.product(y, x, unit) for y in unit.cycles(left) + unit.lambda_multiples(left)]
        members += [own.product(a, z, unit) for z in self._fillers]
        generators = own.subgroup(at, members)
        return Coset(own.residue(own.from_integers(at, sums, lambdas), generators), generators)


def _require_zero(
    group: ExtModLambda2, unit: ExtModLambda2, left: ExtClass, right: ExtClass, solver: Solver
) -> None:
    group.require(at := left.bidegree + right.bidegree, PURPOSE)
    unit.require_cycle(left, solver, PURPOSE)
    group.require_cycle(right, solver, PURPOSE)
    solver.compute(group.requests(right, unit, group.up_to(at)), PURPOSE)
    _null_start(group, left, right, unit)


def one_secondary_bracket(
    own: ExtModLambda2, unit: ExtModLambda2, a: ExtClass, b: ExtClass, x: ExtClass, solver: Solver
) -> Coset | None:
    """Compute ⟨a, b, x⟩, or return None if it may depend on the choice of spectrum."""
    own.require(at := bracket_degree(a, b, x), PURPOSE)
    _require_zero(unit, unit, a, b, solver)
    if not own.is_unique(at):
        require_zero(own.ext, unit.ext, b, x, solver)
        return None
    _require_zero(own, unit, b, x, solver)
    brackets = SecondaryBrackets(own, unit, b, x)
    solver.compute(brackets.requests(own.up_to(at)), PURPOSE)
    return brackets.coset(a)


def _annihilator(ring: ExtModLambda2, b: ExtClass, at: Bidegree) -> list[ExtClass]:
    """Return generators of the classes in a group whose product with b is zero modulo λ²."""
    cycles, pure = ring.cycles(at), ring.lambda_multiples(at)

    def stacked(rows: list[Ints], where: Bidegree) -> Ints:
        return np.array(rows, np.int64).reshape(len(rows), ring.ext.dimension(where))

    def lambdas(classes: list[ExtClass]) -> Ints:
        values = [ring.lambda_part(ring.reduced(ring.product(x, b, ring))) for x in classes]
        return stacked(values, at + b.bidegree + LAMBDA)

    vectors, corrections = stacked([x.vector for x in cycles], at), lambdas(pure)
    vectors = kernel(2, vectors @ ring.ext.times(b, ring.ext, at)) @ vectors % 2
    # What a λ part can make up for is linear, though the carry is not.
    failures = modulo(2, lambdas([ExtClass(2, at, row) for row in vectors]), corrections)
    parts, found = stacked([ring.lambda_part(x) for x in pure], at + LAMBDA), []
    for x in (ExtClass(2, at, row) for row in kernel(2, failures) @ vectors % 2):
        correction = solve(2, corrections, lambdas([x])[0])
        assert correction is not None
        found.append(replace(x, lambda_part=correction @ parts % 2))
    return found + [replace(pure[0], lambda_part=row @ parts % 2) for row in kernel(2, corrections)]


def every_secondary_bracket(
    ring: ExtModLambda2, a: ExtClass, b: ExtClass, solver: Solver
) -> BracketListing:
    """Compute ⟨a, b, x⟩ in the ring as ±⟨x, b, a⟩, for generators of the x with b·x = 0."""
    _require_zero(ring, ring, b, a, solver)
    brackets, shift = SecondaryBrackets(ring, ring, b, a), bracket_degree(a, b)
    assert ring.region is not None
    solver.compute([*ring.requests(b, ring, ring.region), *brackets.requests(ring.region)], PURPOSE)

    def listing() -> Iterator[tuple[ExtClass, Coset | None]]:
        for at in sorted(ring.ext.region.bidegrees()):
            if ring.holds(at + shift):
                yield from ((x, brackets.coset(x)) for x in _annihilator(ring, b, at))
            else:
                yield from ((x, None) for x in ring.ext.basis(at))

    return listing
