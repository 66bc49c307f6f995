"""This module finds Mahowald's algebraic root invariants, from the sphere's resolution alone.

The dual of the stunted projective space from the cell −k on has the classes x^j with j < k, and its
Ext is the cohomology of Hom(F, those classes). The map from the cell −1 takes a class to the
cochain with its values on x⁰. Coboundaries move that to higher and higher powers x^j, until it is
stuck. It is then a class j stems higher, which is the root invariant.

Sq(R) x^j is not zero just if the r_i have no binary digit in common, and all their digits are j's.
"""

from functools import cache

import numpy as np

from extforge.algebra.milnor import MilnorBasis, exponents_in_file_order, milnor_basis
from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import Coset, ExtClass
from extforge.ext.groups import Ext
from extforge.linalg.subspaces import span, times
from extforge.maps.base import TooSmall

_FIRST_STEMS = 32


class RootInvariants:
    """These are the root invariants that lie in the range of the sphere's Ext."""

    def __init__(self, ext: Ext) -> None:
        if ext.is_ring:
            ext.require_plain("root invariants are")
        if not (ext.is_ring and ext.prime == 2 and ext.resolution.module.profile.is_whole):
            raise ExtforgeError(
                f"root invariants are for the sphere at p = 2, which {ext.resolution.name} is not"
            )
        self._ext, self._resolution = ext, ext.resolution
        self._basis: MilnorBasis | None = None
        self._acting, self._terms = cache(self._acting_elements), cache(self._acting_terms)
        self._reduced = cache(self._reduced_coboundaries)

    def _acting_elements(self, n: int) -> tuple[Ints, Ints]:
        """Return the places and the digits of the elements of degree n that act on some x^j."""
        if self._basis is None or len(self._basis.dims) <= n:
            top = min(2 * max(n, _FIRST_STEMS), self._resolution.top)
            self._basis = milnor_basis(self._resolution.module.profile, top)
        rows = exponents_in_file_order(self._basis, n)
        places = np.flatnonzero(np.bitwise_or.reduce(rows, axis=1) == rows.sum(axis=1))
        return places, rows[places].sum(axis=1)

    def _acting_terms(self, s: int, t: int) -> Ints:
        """Return (g, h, the degree of h, digits) for each such term Sq(R)·h of d g, at (s, t)."""
        degrees, firsts = self._resolution.blocks(s - 1, t)
        parts = [self._acting(t - u) for u in degrees[degrees < t].tolist()]
        places, digits = (np.concatenate(column) for column in zip(*parts, strict=True))
        h = np.repeat(np.arange(len(parts)), [len(own) for own, _ in parts])
        g, term = np.nonzero(self._resolution.differential_entries(s, t, firsts[h] + places))
        before = self._resolution.counts(s)[:t].sum()
        return np.array([before + g, h[term], degrees[h[term]], digits[term]])

    def _reduced_coboundaries(self, at: Bidegree, stem: int) -> tuple[Ints, list[int]]:
        """Return the coboundaries on the generators up to a stem, with their first entries."""
        resolution, s = self._resolution, at.s
        degrees = np.flatnonzero(resolution.counts(s)[: stem + s + 1]).tolist()
        g, h, own, digits = np.hstack([self._terms(s, t) for t in degrees])
        shape = h.max() + 1, resolution.counts(s)[: stem + s + 1].sum()
        acts = digits & ~(own - at.t) == 0
        entries = np.bincount(h[acts] * shape[1] + g[acts], minlength=shape[0] * shape[1])
        return span(2, entries.reshape(shape))

    def _through(self, x: ExtClass, stem: int) -> Coset | None:
        ext, at = self._ext, x.bidegree
        rows, pivots = self._reduced(at, stem)
        ends = np.cumsum(self._resolution.counts(at.s))
        cochain = np.zeros(rows.shape[1], np.int64)
        cochain[ends[at.t - 1] : ends[at.t]] = x.vector
        if not (rest := (cochain + times(2, cochain[pivots], rows)) % 2).any():
            return None
        t = int(np.searchsorted(ends, rest.argmax(), "right"))
        end, own = Bidegree.at(s=at.s, t=t), slice(ends[t - 1], ends[t])
        others = (
            row for row, pivot in zip(rows, pivots, strict=True) if own.start <= pivot < own.stop
        )
        return ext.coset(
            ext.element(end, rest[own]), [ext.element(end, row[own]) for row in others]
        )

    def find(self, x: ExtClass) -> Coset | None:
        """Return the root invariant of a nonzero class, or None if it lies past the range."""
        if x.bidegree.s == 0:
            return Coset(x, [])
        stem, last = 0, self._ext.region.last_stem(x.bidegree.s)
        # It lies no earlier than Sq⁰ of the class.
        while stem < last and 2 * x.bidegree.n + x.bidegree.s <= last:
            stem = min(last, max(2 * stem, 3 * (x.bidegree.n + x.bidegree.s), _FIRST_STEMS))
            if found := self._through(x, stem):
                return found
        return None

    def of(self, x: ExtClass) -> Coset:
        """Return the root invariant of a class, or raise if it has none in the range."""
        self._ext.require(at := x.bidegree, "the class")
        if not x:
            raise ExtforgeError("zero has no root invariant")
        if (found := self.find(x)) is None:
            region = self._ext.region
            stem = max(2 * at.n + at.s, 3 * region.last_stem(at.s) // 2 + 1)
            raise TooSmall(
                f"{self._resolution.name} is complete for {region}, and the root invariant of {x} "
                f"lies beyond that; try to resolve it with --stem {stem}"
            )
        return found
