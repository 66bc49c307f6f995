"""The Adams differential d₂, at p = 2: (d₂ x)(g) = x(h(g)), for h the secondary homotopy of d.

h stands for one spectrum with the module as its cohomology. Any other differs from it by a class e
of Ext^(2,1)(M, M), a *choice*, which adds x∘e to d₂ x. So d₂ x is *determined* by the module just
where every choice kills x, and nothing else is ever shown.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator

import numpy as np

from extforge.arrays import Flags, Ints
from extforge.errors import ExtforgeError
from extforge.ext.groups import UNKNOWN, Ext, ExtClass, Solver, class_name
from extforge.ext.tables import Row, Table, coverage
from extforge.linalg.subspaces import complement, kernel, span, times
from extforge.maps.base import Map, ResolutionView, Seeds
from extforge.maps.definitions import Request, chain_map, secondary_resolution
from extforge.modules.base import SteenrodModule
from extforge.resolution.regions import Region

CHOICE_PREFIX = "d2 choice "
"""The maps of choices are saved under names with a space, which no name of a user's has."""


def why_undefined(module: SteenrodModule) -> str | None:
    if module.prime != 2:
        return f"it is computed only at p = 2, and this is p = {module.prime}"
    if not module.profile.is_whole:
        return f"it needs the whole algebra, and this is over {module.profile}; resolve A//B over A"
    return 'it is not defined for a "cofiber"' if module.cofiber else None


def require_d2(chain: ResolutionView) -> None:
    if reason := why_undefined(chain.module):
        raise ExtforgeError(f"{chain.name} has no d2: {reason}")


def one_stem_less(region: Region) -> Region | None:
    """h on a generator lies one stem higher, so this is as far as it is known."""
    return region._replace(stem=region.stem - 1).moved(region.bottom, 0, 0)


def _choice_map(chain: ResolutionView, seeds: Seeds) -> Map:
    f = chain_map("", chain, chain, (2, 1), seeds)
    f.names = (CHOICE_PREFIX + hashlib.sha256(json.dumps(f.definition).encode()).hexdigest()[:12],)
    return f


class D2:
    """d₂ on the Ext of a module, given the choices of spectrum that its range leaves."""

    def __init__(self, ext: Ext, choices: Iterable[Seeds]) -> None:
        self._ext, self.homotopy = ext, secondary_resolution(ext.chain)
        self.choices = [_choice_map(ext.chain, seeds) for seeds in choices]

    def requests(self, region: Region) -> list[Request]:
        """Return what must be computed, for the differentials that end in a region."""
        return [(f, region) for f in (self.homotopy, *self._acting(region.stem))]

    def compute(self, solver: Solver) -> None:
        if region := one_stem_less(self._ext.region):
            solver.compute(self.requests(region), "d2")

    def _acting(self, stem: int) -> list[Map]:
        """Return the choices that can change a value in this stem."""
        return [f for f in self.choices if min(f.seeds) - 2 <= stem]

    def is_unique_through(self, stem: int) -> bool:
        """Tell whether all choices give the same secondary structure through a stem."""
        return not self._acting(stem)

    def is_computed(self, s: int, t: int) -> bool:
        """Tell whether d₂ from (s, t) can be read now. Its source must be in range too."""
        ext, end = self._ext, (s + 2, t + 1)
        if not (ext.holds(s, t) and ext.holds(*end)):
            return False
        return not (ext.dimension(s, t) and ext.dimension(*end)) or all(
            ext.chain.has(f, *end) for f in (self.homotopy, *self._acting(t - s - 1))
        )

    def _changes(self, s: int, t: int) -> Iterator[Ints]:
        """Yield the matrix that each choice adds to d₂ from (s, t)."""
        return (f.pairing(s + 2, t + 1).T for f in self._acting(t - s - 1))

    def undetermined(self, s: int, t: int) -> Flags:
        """Flag the basis classes at (s, t) whose d₂ is not computed, or depends on a choice."""
        flags = np.full(self._ext.dimension(s, t), not self.is_computed(s, t))
        for change in () if flags.all() else self._changes(s, t):
            flags |= change.any(axis=1)
        return flags

    def is_known(self, s: int, t: int) -> bool:
        """Tell whether d₂ is computed and determined on the whole group at (s, t)."""
        return self.is_computed(s, t) and not self.undetermined(s, t).any()

    def domain(self, s: int, t: int) -> Ints:
        """Return a basis of the classes whose d₂ is known. A sum can be, though no term is."""
        basis = np.eye(self._ext.dimension(s, t), dtype=np.int64)
        if not self.is_computed(s, t):
            return basis[:0]
        for change in self._changes(s, t):
            if change.any():
                basis = times(2, kernel(2, times(2, basis, change)), basis)
        return basis

    def possible_cycles(self, s: int, t: int) -> tuple[Ints, Ints]:
        """Return a basis of the known cycles, and one of a complement to the `domain`."""
        cycles, pivots = span(2, self.domain(s, t))
        if pivots:
            cycles = span(2, times(2, kernel(2, times(2, cycles, self.matrix(s, t))), cycles))[0]
        return cycles, complement(self._ext.dimension(s, t), pivots)

    def matrix(self, s: int, t: int) -> Ints:
        """Return d₂ from (s, t) for one spectrum. It means something only on the `domain`."""
        return self.homotopy.pairing(s + 2, t + 1).T

    def _rows(self) -> Iterator[Row]:
        for s, t in self._ext.occupied():
            is_open = self.undetermined(s, t)
            images = None if is_open.all() else self.matrix(s, t)
            for index, flag in enumerate(is_open):
                if flag or images is None:
                    yield class_name(s, t, index), UNKNOWN
                elif images[index].any():
                    yield class_name(s, t, index), str(ExtClass(s + 2, t + 1, images[index]))

    def table(self) -> Table:
        words = coverage("d2 with source and target", self._ext)
        if self.choices:
            words += ", or a value that spectra with this cohomology need not share"
        return Table(("source", "target"), words, self._rows)
