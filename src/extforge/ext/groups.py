"""This module has the Ext of a module, and linear maps between two of them.

For y in Ext(F_p) and x with chain map f_x, the product is (y·x)(g) = y(f_x(g)). It is associative,
and in Ext(F_p), y·x = (−1)^(s s′ + t t′) x·y. Matrices have a row for each class of their source.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol, TypeVar

import numpy as np

from extforge.algebra.formula import letter_element
from extforge.algebra.milnor import file_place, milnor_basis
from extforge.algebra.profiles import Letter, Profile, is_generator, letters_up_to
from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import Coset, ExtClass, Images, sparse
from extforge.linalg.subspaces import modulo, span
from extforge.maps.base import Map, ResolutionView, TooSmall
from extforge.maps.definitions import Request, chain_map, null_homotopy, unit_seeds
from extforge.modules.base import SteenrodModule
from extforge.modules.finite import FiniteModule
from extforge.resolution.regions import Region, up_to

Result = TypeVar("Result")


def is_unit(module: SteenrodModule) -> bool:
    """Tell whether a module is the *unit* F_p, whose Ext is a ring and acts on every other."""
    is_plain = not (module.cofiber or module.is_unstable or any(module.weights or ()))
    return is_plain and isinstance(module, FiniteModule) and module.degrees == [0]


def hopf_letters(profile: Profile, top: int) -> dict[int, Letter]:
    """Return the algebra's generators up to a degree, by degree."""
    return {a.degree: a for a in letters_up_to(profile, top) if is_generator(profile, a)}


class Solver(Protocol):
    """A solver has maps computed. On several ranks, each makes the same calls."""

    saves_all: bool
    """This says that the user wants even the short maps saved."""

    def compute(self, requests: Iterable[Request], purpose: str) -> None:
        """Save what is missing of these maps. Messages name the purpose."""

    def lift(self, requests: Iterable[Request], purpose: str) -> None:
        """Find the pairings of maps into the unit, and save only those maps that are not short."""

    def once(self, work: Callable[[], Result]) -> Result:
        """Run work on one rank, and return its result on all."""

    def reserve(self, size: int, what: str = ...) -> None:
        """Refuse, on this rank alone, to go on with `what` unless so many more bytes fit."""


