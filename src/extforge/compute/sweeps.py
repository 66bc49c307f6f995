"""This module goes through light bidegrees, which one rank does alone and many at a time."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from extforge.algebra.profiles import Profile
from extforge.arrays import Rows
from extforge.compute.context import RankContext
from extforge.records.run_log import Activity
from extforge.resolution.correction import Correction
from extforge.resolution.plain_runs import LAST_STEM_AT_TWO, PlainRuns
from extforge.schedule import cost_model
from extforge.schedule.placement import Placement
from extforge.schedule.stopwatch import Stopwatch
from extforge.schedule.worker import FoundRecord, Worker


@dataclass
class _LightBlock:
    """A light block holds the cycles of some consecutive degrees, as a sweep gathers them."""

    profile: Profile
    end: int
    """No degree from this one on can join."""
    cycles: dict[int, Rows] = field(default_factory=dict)
    size: int = 0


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
        self._payloads, self._plain_runs = context.saved.payloads, PlainRuns(context.resolution)
        algebra = placement.module.profile
        self._last_plain_stem = (
            LAST_STEM_AT_TWO if algebra.is_whole and algebra.prime == 2 else math.inf
        )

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
        first = min(self._light[s].cycles) if s in self._light else degrees.start
        unsaved = range(degrees.start, self._placement.clipped(s, degrees.start, degrees.stop))
        payloads, reached = self._find(s, unsaved, uncounted)
        self._watch.switch(Activity.ROUTE)
        return self._save(s, first, payloads) if payloads else [], reached

    def forget(self, s: int) -> None:
        """Drop what is kept of a filtration."""
        self._plain_runs.forget(s)

    def _find(self, s: int, degrees: range, uncounted: int) -> tuple[list[bytes], int | None]:
        resolution, deadline = self._resolution, time.monotonic() + cost_model.SWEEP_SECONDS
        payloads, t = list[bytes](), degrees.start
        while t < degrees.stop and (
            s in self._light or t == degrees.start or time.monotonic() < deadline
        ):
            dimension = resolution.decomposables(s - 1, t)
            if s not in self._light and (not dimension or resolution.rules.must_vanish(s, t)):
                payloads.append(self._payloads.encode_none(s, dimension))
                t += 1
                continue
            if s not in self._light and (
                run := self._plain_run(s, range(t, degrees.stop), uncounted)
            ):
                payloads += run
                t += len(run)
                continue
            profile = self._worker.subalgebra(s, t)
            quotient = resolution.quotient_dimension(s - 1, t, profile)
            is_light = cost_model.is_light(dimension, quotient, self._placement.shares_rank(s))
            if s in self._light and not (is_light and profile == self._light[s].profile):
                payloads += self._correct_light_block(s)
            if not is_light:
                return payloads, None
            if t > uncounted and self._placement.gap(profile) == 1:
                break
            if self._add_to_light_block(s, t, profile):
                payloads += self._correct_light_block(s)
            t += 1
        return payloads, t

    def _plain_run(self, s: int, degrees: range, uncounted: int) -> list[bytes]:
        """Do some first of these degrees in one kernel, for as long as their B is trivial."""
        resolution, choice = self._resolution, self._context.choice
        searched, longest, shares_rank = list[bool](), 0, self._placement.shares_rank(s)
        for t in degrees if s >= 2 else ():
            dimension = resolution.decomposables(s - 1, t)
            if not dimension or resolution.rules.must_vanish(s, t):
                searched.append(False)
            elif (
                t <= uncounted
                and t - s <= self._last_plain_stem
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
        return self._payloads.encode_run(
            s, *self._plain_runs.find(s, degrees.start, searched, longest)
        )

    def _add_to_light_block(self, s: int, t: int, profile: Profile) -> bool:
        """Gather the cycles of a degree, with no help. Tell whether the block ends there."""
        context = self._context
        context.load(s)
        outgoing = context.inverses(s - 1).echelon(t, profile)
        if self._placement.shares_rank(s):
            incoming = context.inverses(s).echelon(t, profile, outgoing.cycle_ends)
        else:
            incoming = context.reduce(s, t, profile, outgoing.cycle_ends)
        cycles = outgoing.homology(incoming.image_pivots)
        if s not in self._light:
            end = self._placement.block_end(s, t, profile) if len(cycles) else t + 1
            self._light[s] = _LightBlock(profile, end)
        block = self._light[s]
        block.cycles[t] = cycles
        block.size += len(cycles)
        # The next degree is likely to have as many cycles again.
        is_full = block.size + len(cycles) > self._resolution.algebra.backend.batch
        return is_full or block.end == t + 1

    def _correct_light_block(self, s: int) -> list[bytes]:
        resolution, block = self._resolution, self._light.pop(s)
        if block.size == 0:
            return [
                self._payloads.encode_none(s, resolution.decomposables(s - 1, t))
                for t in block.cycles
            ]
        if not block.profile.is_trivial:
            self._watch.switch(Activity.MULTIPLY, s, min(block.cycles))
        inverses = partial(self._context.inverses(s - 1).quasi_inverse, profile=block.profile)
        size = resolution.algebra.backend.batch
        found = Correction(resolution, s, block.profile, block.cycles, inverses, size).complete()
        for t, new in found.items():
            resolution.add_generators(s, t, new)
        return [self._payloads.encode(s, new) for new in found.values()]
