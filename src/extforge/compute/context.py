"""This module sets a rank up to compute with a saved resolution."""

import copy
from collections.abc import Callable
from functools import partial

from extforge.algebra.profiles import Profile
from extforge.arrays import Flags
from extforge.compute.inverse_cache import QuasiInverseCache, Streams
from extforge.compute.memory import MemoryCap
from extforge.degrees import Bidegree
from extforge.linalg.echelon import Echelon
from extforge.modules.finite import FiniteModule
from extforge.records.run_log import Activity
from extforge.records.saved import SavedResolution
from extforge.resolution.motivic import MotivicResolution
from extforge.resolution.partial import PartialResolution
from extforge.resolution.subalgebra_choice import SubalgebraChoice
from extforge.schedule.cost_model import table_bytes
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Coverage

_BRIEF_TABLE_BYTES = 1 << 25
"""Smaller tables are made when they are first used."""
_RECORD_COPIES = 4


class RankContext:
    """A context is what one rank computes with: a resolution, its caches and their memory cap.

    The resolution begins with the number of generators wherever `coverage` is done, and `load` adds
    a filtration's differentials. Its algebra reaches as far as the filtrations from `lowest` up
    need, and at least to `least_stem`. Degrees count from the module's bottom class.

    In a stage, the scheduler's pauses check the cap and its stopwatch times the eliminations.
    """

    def __init__(
        self,
        saved: SavedResolution,
        coverage: Coverage,
        memory: int | None,
        scheduler: Scheduler | None = None,
        *,
        lowest: int = 0,
        least_stem: int = 0,
    ) -> None:
        self.saved, self.coverage, self._scheduler = saved, coverage, scheduler
        self.streams = Streams(lambda: saved.snapshot)
        """Replace it before the first use of `inverses`, to save quasi-inverses too."""
        self.has_whole_matrices = True
        """Without, eliminations lack the tower where the rounds do, and serve only for those."""
        self._caches: dict[int, QuasiInverseCache] = {}
        self._loaded: set[int] = set()
        self._weighed: set[int] = set()
        self.cap = cap = MemoryCap(memory, self._evictors, scheduler)
        stems = max(coverage.ends[lowest:])
        needed = table_bytes(coverage.module.profile, stems + 1)
        cap.require(2 * needed, "the tables of the algebra")
        self.resolution = cap.interruptible(partial(self._counted, max(least_stem, stems - 1)))
        algebra = self.resolution.algebra
        cap.evictors.append(lambda: [algebra.scratch.evict])
        algebra.cache_bytes = cap.share(algebra.cache_bytes)
        if needed > _BRIEF_TABLE_BYTES:
            cap.interruptible(lambda: algebra.tables)
        self.choice = SubalgebraChoice(
            self.resolution, scheduler.pause if scheduler else lambda: None
        )

    def _counted(self, max_stem: int) -> PartialResolution:
        module, starts, ends = self.coverage.module, self.coverage.starts, self.coverage.ends
        max_degree = max(s + end for s, end in enumerate(ends))
        version = self.saved.rules_version
        resolution = (
            MotivicResolution(module, max_stem, max_degree)
            if module.is_motivic
            else PartialResolution(module, max_stem, max_degree, None, version)
        )
        for at, count in self.coverage.sound.items():
            if count and at.s < len(starts) and at.n - module.bottom < starts[at.s]:
                resolution.add_count(at.s, at.t - module.bottom, count)
        return resolution

    def _evictors(self) -> list[Callable[[], None]]:
        """List the caches' evictors. The lowest filtrations are worked on first, and go last."""
        return [cache.evict for _, cache in sorted(self._caches.items(), reverse=True)]

    def of_summand(self, summand: FiniteModule) -> "RankContext":
        """Return an empty context for a summand of the module, with the same algebra and cap."""
        own = copy.copy(self)
        own.resolution, own._caches, own.streams = (
            self.resolution.of_summand(summand),
            {},
            Streams(),
        )
        self.cap.evictors.append(own._evictors)
        return own

    def place(self, s: int, t: int) -> Bidegree:
        """Return the true bidegree of (s, t)."""
        return Bidegree(n=self.coverage.module.bottom + t - s, s=s)

    def record_bytes(self, s: int, t: int, count: int) -> int:
        """Return the memory that this many generators take on their way from a shard."""
        entries = count * self.resolution.decomposables(s - 1, t)
        return int(_RECORD_COPIES * entries * self.resolution.field.entry_bytes)

    def _load_weights(self, s: int) -> None:
        if 0 <= s < len(self.coverage.starts) and s not in self._weighed:
            for t in range(s, s + self.coverage.starts[s]):
                if count := self.resolution.count(s, t):
                    weights = self.saved.payloads.weights(self.saved.payload(self.place(s, t)))
                    self.resolution.add_count(s, t, count, weights)
            self._weighed.add(s)

    def load(self, s: int) -> None:
        """Read the saved differentials of F_s and any weights in them, unless that is done."""
        if self.resolution.has_units:
            # The weights of F_s come with its differentials, and F_0 has none to read.
            self._load_weights(s - 1 if s else 0)
        if 0 < s < len(self.coverage.starts) and s not in self._loaded:
            self._loaded.add(s)
            for t in range(s, s + self.coverage.starts[s]):
                if count := self.resolution.count(s, t):
                    at = self.place(s, t)
                    self.cap.announce(self.record_bytes(s, t, count), "differentials", at)
                    self.resolution.add_generators(s, t, self.saved.generators(at))
            self._weighed.add(s)

    def forget(self, s: int) -> None:
        """Drop the differentials of F_s, and the eliminations of d on it."""
        self.release(s, None)
        self._loaded.discard(s)
        self.resolution.forget_differentials(s)

    def release(self, s: int, t: int | None) -> None:
        """Drop the eliminations on F_s that no degree above t needs, or with None all of them."""
        if t is None:
            self._caches.pop(s, None)
        elif s in self._caches:
            self._caches[s].release(t, t)

    def reduce(self, s: int, t: int, profile: Profile, columns: Flags | None = None) -> Echelon:
        """Eliminate as `PartialResolution.reduce` does, within the cap."""
        needed = self.resolution.reduce_bytes(s, t, profile, columns is not None)
        work = partial(self.resolution.reduce, s, t, profile, columns, self.has_whole_matrices)
        before = self._scheduler and self._scheduler.watch.switch(Activity.ELIMINATE, s, t)
        reduced = self.cap.run(needed, "matrix", self.place(s, t), work)
        if self._scheduler and before:
            self._scheduler.watch.switch(*before)
        return reduced

    def inverses(self, s: int) -> QuasiInverseCache:
        """Return the cache of eliminations and quasi-inverses of d on F_s."""
        if (cache := self._caches.get(s)) is None:
            new = QuasiInverseCache(self.resolution, s, partial(self.reduce, s), self.streams)
            # Another thread may have been quicker.
            cache = self._caches.setdefault(s, new)
        return cache
