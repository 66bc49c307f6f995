"""What a run has to compute. Stems and degrees count from the module's bottom class."""

import math
from dataclasses import dataclass
from itertools import accumulate

from extforge.modules.finite import FiniteModule


@dataclass(frozen=True)
class Assignment:
    """Filtration s goes from stem `starts[s]` to just before stem `ends[s]`."""

    module: FiniteModule
    starts: list[int]
    ends: list[int]
    sound: dict[tuple[int, int], int]
    """The dimension at each true (n, s) whose record can be used."""
    qi_min_bytes: float

    @property
    def work(self) -> list[float]:
        rows = enumerate(zip(self.starts, self.ends, strict=True))
        return [estimated_work(n, s) for s, (start, end) in rows for n in range(start, end)]


def assign(
    module: FiniteModule,
    ends: list[int],
    sound: dict[tuple[int, int], int],
    qi_min_bytes: float = math.inf,
) -> Assignment:
    bottom = module.bottom
    gaps = (
        next((n for n in range(end) if (bottom + n, s) not in sound), end)
        for s, end in enumerate(ends)
    )
    # What lies beyond a gap, in its filtration or above, is gone through again after the gap.
    starts = list(accumulate(gaps, min))
    return Assignment(module, starts, ends, sound, qi_min_bytes)


def estimated_work(n: int, s: int) -> float:
    """Seconds for a bidegree of the sphere, by a fit to measured times. Only ratios are used."""
    if n < 2 * s - 3:
        return 5e-5
    return 8e-4 + 0.3 * math.pow(n / 130, 8.5) * math.exp(-18 * abs(s / max(n, 1) - 0.06))
