"""This module has the Ext of the cofibre of a module's map to itself."""

from functools import cache

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ModuleError
from extforge.ext.classes import ExtClass
from extforge.ext.groups import Ext
from extforge.linalg.subspaces import complement, kernel, span
from extforge.maps.base import D_SHIFT, Map, ResolutionView, Term
from extforge.maps.definitions import ATTACHING_NAME, TOP_SUFFIX, Request, chain_map, unit_seeds
from extforge.resolution.regions import Region


class CofibreExt(Ext):
    """This is Ext of the cone C_s = F_s ⊕ Σ^t₀ F_(s−s₀+1) of the *attaching map* f at (s₀, t₀).

    With d(u, v) = (du, fu − dv) that is free but not minimal, so a class is a cocycle on its
    generators modulo coboundaries. The classes from the bottom copy of F come first.
    """

    def __init__(self, resolution: ResolutionView, region: Region) -> None:
        super().__init__(resolution, region)
        assert resolution.module.cofiber is not None
        s, t, index = resolution.module.cofiber
        count = resolution.count(s, resolution.bottom + t)
        if index >= count:
            raise ModuleError(
                f'"cofiber" names class {index} at (s, t) = ({s}, {t}), '
                f"but Ext has dimension {count} there, and they count from 0"
            )
        seeds = unit_seeds(resolution.bottom + t, np.eye(count, dtype=np.int64)[index])
        f = chain_map(ATTACHING_NAME, resolution, resolution, Bidegree.at(s=s, t=t), seeds)
        f.obstruction = "the class does not extend to a map of the module to itself"
        self.attaching, self._translation = f, cache(self._translate)
        self._top_shift = f.shift - D_SHIFT
        """The top copy of F lies this far above the bottom one."""

    def _counts(self, at: Bidegree) -> tuple[int, int]:
        """Return the numbers of the cone's generators in the bottom and the top copy."""
        return super().dimension(at), super().dimension(at - self._top_shift)

    def _translate(self, at: Bidegree) -> tuple[Ints, Ints]:
        """Return the matrices from classes to cocycles, and back."""
        boundaries, pivots = span(self.prime, self.attaching.pairing(at).T)
        low, high = self._counts(at)
        kept = complement(low, pivots)
        cycles = kernel(self.prime, self.attaching.pairing(at + D_SHIFT).T)
        cocycles = np.zeros((len(kept) + len(cycles), low + high), np.int64)
        cocycles[: len(kept), :low], cocycles[len(kept) :, low:] = kept, cycles
        classes = np.zeros_like(cocycles.T)
        classes[:low, : len(kept)] = kept.T
        classes[pivots, : len(kept)] = -boundaries @ kept.T
        leading = np.array(span(self.prime, cycles)[1], np.int64)
        classes[low + leading, len(kept) + np.arange(len(cycles))] = 1
        return cocycles, classes

    def dimension(self, at: Bidegree) -> int:
        """Return the dimension of the cone's cohomology."""
        has_cochains = at.s >= 0 and any(self._counts(at)) and self.holds(at)
        return len(self._translation(at)[0]) if has_cochains else 0

    def occupied(self) -> list[Bidegree]:
        """Return the bidegrees of the nonzero groups, in order."""
        return sorted(filter(self.dimension, self.region.bidegrees()))

    def hopf_matrix(self, h: Bidegree, source: Bidegree) -> Ints:
        """Return the matrix of multiplication by a Hopf class, from the cone's differential."""
        d, end = self.resolution.d, source + h
        own, cross = (self.theta_coefficients(f, end, h.t) for f in (d, self.attaching))
        top = -self.theta_coefficients(d, end - self._top_shift, h.t)
        cochains = np.block([[own, np.zeros((len(own), top.shape[1]), np.int64)], [cross, top]])
        matrix: Ints = self._translation(source)[0] @ cochains @ self._translation(end)[1]
        return matrix % self.prime

    def _new_maps(self, x: ExtClass, unit: ResolutionView) -> list[Map]:
        at, top = x.bidegree, x.bidegree - self._top_shift
        low, high = np.split(x.vector @ self._translation(at)[0] % self.prime, self._counts(at)[:1])
        on_bottom = chain_map(x.name, self.resolution, unit, at, unit_seeds(at.t, low))
        if not high.any():
            return [on_bottom]
        on_top = chain_map(
            x.name + TOP_SUFFIX, self.resolution, unit, top, unit_seeds(top.t, high), -1
        )
        on_bottom.terms.append(Term(1, on_top, self.attaching))
        on_bottom.definition.append(on_top.definition)
        return [on_bottom, on_top]

    def requests(self, x: ExtClass, unit: Ext, region: Region) -> list[Request]:
        """Return what must be computed on each copy, for the products with x in a region."""
        regions = region, region.moved(region.bottom, self._top_shift.s, self._top_shift.t)
        parts = zip(self.maps(x, unit), regions, strict=False)
        return [(f, part.within(self.resolution.region)) for f, part in parts if part]

    def times(self, x: ExtClass, unit: Ext, source: Bidegree) -> Ints:
        """Return the matrix of y ↦ y·x, from the maps on both copies."""
        end, (on_bottom, *on_top) = source + x.bidegree, self.maps(x, unit)
        high = np.zeros((unit.dimension(source), self._counts(end)[1]), np.int64)
        for f in on_top:
            high = f.induced(source)
        cochains = np.hstack([on_bottom.induced(source), high])
        matrix: Ints = cochains @ self._translation(end)[1] % self.prime
        return matrix
