"""Products and Massey products modulo λ², of classes [x] + λx′ with d₂ x = 0.

x′ counts modulo the image of d₂. An integer vector E stands for [E mod 2] + λh₀·⌊E/2⌋, and pairings
are summed in the integers. The formulas are Chua's (arXiv:2105.07628).
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from extforge.arrays import Ints
from extforge.errors import ExtforgeError
from extforge.ext import massey, products
from extforge.ext.d2 import D2, one_stem_less
from extforge.ext.groups import UNKNOWN, Ext, ExtClass, Solver, added
from extforge.ext.massey import PURPOSE, bracket_coverage, bracket_degree, undefined
from extforge.ext.tables import Row, Table
from extforge.linalg.subspaces import complement, kernel, modulo, solve, span
from extforge.maps.base import Bidegree, Map
from extforge.maps.definitions import Request, null_homotopy, secondary_homotopy, secondary_map
from extforge.resolution.regions import Region, up_to

_NEXT = (1, 1)


class ExtModLambda2:
    """Ext modulo λ². A bidegree is known where the one above it is, and the stem after it."""

    def __init__(self, ext: Ext, d2: D2) -> None:
        self.ext, self.d2 = ext, d2
        self.region = one_stem_less(ext.region)
        self._d2_matrix = cache(d2.matrix)
        self._times_h0 = cache(partial(ext.hopf_matrix, 1))
        self._secondary_maps: dict[str, Map] = {}

    def holds(self, s: int, t: int) -> bool:
        """Also so that d₂ from there is known."""
        return self.ext.holds(s + 1, t + 2) and self.ext.holds(s + 2, t + 1)

    def require(self, s: int, t: int, purpose: str) -> None:
        if not self.holds(s, t):
            self.ext.require(s + 2, t + 3, purpose)

    def up_to(self, s: int, t: int) -> Region:
        """Where maps are needed, for a result at (s, t)."""
        return up_to(self.ext.region.bottom, s + 1, t + 1)

    def d2_requests(self, s: int, t: int) -> list[Request]:
        """For d₂ out of (s, t), and into the bidegree above it."""
        bottom = self.ext.region.bottom
        regions = up_to(bottom, s + 2, t + 1), self.up_to(s, t)
        return [r for region in regions if region.stem >= bottom for r in self.d2.requests(region)]

    def lambda_part(self, x: ExtClass) -> Ints:
        zero = np.zeros(self.ext.dimension(x.s + 1, x.t + 1), np.int64)
        return zero if x.lambda_part is None else x.lambda_part

    def boundaries(self, s: int, t: int) -> Ints:
        """Those that the λ part of (s, t) counts modulo."""
        return self._d2_matrix(s - 1, t)

    def from_integers(self, s: int, t: int, sums: Ints, lambdas: Ints) -> ExtClass:
        carried = (sums % 4 >> 1) @ self._times_h0(s, t)
        return ExtClass(s, t, sums % 2, (carried + lambdas) % 2)

    def reduced(self, x: ExtClass) -> ExtClass:
        return x._replace(lambda_part=modulo(2, self.lambda_part(x), self.boundaries(x.s, x.t)))

    def add(self, x: ExtClass, y: ExtClass) -> ExtClass:
        lambdas = self.lambda_part(x) + self.lambda_part(y)
        return self.from_integers(x.s, x.t, x.vector + y.vector, lambdas)

    def cycles(self, s: int, t: int) -> list[ExtClass]:
        return [ExtClass(s, t, row) for row in kernel(2, self._d2_matrix(s, t))]

    def lambda_multiples(self, s: int, t: int) -> list[ExtClass]:
        """A basis of those that are not zero."""
        rows = complement(self.ext.dimension(s + 1, t + 1), span(2, self.boundaries(s, t))[1])
        return [ExtClass(s, t, np.zeros(self.ext.dimension(s, t), np.int64), row) for row in rows]

    def listed(self, s: int, t: int) -> list[tuple[ExtClass, bool]]:
        """Return a basis of the known d₂-cycles and classes that may be, and which are known."""
        cycles, others = self.d2.possible_cycles(s, t)
        return [(ExtClass(s, t, row), rows is cycles) for rows in (cycles, others) for row in rows]

    def is_unique(self, s: int, t: int) -> bool:
        """Tell whether what lies at (s, t) is the same for every choice of spectrum."""
        return self.d2.is_unique_through(t - s)

    def require_cycle(self, x: ExtClass, solver: Solver, purpose: str) -> None:
        self.require(x.s, x.t, purpose)
        solver.compute(self.d2_requests(x.s, x.t), purpose)
        if (image := x.vector @ self._d2_matrix(x.s, x.t) % 2).any():
            target = ExtClass(x.s + 2, x.t + 1, image)
            raise ExtforgeError(f"{x.label or x} does not survive modulo λ²: its d2 is {target}")

    def maps(self, x: ExtClass, unit: "ExtModLambda2") -> tuple[Map, Map]:
        (f,) = self.ext.maps(x, unit.ext)
        if x.name not in self._secondary_maps:
            self._secondary_maps[x.name] = secondary_map(f, self.lambda_part(x))
        return f, self._secondary_maps[x.name]

    def requests(self, x: ExtClass, unit: "ExtModLambda2", region: Region) -> list[Request]:
        return [(f, region) for f in (*self.maps(x, unit), self.d2.homotopy)]

    def product(self, y: ExtClass, x: ExtClass, unit: "ExtModLambda2") -> ExtClass:
        """Its λ part is not yet reduced. The sign is sseq's."""
        (f, h), place = self.maps(x, unit), added(y[:2], x[:2])
        above = added(place, _NEXT)
        lambdas = h.pairing(*above) @ y.vector + f.pairing(*above) @ unit.lambda_part(y)
        return self.from_integers(
            *place, (-1) ** (x.s * y.t) * f.pairing(*place) @ y.vector, lambdas
        )

    def subgroup(self, s: int, t: int, members: list[ExtClass]) -> list[ExtClass]:
        """Generators in echelon form, those with a part in Ext first."""
        kept, lambdas = list[ExtClass](), [self.boundaries(s, t)]
        for x in members:
            x = self._cancelled(x, kept)
            kept += [x] * bool(x.vector.any())
            rest = self.add(x, x) if x.vector.any() else x
            lambdas.append(self.lambda_part(rest)[np.newaxis])
        rows, _ = span(2, modulo(2, np.concatenate(lambdas), self.boundaries(s, t)))
        zero = np.zeros(self.ext.dimension(s, t), np.int64)
        pure = [ExtClass(s, t, zero, row) for row in rows]
        return [self.residue(x, pure) for x in kept] + pure

    def _cancelled(self, x: ExtClass, generators: list[ExtClass]) -> ExtClass:
        for other in generators:
            if other.vector.any() and x.vector[other.vector.argmax()]:
                x = self.add(x, other)
        return x

    def residue(self, x: ExtClass, generators: list[ExtClass]) -> ExtClass:
        """Modulo a `subgroup`."""
        x = self._cancelled(x, generators)
        pure = [self.lambda_part(g)[np.newaxis] for g in generators if not g.vector.any()]
        rows = np.concatenate([self.boundaries(x.s, x.t), *pure])
        return x._replace(lambda_part=modulo(2, self.lambda_part(x), rows))


