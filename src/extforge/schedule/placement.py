"""This module says what a run has to compute, and on which ranks.

Stems and degrees count from the module's bottom class.
"""

from dataclasses import dataclass

import numpy as np

from extforge.algebra.profiles import Profile, quotient_gap
from extforge.degrees import Bidegree
from extforge.modules.base import SteenrodModule
from extforge.resolution.regions import closed_widths
from extforge.schedule.cost_model import (
    RATES,
    ROUTING_SECONDS,
    RowForecast,
    forecast,
    wants_bands,
    wants_early_starts,
    widest_block,
)


@dataclass(frozen=True)
class Coverage:
    """A coverage says what is done of a range: filtration s lacks `starts[s]` up to `ends[s]`."""

    module: SteenrodModule
    starts: list[int]
    ends: list[int]
    sound: dict[Bidegree, int]
    """The dimension at each true bidegree whose record can be used."""

    @staticmethod
    def of(module: SteenrodModule, ends: list[int], sound: dict[Bidegree, int]) -> "Coverage":
        """Return the coverage of these numbers of stems by some sound records."""
        gaps = (
            next((n for n in range(end) if Bidegree(n=module.bottom + n, s=s) not in sound), end)
            for s, end in enumerate(ends)
        )
        # What lies beyond a gap, in its filtration or above, is gone through again after the gap.
        return Coverage(module, closed_widths(module, gaps), ends, sound)


@dataclass(frozen=True)
class Placement(Coverage):
    """A placement adds to a coverage the ranks that compute what is missing."""

    work: list[list[float]]
    """The estimated seconds of each bidegree to do."""
    owners: list[int]
    """The rank of each filtration, and of the one above them, which only gives pivots."""
    has_bands: bool
    """Blocks are aligned in t across the filtrations, even if the range ends at a stem."""
    starts_early: bool
    """An idle thread may begin a block before that of its band in the filtration below is done."""

    @property
    def widest_block(self) -> int:
        """This is the most degrees in a block."""
        return widest_block(self.module.prime)

    def forecast(self) -> list[RowForecast]:
        """Return the expected sizes and costs of each filtration."""
        return forecast(self.module, self.ends, self.widest_block)

    def shares_rank(self, s: int) -> bool:
        """Tell whether one rank has both s and s + 1."""
        return self.owners[s] == self.owners[s + 1]

    def block_end(self, s: int, t: int, profile: Profile) -> int:
        """Return the degree before which a block that begins at t must end.

        None of their generators has a multiple in the quotient there. Without bands, blocks are
        counted from the filtration's end, so that its dearest is full.
        """
        width = min(self.gap(profile), self.widest_block)
        end = self.ends[0] if self.has_bands else s + self.ends[s]
        return self.clipped(s, t, t + 1 + (end - 1 - t) % width)

    def may_start_without(self, s: int, degrees: range) -> bool:
        """Tell whether a block of s + 1 may begin before these degrees of filtration s are known.

        Generators that were saved before may be another program's, for which that fails.
        """
        is_new = self.clipped(s, degrees.start, degrees.stop) == degrees.stop
        return self.starts_early and len(degrees) > 0 and is_new

    def gap(self, profile: Profile) -> int:
        """Return the least positive degree of the quotient by B, up to more than any block."""
        return quotient_gap(self.module.profile, profile, max(self.ends) + 2)

    def clipped(self, s: int, t: int, end: int) -> int:
        """Cut a run of degrees from t to the range, and end it before any saved record."""
        end = min(end, s + self.ends[s])
        for u in range(t, end) if self.sound else ():
            if Bidegree.at(s=s, t=self.module.bottom + u) in self.sound:
                return u
        return end

    def lowest_filtration(self, rank: int) -> int:
        """Return the lowest filtration whose differentials a rank computes with."""
        led = (s for s, owner in enumerate(self.owners) if owner == rank)
        return min(max(0, next(led, len(self.ends)) - 1), len(self.ends) - 1)


def place_on_ranks(coverage: Coverage, ranks: int, cores: int) -> Placement:
    """Deal the filtrations to ranks that have so many cores in all.

    Call it on one rank, as CPUs may round differently.
    """
    module, starts, ends = coverage.module, coverage.starts, coverage.ends
    rows = forecast(module, ends, widest_block(module.prime))
    work = [
        (np.sum(row.seconds(RATES), axis=0) + ROUTING_SECONDS)[start:].tolist()
        for row, start in zip(rows, starts, strict=True)
    ]
    # Neighbours cost about the same at any moment, so dealing in turn keeps every phase balanced.
    owners = [s % ranks for s in range(len(ends) + 1)]
    ways = wants_bands(cores), wants_early_starts(ranks, cores) and not module.is_motivic
    return Placement(module, starts, ends, coverage.sound, work, owners, *ways)
