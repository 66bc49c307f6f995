"""This module has what a spectral sequence starts from: E₂ with its products, its d₂ and maps."""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from extforge.adams.places import Place, bidegree_of, place_of, plus
from extforge.degrees import Bidegree
from extforge.ext.classes import ExtClass, sparse
from extforge.ext.d2 import D2
from extforge.ext.groups import Ext, ExtMap
from extforge.ext.product_tables import BasisProducts
from extforge.ext.spelling import BY_COORDINATES, Speller
from extforge.linalg.spans import Pair, Span, Sparse, combination, kernel, units
from extforge.linalg.subspaces import times

_H0 = Bidegree(n=0, s=1)


class Spectrum:
    """This is the E₂ page of a spectrum whose cohomology is a module, in a range."""

    def __init__(self, ext: Ext, d2: D2 | None, spell: Speller = BY_COORDINATES) -> None:
        self.ext, self.d2, self.prime, self.speller = ext, d2, ext.prime, spell
        self.widths = {place_of(at): ext.dimension(at) for at in ext.occupied()}
        """These are the dimensions of the nonzero groups, in order."""
        self.ring: Spectrum | None = None
        """This is the sphere that acts on it, if the Leibniz rule is to be used."""
        self._products: BasisProducts | None = None
        self._module = ext.resolution.module
        self.has_tower = cache(self._has_tower)

    def act(self, ring: "Spectrum", products: BasisProducts) -> None:
        """Let the sphere act on it."""
        self.ring, self._products = ring, products

    def holds(self, place: Place) -> bool:
        """Tell whether a group is in the range, or below it."""
        (n, s), region = place, self.ext.region
        return s < 0 or n < region.bottom or region.holds(n, s)

    def times(self, a: Place, y: Sparse, b: Place, x: Sparse) -> Sparse:
        """Return y·x, for a class y of the sphere. The product must lie in the range."""
        if not (y and x and plus(a, b) in self.widths):
            return {}
        assert self._products is not None
        product = self._products.of_basis_classes
        terms = ((c * d, product(*a, i, *b, j)) for i, c in y.items() for j, d in x.items())
        return combination(self.prime, terms)

    def element(self, place: Place, x: Sparse) -> ExtClass:
        """Return a vector as a class."""
        vector = np.zeros(self.widths.get(place, 0), np.int64)
        vector[list(x)] = list(x.values())
        return self.ext.element(bidegree_of(place), vector)

    def spell(self, place: Place, x: Sparse) -> str:
        """Return a vector as text."""
        return self.speller.terms(*place, x) or "0"

    def _first_above_line(self, n: int) -> int:
        """Return the first filtration above Adams's vanishing line, where there are only towers."""
        return (n - self.ext.region.bottom + 3) // (2 * self.prime - 2) + 1

    def _has_tower(self, n: int) -> bool:
        """Tell whether a stem may have an infinite tower of multiples by h0 or a0."""
        module, top = self._module, (n, self._first_above_line(n))
        if n < self.ext.region.bottom:
            return False
        if self.ext.kind:
            return True
        if self.holds(top):
            return top in self.widths
        span = n - module.bottom
        return not module.profile.is_whole or span in module.cells(span)

    def is_zero(self, place: Place) -> bool:
        """Tell whether a group is known to be zero, even outside the range."""
        if self.holds(place):
            return place not in self.widths
        return place[1] >= self._first_above_line(place[0]) and not self.has_tower(place[0])

    def may_be_hit(self, place: Place) -> bool:
        """Tell whether a group outside the range may hold a boundary. Only a tower hits a tower."""
        n, s = place
        return s < self._first_above_line(n) or (self.has_tower(n) and self.has_tower(n + 1))

    @cached_property
    def targets(self) -> dict[Place, Span]:
        """These subspaces hold all boundaries, which are h0-torsion unless a tower may hit them."""
        found: dict[Place, Span] = {}
        for (n, s), width in reversed(self.widths.items()):
            rows, above = units(width), (n, s + 1)
            if not self.may_be_hit((n, s)):
                rows = []
            elif above in self.widths and len(found[above]) < self.widths[above]:
                images = map(sparse, self.ext.hopf_matrix(_H0, Bidegree(n=n, s=s)))
                rows = kernel(self.prime, zip(rows, map(found[above].reduced, images), strict=True))
            found[n, s] = Span(self.prime, rows)
        return found

    @cached_property
    def computed(self) -> dict[Place, list[Pair]]:
        """This is d₂ where the module determines it, between groups that are not zero."""
        found = {}
        for place, at in self._computed_sources():
            assert self.d2 is not None
            domain = self.d2.domain(at)
            images = times(2, domain, self.d2.matrix(at))
            found[place] = list(zip(map(sparse, domain), map(sparse, images), strict=True))
        return found

    @cached_property
    def choices(self) -> dict[Place, list[tuple[int | None, list[Sparse]]]]:
        """Where d₂ depends on the spectrum, it is the matrix None plus a sum of the others."""
        found: dict[Place, list[tuple[int | None, list[Sparse]]]] = {}
        for place, at in self._computed_sources() if self.d2 and self.d2.choices else ():
            assert self.d2 is not None
            if changes := [(k, m) for k, m in self.d2.changes(at).items() if m.any()]:
                matrices = [(None, self.d2.matrix(at)), *changes]
                found[place] = [(k, list(map(sparse, matrix))) for k, matrix in matrices]
        return found

    def _computed_sources(self) -> list[tuple[Place, Bidegree]]:
        sources = (
            ((n, s), Bidegree(n=n, s=s)) for n, s in self.widths if (n - 1, s + 2) in self.widths
        )
        return [(place, at) for place, at in sources if self.d2 and self.d2.is_computed(at)]


class SpectrumMap:
    """This is a map between two E₂ pages that a map of spectra induces."""

    def __init__(self, source: Spectrum, target: Spectrum, f: ExtMap) -> None:
        self.source, self.target, self.shift, self._f = source, target, place_of(f.shift), f
        self._rows = cache(lambda place: list(map(sparse, f.matrix(bidegree_of(place)))))

    def knows(self, place: Place) -> bool:
        """Tell whether a group and its image lie in the ranges."""
        return self.source.holds(place) and self.target.holds(plus(place, self.shift))

    def __call__(self, place: Place, x: Sparse) -> Sparse:
        """Return the image of a class of a group that it `knows`."""
        if not (x and plus(place, self.shift) in self.target.widths):
            return {}
        return combination(self.source.prime, ((c, self._rows(place)[i]) for i, c in x.items()))


class Claim(NamedTuple):
    """A claim says that a class lives to E_r, and perhaps what d_r of it is."""

    spectrum: Spectrum
    place: Place
    x: Sparse
    r: int
    value: Sparse | None = None
    is_nonzero: bool = True
    """Without this it may be a boundary, as a permanent cycle may."""


class Extension(NamedTuple):
    """This is a hidden extension from x to y, by a class of the sphere."""

    spectrum: Spectrum
    factor: str
    source: Place
    x: Sparse
    target: Place
    y: Sparse


class Input(NamedTuple):
    """An input is one thing that is known: a line of a file, a map, or the computed d₂."""

    text: str
    """This says what and where it is."""
    claims: tuple[Claim, ...] = ()
    maps: tuple[SpectrumMap, ...] = ()
    extensions: tuple[Extension, ...] = ()


COMPUTED_D2 = Input("the computed d2")
