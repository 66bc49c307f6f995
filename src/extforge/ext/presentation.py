"""This module finds generators of Ext and a reduced Gröbner basis of their relations.

A *monomial* is a rising tuple of generators' numbers. The Hopf classes come first, then the ring's
others by degree, and last a module's. Monomials of one bidegree compare as tuples, and each group
has a basis of the *standard* ones, which are no combination of smaller ones.

A monomial of the ring is its first factor y times a standard monomial z, so the map of z is lifted
only up to z's own first factor. A module needs the maps of just its generators.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import ExtClass, sparse
from extforge.ext.cochain_products import PURPOSE
from extforge.ext.groups import Ext, Solver
from extforge.ext.products import low_matrix
from extforge.linalg.small import row_reduce
from extforge.maps.definitions import Request
from extforge.resolution.regions import Region

Monomial = tuple[int, ...]
Polynomial = dict[Monomial, int]
Named = tuple[str, ExtClass]
Namer = Callable[[Region], dict[Bidegree, list[Named]]]
"""A namer gives the classes of a range that should be generators if they can, best first."""

_HOPF, _OTHER, _MODULE = (kind << 60 for kind in range(3))


class Group(NamedTuple):
    """This is what a presentation has in one bidegree."""

    monomials: list[Monomial]
    vectors: Ints
    """This has a row for each standard monomial."""
    coordinates: Ints
    """This is the inverse, with a row for each basis class."""
    generators: dict[int, Named]
    relations: dict[Monomial, Polynomial]
    """This says what each leading term equals."""


class _NotLifted(Exception):
    """A product needs the map of a monomial that was found after the last lifts."""


class Presentation:
    """This is a presentation of Ext as a ring, or as a module over the `ring` of the unit.

    It grows with the ranges that are asked for.
    """

    def __init__(self, ext: Ext, ring: "Presentation | None", solver: Solver, namer: Namer) -> None:
        self.ext, self.ring, self._solver, self._namer = ext, ring or self, solver, namer
        self.groups: dict[Bidegree, Group] = {}
        self.generators: dict[int, Named] = {}
        self.relations: dict[Monomial, Polynomial] = {}
        self.standard: dict[Monomial, ExtClass] = {}
        self._monomials: dict[tuple[int, int], list[Monomial]] = {}
        self._factors: list[tuple[int, int, int]] = []
        """This has the number, n and s of each generator."""
        self._unlifted: set[Monomial] = set()
        self._ranges: list[Region] = []

    def extend(self, region: Region) -> None:
        """Find the groups of a range. Every rank must call this."""
        if any(done.covers(region) for done in self._ranges):
            return
        if self.ring is not self:
            self.ring.extend(region.moved(0, 0, region.bottom) or region)
        names = self._namer(region)
        left = [at for at in region.bidegrees() if at not in self.groups]
        left.sort(key=lambda at: (at.t, at.s))
        self._unlifted = set(filter(self._has_map, self.standard))
        while left:
            found = self._solver.once(partial(self._until_lifts_are_needed, left, names))
            for at, group in zip(left, found, strict=False):
                self._add(at, group)
            if left := left[len(found) :]:
                wanted = {(at.n, at.s) for at in left if self.ext.dimension(at)}
                # Above this degree, some of the generators that multiply z may still be unknown.
                ready = sorted(z for z in self._unlifted if self.standard[z].bidegree.t < left[0].t)
                requests = (self._requests(z, region, wanted) for z in ready)
                self._solver.lift([request for part in requests for request in part], PURPOSE)
                self._unlifted.difference_update(ready)
        self._ranges.append(region)

    def _has_map(self, z: Monomial) -> bool:
        return bool(z) and z[0] >= (_OTHER if self.ring is self else _MODULE)

    def _requests(self, z: Monomial, region: Region, wanted: set[tuple[int, int]]) -> list[Request]:
        x, ext = self.standard[z], self.ext
        if self.ring is not self:
            return ext.requests(x, self.ring.ext, region)
        at = x.bidegree
        ends = ((at.n + n, at.s + s) for y, n, s in self._factors if _OTHER <= y <= z[0])
        regions = (ext.up_to(Bidegree(n=n, s=s)) for n, s in ends if (n, s) in wanted)
        return [request for part in regions for request in ext.requests(x, ext, part)]

    def _until_lifts_are_needed(
        self, places: list[Bidegree], names: dict[Bidegree, list[Named]]
    ) -> list[Group]:
        found = []
        for at in places:
            try:
                found.append(self._find(at, names.get(at, [])))
            except _NotLifted:
                break
            self._add(at, found[-1])
        return found

    def _add(self, at: Bidegree, group: Group) -> None:
        if at in self.groups:
            return
        self.generators |= group.generators
        self.relations |= group.relations
        self._factors += [(number, at.n, at.s) for number in group.generators]
        if group.monomials:
            self._monomials[at.n, at.s] = group.monomials
        for z, vector in zip(group.monomials, group.vectors, strict=True):
            self.standard[z] = ExtClass(self.ext.prime, at, vector)
        self._unlifted.update(filter(self._has_map, group.monomials))
        self.groups[at] = group

    def is_standard(self, monomial: Monomial) -> bool:
        """Tell whether a monomial of the ring or the module is standard."""
        return monomial in self.standard or monomial in self.ring.standard

    def _candidates(self, at: Bidegree) -> Iterator[Monomial]:
        """Yield the monomials of which every proper divisor is standard."""
        is_odd, below, n_at, s_at = self.ext.prime > 2, self._monomials.get, at.n, at.s
        for y, n, s in self.ring._factors:
            for z in below((n_at - n, s_at - s), ()):
                # At odd p a class in an odd stem has square zero.
                if z and y + (is_odd and n % 2) <= z[0]:
                    places = {factor: place for place, factor in enumerate(z)}.values()
                    if all(self.is_standard((y, *z[:i], *z[i + 1 :])) for i in places):
                        yield y, *z

    def _value(self, monomial: Monomial, hopf_matrices: dict[int, Ints]) -> Ints:
        ext, ring, y = self.ext, self.ring, monomial[0]
        cut = 1 if y < _OTHER or ring is self else len(monomial) - 1
        left, right = ring.standard[monomial[:cut]], self.standard[monomial[cut:]]
        if y < _OTHER:
            if y not in hopf_matrices:
                hopf_matrices[y] = low_matrix(ext, ring.ext, left, right.bidegree)
            return right.vector @ hopf_matrices[y]
        if monomial[cut:] in self._unlifted:
            raise _NotLifted
        return left.vector @ ext.times(right, ring.ext, left.bidegree)

    def _find(self, at: Bidegree, names: list[Named]) -> Group:
        ext, candidates = self.ext, sorted(self._candidates(at))
        if not (dimension := ext.dimension(at)):
            nothing = np.zeros((0, 0), np.int64)
            return Group([], nothing, nothing, {}, {monomial: {} for monomial in candidates})
        if ext.is_ring and at.s == 0:
            one = np.ones((1, 1), np.int64)
            return Group([()], one, one, {}, {})
        hopf_matrices: dict[int, Ints] = {}
        rows = [self._value(monomial, hopf_matrices) for monomial in candidates]
        rows += [x.vector for _, x in names]
        vectors = np.vstack([*rows, np.eye(dimension, dtype=np.int64)]) % ext.prime
        reduced, pivots = row_reduce(ext.prime, vectors.T.astype(np.uint8), len(vectors))
        combinations = reduced.T.astype(np.int64)
        monomials = [candidates[i] for i in pivots if i < len(candidates)]
        relations = {
            monomial: {monomials[j]: c for j, c in sparse(combinations[i]).items()}
            for i, monomial in enumerate(candidates)
            if i not in pivots
        }
        new = [(i - len(candidates), ext.element(at, vectors[i])) for i in pivots[len(monomials) :]]
        named = [(names[i][0] if i < len(names) else str(x), x) for i, x in new]
        generators = dict(zip(self._numbers(at, named), named, strict=True))
        monomials += [(number,) for number in generators]
        return Group(monomials, vectors[pivots], combinations[-dimension:], generators, relations)

    def _numbers(self, at: Bidegree, new: Sequence[Named]) -> Iterable[int]:
        """Number new generators. Their order does not depend on the range."""
        kind = _MODULE if self.ring is not self else _HOPF if at.s == 1 else _OTHER
        first = kind | (at.t - self.ext.region.bottom) << 40 | at.s << 24
        return range(first, first + len(new))

    def generator(self, number: int) -> Named:
        """Return a generator of the ring or the module, with its name."""
        return self.generators.get(number) or self.ring.generators[number]

    def polynomial(self, x: ExtClass) -> Polynomial:
        """Return a class as a sum of standard monomials. Its group must have been found."""
        if not x:
            return {}
        group = self.groups[x.bidegree]
        terms = sparse(x.vector @ group.coordinates % x.prime)
        return {group.monomials[i]: c for i, c in terms.items()}
