"""This module has the Adams d₂ at p = 2: (d₂ x)(g) = x(h(g)), for the secondary homotopy h of d.

h stands for one spectrum with the module as its cohomology. Any other differs from it by a class e
of Ext^(2,1)(M, M), a *choice*, which adds x∘e to d₂ x. So d₂ x is *determined* by the module just
where every choice kills x, and nothing else is ever shown.
"""

import hashlib
import json
from collections.abc import Iterable

import numpy as np

from extforge.arrays import Flags, Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import ExtClass, Images, sparse
from extforge.ext.groups import Ext, Solver
from extforge.linalg.subspaces import complement, kernel, span, times
from extforge.maps.base import D2_SHIFT, Map, ResolutionView, Seeds
from extforge.maps.definitions import Request, chain_map, secondary_resolution
from extforge.modules.base import SteenrodModule
from extforge.resolution.regions import Region

CHOICE_PREFIX = "d2 choice "
"""The maps of choices are saved under names with a space, which no name of a user's has."""


def why_undefined(module: SteenrodModule) -> str | None:
    """Return why a module has no d₂, or None if it has."""
    if module.prime != 2:
        return f"it is computed only at p = 2, and this is p = {module.prime}"
    if not module.profile.is_whole:
        return f"it needs the whole algebra, and this is over {module.profile}; resolve A//B over A"
    if module.is_unstable or module.is_motivic:
        return f"it is not computed for {'unstable' if module.is_unstable else 'motivic'} Ext"
    return 'it is not defined for a "cofiber"' if module.cofiber else None


def require_d2(resolution: ResolutionView) -> None:
    """Refuse a resolution whose module has no d₂."""
    if reason := why_undefined(resolution.module):
        raise ExtforgeError(f"{resolution.name} has no d2: {reason}")


def one_stem_less(region: Region) -> Region | None:
    """Return the region in which h is known, as its value on a generator lies one stem higher."""
    return region._replace(stem=region.stem - 1).moved(region.bottom, 0, 0)


def choice_map(resolution: ResolutionView, seeds: Seeds) -> Map:
    """Return the chain map of a choice of spectrum, named by a hash of its seeds."""
    f = chain_map("", resolution, resolution, D2_SHIFT, seeds)
    f.names = (CHOICE_PREFIX + hashlib.sha256(json.dumps(f.definition).encode()).hexdigest()[:12],)
    return f


class D2:
    """This is d₂ on the Ext of a module, given the choices of spectrum that its range leaves."""

    def __init__(self, ext: Ext, choices: Iterable[Seeds]) -> None:
        self.ext, self.homotopy = ext, secondary_resolution(ext.resolution)
        self.choices = [choice_map(ext.resolution, seeds) for seeds in choices]

    def requests(self, region: Region) -> list[Request]:
        """Return what must be computed, for the differentials that end in a region."""
        return [(f, region) for f in (self.homotopy, *self._acting(region.stem))]

    def compute(self, solver: Solver) -> None:
        """Compute the maps for every differential in the region."""
        if region := one_stem_less(self.ext.region):
            solver.compute(self.requests(region), "d2")

    def _acting(self, stem: int) -> list[Map]:
        """Return the choices that can change a value in this stem."""
        return [f for f in self.choices if min(f.seeds) - 2 <= stem]

    def is_unique_through(self, stem: int) -> bool:
        """Tell whether all choices give the same secondary structure through a stem."""
        return not self._acting(stem)

    def is_computed(self, at: Bidegree) -> bool:
        """Tell whether d₂ from a group can be read now. Its source must be in range too."""
        ext, end = self.ext, at + D2_SHIFT
        if not (ext.holds(at) and ext.holds(end)):
            return False
        return not (ext.dimension(at) and ext.dimension(end)) or all(
            ext.resolution.has(f, end.s, end.t) for f in (self.homotopy, *self._acting(at.n - 1))
        )

    def changes(self, at: Bidegree) -> dict[int, Ints]:
        """Return the matrix that each choice adds to d₂ from a group, by the choice's number."""
        acting = set(self._acting(at.n - 1))
        return {number: f.induced(at) for number, f in enumerate(self.choices) if f in acting}

    def undetermined(self, at: Bidegree) -> Flags:
        """Flag the basis classes of a group whose d₂ is not computed, or depends on a choice."""
        flags = np.full(self.ext.dimension(at), not self.is_computed(at))
        for change in () if flags.all() else self.changes(at).values():
            flags |= change.any(axis=1)
        return flags

    def is_known(self, at: Bidegree) -> bool:
        """Tell whether d₂ is computed and determined on a whole group."""
        return self.is_computed(at) and not self.undetermined(at).any()

    def domain(self, at: Bidegree) -> Ints:
        """Return a basis of the classes whose d₂ is known. A sum can be, though no term is."""
        basis = np.eye(self.ext.dimension(at), dtype=np.int64)
        if not self.is_computed(at):
            return basis[:0]
        for change in self.changes(at).values():
            if change.any():
                basis = times(2, kernel(2, times(2, basis, change)), basis)
        return basis

    def possible_cycles(self, at: Bidegree) -> tuple[Ints, Ints]:
        """Return a basis of the known cycles, and one of a complement to the `domain`."""
        cycles, pivots = span(2, self.domain(at))
        if pivots:
            cycles = span(2, times(2, kernel(2, times(2, cycles, self.matrix(at))), cycles))[0]
        return cycles, complement(self.ext.dimension(at), pivots)

    def matrix(self, at: Bidegree) -> Ints:
        """Return d₂ from a group for one spectrum. It means something only on the `domain`."""
        return self.homotopy.induced(at)

    def __call__(self, x: ExtClass) -> ExtClass | None:
        """Return d₂ x, or None if it is not computed or depends on a choice."""
        at = x.bidegree
        if not self.is_computed(at) or any(
            (x.vector @ m % 2).any() for m in self.changes(at).values()
        ):
            return None
        return self.ext.element(at + D2_SHIFT, x.vector @ self.matrix(at))

    def of_class(self, x: ExtClass, solver: Solver) -> ExtClass | None:
        """Compute no more than d₂ x needs, and return it, or None if it depends on a choice."""
        self.ext.require(end := x.bidegree + D2_SHIFT, "d2")
        if not (x and self.ext.dimension(end)):
            return self.ext.zero(end)
        solver.compute(self.requests(self.ext.up_to(end)), "d2")
        return self(x)

    def images(self) -> Images:
        """Yield d₂ of the basis classes, in order."""
        for at in self.ext.occupied():
            is_open = self.undetermined(at)
            matrix = None if is_open.all() else self.matrix(at)
            for index, flag in enumerate(is_open):
                if flag or matrix is None:
                    yield (at.s, at.t, index), None
                elif image := sparse(matrix[index]):
                    yield (at.s, at.t, index), image
