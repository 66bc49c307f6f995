"""This module does the mathematics of resolving on one rank, and saves the results."""

import math
import time
from dataclasses import dataclass, field
from functools import partial

from extforge.algebra.profiles import Profile
from extforge.algebra.steenrod import BatchSegment
from extforge.arrays import Flags, Ints, Rows
from extforge.compute.context import RankContext
from extforge.compute.inverse_cache import Streams, write_quasi_inverse
from extforge.compute.partial_blocks import PartialBlocks
from extforge.compute.settings import Settings
from extforge.errors import Irreproducible
from extforge.linalg.echelon import QuasiInverse
from extforge.records.payloads import generator_count
from extforge.records.run_log import Activity
from extforge.records.saved import SavedResolution
from extforge.resolution.correction import Correction, Slice, run_slice
from extforge.resolution.generators import CorrectionState, Generators
from extforge.schedule.cost_model import is_light, ranks_worth
from extforge.schedule.loop import Scheduler
from extforge.schedule.messages import Sized
from extforge.schedule.placement import Placement
from extforge.service.service import Service
from extforge.store.codecs import fingerprint

_SWEEP_SECONDS = 0.01


@dataclass
class _Block:
    """A block holds the cycles of some consecutive degrees, from `first` on."""

    profile: Profile
    first: int
    end: int
    """No degree from this one on can join."""
    cycles: dict[int, Rows] = field(default_factory=dict)
    size: int = 0


@dataclass
class _Running:
    """This is a block's correction that is under way."""

    t: int
    search: Correction
    is_long: bool
    saved_at: float
    state: CorrectionState | None = None
    """As of the last whole round, if that has not been saved."""


