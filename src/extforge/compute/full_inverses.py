"""The tasks that write the quasi-inverses of a finished range. None depends on another."""

import logging
import math
from collections import defaultdict
from functools import partial

from extforge.algebra.profiles import profile_from_key
from extforge.compute.context import capped_reduce, capped_resolution, load_differentials
from extforge.compute.inverse_cache import QuasiInverseCache, SavingPolicy, write_quasi_inverse
from extforge.compute.memory import MemoryCap
from extforge.compute.settings import Settings
from extforge.degrees import Bidegree
from extforge.records.run_log import Activity
from extforge.records.saved import SavedResolution
from extforge.resolution.full_inverse import full_lifts, signature_numbers
from extforge.resolution.subalgebra_choice import SubalgebraChoice
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Placement
from extforge.service.service import Service
from extforge.store.keys import StreamKey, StreamKind
from extforge.store.streams import Pivot, Signature
from extforge.units import size_text

_PIVOT_OVERHEAD = 16
_METADATA_BYTES = 1000
_log = logging.getLogger("extforge")


class StreamStage:
    """Filtration s lives on rank s mod size."""

    done = True

    def __init__(
        self,
        placement: Placement,
        settings: Settings,
        service: Service,
        scheduler: Scheduler,
        keys: list[StreamKey],
    ) -> None:
        self._placement, self._scheduler, self._service = placement, scheduler, service
        self._bottom = placement.module.bottom
        self._sections: list[QuasiInverseCache] = []
        self._cap = MemoryCap(
            settings.memory, lambda: [held.evict for held in self._sections], scheduler
        )
        self._resolution = capped_resolution(placement, 0, self._cap)
        self._chooser = SubalgebraChoice(self._resolution, scheduler.pause)
        self._sizes = {key: self._estimated_bytes(key) for key in keys}
        scheduler.meter.expect(0, list(self._sizes.values()))
        full = [size for key, size in self._sizes.items() if key.kind is StreamKind.NASSAU_QI]
        if full and self._service.rank == 0:
            _log.info(
                "writing %d nassau_qi streams: an estimated %s before compression, in %d files",
                len(full), size_text(sum(full)), 4 * len(full),
            )  # fmt: skip
        by_filtration = defaultdict(list)
        for key in sorted(keys, key=lambda key: key.n):
            by_filtration[key.s].append(key)
        for s, own in by_filtration.items():
            if s % self._service.size == self._service.rank:
                scheduler.post(s, partial(self._write_filtration, s, own))

    def receive(self, message: object) -> None:
        raise TypeError(f"no message is expected, but {message!r} came")

    def _degree(self, key: StreamKey) -> int:
        return key.n - self._bottom + key.s

    def _estimated_bytes(self, key: StreamKey) -> float:
        """A command for each pivot. Exactness makes the rank nearly dim F_(s−1)·r / (1 + r),
        where r is the ratio of dim F_s to dim F_(s−1)."""
        s, t = key.s, self._degree(key)
        source, target = (self._resolution.decomposables(row, t) for row in (s, s - 1))
        order = self._resolution.rules.largest_bounded(s, t).order
        rank = source * target / max(1, source + target)
        return float(_METADATA_BYTES + rank * (_PIVOT_OVERHEAD + (target + source / order) / 8))

    def _write_filtration(self, s: int, keys: list[StreamKey]) -> None:
        load_differentials(
            self._resolution,
            self._cap,
            SavedResolution(self._service.snapshot),
            self._placement,
            s,
        )
        policy = SavingPolicy(self._bottom, math.inf)
        reduce = partial(capped_reduce, self._resolution, self._cap, s)
        sections = QuasiInverseCache(
            self._resolution, s, self._service.stream, self._service, policy, reduce
        )
        self._sections = [sections]
        for key in keys:
            t = self._degree(key)
            self._scheduler.watch.switch(Activity.MULTIPLY)
            if key.kind is StreamKind.NASSAU_QI:
                self._write_full(key, t, sections)
            else:
                profile = profile_from_key(self._resolution.field.prime, key.profile)
                write_quasi_inverse(
                    self._service, self._resolution.field, key, sections.quasi_inverse(t, profile)
                )
            sections.release(t, t)
            self._scheduler.meter.count(1, self._sizes[key])
            self._scheduler.pause()
        self._resolution.forget_differentials(s)

    def _write_full(self, key: StreamKey, t: int, sections: QuasiInverseCache) -> None:
        resolution, s = self._resolution, key.s
        profile = self._chooser.subalgebra(s, t)
        self._cap.announce(resolution.apply_bytes(s, t), "products", Bidegree(n=key.n, s=s))
        numbers = signature_numbers(resolution.algebra.basis, resolution.counts(s), t, profile)
        with self._service.write_commands(
            key,
            target_dim=resolution.decomposables(s - 1, t),
            zero_mask_dim=int((numbers == 0).sum()),
            subalgebra_profile=profile.key,
        ) as writer:
            signature = (0,) * len(profile.key)
            for lift in full_lifts(
                resolution, s, t, profile, partial(sections.quasi_inverse, profile=profile)
            ):
                if lift.signature != signature:
                    writer.append(Signature(signature := lift.signature))
                writer.append(Pivot(lift.column, lift.source.tobytes(), lift.image.tobytes()))
                self._scheduler.pause()
