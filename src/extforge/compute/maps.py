"""This module has the stage that computes maps of one depth into one resolution.

Work goes by the bidegree of the *target*, where the values of all maps are lifted in one batch.
Filtration s of the target, a *row*, lives on rank s mod size. A batch needs the maps' values in the
row below, up to its own degree, and is sent those that were not saved before. The batches of a row
share what it has read and eliminated, so they run in turn, and threads work on different rows.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from extforge.arrays import Bytes
from extforge.compute.context import RankContext
from extforge.compute.settings import Settings
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.linalg.echelon import QuasiInverse
from extforge.linalg.packing import pack
from extforge.maps.base import Map, MapKind, MapTask
from extforge.maps.evaluation import KEPT_VALUE_BYTES, Evaluator, Values, highest_coefficient
from extforge.maps.sizes import value_bytes, working_bytes
from extforge.records.map_values import (
    Address,
    encode_composite,
    encode_values,
    record_keys,
    stored_view,
)
from extforge.records.run_log import Activity
from extforge.resolution.lifting import NoPreimage, lift
from extforge.resolution.regions import Region, up_to
from extforge.schedule import cost_model
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Coverage
from extforge.schedule.tasks import Input, Task
from extforge.service.service import Service

_BATCH_BYTES = 1 << 28
_MAP_WEIGHT = 8
"""A map's products are on the whole algebra, so they are long sooner than a correction's."""

_Payloads = Iterable[Iterable[bytes]]
"""These are the payloads of each record of a batch."""


class ValuesFound(NamedTuple):
    """This message says that filtration `to` − 1 has done all of its work below degree `end`."""

    to: int
    end: float
    records: dict[Address, bytes]


class _Batch(NamedTuple):
    """A batch is some records whose values lie in one bidegree of the target."""

    row: int
    degree: int
    records: list[MapTask]


def _values_in(row: int) -> tuple[str, int]:
    """Name the values in a row, as the row above has them. Their level is the last degree found."""
    return "values", row


def _batches_of(row: int) -> tuple[str, int]:
    """Name the batches of a row. Their level is the number that are done."""
    return "batches", row


def is_worth_a_thread(f: Map, s: int, t: int) -> bool:
    """Tell whether a record takes some milliseconds, most of them in kernels."""
    return cost_model.threads_worth(_MAP_WEIGHT * f.target.dimension(*f.image(s, t))) > 0


def record_work(f: Map, s: int, t: int) -> float:
    """Estimate a record's cost, beside those of others."""
    return cost_model.relative_work(f.target.dimension(*f.image(s, t)))


def _in_batches(row: int, by_degree: dict[int, list[MapTask]], most_bytes: int) -> Iterator[_Batch]:
    """Yield a row's records in order, as many at a time as are worth lifting together."""
    for degree, records in sorted(by_degree.items()):
        taken, size = list[MapTask](), 0
        for record in records:
            own = value_bytes(*record)
            if taken and size + own > most_bytes:
                yield _Batch(row, degree, taken)
                taken, size = [], 0
            taken.append(record)
            size += own
        yield _Batch(row, degree, taken)


def _needed(records: list[MapTask]) -> tuple[Region, int]:
    """Return the part of the target that some records reach, and the algebra's least stem.

    Both may be far less than the resolutions have, whose tables would take gigabytes.
    """
    places = defaultdict[Map, list[tuple[int, int, int]]](list)
    for f, s, t in records:
        places[f].append((t - s, t, s))
    source, target = records[0][0].source, records[0][0].target
    regions = {f: Region(source.bottom, *np.max(own, axis=0).tolist()) for f, own in places.items()}
    images = (region.moved(target.bottom, f.shift.s, f.shift.t) for f, region in regions.items())
    reach = reduce(Region.joined, filter(None, images), up_to(target.bottom, 0, target.bottom))
    # A boundary lies one stem higher.
    reach = reach.diagonals if target.module.is_motivic else reach._replace(stem=reach.stem + 1)
    highest = max(highest_coefficient(f, region) for f, region in regions.items())
    return reach.within(target.region), min(highest, source.top - 2)


