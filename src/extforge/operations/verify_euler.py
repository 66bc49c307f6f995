"""This module checks the numbers of generators in a store against the Euler characteristic.

In each degree t, a resolution is an exact sequence of finite dimensional vector spaces. So
Σ (−1)^s dim Ext^(s,t) is the coefficient of q^t in the module's Poincaré series divided by the
algebra's. Stems and degrees here count from the module's bottom class.
"""

from itertools import combinations

from extforge.algebra.excess import Excesses
from extforge.algebra.milnor import milnor_basis
from extforge.algebra.profiles import letters_up_to
from extforge.degrees import Bidegree
from extforge.modules.finite import FiniteModule
from extforge.modules.presented import PresentedModule
from extforge.modules.projective import ProjectiveSpace
from extforge.operations.findings import Findings
from extforge.records.saved import SavedResolution
from extforge.resolution.rules import Rules
from extforge.schedule.placement import Coverage
from extforge.store.audit import Problem


def expected_characteristics(module: FiniteModule | ProjectiveSpace, top: int) -> list[int]:
    """Return the module's Poincaré series divided by the algebra's, through degree `top`.

    For an unstable resolution, each generator counts with the series of its free unstable module.
    """
    series = [module.dimension(module.bottom + t) for t in range(top + 1)]
    if module.is_unstable:
        excesses = Excesses(milnor_basis(module.profile, top))
        for u, t in combinations(range(top + 1), 2):
            series[t] -= series[u] * int((excesses.in_degree(t - u) <= module.bottom + u).sum())
        return series
    # The algebra's is the product of (1 − q^(degree·height)) / (1 − q^degree) over its letters.
    for letter in letters_up_to(module.profile, top):
        degree, period = letter.degree, letter.degree * letter.height
        for t in reversed(range(degree, top + 1)):
            series[t] -= series[t - degree]
        for t in range(period, top + 1):
            series[t] += series[t - period]
    return series


def saved_characteristics(coverage: Coverage) -> list[int]:
    """Return Σ (−1)^s dim Ext^(s,t) for each t below the first with an unknown term.

    A term that is not saved may be zero by `Rules.must_vanish`. Or it may lie in a tower: above the
    vanishing line, Ext in stem n is the module's Q_0-homology in degree n, whatever s is (Adams,
    "A periodicity theorem in homological algebra"). So the stem's highest record gives it.
    """
    bottom, widths = coverage.module.bottom, [*filter(None, coverage.starts), 0]
    rules = Rules(coverage.module, widths[0])
    # This has the highest saved filtration of each stem that is saved to above the line.
    towers = {
        n: s
        for s, width in enumerate(widths[:-1])
        for n in range(widths[s + 1], min(width, rules.first_stem(s)))
    }
    # The first filtration that is not saved at all has an unknown term as early as any higher one.
    end = widths[0] + 2
    for s, width in enumerate(widths):
        unsaved = (t for t in range(s + width, end) if t - s not in towers)
        end = next((t for t in unsaved if not rules.must_vanish(s, t)), end)
    sums = [0] * end
    for place, dimension in coverage.sound.items():
        n, s = place.n - bottom, place.s
        if dimension and s < len(widths) and 0 <= n < widths[s] and n + s < end:
            sums[n + s] += (-1) ** s * dimension
    for n, highest in towers.items():
        if dimension := coverage.sound[Bidegree(n=bottom + n, s=highest)]:
            for s in range(highest + 1, end - n):
                sums[n + s] += (-1) ** s * dimension
    return sums


def check_euler(saved: SavedResolution, sound: dict[Bidegree, int]) -> Findings:
    """Check each degree that depends only on `sound` records, and report the first that fails.

    The problem names no record, as the sum does not tell which of its terms is wrong.
    """
    module = saved.module
    if not isinstance(module, FiniteModule | ProjectiveSpace):
        # The dimensions of a presented module take an elimination in each degree.
        how = "given by relations" if isinstance(module, PresentedModule) else "made from others"
        return Findings([], f"no Euler characteristic, as the module is {how}")
    if not (found := saved_characteristics(Coverage.of(module, saved.ends, sound))):
        return Findings([], "")
    pairs = zip(found, expected_characteristics(module, len(found) - 1), strict=True)
    faults = [
        f"a class is missing or spurious: the Euler characteristic at t = {t} is {own}, not {right}"
        for t, (own, right) in enumerate(pairs, module.bottom)
        if own != right
    ]
    return Findings(
        [Problem(saved.payloads.kind(1).value, fault) for fault in faults[:1]],
        f"the Euler characteristic for t <= {module.bottom + len(found) - 1}",
    )