class ResolutionWorker:
    """This worker resolves with the real kernels. `Worker` describes its methods."""

    def __init__(
        self, placement: Placement, settings: Settings, service: Service, scheduler: Scheduler
    ) -> None:
        self._placement, self._service, self._scheduler = placement, service, scheduler
        self._interval, self._watch = settings.checkpoint_every, scheduler.watch
        self._saved = SavedResolution(service.snapshot)
        self._damaged = self._saved.bidegrees - placement.sound.keys()
        self._partial_blocks = PartialBlocks(service)
        self._blocks: dict[int, _Block] = {}
        self._running: dict[int, _Running] = {}
        lowest = placement.lowest_filtration(service.rank)
        context = RankContext(self._saved, placement, settings.memory, scheduler, lowest=lowest)
        context.streams = Streams(
            lambda: service.snapshot,
            partial(write_quasi_inverse, service, context.resolution.field),
            math.inf if settings.qi == "none" else settings.qi_min_bytes,
        )
        self._context, self._cap, self._resolution = context, context.cap, context.resolution
        self._place, self._payloads = context.place, self._saved.payloads

    def _worth(self, s: int, t: int) -> int:
        return ranks_worth(self._resolution.decomposables(s - 1, t))

    def load(self, s: int) -> None:
        self._context.load(s)
        self._scheduler.pause()

    def learn(self, s: int, t: int, record: bytes) -> None:
        if generator_count(record) and not self._resolution.has_differentials(s, t):
            self._resolution.add_generators(s, t, self._payloads.decode(s, record))

    def learn_count(self, s: int, t: int, count: int) -> None:
        self._resolution.add_count(s, t, count)

    def count(self, s: int, t: int) -> int:
        return self._resolution.count(s, t)

    def shortcut(self, s: int, t: int) -> Sized | None:
        resolution = self._resolution
        if self._place(s, t) in self._placement.sound:
            payload = self._saved.payload(self._place(s, t))
            return Sized(payload, len(payload))
        if s == 0:
            needed, work = (
                resolution.augmentation.elimination_bytes(t),
                resolution.augmentation.generators,
            )
            return self._save(
                s, t, self._cap.run(needed, "relations", self._place(s, t), partial(work, t))
            )
        if resolution.rules.must_vanish(s, t) or not resolution.decomposables(s - 1, t):
            return self._save(s, t, resolution.no_generators(s, t))
        return None

    def subalgebra(self, s: int, t: int) -> Profile:
        self._watch.switch(Activity.SOLVE, s, t)
        return self._context.choice.subalgebra(s, t)

    def sweep(self, s: int, degrees: range, unbegun: int) -> tuple[list[Sized], int | None]:
        records, deadline = list[Sized](), time.monotonic() + _SWEEP_SECONDS
        for t in degrees:
            if s not in self._blocks and (record := self.shortcut(s, t)):
                self.learn(s, t, record.content)
                records.append(record)
                continue
            profile = self.subalgebra(s, t)
            light = self._is_light(s, t, profile)
            if s in self._blocks and not (light and profile == self._blocks[s].profile):
                records += self._search_alone(s)
            if not light:
                return records, None
            if t >= unbegun and self._placement.lacks_gap(profile):
                return records, t
            if self._add_to_block(s, t, profile, self._own_pivots(s, t, profile)) == t + 1:
                records += self._search_alone(s)
                if time.monotonic() > deadline:
                    return records, t + 1
        return records, degrees.stop

    def _is_light(self, s: int, t: int, profile: Profile) -> bool:
        dimension, is_shared = (
            self._resolution.decomposables(s - 1, t),
            self._placement.shares_leader(s),
        )
        quotient = (
            dimension if is_shared else self._resolution.quotient_dimension(s - 1, t, profile)
        )
        return is_light(dimension, quotient, is_shared)

    def _own_pivots(self, s: int, t: int, profile: Profile) -> Ints:
        """Find the pivots without asking the next filtration, which shares them if it is here."""
        self.load(s)
        cycle_ends = self._context.inverses(s - 1).echelon(t, profile).cycle_ends
        if self._placement.shares_leader(s):
            return self._context.inverses(s).echelon(t, profile, cycle_ends).image_pivots
        return self._context.reduce(s, t, profile, cycle_ends).image_pivots

    def _search_alone(self, s: int) -> list[Sized]:
        resolution, block = self._resolution, self._blocks.pop(s)
        if block.size == 0:
            return [self._save(s, block.first, resolution.no_generators(s, block.first))]
        if not block.profile.is_trivial:
            self._watch.switch(Activity.MULTIPLY, s, block.first)
        inverses = partial(self._context.inverses(s - 1).quasi_inverse, profile=block.profile)
        size = resolution.algebra.backend.batch
        found = Correction(resolution, s, block.profile, block.cycles, inverses, size).complete()
        for t, new in found.items():
            resolution.add_generators(s, t, new)
        return [self._save(s, t, new) for t, new in found.items()]

    def _save(self, s: int, t: int, generators: Generators) -> Sized:
        place = self._place(s, t)
        key, payload = self._payloads.key(place), self._payloads.encode(s, generators)
        if place in self._damaged and self._saved.snapshot.fingerprint(key) != fingerprint(payload):
            self._scheduler.give_up(Irreproducible(place))
        self._service.put(key, payload)
        self._partial_blocks.drop(place)
        return Sized(payload, len(payload))

    def cycle_ends(self, s: int, t: int, profile: Profile) -> Flags | None:
        return self._context.inverses(s).cycle_ends(t, profile)

    def pivots(self, s: int, t: int, profile: Profile, cycle_ends: Flags | None) -> Sized:
        columns = self._context.inverses(s).echelon(t, profile, cycle_ends).image_pivots
        return Sized(columns, columns.nbytes)

    def gather(self, s: int, t: int, profile: Profile, pivots: Ints) -> int:
        if s not in self._blocks and (state := self._partial_blocks.left_at(self._place(s, t))):
            end = self._placement.clipped(s, t, state.last_degree + 1)
            self._blocks[s] = _Block(profile, t, end)
        return self._add_to_block(s, t, profile, pivots)

    def _add_to_block(self, s: int, t: int, profile: Profile, pivots: Ints) -> int:
        self._watch.switch(Activity.SOLVE, s, t)
        cycles = self._context.inverses(s - 1).echelon(t, profile).homology(pivots)
        if s not in self._blocks:
            end = self._placement.block_end(s, t, profile) if len(cycles) else t + 1
            self._blocks[s] = _Block(profile, t, end)
        block = self._blocks[s]
        block.cycles[t] = cycles
        block.size += len(cycles)
        # The next degree is likely to have as many cycles again.
        is_full = block.size + len(cycles) > self._resolution.algebra.backend.batch
        return t + 1 if is_full else block.end

    def begin(self, s: int) -> int:
        block, inverses = self._blocks.pop(s), self._context.inverses(s - 1)
        profile, first, last = block.profile, block.first, max(block.cycles)
        self._watch.switch(Activity.SOLVE, s, first)
        size = min(self._resolution.algebra.backend.batch, block.size)
        worth = self._worth(s, last) if size and not profile.is_trivial else 0
        if worth:
            size = self._fitting_batch(s, last, profile, size)

        def quasi_inverse(degree: int) -> QuasiInverse:
            if worth:
                self._scheduler.pause()
            return inverses.quasi_inverse(degree, profile)

        search = Correction(self._resolution, s, profile, block.cycles, quasi_inverse, size)
        state = self._partial_blocks.left_at(self._place(s, first)) if worth else None
        if state is not None and state.last_degree == last:
            search.restore(state)
        self._running[s] = _Running(first, search, worth > 0, time.monotonic())
        return worth

    def _fitting_batch(self, s: int, t: int, profile: Profile, size: int) -> int:
        """Return the largest batch that fits in memory. Every size gives the same result."""
        b, top = self._resolution.algebra.subalgebra(profile), t - s + 1
        if needed := b.expansion_bytes(top):
            self._cap.require(needed, f"the tables for {self._place(s, t)}")
            self._scheduler.interruptible(partial(b.expansions, top))
        while size > 1 and not self._cap.make_room(b.product_bytes(size, top + 1)):
            size = (size + 1) // 2
        return size

    def advance(self, s: int, parts: int) -> list[Sized]:
        running = self._running[s]
        self._watch.switch(Activity.SOLVE, s, running.t)
        if running.is_long:
            running.state = running.search.state() or running.state
            if time.monotonic() - running.saved_at > self._interval / 2:
                self._save_state(s)
        return [
            Sized(work, work.coefficients.words.nbytes) for work in running.search.advance(parts)
        ]

    def run_slice(self, work: Slice) -> Sized:
        s, t = work.s, work.coefficients.t
        self._watch.switch(Activity.MULTIPLY, s, t)
        b = self._resolution.algebra.subalgebra(work.profile)
        needed = b.product_bytes(int(work.coefficients.sizes.sum()), t - s + 2)
        part = self._cap.run(
            needed, "products", self._place(s, t), partial(run_slice, self._resolution, work)
        )
        return Sized(part, part[1].nbytes)

    def absorb(self, s: int, part: BatchSegment) -> None:
        self._running[s].search.absorb(part)

    def finish(self, s: int) -> list[Sized]:
        return [self._save(s, t, new) for t, new in self._running.pop(s).search.new.items()]

    def _save_state(self, s: int) -> None:
        running = self._running[s]
        if running.state is not None:
            self._partial_blocks.save(self._place(s, running.t), running.state)
            running.state, running.saved_at = None, time.monotonic()

    def suspend(self) -> None:
        """Save the searches that are under way, for the next run to go on from."""
        for s in self._running:
            self._save_state(s)

    def release(self, s: int, used_through: int, known_through: int) -> None:
        self._context.inverses(s).release(used_through, known_through)

    def forget(self, s: int) -> None:
        self._context.forget(s)