class Ext:
    """This is Ext(M, F_p) in a region. Its basis is dual to the generators of a resolution."""

    kind = ""
    """This says in a few words what it is, unless it is the stable Ext of a module."""
    has_chain_maps = True
    """Each class has a chain map into the unit's resolution, which brackets and the ring need."""

    def __init__(self, resolution: ResolutionView, region: Region) -> None:
        self.resolution, self.region, self.prime = resolution, region, resolution.prime
        self.is_ring = is_unit(resolution.module)
        self._maps: dict[tuple[str, ResolutionView], tuple[ExtClass, list[Map]]] = {}

    def dimension(self, at: Bidegree) -> int:
        """Return the dimension of a group that it `holds`."""
        return self.resolution.count(at.s, at.t)

    def holds(self, at: Bidegree) -> bool:
        """Tell whether a group is known. Below the bottom stem and filtration it is zero."""
        return at.s < 0 or at.n < self.region.bottom or self.region.holds(at.n, at.s)

    def occupied(self) -> list[Bidegree]:
        """Return the bidegrees of the nonzero groups, in order."""
        return list(self.resolution.occupied(self.region))

    def element(self, at: Bidegree, vector: Ints) -> ExtClass:
        """Return the class with these coordinates, taken modulo p."""
        return ExtClass(self.prime, at, vector % self.prime)

    def zero(self, at: Bidegree) -> ExtClass:
        """Return the zero of a group."""
        return ExtClass(self.prime, at, np.zeros(self.dimension(at), np.int64))

    def coset(self, x: ExtClass, others: list[ExtClass]) -> Coset:
        """Return x modulo some classes, with a reduced basis and the reduced representative."""
        if not any(others):
            return Coset(x, [])
        at, (basis, _) = x.bidegree, span(self.prime, np.stack([y.vector for y in others]))
        representative = self.element(at, modulo(self.prime, x.vector, basis))
        return Coset(representative, [self.element(at, row) for row in basis])

    def basis_class(self, at: Bidegree, index: int) -> ExtClass:
        """Return the class x_n_s_index."""
        return ExtClass(self.prime, at, np.eye(1, self.dimension(at), index, dtype=np.int64)[0])

    def basis(self, at: Bidegree) -> Iterator[ExtClass]:
        """Yield the basis of a group."""
        return (self.basis_class(at, index) for index in range(self.dimension(at)))

    def up_to(self, at: Bidegree) -> Region:
        """Return the least region that holds a bidegree."""
        return up_to(self.region.bottom, at.s, at.t)

    def require(self, at: Bidegree, purpose: str) -> None:
        """Refuse a bidegree outside the region, saying how far to resolve."""
        if not self.holds(at):
            whole = self.region.joined(self.up_to(at))
            raise TooSmall(
                f"{self.resolution.name} is complete for {self.region}, but {purpose} needs {at}; "
                f"resolve it with --stem {whole.stem} --max-s {whole.max_s}"
            )

    def require_plain(self, what: str) -> None:
        """Refuse something that only the stable Ext of a module has."""
        if self.kind:
            raise ExtforgeError(f"{what} not supported for {self.kind}, in {self.resolution.name}")

    def require_chain_maps(self, what: str) -> None:
        """Refuse something that needs the chain map of every class."""
        if not self.has_chain_maps:
            self.require_plain(what)

    def why_no_product(self, y: Bidegree, x: Bidegree) -> str | None:
        """Say why the unit's classes at y do not act on a group, or None if they do."""
        return None

    def require_product(self, y: Bidegree, x: Bidegree) -> None:
        """Refuse a product that is not defined."""
        if reason := self.why_no_product(y, x):
            raise ExtforgeError(reason)

    def acting(self, y: Bidegree, matrix: Callable[[Bidegree], Ints]) -> "ExtMap":
        """Return the multiplication that has these matrices, where it is defined."""
        return ExtMap(self, self, y, matrix, why_undefined=partial(self.why_no_product, y))

    @cached_property
    def _hopf_places(self) -> dict[int, int]:
        """For the degree of each generator θ of the algebra, this has θ's place in sseq's order."""
        profile, top = self.resolution.module.profile, self.resolution.top - 1
        letters = hopf_letters(profile, top).values()
        basis = milnor_basis(profile, top) if any(a.slot > 1 for a in letters) else None
        return {a.degree: file_place(basis, letter_element(a)) if basis else 0 for a in letters}

    @cached_property
    def hopf_bidegrees(self) -> list[Bidegree]:
        """The *Hopf classes* h_i of Ext(F_p), dual to the algebra's generators, lie at these."""
        return [Bidegree.at(s=1, t=t) for t in sorted(self._hopf_places)]

    def theta_coefficients(self, f: Map, at: Bidegree, degree: int) -> Ints:
        """Return at [e, g] the coefficient of θ·e in f(g), for the generator θ of this degree."""
        (row, end), target = f.image(at.s, at.t), f.target
        shape = target.count(row, end - degree), f.source.count(at.s, at.t)
        if 0 in shape:
            return np.zeros(shape, np.int64)
        counts = target.counts(row)[: end - degree - target.bottom]
        lower = np.flatnonzero(counts)
        first = counts[lower] @ target.dims[end - target.bottom - lower] + self._hopf_places[degree]
        tails = f.source.tails(f, at.s, at.t, target.dimension(row, end) - int(first))
        columns = tails[:, :: target.dims[degree]][:, : shape[0]]
        # A wide module's matrix is nearly empty, and far too large to transpose entry by entry.
        generators, classes = np.divmod(np.flatnonzero(columns != 0), shape[0])
        matrix = np.zeros(shape, np.int64)
        matrix[classes, generators] = columns[generators, classes]
        return matrix

    def hopf_matrix(self, h: Bidegree, source: Bidegree) -> Ints:
        """Return the matrix of multiplication by the Hopf class at h, which needs only d."""
        return self.theta_coefficients(self.resolution.d, source + h, h.t)

    def hopf_products(self, h: Bidegree, classes: list[ExtClass]) -> list[ExtClass]:
        """Return the Hopf class at h times some classes of one bidegree."""
        self.require_product(h, at := classes[0].bidegree)
        matrix = self.hopf_matrix(h, at)
        return [self.element(at + h, x.vector @ matrix) for x in classes]

    def hopf_class(self, h: Bidegree) -> ExtClass:
        """Return the Hopf class at h, if this is the unit's Ext."""
        return self.element(h, self.hopf_matrix(h, h - h)[0])

    def hopf_map(self, h: Bidegree) -> "ExtMap":
        """Return multiplication by the Hopf class at h."""
        return self.acting(h, partial(self.hopf_matrix, h))

    def maps(self, x: ExtClass, unit: "Ext") -> list[Map]:
        """Return the chain map of a class into the unit's resolution; for a cofibre, its parts."""
        meaning = x if x.lambda_part is None else replace(x, lambda_part=None)
        if (key := (x.name, unit.resolution)) not in self._maps:
            self._maps[key] = meaning, self._new_maps(x, unit.resolution)
        known, maps = self._maps[key]
        if known is not meaning and known != meaning:
            raise ExtforgeError(f'the name "{x.name}" is given to two different classes')
        return maps

    def _new_maps(self, x: ExtClass, unit: ResolutionView) -> list[Map]:
        at = x.bidegree
        return [chain_map(x.name, self.resolution, unit, at, unit_seeds(at.t, x.vector))]

    def null_homotopy(self, b: ExtClass, x: ExtClass, unit: "Ext", solver: Solver) -> list[Map]:
        """Return a null-homotopy of f_b∘f_x, for classes whose product is zero; or its parts."""
        return [null_homotopy(unit.maps(b, unit)[0], self.maps(x, unit)[0])]

    def requests_of(self, parts: list[Map], region: Region) -> list[Request]:
        """Return what must be computed of a map into the unit, for its values in a region."""
        return [(parts[0], region)]

    def induced(self, parts: list[Map], source: Bidegree) -> Ints:
        """Return the matrix that such a map induces on a group of the unit."""
        return parts[0].induced(source)

    def requests(self, x: ExtClass, unit: "Ext", region: Region) -> list[Request]:
        """Return what must be computed, for the products with x that lie in a region."""
        return self.requests_of(self.maps(x, unit), region)

    def times(self, x: ExtClass, unit: "Ext", source: Bidegree) -> Ints:
        """Return the matrix of y ↦ y·x on a group of the unit, once its `requests` are computed."""
        return self.induced(self.maps(x, unit), source)

    def product(self, y: ExtClass, x: ExtClass, unit: "Ext") -> ExtClass:
        """Return y·x for a class y of the unit, once the `requests` of x are computed."""
        return self.element(y.bidegree + x.bidegree, y.vector @ self.times(x, unit, y.bidegree))


