"""This module finds Massey products ⟨a, b, x⟩ and ⟨a, b, c, x⟩, for a, b and c in Ext(F_p).

With d H + H d = f_b f_x, the class g ↦ a(H(g)) lies in the bracket, up to a sign that depends only
on degrees. So one H serves every a.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import Coset, ExtClass
from extforge.ext.groups import Ext, Solver
from extforge.ext.motivic import MotivicExt
from extforge.ext.motivic_products import Action
from extforge.ext.products import is_small, multiplication, multiply
from extforge.linalg.subspaces import kernel
from extforge.maps.base import D_SHIFT
from extforge.maps.definitions import Request, null_homotopy, second_null_homotopy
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

    def __init__(self, ext: Ext, unit: Ext, b: ExtClass, x: ExtClass, solver: Solver) -> None:
        self._ext, self._unit, self._b, self._x = ext, unit, b, x
        self._homotopy, self._shift = ext.null_homotopy(b, x, unit, solver), bracket_degree(b, x)
        self._fillers = list(ext.basis(self._shift))
        """Two null-homotopies differ by a sum of these classes."""

    def requests(self, region: Region) -> list[Request]:
        """Return what must be computed, for the brackets that lie in a region."""
        maps = [self._homotopy, *(self._ext.maps(z, self._unit) for z in [self._x, *self._fillers])]
        return [request for parts in maps for request in self._ext.requests_of(parts, region)]

    def coset(self, a: ExtClass) -> Coset:
        """Return ⟨a, b, x⟩, with a reduced basis of its indeterminacy."""
        ext, unit, at = self._ext, self._unit, a.bidegree + self._shift
        rows = [*ext.times(self._x, unit, bracket_degree(a, self._b))]
        rows += [a.vector @ ext.times(z, unit, a.bidegree) for z in self._fillers]
        value = ext.element(at, a.vector @ ext.induced(self._homotopy, a.bidegree))
        return ext.coset(value, [ext.element(at, row) for row in rows])


def check_bracket(ext: Ext, lefts: Sequence[ExtClass]) -> None:
    """Refuse a bracket in an Ext that has none, or with a factor of the unit in filtration 0."""
    if not isinstance(ext, MotivicExt):
        ext.require_chain_maps("Massey products are")
    # A power of τ kills some classes, and so can stand in a bracket.
    has_tau = isinstance(ext, MotivicExt) and not ext.resolution.module.is_mod_tau
    for y in (y for y in lefts if y.bidegree.s <= 0 and not (has_tau and y)):
        raise ExtforgeError(
            f"all but the last class of a bracket need s >= 1, but {y} has s = {y.bidegree.s}"
        )


def require_zero(ext: Ext, unit: Ext, left: ExtClass, right: ExtClass, solver: Solver) -> None:
    """Compute a product, and refuse the bracket if it is not zero."""
    ext.require(left.bidegree + right.bidegree, PURPOSE)
    if product := multiply(ext, unit, [(left, right)], solver)[0]:
        raise undefined(left, right, product)


def bracket(ext: Ext, unit: Ext, lefts: Sequence[ExtClass], x: ExtClass, solver: Solver) -> Coset:
    """Compute ⟨a, b, x⟩ or ⟨a, b, c, x⟩. Refuse one that is undefined or outside the region."""
    check_bracket(ext, lefts)
    if len(lefts) == 3:
        return _fourfold(ext, unit, lefts, x, solver)
    a, b = lefts
    ext.require(at := bracket_degree(a, b, x), PURPOSE)
    require_zero(unit, unit, a, b, solver)
    require_zero(ext, unit, b, x, solver)
    if isinstance(ext, MotivicExt):
        return Action.of(ext, unit, solver).brackets(a, b, [x])[0]
    if not ext.dimension(at):
        return Coset(ext.zero(at), [])
    if _is_symmetric(ext) and x.bidegree.s and x.bidegree < a.bidegree and not solver.saves_all:
        a, x = x, a
    brackets = Brackets(ext, unit, b, x, solver)
    solver.lift(brackets.requests(ext.up_to(at)), PURPOSE)
    return brackets.coset(a)


def _is_symmetric(ext: Ext) -> bool:
    """Tell whether ⟨a, b, x⟩ = ⟨x, b, a⟩, with no sign."""
    return ext.is_ring and ext.prime == 2


def _require_strict(ext: Ext, unit: Ext, classes: list[ExtClass], solver: Solver) -> None:
    value, others = bracket(ext, unit, classes[:2], classes[2], solver)
    if value or others:
        names = ", ".join(y.label or str(y) for y in classes)
        raise ExtforgeError(
            f"the fourfold bracket is not strictly defined: <{names}> contains "
            f"{value or others[0]}, and must be only zero"
        )


def _fourfold(ext: Ext, unit: Ext, lefts: Sequence[ExtClass], x: ExtClass, solver: Solver) -> Coset:
    """Return ⟨a, b, c, x⟩, which holds g ↦ a(K(g)) for the `second_null_homotopy` K.

    The null-homotopies of a·b, b·c and c·x may change by classes u, v and w. That adds ⟨u, c, x⟩,
    ⟨a, v, x⟩, ⟨a, b, w⟩ and u·w, of which the last is not linear.
    """
    a, b, c = lefts
    ext.require_plain("fourfold brackets are")
    ext.require(at := bracket_degree(a, b, c, x) - D_SHIFT, PURPOSE)
    unit.require(at - x.bidegree, PURPOSE)
    _require_strict(unit, unit, [a, b, c], solver)
    _require_strict(ext, unit, [b, c, x], solver)
    (f_b,), (f_c,), (f_x,) = unit.maps(b, unit), unit.maps(c, unit), ext.maps(x, unit)
    k = second_null_homotopy(null_homotopy(f_b, f_c), null_homotopy(f_c, f_x))
    solver.lift([(k, ext.up_to(at))], PURPOSE)
    us, vs = (list(unit.basis(bracket_degree(*pair))) for pair in ((a, b), (b, c)))
    ws = list(ext.basis(bracket_degree(c, x)))

    def threefold(*classes: ExtClass) -> ExtClass:
        return bracket(ext, unit, classes[:2], classes[2], solver).representative

    pairs = [(a, z) for z in ext.basis(at - a.bidegree)]
    pairs += [(y, x) for y in unit.basis(at - x.bidegree)]
    others = multiply(ext, unit, pairs, solver) + [threefold(a, v, x) for v in vs]
    for quadratic in multiply(ext, unit, itertools.product(us, ws), solver):
        if ext.coset(quadratic, others).representative:
            raise ExtforgeError(
                "the fourfold bracket need not be a coset: changes of its first and last "
                f"null-homotopies multiply to {quadratic}"
            )
    others += [threefold(u, c, x) for u in us] + [threefold(a, b, w) for w in ws]
    return ext.coset(ext.element(at, k.pairing(at) @ a.vector), others)


def _every_motivic_bracket(action: Action, a: ExtClass, b: ExtClass) -> BracketListing:
    classes, holds = list(action.killed_by(b)), action.ext.holds
    known = [
        x for x in classes if holds(bracket_degree(a, b, x)) and holds(b.bidegree + x.bidegree)
    ]
    cosets = dict(zip(known, action.brackets(a, b, known), strict=True))
    return lambda: ((x, cosets.get(x)) for x in classes)


def every_bracket(ext: Ext, unit: Ext, a: ExtClass, b: ExtClass, solver: Solver) -> BracketListing:
    """Compute ⟨a, b, x⟩ for a basis of the classes x with b·x = 0, or with b·x unknown.

    Each x has its own H, a few steps deep. If those would be long, one H for ⟨x, b, a⟩ may serve.
    """
    require_zero(unit, unit, a, b, solver)
    if isinstance(ext, MotivicExt):
        return _every_motivic_bracket(Action.of(ext, unit, solver), a, b)
    shift, times_b = bracket_degree(a, b), multiplication(ext, unit, b, solver)
    is_mirrored = _is_symmetric(ext) and (solver.saves_all or not is_small(unit, shift))
    testable = [at for at in ext.occupied() if ext.holds(at + b.bidegree)]
    kernels = solver.once(lambda: {at: kernel(ext.prime, times_b.matrix(at)) for at in testable})
    classes = list[ExtClass]()
    for at in ext.occupied():
        classes += (ext.element(at, row) for row in kernels[at]) if at in kernels else ext.basis(at)
    in_range = (x for x in classes if ext.holds(x.bidegree + shift))
    wanted = [x for x in in_range if ext.dimension(x.bidegree + shift)]
    mirrored = Brackets(ext, unit, b, a, solver) if is_mirrored and wanted else None
    own = {} if is_mirrored else {x: Brackets(ext, unit, b, x, solver) for x in wanted}
    requests = mirrored.requests(ext.region) if mirrored else []
    for x, brackets in own.items():
        requests += brackets.requests(ext.up_to(x.bidegree + shift))
    solver.lift(requests, PURPOSE)

    def coset(x: ExtClass) -> Coset | None:
        if not ext.holds(at := x.bidegree + shift):
            return None
        if not ext.dimension(at):
            return Coset(ext.zero(at), [])
        return mirrored.coset(x) if mirrored else own[x].coset(a)

    return lambda: ((x, coset(x)) for x in classes)
