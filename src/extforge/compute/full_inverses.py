"""This module writes the quasi-inverses of a finished range. None depends on another."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from extforge.algebra.profiles import Profile, profile_from_key
from extforge.compute.context import RankContext
from extforge.compute.inverse_cache import Streams, write_quasi_inverse
from extforge.compute.settings import Settings
from extforge.linalg.echelon import QuasiInverse
from extforge.records.run_log import Activity
from extforge.records.saved import SavedResolution
from extforge.resolution.boundaries import boundary_bytes
from extforge.resolution.full_inverse import full_lifts, signature_numbers
from extforge.schedule import cost_model
from extforge.schedule.local import LocalStage
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Coverage
from extforge.schedule.tasks import Input, Task
from extforge.service.service import Service
from extforge.service.writers import CommandWriter
from extforge.store.keys import StreamKey, StreamKind
from extforge.store.streams import Command, Fix, Pivot, Signature
from extforge.units import size_text

Result = TypeVar("Result")

_COMMANDS_AT_A_TIME = 64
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
    context.cap.announce(boundary_bytes(resolution, s, t), "products", context.place(s, t))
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


class StreamStage(LocalStage):
    """This stage writes streams, with filtration s on rank s mod size.

    The streams of a filtration share its eliminations, so they are made in turn. A `nassau_qi` is
    too large to hold, so it takes a task for each few commands.
    """

    def __init__(
        self,
        coverage: Coverage,
        settings: Settings,
        service: Service,
        scheduler: Scheduler,
        keys: list[StreamKey],
    ) -> None:
        super().__init__(scheduler.graph)
        self._scheduler, self._service, self._bottom = scheduler, service, coverage.module.bottom
        saved = SavedResolution(service.snapshot)
        self._context = RankContext(saved, coverage, settings.memory, scheduler)
        self._resolution = self._context.resolution
        self._replaced: deque[tuple[StreamKey, QuasiInverse]] = deque()
        """These were found damaged when they were read, on whatever thread."""
        self._context.streams = Streams(
            lambda: service.snapshot, lambda *stream: self._replaced.append(stream)
        )
        self._sizes = {key: self._estimated_bytes(key) for key in keys}
        scheduler.meter.expect(0, list(self._sizes.values()))
        full = [size for key, size in self._sizes.items() if key.kind is StreamKind.NASSAU_QI]
        if full and self._service.rank == 0:
            _log.info(
                "writing %d nassau_qi streams: an estimated %s before compression, in %d files",
                len(full), size_text(sum(full)), 4 * len(full),
            )  # fmt: skip
        self._unwritten = Counter[int]()
        for key in sorted(keys, key=lambda key: key.n):
            if key.s % service.size == service.rank:
                self._graph.reach(key.s, 0)
                inputs = [Input(key.s, self._unwritten[key.s])]
                self._unwritten[key.s] += 1
                if key.kind is StreamKind.NASSAU_QI:
                    self._add(key, partial(self._begin, key), partial(self._open, key), inputs)
                else:
                    self._add(key, partial(self._inverse, key), partial(self._write, key), inputs)

    def _add(
        self,
        key: StreamKey,
        run: Callable[[], Result],
        then: Callable[[Result], None],
        inputs: Sequence[Input] = (),
    ) -> None:
        dimension = self._resolution.decomposables(key.s - 1, self._degree(key))
        self._graph.add(Task(key.s, run, inputs, then, cost_model.threads_worth(dimension) > 0))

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

    def _inverse(self, key: StreamKey) -> QuasiInverse:
        self._context.load(key.s)
        profile = profile_from_key(self._resolution.field.prime, key.profile)
        return self._context.inverses(key.s).quasi_inverse(self._degree(key), profile)

    def _write(self, key: StreamKey, inverse: QuasiInverse) -> None:
        write_quasi_inverse(self._service, self._resolution.field, key, inverse)
        self._finish(key)

    def _begin(self, key: StreamKey) -> tuple[dict[str, Any], Iterator[Command]]:
        context, s, t = self._context, key.s, self._degree(key)
        context.load(s)
        return full_inverse(context, s, t, context.choice.subalgebra(s, t))

    def _open(self, key: StreamKey, begun: tuple[dict[str, Any], Iterator[Command]]) -> None:
        attributes, commands = begun
        self._add_commands(key, self._service.write_commands(key, **attributes), commands)

    def _add_commands(
        self, key: StreamKey, writer: CommandWriter, commands: Iterator[Command]
    ) -> None:
        def compute() -> list[Command]:
            self._scheduler.watch.switch(Activity.MULTIPLY)
            s, t = key.s, self._degree(key)
            what = f"the products at {self._context.place(s, t)}"
            with self._context.cap.reserving(boundary_bytes(self._resolution, s, t), what):
                return list(islice(commands, _COMMANDS_AT_A_TIME))

        def append(some: list[Command]) -> None:
            for command in some:
                writer.append(command)
            if len(some) == _COMMANDS_AT_A_TIME:
                self._add_commands(key, writer, commands)
            else:
                writer.close()
                self._finish(key)

        self._add(key, compute, append)

    def _finish(self, key: StreamKey) -> None:
        self._scheduler.meter.count(1, self._sizes[key])
        self._unwritten[key.s] -= 1
        if not self._unwritten[key.s]:
            self._context.forget(key.s)
        else:
            self._context.release(key.s, self._degree(key))
        while self._replaced:
            write_quasi_inverse(self._service, self._resolution.field, *self._replaced.popleft())
        self._graph.reach(key.s, self._graph.level(key.s) + 1)
