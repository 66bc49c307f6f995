"""This module resolves a wide direct sum, such as a wedge's cohomology, a summand at a time.

The summands are dealt to the ranks, and go through one degree t together. Rank 0 then merges and
saves their generators, and chooses the subalgebras for the next degree. See `resolution.summands`.
"""

from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile
from extforge.compute.context import RankContext
from extforge.compute.settings import Settings
from extforge.compute.splitting import occupied_in_order
from extforge.degrees import Bidegree
from extforge.linalg.packing import nonzero_entries, packed_words
from extforge.modules.finite import FiniteModule
from extforge.records.run_log import Activity
from extforge.records.saved import SavedResolution
from extforge.resolution.correction import Correction, Slice, run_slice
from extforge.resolution.summands import Interleaving, Share, submodules
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Placement
from extforge.service.service import Service
from extforge.store.shards import Shard, locate

_RECORD_COPIES = 3


class NextDegree(NamedTuple):
    """Rank 0 sends this to begin degree t, with the B of each filtration that has work."""

    t: int
    profiles: dict[int, Profile]


class Shares(NamedTuple):
    """This brings rank 0 a summand's generators in the current degree, by filtration."""

    summand: int
    shares: dict[int, Share]


class Finished:
    """Rank 0 sends this when there is no further degree."""


class _SummandWorker:
    """This worker resolves one summand, a degree at a time."""

    def __init__(self, context: RankContext, scheduler: Scheduler) -> None:
        self.resolution, self._context, self._scheduler = context.resolution, context, scheduler

    def advance(self, t: int, profiles: dict[int, Profile], ends: list[int]) -> dict[int, Share]:
        shares = {}
        for s, profile in profiles.items():
            self._scheduler.pause()
            if share := self._search(s, t, profile) if s else self._module_generators(t):
                self.resolution.add_generators(s, t, share.generators)
                shares[s] = share
        for s in range(min(t + 1, len(ends))):
            is_needed = s + 1 < len(ends) and t < s + ends[s + 1]
            self._context.release(s, t if is_needed else None)
        return shares

    def _module_generators(self, t: int) -> Share | None:
        new = self.resolution.augmentation.generators(t)
        _, classes, _ = nonzero_entries(self.resolution.field.prime, new.vectors)
        return Share(classes, new) if len(classes) else None

    def _search(self, s: int, t: int, profile: Profile) -> Share | None:
        resolution, switch = self.resolution, self._scheduler.watch.switch
        if not resolution.quotient_dimension(s - 1, t, profile):
            return None
        switch(Activity.ELIMINATE, s, t)
        outgoing = self._context.inverses(s - 1).echelon(t, profile)
        pivots = self._context.inverses(s).echelon(t, profile, outgoing.cycle_ends).image_pivots
        cycles = outgoing.homology(pivots)
        if not len(cycles):
            return None
        switch(Activity.MULTIPLY, s, t)
        inverses = partial(self._context.inverses(s - 1).quasi_inverse, profile=profile)
        size = min(resolution.algebra.backend.batch, len(cycles))
        b, place = resolution.algebra.subalgebra(profile), self._context.place(s, t)
        if not profile.is_trivial:
            self._context.cap.announce(b.expansion_bytes(t - s + 1), "tables", place)

        def run(work: Slice) -> None:
            self._scheduler.pause()
            needed = b.product_bytes(size, t - s + 2)
            self._context.cap.run(needed, "products", place, partial(run_slice, work))

        new = Correction(resolution, s, profile, {t: cycles}, inverses, size).complete(run)[t]
        return Share(np.flatnonzero(outgoing.homology_ends(pivots)), new)


