"""The Adams differential d₂, at p = 2: (d₂ x)(g) = x(h(g)), for h the secondary homotopy of d."""

import logging
from functools import cache, partial

import numpy as np

from extforge.algebra.formula import elements
from extforge.arrays import Ints
from extforge.errors import ExtforgeError
from extforge.ext.chains import Chain
from extforge.ext.groups import Ext, Solver
from extforge.ext.recipes import secondary_resolution
from extforge.ext.tables import Table, coverage, image_rows
from extforge.ext.vectors import span
from extforge.modules.base import SteenrodModule
from extforge.modules.finite import FiniteModule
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


def _cochain_matrix(chain: Chain, module: FiniteModule, s: int) -> Ints:
    """From the maps F_(s−1) → M that lower degree by one, to those from F_s."""
    sources, targets = ([t for row, t in chain.occupied() if row == own] for own in (s - 1, s))
    blocks, degrees = [], [u for u in sources for _ in range(chain.count(s - 1, u))]
    for t in (t for t in targets if module.dimension(t - 1)):
        values, first, column = chain.values(chain.d, s, t), 0, []
        for u in degrees:
            basis = elements(module.profile, t - u) if u <= t and module.dimension(u - 1) else []
            sums = [{a: 1 for a, c in zip(basis, row[first:], strict=False) if c} for row in values]
            column.append(np.hstack([module.sum_of_operations(c, t - u, u - 1) for c in sums]))
            first += chain.dims[t - u] if u <= t else 0
        blocks.append(np.vstack(column))
    height = sum(module.dimension(u - 1) for u in degrees)
    return np.hstack([np.zeros((height, 0), np.int64), *blocks])


def _may_depend_on_a_choice(chain: Chain) -> bool:
    """The choices of h in filtration 2 differ by Ext^(2,1)(M, M)."""
    module = chain.module
    cells = module.cells(chain.top)
    if not any(s == 2 and t - 1 - module.bottom in cells for s, t in chain.occupied()):
        return False
    if not isinstance(module, FiniteModule) or not chain.region.holds(module.top - 1, 3):
        return True
    incoming, outgoing = (_cochain_matrix(chain, module, s) for s in (2, 3))
    return len(outgoing) > len(span(2, incoming)[1]) + len(span(2, outgoing)[1])


class Differential:
    def __init__(self, ext: Ext) -> None:
        if reason := why_undefined(ext.chain.module):
            raise ExtforgeError(f"{ext.chain.name} has no d2: {reason}")
        self._ext, self.homotopy = ext, secondary_resolution(ext.chain)
        self.matrix = cache(self._matrix)

    def compute(self, solver: Solver) -> None:
        if region := one_stem_less(self._ext.region):
            solver.compute([(self.homotopy, region)], "d2")

    def warn_of_choices(self, solver: Solver) -> None:
        def warn() -> None:
            if _may_depend_on_a_choice(self._ext.chain):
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