class MapStage:
    """This is one rank's share of some records of maps, with a task for each batch."""

    def __init__(
        self, records: list[MapTask], settings: Settings, service: Service, scheduler: Scheduler
    ) -> None:
        source, target = stored_view(records[0][0].source), stored_view(records[0][0].target)
        self._source, self._target = source, target
        reach, least_stem = _needed(records)
        counts = {place: target.count(place.s, place.t) for place in reach.bidegrees()}
        coverage = Coverage.of(target.module, reach.widths, counts)
        self._service, self._scheduler, self._graph = service, scheduler, scheduler.graph
        self._is_recursive = records[0][0].kind is not MapKind.COMPOSITE
        rows: dict[int, dict[int, list[MapTask]]] = defaultdict(lambda: defaultdict(list))
        for f, s, t in records:
            row, degree = f.image(s, t)
            rows[row][degree].append((f, s, t))
        scheduler.meter.expect(0, [record_work(*record) for record in records])
        self._waiting_rows = {row for row in rows if self._is_recursive and row - 1 in rows}
        own = [row for row in rows if row % service.size == service.rank]
        self._own_waiting_rows = self._waiting_rows.intersection(own)
        self._received: dict[int, list[Address]] = {row: [] for row in own}
        """What each unfinished row of this rank has been sent."""
        self._context = context = RankContext(
            target.saved, coverage, settings.memory, scheduler, least_stem=least_stem
        )
        context.has_whole_matrices = False
        self._cap, self._resolution = context.cap, context.resolution
        algebra = self._resolution.algebra
        self._values = Values(algebra, self._cap.share(KEPT_VALUE_BYTES))
        self._evaluators = {row: Evaluator(algebra, self._values, scheduler.pause) for row in own}
        source.limit_cache(self._cap.share)
        self._cap.evictors.append(self._evictors)
        batch_bytes = self._cap.share(_BATCH_BYTES)
        for row in own:
            self._add_tasks(row, list(_in_batches(row, rows[row], batch_bytes)))

    def _add_tasks(self, row: int, batches: list[_Batch]) -> None:
        self._graph.reach(_batches_of(row), 0)
        if row not in self._waiting_rows:
            self._graph.reach(_values_in(row - 1), math.inf)
        ends = [*(batch.degree for batch in batches[1:]), math.inf]
        for number, (batch, end) in enumerate(zip(batches, ends, strict=True)):
            inputs = Input(_batches_of(row), number), Input(_values_in(row - 1), batch.degree)
            compute, save = partial(self._compute, batch, end), partial(self._save, batch, end)
            is_long = is_worth_a_thread(*batch.records[0])
            self._graph.add(Task(row, compute, inputs, save, is_long))

    def _evictors(self) -> list[Callable[[], None]]:
        evaluators = self._evaluators.copy().values()
        return [self._source.evict, self._values.evict, *(e.evict for e in evaluators)]

    @property
    def done(self) -> bool:
        """The stage is done when its rows are, and no message is still to come."""
        levels = (self._graph.level(_values_in(row - 1)) for row in self._own_waiting_rows)
        return not self._received and all(level == math.inf for level in levels)

    def receive(self, message: ValuesFound) -> None:
        """Take in the values from the filtration below, and go on with what waited for them."""
        if message.to in self._received:
            self._source.fresh |= message.records
            self._received[message.to] += message.records
        self._graph.reach(_values_in(message.to - 1), message.end - 1)

    def _save(self, batch: _Batch, end: float, found: _Payloads) -> None:
        """Save a batch and pass it up. `end` is the degree of its row's next one."""
        row, sent = batch.row, dict[Address, bytes]()
        is_awaited = row + 1 in self._waiting_rows
        for record, payloads in zip(batch.records, found, strict=True):
            places = zip(record_keys(*record), self._source.addresses(*record), strict=True)
            for (key, address), payload in zip(places, payloads, strict=True):
                self._service.put(key, payload)
                if is_awaited:
                    sent[address] = payload
        work = sum(record_work(*record) for record in batch.records)
        self._scheduler.meter.count(len(batch.records), work)
        if is_awaited:
            message, size = ValuesFound(row + 1, end, sent), sum(map(len, sent.values()))
            self._scheduler.send((row + 1) % self._service.size, message, size)
        self._graph.reach(_batches_of(row), self._graph.level(_batches_of(row)) + 1)
        if end == math.inf:
            del self._evaluators[row]
            self._context.forget(row)
            for address in self._received.pop(row):
                del self._source.fresh[address]

    def _compute(self, batch: _Batch, end: float) -> _Payloads:
        row, degree, records = batch
        t, evaluator = degree - self._target.bottom, self._evaluators[row]
        self._scheduler.watch.switch(Activity.MULTIPLY)
        if self._is_recursive:
            self._context.load(row)
        what = f"the products at {Bidegree.at(s=row, t=degree)}"
        with self._cap.reserving(working_bytes(self._resolution, records), what):
            if not self._is_recursive:
                # They are encoded as they are saved, since together they can be far larger.
                return [encode_composite(*at, evaluator.composite(*at)) for at in records]
            values = self._seeded(t, records) if row == 0 else self._lifted(row, t, records)
            packed = iter(pack(self._source.prime, values))
        if end > degree:
            self._context.release(row, t)
        return [[encode_values(islice(packed, f.source.count(s, u)))] for f, s, u in records]

    def _seeded(self, t: int, records: list[MapTask]) -> Bytes:
        dimension = self._target.dimension(0, t + self._target.bottom)
        values = [
            self._resolution.augmentation.preimages(t, f.seeds[own])
            if own in f.seeds
            else np.zeros((f.source.count(s, own), dimension), np.uint8)
            for f, s, own in records
        ]
        return np.concatenate(values)

    def _lifted(self, row: int, t: int, records: list[MapTask]) -> Bytes:
        evaluator, profile = self._evaluators[row], self._context.choice.for_lift(row, t)
        boundaries = [evaluator.boundary(*record) for record in records]
        self._scheduler.watch.switch(Activity.SOLVE)

        def quasi_inverse(degree: int) -> QuasiInverse:
            self._scheduler.pause()
            return self._context.inverses(row).quasi_inverse(degree, profile)

        try:
            rows, is_mod_tau = np.concatenate(boundaries), self._source.module.is_mod_tau
            return lift(self._resolution, row, t, profile, rows, quasi_inverse, is_mod_tau)
        except NoPreimage:
            if row > 1:
                raise
            for (f, s, own), rows in zip(records, boundaries, strict=True):
                with suppress(NoPreimage):
                    lift(self._resolution, row, t, profile, rows, quasi_inverse)
                    continue
                what = f"the map {' after '.join(f.names)}" if f.names else "d2"
                reason = f"{what} is obstructed at (n, s) = ({own - s}, {s}): {f.obstruction}"
                self._scheduler.give_up(ExtforgeError(reason))
            raise
