"""This module goes through light bidegrees, which one rank does alone and many at a time."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from extforge.algebra.profiles import Profile
from extforge.arrays import Rows
from extforge.compute.context import RankContext
from extforge.records.run_log import Activity
from extforge.resolution.correction import Correction
from extforge.resolution.generators import Generators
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
        save: Callable[[int, int, Generators], FoundRecord],
        context: RankContext,
        placement: Placement,
        watch: Stopwatch,
    ) -> None:
        self._worker, self._save, self._watch = worker, save, watch
        self._context, self._resolution, self._placement = context, context.resolution, placement
        self._light: dict[int, _LightBlock] = {}

    def sweep(self, s: int, degrees: range, uncounted: int) -> tuple[list[FoundRecord], int | None]:
        """Do what `Worker.sweep` describes."""
        records, deadline = list[FoundRecord](), time.monotonic() + cost_model.SWEEP_SECONDS
        for t in degrees:
            if s not in self._light and (record := self._worker.shortcut(s, t)):
                self._worker.learn(s, t, record.payload)
                records.append(record)
                continue
            profile = self._worker.subalgebra(s, t)
            is_light = self._is_light(s, t, profile)
            if s in self._light and not (is_light and profile == self._light[s].profile):
                records += self._correct_light_block(s)
            if not is_light:
                return records, None
            if t > uncounted and self._placement.gap(profile) == 1:
                return records, t
            if self._add_to_light_block(s, t, profile):
                records += self._correct_light_block(s)
                if time.monotonic() > deadline:
                    return records, t + 1
        return records, degrees.stop

    def _is_light(self, s: int, t: int, profile: Profile) -> bool:
        dimension = self._resolution.decomposables(s - 1, t)
        quotient = self._resolution.quotient_dimension(s - 1, t, profile)
        return cost_model.is_light(dimension, quotient, self._placement.shares_rank(s))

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

    def _correct_light_block(self, s: int) -> list[FoundRecord]:
        resolution, block = self._resolution, self._light.pop(s)
        if block.size == 0:
            return [self._save(s, t, resolution.no_generators(s, t)) for t in block.cycles]
        if not block.profile.is_trivial:
            self._watch.switch(Activity.MULTIPLY, s, min(block.cycles))
        inverses = partial(self._context.inverses(s - 1).quasi_inverse, profile=block.profile)
        size = resolution.algebra.backend.batch
        found = Correction(resolution, s, block.profile, block.cycles, inverses, size).complete()
        for t, new in found.items():
            resolution.add_generators(s, t, new)
        return [self._save(s, t, new) for t, new in found.items()]
