"""This module does the mathematics of resolving on one rank, and saves the results."""

import math
import time
from collections import deque
from functools import partial

from extforge.algebra.profiles import Profile
from extforge.arrays import Flags, Ints
from extforge.compute.blocks import HeavyBlock
from extforge.compute.context import RankContext
from extforge.compute.inverse_cache import Streams, write_quasi_inverse
from extforge.compute.memory import return_freed_memory
from extforge.compute.partial_blocks import PartialBlocks
from extforge.compute.settings import Settings, least_saved_bytes
from extforge.compute.sweeps import Sweeps
from extforge.errors import Irreproducible
from extforge.linalg.echelon import QuasiInverse
from extforge.records.payloads import generator_count
from extforge.records.run_log import Activity
from extforge.records.saved import SavedResolution
from extforge.resolution.generators import Generators
from extforge.schedule import cost_model
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Placement
from extforge.schedule.worker import Eliminated, FoundRecord
from extforge.service.service import Service
from extforge.store.codecs import fingerprint
from extforge.store.keys import StreamKey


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
        self._heavy: dict[int, HeavyBlock] = {}
        self._saved_at: dict[int, float] = {}
        self._unsaved: deque[tuple[StreamKey, QuasiInverse]] = deque()
        lowest = placement.lowest_filtration(service.rank)
        context = RankContext(self._saved, placement, settings.memory, scheduler, lowest=lowest)
        context.streams = Streams(
            lambda: service.snapshot,
            lambda *stream: self._unsaved.append(stream),
            math.inf if settings.qi == "none" else settings.qi_min_bytes,
        )
        least = least_saved_bytes(placement.module.prime, context.streams.min_bytes)
        context.has_whole_matrices = least < math.inf
        self._context, self._cap, self._resolution = context, context.cap, context.resolution
        self._place, self._payloads = context.place, self._saved.payloads
        self._sweeps = Sweeps(self, self._save_run, context, placement, self._watch)

    def load(self, s: int) -> None:
        self._context.load(s)

    def learn(self, s: int, t: int, payload: bytes) -> None:
        if generator_count(payload) and not self._resolution.has_differentials(s, t):
            self._resolution.add_generators(s, t, self._payloads.decode(s, payload))

    def learn_count(self, s: int, t: int, count: int, weights: Ints | None) -> None:
        self._resolution.add_count(s, t, count, weights)

    def _record(self, payload: bytes) -> FoundRecord:
        weights = self._payloads.weights(payload)
        return FoundRecord(payload, len(payload), generator_count(payload), weights)

    def shortcut(self, s: int, t: int) -> FoundRecord | None:
        resolution, place = self._resolution, self._place(s, t)
        if place in self._placement.sound:
            return self._record(self._saved.payload(place))
        if s == 0:
            needed = resolution.augmentation.elimination_bytes(t)
            work = partial(resolution.augmentation.generators, t)
            return self._save(s, t, self._cap.run(needed, "relations", place, work))
        if resolution.rules.must_vanish(s, t) or not resolution.decomposables(s - 1, t):
            return self._save(s, t, resolution.no_generators(s, t))
        return None

    def subalgebra(self, s: int, t: int) -> Profile:
        self._watch.switch(Activity.SOLVE, s, t)
        return self._context.choice.subalgebra(s, t)

    def sweep(self, s: int, degrees: range, uncounted: int) -> tuple[list[FoundRecord], int | None]:
        return self._sweeps.sweep(s, degrees, uncounted)

    def _save(self, s: int, t: int, generators: Generators) -> FoundRecord:
        return self._save_run(s, t, [self._payloads.encode(s, generators)])[0]

    def _save_run(self, s: int, first: int, payloads: list[bytes]) -> list[FoundRecord]:
        """Save the records of the degrees from `first` on."""
        for t, payload in enumerate(payloads if self._damaged else (), first):
            key = self._payloads.key(place := self._place(s, t))
            if place in self._damaged and self._saved.snapshot.fingerprint(key) != fingerprint(
                payload
            ):
                self._scheduler.give_up(Irreproducible(place))
        place = self._place(s, first)
        self._service.put_stems(self._payloads.key(place), payloads)
        self._partial_blocks.drop(place, len(payloads))
        return list(map(self._record, payloads))

    def begun_block_end(self, s: int, t: int) -> int | None:
        state = self._partial_blocks.left_at(self._place(s, t))
        return None if state is None else state.last_degree + 1

    def is_large(self, s: int, t: int, profile: Profile) -> bool:
        return cost_model.is_large(self._resolution.quotient_dimension(s, t, profile))

    def learn_cycle_ends(self, s: int, t: int, profile: Profile, rows: Flags) -> None:
        self._context.inverses(s + 1).columns[t, profile] = rows

    def late_cycle_ends(self, s: int) -> list[tuple[int, Profile, Flags]]:
        late = self._context.inverses(s).late_cycle_ends
        return [late.popleft() for _ in range(len(late))] if late else []

    def eliminate(self, s: int, t: int, profile: Profile) -> Eliminated:
        reduced = self._context.inverses(s).echelon(t, profile)
        pivots = reduced.image_pivots
        return Eliminated(reduced.cycle_ends, pivots, pivots.nbytes)

    def threads_worth(self, s: int, t: int, profile: Profile) -> int:
        dimension = self._resolution.decomposables(s - 1, t)
        return 0 if profile.is_trivial else cost_model.threads_worth(dimension)

    def begin(self, s: int, profile: Profile, pivots: dict[int, Ints]) -> HeavyBlock:
        is_long = self.threads_worth(s, max(pivots), profile) > 0
        left = self._partial_blocks.left_at(self._place(s, min(pivots))) if is_long else None
        self._context.inverses(s - 1).late_cycle_ends = deque() if is_long else None
        block = HeavyBlock(self._context, self._scheduler, s, profile, pivots, is_long, left)
        self._saved_at[s], self._heavy[s] = time.monotonic(), block
        return block

    def save_progress(self, s: int) -> None:
        self._save_inverses()
        if s in self._heavy and time.monotonic() - self._saved_at[s] > self._interval / 2:
            self._save_state(s)

    def _save_inverses(self) -> None:
        while self._unsaved:
            write_quasi_inverse(self._service, self._resolution.field, *self._unsaved.popleft())

    def _save_state(self, s: int) -> None:
        block, self._saved_at[s] = self._heavy[s], time.monotonic()
        if state := block.state:
            self._partial_blocks.save(self._place(s, block.degrees[0]), state)

    def suspend(self) -> None:
        """Save the blocks that are under way, for the next run to go on from."""
        for s in list(self._heavy):
            self._save_state(s)
        self._save_inverses()

    def finish(self, s: int, degrees: range) -> list[FoundRecord]:
        generators = self._heavy.pop(s).correction.generators
        payloads = [self._payloads.encode(s, generators(t)) for t in degrees]
        return self._save_run(s, degrees[0], payloads)

    def release(self, s: int, used_through: int, known_through: int) -> None:
        self._context.inverses(s).release(used_through, known_through)

    def forget(self, s: int) -> None:
        self._context.forget(s)
        self._sweeps.forget(s)
        return_freed_memory()
