"""Massey products ⟨a, b, x⟩, for a and b in Ext(F_p).

With d H + H d = f_b f_x, the class g ↦ a(H(g)) lies in the bracket, up to a sign that depends only
on degrees. So one H serves every a.
"""

from collections.abc import Iterator

import numpy as np

from extforge.arrays import Ints
from extforge.errors import ExtforgeError
from extforge.ext.groups import UNKNOWN, Ext, ExtClass, Solver, added
from extforge.ext.tables import Row, Table
from extforge.linalg.subspaces import kernel, modulo, span
from extforge.maps.base import Bidegree
from extforge.maps.definitions import Request, null_homotopy
from extforge.resolution.regions import Region, up_to

HEADER = ("a", "b", "c", "bracket", "indeterminacy")
PURPOSE = "the bracket"


def bracket_degree(*classes: ExtClass) -> Bidegree:
    return added((-1, 0), *(x[:2] for x in classes))


def undefined(left: ExtClass, right: ExtClass, product: ExtClass) -> ExtforgeError:
    return ExtforgeError(
        f"the bracket is undefined: the product of {left.label or left} and {right.label or right} "
        f"is {product}, not zero"
    )


def single_row_table(region: Region, classes: tuple[ExtClass, ...], cells: Row) -> Table:
    row = *map(str, classes), *cells
    return Table(HEADER, f"the bracket lies within {region}", lambda: iter([row]))


def bracket_coverage(region: Region | str) -> str:
    return (
        f"complete for brackets that lie in {region}, for a basis of the classes c for which they "
        f"are defined; {UNKNOWN} is one outside that range, which may be undefined"
    )


class _Brackets:
    """Those with a given b and x."""

    def __init__(self, ext: Ext, unit: Ext, b: ExtClass, x: ExtClass) -> None:
        self._ext, self._unit, self._b, self._x = ext, unit, b, x
        self._homotopy = null_homotopy(unit.maps(b, unit)[0], ext.maps(x, unit)[0])
        self._fillers = list(ext.basis(*bracket_degree(b, x)))

    def requests(self, region: Region) -> list[Request]:
        maps = [self._homotopy, *(self._ext.maps(z, self._unit)[0] for z in self._fillers)]
        return [(f, region) for f in maps]

    def cells(self, a: ExtClass) -> tuple[str, str]:
        """A representative, and a basis of the indeterminacy."""
        ext, unit, place = self._ext, self._unit, bracket_degree(a, self._b, self._x)
        rows = [ext.times(self._x, unit, *bracket_degree(a, self._b))]
        rows += [(a.vector @ ext.times(z, unit, a.s, a.t))[np.newaxis] for z in self._fillers]
        basis, _ = span(ext.prime, np.concatenate(rows))
        value = modulo(ext.prime, self._homotopy.pairing(*place) @ a.vector, basis)
        others = "; ".join(str(ExtClass(*place, row)) for row in basis)
        return str(ExtClass(*place, value)), others or "0"


def require_zero(ext: Ext, unit: Ext, left: ExtClass, right: ExtClass, solver: Solver) -> None:
    place = added(left[:2], right[:2])
    ext.require(*place, PURPOSE)
    solver.compute(ext.requests(right, unit, up_to(ext.region.bottom, *place)), PURPOSE)
    product = left.vector @ ext.times(right, unit, left.s, left.t) % ext.prime
    if product.any():
        raise undefined(left, right, ExtClass(*place, product))


def one_bracket(
    ext: Ext, unit: Ext, a: ExtClass, b: ExtClass, x: ExtClass, solver: Solver
) -> Table:
    place = bracket_degree(a, b, x)
    ext.require(*place, PURPOSE)
    require_zero(unit, unit, a, b, solver)
    require_zero(ext, unit, b, x, solver)
    brackets = _Brackets(ext, unit, b, x)
    solver.compute(brackets.requests(up_to(ext.region.bottom, *place)), PURPOSE)
    return single_row_table(ext.region, (a, b, x), brackets.cells(a))


def every_bracket(ext: Ext, unit: Ext, a: ExtClass, b: ExtClass, solver: Solver) -> Table:
    """In Ext(F_2), ⟨a, b, x⟩ = ⟨x, b, a⟩. Elsewhere each x has its own H, a few steps deep."""
    require_zero(unit, unit, a, b, solver)
    is_mirrored, bottom = ext.is_ring and ext.prime == 2, ext.region.bottom
    testable = [place for place in ext.occupied() if ext.holds(*added(place, b[:2]))]
    tests = [(x, up_to(bottom, *added(p, b[:2]))) for p in testable for x in ext.basis(*p)]
    chosen = [(b, ext.region)] if is_mirrored else tests
    solver.compute([r for x, region in chosen for r in ext.requests(x, unit, region)], PURPOSE)

    def times_b(s: int, t: int) -> Ints:
        if is_mirrored:
            return ext.times(b, unit, s, t)
        return np.stack([b.vector @ ext.times(x, unit, b.s, b.t) for x in ext.basis(s, t)])

    kernels = solver.once(lambda: {p: kernel(ext.prime, times_b(*p)) for p in testable})
    classes = [
        x
        for place in ext.occupied()
        for x in (
            [ExtClass(*place, row) for row in kernels[place]]
            if place in kernels
            else ext.basis(*place)
        )
    ]
    wanted = [x for x in classes if ext.holds(*bracket_degree(a, b, x))]
    mirrored = _Brackets(ext, unit, b, a) if is_mirrored and wanted else None
    own = {} if is_mirrored else {x.name: _Brackets(ext, unit, b, x) for x in wanted}
    requests = mirrored.requests(ext.region) if mirrored else []
    for x in wanted if own else ():
        requests += own[x.name].requests(up_to(bottom, *bracket_degree(a, b, x)))
    solver.compute(requests, PURPOSE)

    def rows() -> Iterator[Row]:
        for x in classes:
            cells = UNKNOWN, UNKNOWN
            if ext.holds(*bracket_degree(a, b, x)):
                cells = mirrored.cells(x) if mirrored else own[x.name].cells(a)
            yield str(a), str(b), str(x), *cells

    return Table(HEADER, bracket_coverage(ext.region), rows)
