"""This module has the Ext of the cofibre of a module's map to itself."""

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ModuleError
from extforge.ext.classes import ExtClass
from extforge.ext.cochains import CochainExt
from extforge.ext.groups import Ext, Solver
from extforge.linalg.subspaces import solve
from extforge.maps.base import D_SHIFT, Map, ResolutionView, Seeds, Term
from extforge.maps.complexes import cone
from extforge.maps.definitions import (
    ATTACHING_NAME,
    TOP_SUFFIX,
    Request,
    add_filler,
    chain_map,
    unit_seeds,
)
from extforge.modules.finite import FiniteModule
from extforge.resolution.regions import Region


def attaching_map(resolution: ResolutionView, saved: Seeds) -> Map:
    """Return a cofibre's attaching map. That of a tensor product has the `saved` seeds."""
    assert resolution.module.cofiber is not None
    (s, t, index), seeds = resolution.module.cofiber, saved
    if isinstance(resolution.module, FiniteModule):
        count = resolution.count(s, resolution.bottom + t)
        if index >= count:
            raise ModuleError(
                f'"cofiber" names class {index} at (s, t) = ({s}, {t}), '
                f"but Ext has dimension {count} there, and they count from 0"
            )
        seeds = unit_seeds(resolution.bottom + t, np.eye(count, dtype=np.int64)[index])
    f = chain_map(ATTACHING_NAME, resolution, resolution, Bidegree.at(s=s, t=t), seeds)
    f.obstruction = "the class does not extend to a map of the module to itself"
    return f


class CofibreExt(CochainExt):
    """This is Ext of the cone of the *attaching map*, whose parts are its bottom and top *copies*.

    A map out of the cone is a list: its part on the bottom copy, and summands of that on the top.
    """

    has_chain_maps = True

    def __init__(self, attaching: Map, region: Region) -> None:
        super().__init__(cone(attaching, attaching.source.region), region, 'a "cofiber"')
        self.attaching, self._top_shift = attaching, self.source.parts[1].shift

    def _new_maps(self, x: ExtClass, unit: ResolutionView) -> list[Map]:
        at, top = x.bidegree, x.bidegree - self._top_shift
        low, high = np.split(self.cocycle(x), self.part_starts(at)[1:2])
        on_bottom = chain_map(x.name, self.resolution, unit, at, unit_seeds(at.t, low))
        if not high.any():
            return [on_bottom]
        on_top = chain_map(
            x.name + TOP_SUFFIX, self.resolution, unit, top, unit_seeds(top.t, high), -1
        )
        on_bottom.terms.append(Term(1, on_top, self.attaching))
        on_bottom.definition.append(on_top.definition)
        return [on_bottom, on_top]

    def null_homotopy(self, b: ExtClass, x: ExtClass, unit: Ext, solver: Solver) -> list[Map]:
        """Return a null-homotopy of f_b∘f_x, which begins with a cochain that bounds b·x."""
        (h,), end = super().null_homotopy(b, x, unit, solver), b.bidegree + x.bidegree
        if (matrix := self.coboundary(end - D_SHIFT)).any():
            solver.lift(self.requests(x, unit, self.up_to(end)), "the bracket")
            cochain = b.vector @ self._cochains(self.maps(x, unit), b.bidegree) % self.prime
            filler = solve(self.prime, matrix[self.part_starts(end - D_SHIFT)[1] :], cochain)
            assert filler is not None
            if seeds := unit_seeds(end.t - self._top_shift.t, filler):
                add_filler(h, self.attaching, seeds)
        return [h, *(term.outer for term in h.terms[2:])]

    def requests_of(self, parts: list[Map], region: Region) -> list[Request]:
        """Return what must be computed on each copy."""
        top = region.moved(region.bottom, self._top_shift.s, self._top_shift.t)
        regions = zip(parts, [region, *[top] * len(parts)], strict=False)
        return [(f, part.within(self.resolution.region)) for f, part in regions if part]

    def _cochains(self, parts: list[Map], source: Bidegree) -> Ints:
        low, (_, middle, end) = parts[0].induced(source), self.part_starts(source + parts[0].shift)
        none = np.zeros((len(low), end - middle), np.int64)
        return np.hstack([low, sum((f.induced(source) for f in parts[1:]), none)])

    def induced(self, parts: list[Map], source: Bidegree) -> Ints:
        """Return the matrix that a map induces, from its parts on both copies."""
        return self.classes(source + parts[0].shift, self._cochains(parts, source))
