"""This module writes the quasi-inverses of a finished range. None depends on another."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from extforge.algebra.profiles import Profile, profile_from_key
from extforge.compute.context import RankContext
from extforge.compute.inverse_cache import Streams, write_quasi_inverse
from extforge.compute.settings import Settings
from extforge.records.run_log import Activity
from extforge.records.saved import SavedResolution
from extforge.resolution.full_inverse import full_lifts, signature_numbers
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Coverage
from extforge.service.service import Service
from extforge.store.keys import StreamKey, StreamKind
from extforge.store.streams import Command, Fix, Pivot, Signature
from extforge.units import size_text

_PIVOT_OVERHEAD = 16
_METADATA_BYTES = 1000
_log = logging.getLogger("extforge")


def full_inverse(
    context: RankContext, s: int, t: int, profile: Profile, lacks_generators: bool = False
) -> tuple[dict[str, Any], Iterator[Command]]:
    """Return the attributes and the commands of the `nassau_qi` at (s, t), modulo a subalgebra.

    If the generators of (s, t) are not known yet, a command Fix says so.
    """
    resolution = context.resolution
    context.cap.announce(resolution.apply_bytes(s, t), "products", context.place(s, t))
    numbers = signature_numbers(resolution.algebra.basis, resolution.counts(s), t, profile)

    def commands() -> Iterator[Command]:
        signature = (0,) * len(profile.key)
        # It belongs after the pivots of signature zero.
        owed: list[Command] = [Fix()] * lacks_generators
        of_quotient = partial(context.inverses(s).quasi_inverse, profile=profile)
        for lift in full_lifts(resolution, s, t, profile, of_quotient):
            if lift.signature != signature:
                yield from [*owed, Signature(signature := lift.signature)]
                owed = []
            yield Pivot(lift.column, lift.source.tobytes(), lift.image.tobytes())
        yield from owed

    return {
        "target_dim": resolution.decomposables(s - 1, t),
        "zero_mask_dim": int((numbers == 0).sum()),
        "subalgebra_profile": profile.key,
    }, commands()


class StreamStage:
    """This stage writes streams, with filtration s on rank s mod size."""

    done = True

    def __init__(
        self,
        coverage: Coverage,
        settings: Settings,
        service: Service,
        scheduler: Scheduler,
        keys: list[StreamKey],
    ) -> None:
        self._scheduler, self._service, self._bottom = scheduler, service, coverage.module.bottom
        saved = SavedResolution(service.snapshot)
        self._context = RankContext(saved, coverage, settings.memory, scheduler)
        self._resolution = self._context.resolution
        save = partial(write_quasi_inverse, service, self._resolution.field)
        self._context.streams = Streams(lambda: service.snapshot, save)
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
        """Refuse a message, as this stage sends none."""
        raise TypeError(f"no message is expected, but {message!r} came")

    def _degree(self, key: StreamKey) -> int:
        return key.n - self._bottom + key.s

    def _estimated_bytes(self, key: StreamKey) -> float:
        """Estimate a stream, which has a command for each pivot.

        Exactness makes the rank nearly dim F_(s−1)·r / (1 + r), where r is dim F_s / dim F_(s−1).
        """
        s, t = key.s, self._degree(key)
        source, target = (self._resolution.decomposables(row, t) for row in (s, s - 1))
        order = self._resolution.rules.largest_bounded(s, t).order
        rank = source * target / max(1, source + target)
        return float(_METADATA_BYTES + rank * (_PIVOT_OVERHEAD + (target + source / order) / 8))

    def _write_filtration(self, s: int, keys: list[StreamKey]) -> None:
        context, field = self._context, self._resolution.field
        context.load(s)
        for key in keys:
            t = self._degree(key)
            self._scheduler.watch.switch(Activity.MULTIPLY)
            if key.kind is StreamKind.NASSAU_QI:
                attributes, commands = full_inverse(context, s, t, context.choice.subalgebra(s, t))
                with self._service.write_commands(key, **attributes) as writer:
                    for command in commands:
                        writer.append(command)
                        self._scheduler.pause()
            else:
                profile = profile_from_key(field.prime, key.profile)
                inverse = context.inverses(s).quasi_inverse(t, profile)
                write_quasi_inverse(self._service, field, key, inverse)
            context.release(s, t)
            self._scheduler.meter.count(1, self._sizes[key])
            self._scheduler.pause()
        context.forget(s)