class WedgeStage:
    """This stage resolves a direct sum, with summand i on rank i mod size."""

    def __init__(
        self,
        placement: Placement,
        summands: list[list[int]],
        settings: Settings,
        service: Service,
        scheduler: Scheduler,
    ) -> None:
        module = placement.module
        assert isinstance(module, FiniteModule)
        self._placement, self._service, self._scheduler = placement, service, scheduler
        self._saved, self._count = SavedResolution(service.opening), len(summands)
        self._own: dict[int, _SummandWorker] = {}
        context = RankContext(self._saved, placement, settings.memory, scheduler)
        self._cap, self._whole, self._choice = context.cap, context.resolution, context.choice
        self._interleaving = Interleaving(self._whole, module, summands)
        for i, classes in enumerate(submodules(module, summands)):
            if i % service.size == service.rank:
                self._own[i] = _SummandWorker(context.of_summand(classes), scheduler)
        self._filtrations: dict[int, list[int]] = defaultdict(list)
        """Those that have work in each degree."""
        for s, (start, end) in enumerate(zip(placement.starts, placement.ends, strict=True)):
            for stem in range(start, end):
                self._filtrations[stem + s].append(s)
        self._degrees = iter(sorted(self._filtrations))
        self._degree = NextDegree(0, {})
        self._shares: dict[int, dict[int, Share]] = {}
        self._shard_bytes: Counter[Shard] = Counter()
        self.done = False

    def start(self) -> bool:
        """Load what is saved and begin, or return False, on every rank, if it cannot be split."""
        placement, bottom = self._placement, self._placement.module.bottom
        saved = self._saved.bidegrees
        to_do = (
            Bidegree.at(s=s, t=bottom + t) for t, row in self._filtrations.items() for s in row
        )
        if not saved.isdisjoint(to_do):
            # A repair must give the bytes that were there, whoever chose them.
            return False
        if not all(self._load(s, t) for s, t in occupied_in_order(self._saved, placement)):
            return False
        self._scheduler.meter.expect(
            sum(placement.starts), [work for row in placement.work for work in row]
        )
        if self._service.rank == 0:
            self._begin_degree()
        return True

    def _load(self, s: int, t: int) -> bool:
        self._scheduler.pause()
        self._announce(s, t, self._whole.count(s, t))
        place = Bidegree.at(s=s, t=self._placement.module.bottom + t)
        parts = self._interleaving.split(s, t, self._saved.generators(place))
        if parts is None:
            return False
        for i in self._own.keys() & parts.keys():
            self._own[i].resolution.add_generators(s, t, parts[i])
        return True

    def _announce(self, s: int, t: int, count: int) -> None:
        """A record is as long as the whole module makes it, and its shard is written whole."""
        whole, place = self._whole, Bidegree.at(s=s, t=self._placement.module.bottom + t)
        length = whole.decomposables(s - 1, t) if s else whole.augmentation.dimension(t)
        size = 8 * count * packed_words(whole.field.prime, length)
        key, offset = self._saved.payloads.key(place), self._saved.snapshot.checkpoint.stem_offset
        shard, _ = locate(key, offset)
        if size:
            needed = _RECORD_COPIES * size + 2 * self._shard_bytes[shard]
            self._cap.announce(needed, "differentials", place)
        self._shard_bytes[shard] += size

    def _begin_degree(self) -> None:
        whole = self._whole
        message: NextDegree | Finished = Finished()
        if (t := next(self._degrees, None)) is not None:
            profiles = {
                s: self._choice.subalgebra(s, t) if s else whole.trivial
                for s in self._filtrations[t]
                if not whole.rules.must_vanish(s, t)
            }
            message = self._degree = NextDegree(t, profiles)
        for rank in range(self._service.size):
            self._scheduler.send(rank, message)

    def receive(self, message: NextDegree | Shares | Finished) -> None:
        """Take in a message, and post the work that it allows."""
        if isinstance(message, Finished):
            self.done = True
        elif isinstance(message, NextDegree):
            for i in self._own:
                self._scheduler.post(i, partial(self._advance, i, message))
        else:
            self._shares[message.summand] = message.shares
            if len(self._shares) == self._count:
                self._scheduler.post(0, self._finish_degree)

    def _advance(self, i: int, degree: NextDegree) -> None:
        shares = self._own[i].advance(*degree, self._placement.ends)
        size = sum(share.generators.vectors.nbytes for share in shares.values())
        self._scheduler.send(0, Shares(i, shares), size)

    def _finish_degree(self) -> None:
        (t, profiles), placement, payloads = self._degree, self._placement, self._saved.payloads
        for s in self._filtrations[t]:
            self._scheduler.watch.switch(Activity.SOLVE, s, t)
            shares = {i: found[s] for i, found in self._shares.items() if s in found}
            self._announce(s, t, sum(len(share.ends) for share in shares.values()))
            new = self._interleaving.merge(s, t, profiles.get(s, self._whole.trivial), shares)
            self._service.put(
                payloads.key(Bidegree.at(s=s, t=placement.module.bottom + t)),
                payloads.encode(s, new),
            )
            self._scheduler.meter.count(1, placement.work[s][t - s - placement.starts[s]])
        self._shares.clear()
        self._begin_degree()
