"""This module finds Massey products ⟨a, b, x⟩, for a and b in Ext(F_p).

With d H + H d = f_b f_x, the class g ↦ a(H(g)) lies in the bracket, up to a sign that depends only
on degrees. So one H serves every a.
"""

from collections.abc import Callable, Iterator

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import Coset, ExtClass
from extforge.ext.groups import Ext, Solver
from extforge.linalg.subspaces import kernel, modulo, span
from extforge.maps.base import D_SHIFT
from extforge.maps.definitions import Request, null_homotopy
from extforge.resolution.regions import Region

PURPOSE = "the bracket"

BracketListing = Callable[[], Iterator[tuple[ExtClass, Coset | None]]]
"""Each call yields classes x with ⟨a, b, x⟩, or with None where that is unknown."""


def bracket_degree(*classes: ExtClass) -> Bidegree:
    """Return the bidegree of a bracket of three classes, or of a null-homotopy of two."""
    return sum((x.bidegree for x in classes[1:]), classes[0].bidegree) - D_SHIFT


def undefined(left: ExtClass, right: ExtClass, product: ExtClass) -> ExtforgeError:
    """Return the error for a bracket in which the product of two neighbours is not zero."""
    return ExtforgeError(
        f"the bracket is undefined: the product of {left.label or left} and {right.label or right} "
        f"is {product}, not zero"
    )


class Brackets:
    """These are the brackets ⟨a, b, x⟩ with a given b and x, whose product must be zero."""

    def __init__(self, ext: Ext, unit: Ext, b: ExtClass, x: ExtClass) -> None:
        self._ext, self._unit, self._b, self._x = ext, unit, b, x
        self._homotopy = null_homotopy(unit.maps(b, unit)[0], ext.maps(x, unit)[0])
        self._fillers = list(ext.basis(self._homotopy.shift))
        """Two null-homotopies differ by a sum of these classes."""

    def requests(self, region: Region) -> list[Request]:
        """Return what must be computed, for the brackets that lie in a region."""
        maps = [self._homotopy, *(self._ext.maps(z, self._unit)[0] for z in self._fillers)]
        return [(f, region) for f in maps]

    def coset(self, a: ExtClass) -> Coset:
        """Return ⟨a, b, x⟩, with a reduced basis of its indeterminacy."""
        ext, unit, at = self._ext, self._unit, a.bidegree + self._homotopy.shift
        rows = [ext.times(self._x, unit, bracket_degree(a, self._b))]
        rows += [(a.vector @ ext.times(z, unit, a.bidegree))[np.newaxis] for z in self._fillers]
        basis, _ = span(ext.prime, np.concatenate(rows))
        value = modulo(ext.prime, self._homotopy.pairing(at) @ a.vector, basis)
        return Coset(ext.element(at, value), [ext.element(at, row) for row in basis])


def require_zero(ext: Ext, unit: Ext, left: ExtClass, right: ExtClass, solver: Solver) -> None:
    """Compute a product, and refuse the bracket if it is not zero."""
    ext.require(at := left.bidegree + right.bidegree, PURPOSE)
    solver.compute(ext.requests(right, unit, ext.up_to(at)), PURPOSE)
    if product := ext.product(left, right, unit):
        raise undefined(left, right, product)


def one_bracket(
    ext: Ext, unit: Ext, a: ExtClass, b: ExtClass, x: ExtClass, solver: Solver
) -> Coset:
    """Compute ⟨a, b, x⟩. Refuse it if it is undefined or lies outside the region."""
    ext.require(at := bracket_degree(a, b, x), PURPOSE)
    require_zero(unit, unit, a, b, solver)
    require_zero(ext, unit, b, x, solver)
    brackets = Brackets(ext, unit, b, x)
    solver.compute(brackets.requests(ext.up_to(at)), PURPOSE)
    return brackets.coset(a)


def every_bracket(ext: Ext, unit: Ext, a: ExtClass, b: ExtClass, solver: Solver) -> BracketListing:
    """Compute ⟨a, b, x⟩ for a basis of the classes x with b·x = 0, or with b·x unknown.

    In Ext(F_2), ⟨a, b, x⟩ = ⟨x, b, a⟩. Elsewhere each x has its own H, a few steps deep.
    """
    require_zero(unit, unit, a, b, solver)
    is_mirrored, shift = ext.is_ring and ext.prime == 2, bracket_degree(a, b)
    testable = [at for at in ext.occupied() if ext.holds(at + b.bidegree)]
    tests = ((x, ext.up_to(at + b.bidegree)) for at in testable for x in ext.basis(at))
    chosen = [(b, ext.region)] if is_mirrored else tests
    solver.compute([r for x, region in chosen for r in ext.requests(x, unit, region)], PURPOSE)

    def times_b(at: Bidegree) -> Ints:
        if is_mirrored:
            return ext.times(b, unit, at)
        return np.stack([ext.product(b, x, unit).vector for x in ext.basis(at)])

    kernels = solver.once(lambda: {at: kernel(ext.prime, times_b(at)) for at in testable})
    classes = list[ExtClass]()
    for at in ext.occupied():
        classes += (ext.element(at, row) for row in kernels[at]) if at in kernels else ext.basis(at)
    wanted = [x for x in classes if ext.holds(x.bidegree + shift)]
    mirrored = Brackets(ext, unit, b, a) if is_mirrored and wanted else None
    own = {} if is_mirrored else {x.name: Brackets(ext, unit, b, x) for x in wanted}
    requests = mirrored.requests(ext.region) if mirrored else []
    for x in wanted if own else ():
        requests += own[x.name].requests(ext.up_to(x.bidegree + shift))
    solver.compute(requests, PURPOSE)

    def coset(x: ExtClass) -> Coset | None:
        if not ext.holds(x.bidegree + shift):
            return None
        return mirrored.coset(x) if mirrored else own[x.name].coset(a)

    return lambda: ((x, coset(x)) for x in classes)
