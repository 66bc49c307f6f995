"""This module has the stage that computes maps of one depth into one resolution.

Work goes by the bidegree of the *target*, where the values of all maps are lifted in one batch.
Filtration s of the target lives on rank s mod size. It needs the maps' values in s − 1, up to its
own degree, and is sent those that were not saved before.
"""

import math
import time
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import accumulate, islice, starmap
from typing import NamedTuple

import numpy as np

from extforge.arrays import Bytes
from extforge.compute.context import RankContext
from extforge.compute.settings import Settings
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.linalg.echelon import QuasiInverse
from extforge.linalg.packing import pack
from extforge.maps.base import Map, MapKind, MapTask, composite_parts, part_drop
from extforge.maps.evaluation import KEPT_VALUE_BYTES, Evaluator, Values
from extforge.records.map_values import (
    Address,
    encode_composite,
    encode_values,
    record_keys,
    stored_view,
)
from extforge.records.run_log import Activity
from extforge.resolution.lifting import NoPreimage, lift
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Coverage
from extforge.schedule.tasks import Input, Task
from extforge.service.service import Service

_TURN_SECONDS = 0.02
_BATCH_BYTES = 1 << 28
_VALUE_COPIES = 3
"""Unpacked values are held three times: as read or summed, reordered, and joined into a batch."""


class ValuesFound(NamedTuple):
    """This message says that filtration `to` − 1 has done all of its work below degree `end`."""

    to: int
    end: float
    records: dict[Address, bytes]


def _below(row: int) -> tuple[str, int]:
    """Name the values in the filtration below this one. Their level is the last degree found."""
    return "values", row - 1