def secondary_products(
    own: ExtModLambda2,
    unit: ExtModLambda2,
    ys: list[ExtClass] | None,
    solver: Solver,
    in_range: bool,
) -> Table:
    """By default, by the h_i that survive. In the ring, it is the multiplier that has the maps."""
    ext, purpose = own.ext, "the secondary products"
    own.d2.compute(solver)
    if ys is None:
        unit.d2.compute(solver)
        ys = [y for t in ext.hopf_places if unit.holds(1, t) for y in unit.cycles(1, t)]
    for y in ys:
        unit.require_cycle(y, solver, purpose)
    classes = solver.once(lambda: [x for place in ext.occupied() for x in own.listed(*place)])
    requests = []
    for y, (x, is_cycle) in itertools.product(ys, classes):
        place = added(y[:2], x[:2])
        if is_cycle and own.holds(*place) and own.is_unique(*place):
            requests += own.requests(y if ext.is_ring else x, unit, own.up_to(*place))
        elif is_cycle and own.holds(*place):
            requests += ext.requests(x, unit.ext, own.up_to(*place))
    solver.compute(requests, purpose)

    def value(y: ExtClass, x: ExtClass) -> ExtClass | None:
        s, t = added(y[:2], x[:2])
        if not own.holds(s, t):
            return None
        if own.is_unique(s, t):
            return own.reduced(own.product(*((x, y) if ext.is_ring else (y, x)), unit))
        # A choice of spectrum can change only the λ part.
        primary = ExtClass(s, t, y.vector @ ext.times(x, unit.ext, y.s, y.t) % 2)
        return None if ext.dimension(s + 1, t + 1) else primary

    def rows() -> Iterator[Row]:
        for y, (x, is_cycle) in itertools.product(ys, classes):
            found = value(y, x) if is_cycle else None
            if found is not None and not found.is_zero:
                yield str(y), str(x), str(found)
            elif found is None and (not in_range or own.holds(*added(y[:2], x[:2]))):
                yield str(y), str(x), UNKNOWN

    words = (
        f"complete modulo λ² for a basis of the d2-cycles, where the product lies a stem and two "
        f"filtrations inside {ext.region}, with zeros left out; {UNKNOWN} is any other"
        + ", or may depend on the spectrum"
        * bool(own.d2.choices)
    )
    return Table(products.HEADER, words, rows)