@dataclass(frozen=True)
class ExtMap:
    """This is a linear map from one Ext to another, which adds `shift` to bidegrees."""

    source: Ext
    target: Ext
    shift: Bidegree
    matrix: Callable[[Bidegree], Ints]
    """It gives the map on a group, modulo p, if it `knows` that group."""
    stops: tuple[tuple[Ext, Bidegree], ...] = ()
    """A composite passes through these, each with the shift that leads there."""
    why_undefined: Callable[[Bidegree], str | None] | None = None
    """A product in unstable Ext is not defined on every group."""

    def _path(self, at: Bidegree) -> Iterator[tuple[Ext, Bidegree]]:
        yield self.source, at
        yield from ((ext, at + shift) for ext, shift in (*self.stops, (self.target, self.shift)))

    def knows(self, at: Bidegree) -> bool:
        """Tell whether a group and its image lie in the ranges."""
        is_defined = not (self.why_undefined and self.why_undefined(at))
        return is_defined and all(ext.holds(place) for ext, place in self._path(at))

    def require(self, at: Bidegree) -> None:
        """Refuse a group that it does not know, saying how far to resolve."""
        for ext, place in self._path(at):
            ext.require(place, "the map")

    def then(self, other: "ExtMap") -> "ExtMap":
        """Return this map followed by another."""

        def matrix(at: Bidegree) -> Ints:
            return self.matrix(at) @ other.matrix(at + self.shift) % self.source.prime

        later = ((ext, self.shift + shift) for ext, shift in other.stops)
        stops = *self.stops, (self.target, self.shift), (other.source, self.shift), *later
        return ExtMap(self.source, other.target, self.shift + other.shift, matrix, stops)

    def __call__(self, x: ExtClass) -> ExtClass | None:
        """Return the image of a class, or None if it is not known."""
        if not self.knows(x.bidegree):
            return None
        return self.target.element(x.bidegree + self.shift, x.vector @ self.matrix(x.bidegree))

    def images(self, known_only: bool = False) -> Images:
        """Yield the images of the source's basis classes, in order."""
        for at in self.source.occupied():
            if not self.knows(at):
                unknown = range(0 if known_only else self.source.dimension(at))
                yield from (((at.s, at.t, index), None) for index in unknown)
            elif self.target.dimension(at + self.shift):
                for index, row in enumerate(self.matrix(at)):
                    if image := sparse(row):
                        yield (at.s, at.t, index), image
