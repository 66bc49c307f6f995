"""This module goes through light bidegrees, which one rank does alone and many at a time."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from extforge.algebra.profiles import Profile
from extforge.arrays import Rows
from extforge.compute.context import RankContext
from extforge.compute.settings import least_saved_bytes
from extforge.records.run_log import Activity
from extforge.resolution.correction import Correction
from extforge.resolution.generators import Generators
from extforge.resolution.runs import Runs
from extforge.schedule import cost_model
from extforge.schedule.placement import Placement
from extforge.schedule.stopwatch import Stopwatch
from extforge.schedule.worker import FoundRecord, Worker


@dataclass
class _LightBlock:
    """A light block is some consecutive degrees with one B, as a sweep gathers them."""

    profile: Profile
    first: int
    end: int
    """No degree from this one on can join."""
    searched: list[int] = field(default_factory=list)
    """The degrees that are left to one kernel."""
    cycles: dict[int, Rows] = field(default_factory=dict)
    """Those of each degree that is not."""


class Sweeps:
    """These are the sweeps of one rank's filtrations, with the light blocks that are under way."""

    def __init__(
        self,
        worker: Worker,
        save: Callable[[int, int, list[bytes]], list[FoundRecord]],
        context: RankContext,
        placement: Placement,
        watch: Stopwatch,
    ) -> None:
        self._worker, self._save, self._watch = worker, save, watch
        self._context, self._resolution, self._placement = context, context.resolution, placement
        self._light: dict[int, _LightBlock] = {}
        self._payloads, self._runs = context.saved.payloads, Runs(context.resolution)
        context.cap.evictors.append(lambda: [self._runs.evict])
        prime = placement.module.prime
        # The kernel for a block keeps its quasi-inverses to itself. By default they are too small.
        least_saved = least_saved_bytes(prime, context.streams.min_bytes)
        self._has_block_kernel = prime > 2 and least_saved >= least_saved_bytes(prime, None)

    def sweep(self, s: int, degrees: range, uncounted: int) -> tuple[list[FoundRecord], int | None]:
        """Do what `Worker.sweep` describes."""
        records = list[FoundRecord]()
        for t in degrees:
            if s and self._placement.clipped(s, t, t + 1) > t:
                break
            record = self._worker.shortcut(s, t)
            assert record is not None
            self._worker.learn(s, t, record.payload)
            records.append(record)
        if records:
            return records, degrees.start + len(records)
        first = self._light[s].first if s in self._light else degrees.start
        unsaved = range(degrees.start, self._placement.clipped(s, degrees.start, degrees.stop))
        payloads, reached = self._find(s, unsaved, uncounted)
        self._watch.switch(Activity.ROUTE)
        return self._save(s, first, payloads) if payloads else [], reached

    def forget(self, s: int) -> None:
        """Drop what is kept of a filtration."""
        self._runs.forget(s)

    def _find(self, s: int, degrees: range, uncounted: int) -> tuple[list[bytes], int | None]:
        payloads, t = list[bytes](), degrees.start
        deadline = time.monotonic() + cost_model.SWEEP_SECONDS
        while t < degrees.stop and not (payloads and time.monotonic() > deadline):
            dimension, block = self._resolution.decomposables(s - 1, t), self._light.get(s)
            if self._vanishes(s, t, dimension):
                payloads += [] if block else [self._payloads.encode_none(s, dimension)]
            elif not block and (run := self._trivial_run(s, range(t, degrees.stop), uncounted)):
                payloads, t = payloads + run, t + len(run) - 1
            else:
                profile = self._worker.subalgebra(s, t)
                quotient = self._resolution.quotient_dimension(s - 1, t, profile)
                is_light = cost_model.is_light(dimension, quotient, self._placement.shares_rank(s))
                if block and not (is_light and profile == block.profile):
                    payloads += self._finish_block(s, t)
                if not is_light:
                    return payloads, None
                if t > uncounted and self._placement.gap(profile) == 1:
                    break
                self._add_to_block(s, t, profile)
            t += 1
            if s in self._light and self._light[s].end == t:
                payloads += self._finish_block(s, t)
        return payloads, t

    def _vanishes(self, s: int, t: int, dimension: int) -> bool:
        return not dimension or self._resolution.rules.must_vanish(s, t)

    def _trivial_run(self, s: int, degrees: range, uncounted: int) -> list[bytes]:
        """Do some first of these degrees in one kernel, for as long as their B is trivial."""
        choice, shares_rank = self._context.choice, self._placement.shares_rank(s)
        searched, longest = list[bool](), 0
        module = self._placement.module
        for t in degrees if s >= 2 and not (module.is_unstable or module.is_motivic) else ():
            dimension = self._resolution.decomposables(s - 1, t)
            if self._vanishes(s, t, dimension):
                searched.append(False)
            elif (
                t <= uncounted
                and cost_model.is_light(dimension, dimension, shares_rank)
                and choice.subalgebra(s, t).is_trivial
            ):
                searched.append(True)
                longest = max(longest, dimension)
            else:
                break
        if not searched:
            return []
        self._watch.switch(Activity.ELIMINATE, s, degrees.start)
        self._context.load(s)
        run = self._runs.trivial(s, degrees.start, searched, longest)
        return self._payloads.encode_run(s, *run)

    def _add_to_block(self, s: int, t: int, profile: Profile) -> None:
        """Add a degree to the filtration's block, and end the block there if that is best."""
        self._context.load(s)
        if s not in self._light:
            self._light[s] = _LightBlock(profile, t, self._placement.block_end(s, t, profile))
        block = self._light[s]
        if self._has_block_kernel and s >= 2 and not profile.is_trivial:
            block.searched.append(t)
            return
        cycles = block.cycles[t] = self._cycles(s, t, profile)
        size = sum(map(len, block.cycles.values()))
        # The next degree is likely to have as many cycles again.
        if size == 0 or size + len(cycles) > self._resolution.algebra.backend.batch:
            block.end = t + 1

    def _cycles(self, s: int, t: int, profile: Profile) -> Rows:
        """Return the cycles of a degree that are no boundaries, with no help."""
        context = self._context
        outgoing = context.inverses(s - 1).echelon(t, profile)
        if self._placement.shares_rank(s):
            incoming = context.inverses(s).echelon(t, profile, outgoing.cycle_ends)
        else:
            incoming = context.reduce(s, t, profile, outgoing.cycle_ends)
        return self._resolution.cycles(s - 1, t, profile, outgoing, incoming.image_pivots)

    def _finish_block(self, s: int, end: int) -> list[bytes]:
        resolution, block = self._resolution, self._light.pop(s)
        found = self._generators(s, block)
        for t, new in found.items():
            resolution.add_generators(s, t, new)
        return [
            self._payloads.encode(s, found[t])
            if t in found
            else self._payloads.encode_none(s, resolution.decomposables(s - 1, t))
            for t in range(block.first, end)
        ]

    def _generators(self, s: int, block: _LightBlock) -> dict[int, Generators]:
        if not block.searched and not any(map(len, block.cycles.values())):
            return {}
        if not block.profile.is_trivial:
            self._watch.switch(Activity.MULTIPLY, s, block.first)
        if block.searched:
            return self._runs.odd_block(s, block.profile, block.searched)
        inverses = partial(self._context.inverses(s - 1).quasi_inverse, profile=block.profile)
        size = self._resolution.algebra.backend.batch
        return Correction(
            self._resolution, s, block.profile, block.cycles, inverses, size
        ).complete()
