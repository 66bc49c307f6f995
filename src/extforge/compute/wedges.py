"""Resolving a wide direct sum, such as a wedge's cohomology, a summand at a time.

The summands are dealt to the ranks, and go through one degree t together. Rank 0 then merges and
saves their generators, and chooses the subalgebras for the next degree. See `resolution.summands`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile
from extforge.compute.context import capped_reduce, capped_resolution
from extforge.compute.inverse_cache import QuasiInverseCache, SavingPolicy
from extforge.compute.memory import MemoryCap
from extforge.compute.settings import Settings
from extforge.compute.splitting import occupied_in_order
from extforge.degrees import Bidegree
from extforge.linalg.packing import nonzero_entries, packed_words
from extforge.modules.finite import FiniteModule
from extforge.records.run_log import Activity
from extforge.records.saved import SavedResolution
from extforge.resolution.correction import Correction, run_slice
from extforge.resolution.partial import PartialResolution
from extforge.resolution.subalgebra_choice import SubalgebraChoice
from extforge.resolution.summands import Interleaving, Share, submodules
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Placement
from extforge.service.service import Service
from extforge.store.shards import Shard, locate

_RECORD_COPIES = 3


class Degree(NamedTuple):
    """From rank 0: the subalgebra for each filtration that may have generators in degree t."""

    t: int
    profiles: dict[int, Profile]


class Shares(NamedTuple):
    """To rank 0: a summand's generators in the current degree, by filtration."""

    summand: int
    shares: dict[int, Share]


class Finished:
    """From rank 0: there is no further degree."""


class _Summand:
    def __init__(self, resolution: PartialResolution, cap: MemoryCap, scheduler: Scheduler) -> None:
        self.resolution, self._cap, self._scheduler = resolution, cap, scheduler
        self._sections: dict[int, QuasiInverseCache] = {}

    def _sections_of(self, s: int) -> QuasiInverseCache:
        if s not in self._sections:
            policy = SavingPolicy(self.resolution.module.bottom, math.inf)
            reduce = partial(capped_reduce, self.resolution, self._cap, s)
            self._sections[s] = QuasiInverseCache(
                self.resolution, s, lambda _: None, None, policy, reduce
            )
        return self._sections[s]

    def evict(self) -> None:
        for sections in self._sections.values():
            sections.evict()

    def advance(self, t: int, profiles: dict[int, Profile], ends: list[int]) -> dict[int, Share]:
        shares = {}
        for s, profile in profiles.items():
            self._scheduler.pause()
            if share := self._search(s, t, profile) if s else self._module_generators(t):
                self.resolution.add_generators(s, t, share.generators)
                shares[s] = share
        for s, sections in list(self._sections.items()):
            if s + 1 < len(ends) and t < s + ends[s + 1]:
                sections.release(t, t)
            else:
                del self._sections[s]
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
        outgoing = self._sections_of(s - 1).echelon(t, profile)
        pivots = self._sections_of(s).echelon(t, profile, outgoing.cycle_ends).image_pivots
        cycles = outgoing.homology(pivots)
        if not len(cycles):
            return None
        switch(Activity.MULTIPLY, s, t)
        inverses = partial(self._sections_of(s - 1).quasi_inverse, profile=profile)
        size = min(resolution.algebra.backend.batch, len(cycles))
        search = Correction(resolution, s, profile, {t: cycles}, inverses, size)
        if not profile.is_trivial:
            b = resolution.algebra.subalgebra(profile)
            place = Bidegree.at(s=s, t=resolution.module.bottom + t)
            self._cap.announce(b.expansion_bytes(t - s + 1), "tables", place)
            needed = b.product_bytes(size, t - s + 2)
            while slices := search.advance(1):
                self._scheduler.pause()
                work = partial(run_slice, resolution, slices[0])
                search.absorb(self._cap.run(needed, "products", place, work))
        return Share(np.flatnonzero(outgoing.homology_ends(pivots)), search.new[t])


class WedgeStage:
    """Summand i lives on rank i mod size."""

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
        self._own: dict[int, _Summand] = {}
        self._cap = MemoryCap(settings.memory, self._evictors, scheduler)
        self._whole = capped_resolution(placement, 0, self._cap)
        self._interleaving = Interleaving(self._whole, module, summands)
        self._chooser = SubalgebraChoice(self._whole)
        for i, classes in enumerate(submodules(module, summands)):
            if i % service.size == service.rank:
                self._own[i] = _Summand(self._whole.of_summand(classes), self._cap, scheduler)
        self._filtrations: dict[int, list[int]] = defaultdict(list)
        """Those that have work in each degree."""
        for s, (start, end) in enumerate(zip(placement.starts, placement.ends, strict=True)):
            for stem in range(start, end):
                self._filtrations[stem + s].append(s)
        self._degrees = iter(sorted(self._filtrations))
        self._degree = Degree(0, {})
        self._shares: dict[int, dict[int, Share]] = {}
        self._shard_bytes: Counter[Shard] = Counter()
        self.done = False

    def _evictors(self) -> list[Callable[[], None]]:
        return [summand.evict for summand in self._own.values()]

    def start(self) -> bool:
        """False, on every rank, if what is saved cannot be gone on from by summands."""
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
        message: Degree | Finished = Finished()
        if (t := next(self._degrees, None)) is not None:
            profiles = {
                s: self._chooser.subalgebra(s, t) if s else whole.trivial
                for s in self._filtrations[t]
                if not whole.rules.must_vanish(s, t)
            }
            message = self._degree = Degree(t, profiles)
        for rank in range(self._service.size):
            self._scheduler.send(rank, message)

    def receive(self, message: Degree | Shares | Finished) -> None:
        if isinstance(message, Finished):
            self.done = True
        elif isinstance(message, Degree):
            for i in self._own:
                self._scheduler.post(i, partial(self._advance, i, message))
        else:
            self._shares[message.summand] = message.shares
            if len(self._shares) == self._count:
                self._scheduler.post(0, self._finish_degree)

    def _advance(self, i: int, degree: Degree) -> None:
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
