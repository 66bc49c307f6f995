"""Ext of a module, or of a cofibre, with the products that need no map or only one.

For y in Ext(F_p) and x with chain map f_x, the product is (y·x)(g) = y(f_x(g)). It is associative,
and in Ext(F_p), y·x = (−1)^(s s′ + t t′) x·y.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from extforge.algebra.formula import letter_element
from extforge.algebra.milnor import file_place, milnor_basis
from extforge.algebra.profiles import is_generator, letters_up_to
from extforge.arrays import Ints
from extforge.errors import ExtforgeError, ModuleError
from extforge.linalg.subspaces import complement, kernel, span
from extforge.maps.base import Bidegree, Map, ResolutionView, Term
from extforge.maps.definitions import Request, chain_map, unit_seeds
from extforge.modules.finite import FiniteModule
from extforge.resolution.regions import Region, up_to

Result = TypeVar("Result")

UNKNOWN = "?"
_LONGEST_NAME = 40


def class_name(s: int, t: int, index: int) -> str:
    return f"x_{t - s}_{s}_{index}"


def spell(s: int, t: int, terms: Iterable[tuple[int, int]], prefix: str = "") -> list[str]:
    """From (index, coefficient)."""
    return [f"{f'{c} ' * (c != 1)}{prefix}{class_name(s, t, i)}" for i, c in terms if c]


def _terms(vector: Ints) -> Iterable[tuple[int, int]]:
    indices = np.flatnonzero(vector)
    return zip(indices.tolist(), vector[indices].tolist(), strict=True)


class ExtClass(NamedTuple):
    """[x] + λx′ modulo λ², where x′ lies at (s + 1, t + 1); in Ext itself x′ is None."""

    s: int
    t: int
    vector: Ints
    lambda_part: Ints | None = None
    label: str = ""

    def __str__(self) -> str:
        terms = spell(self.s, self.t, _terms(self.vector))
        if self.lambda_part is not None:
            terms += spell(self.s + 1, self.t + 1, _terms(self.lambda_part), "λ ")
        return " + ".join(terms) or "0"

    @property
    def is_zero(self) -> bool:
        return str(self) == "0"

    @property
    def name(self) -> str:
        """Of its maps in a store."""
        text = str(self).replace(" ", "")
        if text == "0" or len(text) > _LONGEST_NAME:
            text = f"x_{self.t - self.s}_{self.s}_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        return self.label or text


def commutation_sign(left: Bidegree, right: Bidegree) -> int:
    return -1 if (left[0] * right[0] + left[1] * right[1]) % 2 else 1


def added(*bidegrees: Bidegree) -> Bidegree:
    return sum(s for s, _ in bidegrees), sum(t for _, t in bidegrees)


class Solver(Protocol):
    """What has maps computed. On several ranks, each makes the same calls."""

    def compute(self, requests: Iterable[Request], purpose: str) -> None: ...
    def once(self, work: Callable[[], Result]) -> Result: ...


class Ext:
    def __init__(self, chain: ResolutionView, region: Region) -> None:
        self.chain, self.region, self.prime = chain, region, chain.prime
        self._maps: dict[str, tuple[str, list[Map]]] = {}

    @property
    def is_ring(self) -> bool:
        """Whether the module is F_p."""
        module = self.chain.module
        return isinstance(module, FiniteModule) and module.degrees == [0] and not module.cofiber

    def dimension(self, s: int, t: int) -> int:
        return self.chain.count(s, t)

    def holds(self, s: int, t: int) -> bool:
        """Whether the group is known. Below the bottom stem and filtration it is zero."""
        return s < 0 or t - s < self.region.bottom or self.region.holds(t - s, s)

    def occupied(self) -> list[Bidegree]:
        """By stem and then filtration."""
        return list(self.chain.occupied(self.region))

    def basis(self, s: int, t: int) -> Iterator[ExtClass]:
        size = self.dimension(s, t)
        return (ExtClass(s, t, np.eye(1, size, i, dtype=np.int64)[0]) for i in range(size))

    def require(self, s: int, t: int, purpose: str) -> None:
        if not self.holds(s, t):
            whole = self.region.joined(up_to(self.region.bottom, s, t))
            raise ExtforgeError(
                f"{self.chain.name} is complete for {self.region}, but {purpose} needs (n, s) = "
                f"({t - s}, {s}); resolve it with --stem {whole.stem} --max-s {whole.max_s}"
            )

    @cached_property
    def hopf_places(self) -> dict[int, int]:
        """For the degree of each generator θ of the algebra, θ's place in sseq's order.

        Its dual is the one class of Ext(F_p) in filtration 1 and that degree.
        """
        profile, top = self.chain.module.profile, self.chain.top - 1
        letters = [a for a in letters_up_to(profile, top) if is_generator(profile, a)]
        basis = milnor_basis(profile, top) if any(a.slot > 1 for a in letters) else None
        places = {a.degree: file_place(basis, letter_element(a)) if basis else 0 for a in letters}
        return dict(sorted(places.items()))

    def theta_coefficients(self, f: Map, s: int, t: int, degree: int) -> Ints:
        """[e, g] is the coefficient of θ·e in f(g), for g at (s, t) and θ of this degree."""
        (row, end), target = f.image(s, t), f.target
        shape = target.count(row, end - degree), f.source.count(s, t)
        if 0 in shape:
            return np.zeros(shape, np.int64)
        counts = target.counts(row)[: end - degree - target.bottom]
        lower = np.flatnonzero(counts)
        first = counts[lower] @ target.dims[end - target.bottom - lower] + self.hopf_places[degree]
        columns = f.source.values(f, s, t)[:, first :: target.dims[degree]][:, : shape[0]]
        # A wide module's matrix is nearly empty, and far too large to transpose entry by entry.
        generators, classes = np.divmod(np.flatnonzero(columns != 0), shape[0])
        matrix = np.zeros(shape, np.int64)
        matrix[classes, generators] = columns[generators, classes]
        return matrix

    def hopf_matrix(self, degree: int, s: int, t: int) -> Ints:
        """Multiplication by the class in filtration 1 and this degree, from (s, t)."""
        return self.theta_coefficients(self.chain.d, s + 1, t + degree, degree)

    def maps(self, x: ExtClass, unit: "Ext") -> list[Map]:
        """The chain map of a class; for a cofibre, in two parts."""
        meaning = f"{x.s} {x.t} {x._replace(lambda_part=None)}"
        if x.name not in self._maps:
            self._maps[x.name] = meaning, self._new_maps(x, unit.chain)
        if self._maps[x.name][0] != meaning:
            raise ExtforgeError(f'the name "{x.name}" is given to two different classes')
        return self._maps[x.name][1]

    def _new_maps(self, x: ExtClass, unit: ResolutionView) -> list[Map]:
        return [chain_map(x.name, self.chain, unit, (x.s, x.t), unit_seeds(x.t, x.vector))]

    def requests(self, x: ExtClass, unit: "Ext", region: Region) -> list[Request]:
        """For the products with x that lie in a region."""
        return [(self.maps(x, unit)[0], region)]

    def times(self, x: ExtClass, unit: "Ext", s: int, t: int) -> Ints:
        """The matrix of y ↦ y·x, from the unit's (s, t)."""
        return self.maps(x, unit)[0].pairing(s + x.s, t + x.t).T