class MapStage:
    """This is one rank's share of some tasks, queued by the filtration (`row`) of their values."""

    def __init__(
        self, tasks: list[MapTask], settings: Settings, service: Service, scheduler: Scheduler
    ) -> None:
        source, target = stored_view(tasks[0][0].source), stored_view(tasks[0][0].target)
        self._source, self._target = source, target
        counts = {place: target.count(place.s, place.t) for place in target.region.bidegrees()}
        coverage = Coverage.of(target.module, target.region.widths, counts)
        self._service, self._scheduler = service, scheduler
        self._is_recursive = tasks[0][0].kind is not MapKind.COMPOSITE
        batches: dict[int, dict[int, list[MapTask]]] = defaultdict(lambda: defaultdict(list))
        for task in tasks:
            row, degree = task[0].image(*task[1:])
            batches[row][degree].append(task)
        scheduler.meter.expect(0, [self._work(*task) for task in tasks])
        self._rows = set(batches)
        self._queues = {
            row: deque(sorted(by_degree.items()))
            for row, by_degree in batches.items()
            if row % service.size == service.rank
        }
        self._own_rows = list(self._queues)
        self._received: dict[int, list[Address]] = defaultdict(list)
        self._evaluators: dict[int, Evaluator] = {}
        self._context = context = RankContext(
            target.saved, coverage, settings.memory, scheduler, least_stem=source.top - 2
        )
        self._cap, self._resolution = context.cap, context.resolution
        self._values = Values(self._resolution.algebra, self._cap.share(KEPT_VALUE_BYTES))
        self._batch_bytes = self._cap.share(_BATCH_BYTES)
        source.cache_bytes = self._cap.share(source.cache_bytes)
        self._cap.evictors.append(self._evictors)
        for row in self._queues:
            if not self._waits(row):
                scheduler.graph.reach(_below(row), math.inf)
            self._add_turn(row)

    def _work(self, f: Map, s: int, t: int) -> float:
        dimension = f.target.dimension(*f.image(s, t))
        return 1000 + dimension * math.sqrt(dimension) / 10

    def _waits(self, row: int) -> bool:
        return self._is_recursive and row - 1 in self._rows

    def _evictors(self) -> list[Callable[[], None]]:
        return [
            self._source.evict,
            self._values.evict,
            *(e.evict for e in self._evaluators.values()),
        ]

    @property
    def done(self) -> bool:
        """The stage is done when its queues are empty and no message is still to come."""
        levels = (self._scheduler.graph.level(_below(row)) for row in self._own_rows)
        return not self._queues and all(level == math.inf for level in levels)

    def receive(self, message: ValuesFound) -> None:
        """Take in the values from the filtration below, and go on with what waited for them."""
        if message.to in self._queues:
            self._source.fresh |= message.records
            self._received[message.to] += message.records
        self._scheduler.graph.reach(_below(message.to), message.end - 1)

    def _can_go_on(self, row: int) -> bool:
        queue = self._queues[row]
        return bool(queue) and queue[0][0] <= self._scheduler.graph.level(_below(row))

    def _add_turn(self, row: int) -> None:
        needs = Input(_below(row), self._queues[row][0][0])
        self._scheduler.graph.add(Task(row, partial(self._take_turn, row), [needs]))

    def _take_turn(self, row: int) -> None:
        queue, deadline = self._queues[row], time.monotonic() + _TURN_SECONDS
        records: dict[Address, bytes] = {}
        is_awaited = row + 1 in self._rows and self._waits(row + 1)
        while self._can_go_on(row) and time.monotonic() < deadline:
            degree, tasks = self._take_batch(row)
            for task, payloads in zip(tasks, self._compute(row, degree, tasks), strict=True):
                places = zip(record_keys(*task), self._source.addresses(*task), strict=True)
                for (key, address), payload in zip(places, payloads, strict=True):
                    self._service.put(key, payload)
                    if is_awaited:
                        records[address] = payload
            self._scheduler.meter.count(len(tasks), sum(self._work(*task) for task in tasks))
        if is_awaited:
            message = ValuesFound(row + 1, queue[0][0] if queue else math.inf, records)
            size = sum(map(len, records.values()))
            self._scheduler.send((row + 1) % self._service.size, message, size)
        if queue:
            self._add_turn(row)
        else:
            del self._queues[row], self._evaluators[row]
            self._context.forget(row)
            for address in self._received.pop(row, []):
                del self._source.fresh[address]

    def _take_batch(self, row: int) -> tuple[int, list[MapTask]]:
        """Return the next tasks of one degree, as many as are worth lifting together."""
        degree, tasks = self._queues[row].popleft()
        sizes = accumulate(self._value_bytes(*task) for task in tasks)
        taken = max(1, bisect_right(list(sizes), self._batch_bytes))
        if tasks[taken:]:
            self._queues[row].appendleft((degree, tasks[taken:]))
        return degree, tasks[:taken]

    def _value_bytes(self, f: Map, s: int, t: int) -> int:
        """Return the memory for a task's values and boundaries, or parts, at a byte an entry."""
        row, degree = f.image(s, t)
        if f.kind is MapKind.COMPOSITE:
            drops = map(part_drop, composite_parts(degree - f.target.bottom - row))
            length = sum(f.target.dimension(row, degree - drop) for drop in drops)
        else:
            length = f.target.dimension(row, degree) + f.target.dimension(row - 1, degree)
        return _VALUE_COPIES * f.source.count(s, t) * length

    def _input_bytes(self, f: Map, s: int, t: int) -> int:
        """Return the memory for the inner values of a task's terms, read one at a time."""
        return max((self._value_bytes(term.inner, s, t) for term in f.terms), default=0)

    def _evaluator(self, row: int) -> Evaluator:
        if row not in self._evaluators:
            if self._is_recursive:
                self._context.load(row)
            algebra = self._resolution.algebra
            self._evaluators[row] = Evaluator(algebra, self._values, self._scheduler.pause)
        return self._evaluators[row]

    def _compute(self, row: int, degree: int, tasks: list[MapTask]) -> Iterable[Iterable[bytes]]:
        """Return the payloads of each task."""
        evaluator = self._evaluator(row)
        self._scheduler.watch.switch(Activity.MULTIPLY)
        t = degree - self._target.bottom
        needed = self._resolution.apply_bytes(row, t + 1) + max(starmap(self._input_bytes, tasks))
        needed += sum(starmap(self._value_bytes, tasks))
        self._cap.announce(needed, "products", Bidegree.at(s=row, t=degree))
        if not self._is_recursive:
            return (encode_composite(*task, evaluator.composite(*task)) for task in tasks)
        values = self._seeded(t, tasks) if row == 0 else self._lifted(row, t, tasks)
        packed = iter(pack(self._source.prime, values))
        return [[encode_values(islice(packed, f.source.count(s, u)))] for f, s, u in tasks]

    def _seeded(self, t: int, tasks: list[MapTask]) -> Bytes:
        dimension = self._target.dimension(0, t + self._target.bottom)
        values = [
            self._resolution.augmentation.preimages(t, f.seeds[own])
            if own in f.seeds
            else np.zeros((f.source.count(s, own), dimension), np.uint8)
            for f, s, own in tasks
        ]
        return np.concatenate(values)

    def _lifted(self, row: int, t: int, tasks: list[MapTask]) -> Bytes:
        evaluator, profile = self._evaluator(row), self._context.choice.for_lift(row, t)
        boundaries = [evaluator.boundary(*task) for task in tasks]
        self._scheduler.watch.switch(Activity.SOLVE)

        def quasi_inverse(degree: int) -> QuasiInverse:
            self._scheduler.pause()
            return self._context.inverses(row).quasi_inverse(degree, profile)

        try:
            lifts = lift(
                self._resolution, row, t, profile, np.concatenate(boundaries), quasi_inverse
            )
        except NoPreimage:
            if row > 1:
                raise
            for (f, s, own), rows in zip(tasks, boundaries, strict=True):
                with suppress(NoPreimage):
                    lift(self._resolution, row, t, profile, rows, quasi_inverse)
                    continue
                what = f"the map {' after '.join(f.names)}" if f.names else "d2"
                reason = f"{what} is obstructed at (n, s) = ({own - s}, {s}): {f.obstruction}"
                self._scheduler.give_up(ExtforgeError(reason))
            raise
        if not self._queues[row] or self._queues[row][0][0] > t + self._target.bottom:
            self._context.release(row, t)
        return lifts