def _null_start(group: ExtModLambda2, left: ExtClass, right: ExtClass, unit: ExtModLambda2) -> Ints:
    """The z whose d₂ is the λ part of a product. Refuses a product that is not zero."""
    product = group.product(left, right, unit)
    found = solve(2, group.boundaries(*product[:2]), group.lambda_part(product))
    if product.vector.any() or found is None:
        raise undefined(left, right, group.reduced(product))
    return found


class Brackets:
    """Those with a given b and x, whose product must have been computed."""

    def __init__(self, own: ExtModLambda2, unit: ExtModLambda2, b: ExtClass, x: ExtClass) -> None:
        self._own, self._unit, self._b, self._x = own, unit, b, x
        self._outer, self._inner = unit.maps(b, unit), own.maps(x, unit)
        self._null = null_homotopy(self._outer[0], self._inner[0], _null_start(own, b, x, unit))
        self._homotopy = secondary_homotopy(self._null, self._outer, self._inner)
        place = bracket_degree(b, x)
        self._fillers = own.cycles(*place) + own.lambda_multiples(*place)

    def requests(self, region: Region) -> list[Request]:
        own, unit = self._own, self._unit
        requests = [(self._null, region), (self._homotopy, region)]
        return requests + [
            r for z in [self._x, *self._fillers] for r in own.requests(z, unit, region)
        ]

    def lambda_terms(self, a: ExtClass, w: Ints) -> dict[str, Ints]:
        """Return the terms of the bracket's λ part, where a·b is λ·d₂w.

        The last two are needed for the coset not to depend on the lifts. ρ is the carry of a∘f_b,
        which is even but need not be zero in the integers.
        """
        (f_b, _), (f_x, h_x) = self._outer, self._inner
        above = added(bracket_degree(a, self._b, self._x), _NEXT)
        halves = f_b.pairing(*added(a[:2], self._b[:2])) @ a.vector >> 1
        return {
            "a∘h_H": self._homotopy.pairing(*above) @ a.vector,
            "a′∘H": self._null.pairing(*above) @ self._unit.lambda_part(a),
            "w∘h_x": h_x.pairing(*above) @ w,
            "ρ": halves @ self._own.ext.theta_coefficients(f_x, *above, 1),
        }

    def coset(self, a: ExtClass) -> tuple[ExtClass, list[ExtClass]]:
        """Return a representative of ⟨a, b, x⟩, and generators of its indeterminacy."""
        own, unit, b, x = self._own, self._unit, self._b, self._x
        place, w = bracket_degree(a, b, x), _null_start(unit, a, b, unit)
        sums = self._null.pairing(*place) @ a.vector - self._inner[0].pairing(*place) @ w
        lambdas = np.sum(list(self.lambda_terms(a, w).values()), axis=0)
        left = bracket_degree(a, b)
        members = [
            own.product(y, x, unit) for y in unit.cycles(*left) + unit.lambda_multiples(*left)
        ]
        members += [own.product(a, z, unit) for z in self._fillers]
        generators = own.subgroup(*place, members)
        return own.residue(own.from_integers(*place, sums, lambdas), generators), generators

    def cells(self, a: ExtClass) -> tuple[str, str]:
        value, generators = self.coset(a)
        return str(value), "; ".join(map(str, generators)) or "0"


