"""The Adams differential d₂, at p = 2: (d₂ x)(g) = x(h(g)), for h the secondary homotopy of d."""

import logging
from functools import cache, partial

from extforge.arrays import Ints
from extforge.errors import ExtforgeError
from extforge.ext.groups import Ext, Solver
from extforge.ext.realisation import find_start, may_depend_on_a_choice
from extforge.ext.recipes import secondary_resolution
from extforge.ext.tables import Table, coverage, image_rows
from extforge.modules.base import SteenrodModule
from extforge.resolution.regions import Region

_log = logging.getLogger("extforge")


def why_undefined(module: SteenrodModule) -> str | None:
    if module.prime != 2:
        return f"it is computed only at p = 2, and this is p = {module.prime}"
    if not module.profile.is_whole:
        return f"it needs the whole algebra, and this is over {module.profile}; resolve A//B over A"
    return 'it is not defined for a "cofiber"' if module.cofiber else None


def one_stem_less(region: Region) -> Region | None:
    """h on a generator lies one stem higher, so this is as far as it is known."""
    return region._replace(stem=region.stem - 1).moved(region.bottom, 0, 0)


class Differential:
    def __init__(self, ext: Ext) -> None:
        if reason := why_undefined(ext.chain.module):
            raise ExtforgeError(f"{ext.chain.name} has no d2: {reason}")
        self._ext, self.homotopy = ext, secondary_resolution(ext.chain)
        self.matrix = cache(self._matrix)

    def compute(self, solver: Solver) -> None:
        if region := one_stem_less(self._ext.region):
            solver.compute([(self.homotopy, region)], "d2")

    def start(self, solver: Solver) -> None:
        """Call this before anything is computed with its homotopy."""
        find_start(self.homotopy, solver)

        def warn() -> None:
            if may_depend_on_a_choice(self._ext.chain):
                _log.warning(
                    "warning: d2 may depend on a choice, as spectra with the cohomology of %s can "
                    "differ by classes of Ext^(2,1)(M, M); this answer belongs to one of them",
                    self._ext.chain.name,
                )

        solver.once(warn)

    def is_known(self, s: int, t: int) -> bool:
        """Whether d₂ from (s, t) can be read now. Its source must be in range too."""
        ext, end = self._ext, (s + 2, t + 1)
        if not (ext.holds(s, t) and ext.holds(*end)):
            return False
        return not (ext.dimension(s, t) and ext.dimension(*end)) or ext.chain.has(
            self.homotopy, *end
        )

    def _matrix(self, s: int, t: int) -> Ints:
        return self.homotopy.pairing(s + 2, t + 1).T

    def table(self) -> Table:
        ext = self._ext
        rows = partial(image_rows, ext, (2, 1), ext, self.matrix)
        return Table(("source", "target"), coverage("d2 with source and target", ext), rows)