class CofibreExt(Ext):
    """Of the cone C_s = F_s ⊕ Σ^t₀ F_(s−s₀+1) of a map f of shift (s₀, t₀).

    With d(u, v) = (du, fu − dv) that is free but not minimal, so a class is a cocycle on its
    generators modulo coboundaries. The classes from the bottom copy of F come first.
    """

    def __init__(self, chain: ResolutionView, region: Region) -> None:
        super().__init__(chain, region)
        assert chain.module.cofiber is not None
        s, t, index = chain.module.cofiber
        count = chain.count(s, chain.bottom + t)
        if index >= count:
            raise ModuleError(
                f'"cofiber" names class {index} at (s, t) = ({s}, {t}), '
                f"but Ext has dimension {count} there, and they count from 0"
            )
        seeds = unit_seeds(chain.bottom + t, np.eye(count, dtype=np.int64)[index])
        self.attaching = chain_map("cofiber", chain, chain, (s, t), seeds)
        self.attaching.obstruction = "the class does not extend to a map of the module to itself"
        self._translation = cache(self._translate)

    def _top(self, s: int, t: int) -> Bidegree:
        return self.attaching.image(s + 1, t)

    def _translate(self, s: int, t: int) -> tuple[Ints, Ints]:
        """From classes to cocycles, and back."""
        boundaries, pivots = span(self.prime, self.attaching.pairing(s, t).T)
        low, high = self.chain.count(s, t), self.chain.count(*self._top(s, t))
        kept = complement(low, pivots)
        cycles = kernel(self.prime, self.attaching.pairing(s + 1, t).T)
        cocycles = np.zeros((len(kept) + len(cycles), low + high), np.int64)
        cocycles[: len(kept), :low], cocycles[len(kept) :, low:] = kept, cycles
        classes = np.zeros_like(cocycles.T)
        classes[:low, : len(kept)] = kept.T
        classes[pivots, : len(kept)] = -boundaries @ kept.T
        leading = np.array(span(self.prime, cycles)[1], np.int64)
        classes[low + leading, len(kept) + np.arange(len(cycles))] = 1
        return cocycles, classes

    def dimension(self, s: int, t: int) -> int:
        if s < 0 or not (self.chain.count(s, t) or self.chain.count(*self._top(s, t))):
            return 0
        return len(self._translation(s, t)[0]) if self.holds(s, t) else 0

    def occupied(self) -> list[Bidegree]:
        return [(p.s, p.t) for p in sorted(self.region.bidegrees()) if self.dimension(p.s, p.t)]

    def hopf_matrix(self, degree: int, s: int, t: int) -> Ints:
        d, target = self.chain.d, (s + 1, t + degree)
        own, cross = (self.theta_coefficients(f, *target, degree) for f in (d, self.attaching))
        top = -self.theta_coefficients(d, *self._top(*target), degree)
        cochains = np.block([[own, np.zeros((len(own), top.shape[1]), np.int64)], [cross, top]])
        matrix: Ints = self._translation(s, t)[0] @ cochains @ self._translation(*target)[1]
        return matrix % self.prime

    def _new_maps(self, x: ExtClass, unit: ResolutionView) -> list[Map]:
        cocycle, top = x.vector @ self._translation(x.s, x.t)[0] % self.prime, self._top(x.s, x.t)
        low, high = np.split(cocycle, [self.chain.count(x.s, x.t)])
        on_bottom = chain_map(x.name, self.chain, unit, (x.s, x.t), unit_seeds(x.t, low))
        if not high.any():
            return [on_bottom]
        on_top = chain_map(f"{x.name}@top", self.chain, unit, top, unit_seeds(top[1], high), -1)
        on_bottom.terms.append(Term(1, on_top, self.attaching))
        on_bottom.definition.append(on_top.definition)
        return [on_bottom, on_top]

    def requests(self, x: ExtClass, unit: Ext, region: Region) -> list[Request]:
        s, t = self.attaching.shift
        regions = region, region.moved(region.bottom, s - 1, t)
        parts = zip(self.maps(x, unit), regions, strict=False)
        return [(f, part.within(self.chain.region)) for f, part in parts if part]

    def times(self, x: ExtClass, unit: Ext, s: int, t: int) -> Ints:
        target, (on_bottom, *on_top) = (s + x.s, t + x.t), self.maps(x, unit)
        high = np.zeros((self.chain.count(*self._top(*target)), unit.dimension(s, t)), np.int64)
        for f in on_top:
            high = f.pairing(*self._top(*target))
        cochains = np.concatenate([on_bottom.pairing(*target), high]).T
        matrix: Ints = cochains @ self._translation(*target)[1] % self.prime
        return matrix


def ext_of(chain: ResolutionView, region: Region) -> Ext:
    return (CofibreExt if chain.module.cofiber else Ext)(chain, region)