def _prepare_product(
    group: ExtModLambda2, unit: ExtModLambda2, left: ExtClass, right: ExtClass, solver: Solver
) -> None:
    place = added(left[:2], right[:2])
    group.require(*place, PURPOSE)
    unit.require_cycle(left, solver, PURPOSE)
    group.require_cycle(right, solver, PURPOSE)
    solver.compute(group.requests(right, unit, group.up_to(*place)), PURPOSE)
    _null_start(group, left, right, unit)


def one_secondary_bracket(
    own: ExtModLambda2, unit: ExtModLambda2, a: ExtClass, b: ExtClass, x: ExtClass, solver: Solver
) -> Table:
    place = bracket_degree(a, b, x)
    own.require(*place, PURPOSE)
    _prepare_product(unit, unit, a, b, solver)
    if not own.is_unique(*place):
        massey.require_zero(own.ext, unit.ext, b, x, solver)
        table = massey.single_row_table(own.ext.region, (a, b, x), (UNKNOWN, UNKNOWN))
        return replace(table, coverage="the bracket may depend on the spectrum, or be undefined")
    _prepare_product(own, unit, b, x, solver)
    brackets = Brackets(own, unit, b, x)
    solver.compute(brackets.requests(own.up_to(*place)), PURPOSE)
    return massey.single_row_table(own.ext.region, (a, b, x), brackets.cells(a))


def _annihilator(ring: ExtModLambda2, b: ExtClass, s: int, t: int) -> list[ExtClass]:
    """Generators of the classes at (s, t) whose product with b is zero modulo λ²."""
    cycles, pure = ring.cycles(s, t), ring.lambda_multiples(s, t)
    place = added((s, t), b[:2])

    def stacked(rows: list[Ints], place: Bidegree) -> Ints:
        return np.array(rows, np.int64).reshape(len(rows), ring.ext.dimension(*place))

    def lambdas(classes: list[ExtClass]) -> Ints:
        values = [ring.lambda_part(ring.reduced(ring.product(x, b, ring))) for x in classes]
        return stacked(values, added(place, _NEXT))

    vectors, corrections = stacked([x.vector for x in cycles], (s, t)), lambdas(pure)
    vectors = kernel(2, vectors @ ring.ext.times(b, ring.ext, s, t)) @ vectors % 2
    # What a λ part can make up for is linear, though the carry is not.
    failures = modulo(2, lambdas([ExtClass(s, t, row) for row in vectors]), corrections)
    parts, found = stacked([ring.lambda_part(x) for x in pure], (s + 1, t + 1)), []
    for x in (ExtClass(s, t, row) for row in kernel(2, failures) @ vectors % 2):
        correction = solve(2, corrections, lambdas([x])[0])
        assert correction is not None
        found.append(x._replace(lambda_part=correction @ parts % 2))
    return found + [pure[0]._replace(lambda_part=row @ parts % 2) for row in kernel(2, corrections)]


def every_secondary_bracket(ring: ExtModLambda2, a: ExtClass, b: ExtClass, solver: Solver) -> Table:
    """In the ring, as ±⟨x, b, a⟩."""
    ext = ring.ext
    _prepare_product(ring, ring, b, a, solver)
    brackets = Brackets(ring, ring, b, a)
    assert ring.region is not None
    solver.compute([*ring.requests(b, ring, ring.region), *brackets.requests(ring.region)], PURPOSE)

    def rows() -> Iterator[Row]:
        for n, s in sorted((p.n, p.s) for p in ext.region.bidegrees()):
            if ring.holds(*added((s, n + s), b[:2], a[:2], (-1, 0))):
                for x in _annihilator(ring, b, s, n + s):
                    yield str(a), str(b), str(x), *brackets.cells(x)
            else:
                yield from ((str(a), str(b), str(x), UNKNOWN, UNKNOWN) for x in ext.basis(s, n + s))

    inside = f"{ext.region}, a stem and two filtrations from its edge"
    return Table(massey.HEADER, bracket_coverage(inside), rows)
