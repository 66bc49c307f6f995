"""This module predicts a run, by replaying the real scheduler with a model of the kernels."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from extforge.schedule.cost_model import Rates, RowForecast, coproduct_bytes, table_bytes
from extforge.schedule.loop import Scheduler
from extforge.schedule.meter import ProgressMeter
from extforge.schedule.model_worker import ModelWorker, RowTimes
from extforge.schedule.placement import Placement
from extforge.schedule.pool import TaskResult
from extforge.schedule.resolution import ResolutionStage
from extforge.schedule.tasks import Task

_LATENCY_SECONDS = 0.002
"""Most of it is the time until a rank next looks for messages."""
_BYTES_A_SECOND = 1e9
_HANDOVER_SECONDS = 1e-4
_LOOP_SECONDS = 3e-5
"""A rank's loop takes this long to start a task on a thread, and to take its result."""
_ROUNDS = 3
"""The rounds of a block are alike, so a few longer ones stand for them all."""
_START_SECONDS = 1.5
_TABLE_BYTES_A_SECOND = 4e7
_RESTING_BYTES = 200e6
_UNCOUNTED = 1.55
"""A rank took this many times what the model holds, at stems 256 and 280."""


class Replay(NamedTuple):
    """A replay gives the time and the memory of a predicted run."""

    seconds: float
    busy_seconds: float
    """This is summed over all threads, without start-up."""
    busiest_seconds: float
    """This is summed over the threads of one rank."""
    start_seconds: float
    peak_bytes: float


class _ModelRank:
    """This is one rank's clock, and stands in for both its link and its pool of threads."""

    stopping = False

    def __init__(self, rank: int, size: int, network: "_Network") -> None:
        self.rank, self.size, self._network = rank, size, network
        self.now = self.busy = 0.0
        self.mail: list[tuple[float, int, Any]] = []
        self._last_arrivals: dict[int, float] = {}

    def check(self) -> None:
        """Do nothing, as no rank fails here."""

    def request_stop(self) -> None:
        self.stopping = True

    def spend(self, seconds: float) -> None:
        self.now += seconds
        self.busy += seconds

    def send(self, rank: int, content: Any, size: int = 0) -> None:
        delay = 0 if rank == self.rank else self._network.delay(size)
        arrival = max(self.now + delay, self._last_arrivals.get(rank, 0))
        self._last_arrivals[rank] = arrival
        self._network.deliver(self._network.ranks[rank].mail, rank, arrival, content)

    def receive(self, timeout: float) -> list[Any]:
        return _due(self.mail, self.now)


class _ModelPool:
    """This pool runs a task at once, and gives its result when the task's time has passed."""

    def __init__(self, size: int, rank: _ModelRank, network: "_Network") -> None:
        self.size, self._rank, self._network = size, rank, network
        self.ending: list[tuple[float, int, Any]] = []

    def start(self, task: Task) -> None:
        rank = self._rank
        rank.spend(_LOOP_SECONDS)
        began, result = rank.now, TaskResult(task, task.run())
        ended, rank.now = rank.now + _HANDOVER_SECONDS, began
        self._network.deliver(self.ending, rank.rank, ended, result)

    def results(self, timeout: float) -> list[TaskResult]:
        return _due(self.ending, self._rank.now)


def _due(events: list[tuple[float, int, Any]], now: float) -> list[Any]:
    due = []
    while events and events[0][0] <= now:
        due.append(heapq.heappop(events)[2])
    return due


class _Network:
    """The network always lets the rank act whose clock is earliest."""

    def __init__(self, size: int, threads: int, delay: Callable[[int], float]) -> None:
        self.ranks, self.delay = [_ModelRank(rank, size, self) for rank in range(size)], delay
        self.pools = [_ModelPool(threads, rank, self) for rank in self.ranks]
        self._order = itertools.count()
        self._due = [0.0] * size
        self._agenda = [(0.0, rank) for rank in range(size)]

    def deliver(
        self, events: list[tuple[float, int, Any]], rank: int, at: float, what: Any
    ) -> None:
        heapq.heappush(events, (at, next(self._order), what))
        self._wake(rank, at)

    def _wake(self, rank: int, when: float) -> None:
        when = max(when, self.ranks[rank].now)
        if when < self._due[rank]:
            self._due[rank] = when
            heapq.heappush(self._agenda, (when, rank))

    def run(self, stages: list[ResolutionStage]) -> None:
        while self._agenda:
            when, number = heapq.heappop(self._agenda)
            if when == self._due[number]:
                rank, stage = self.ranks[number], stages[number]
                rank.now = max(rank.now, when)
                acted = stage.scheduler.step(stage)
                self._due[number] = math.inf
                coming = [queue[0][0] for queue in (rank.mail, self.pools[number].ending) if queue]
                if acted or coming:
                    self._wake(number, rank.now if acted else min(coming))


def _usual_delay(size: int) -> float:
    return _LATENCY_SECONDS + size / _BYTES_A_SECOND


def replay(
    placement: Placement, ranks: int, threads: int, rows: list[RowForecast], times: list[RowTimes],
    delay: Callable[[int], float] = _usual_delay, most_rounds: int = _ROUNDS,
) -> Replay:  # fmt: skip
    """Replay a placement on this many ranks, of so many threads each, with these sizes and times.

    `delay` gives the time of a message from its bytes.
    """
    network, stages = _Network(ranks, threads, delay), []
    workers = [ModelWorker(r.spend, placement, rows, times, most_rounds) for r in network.ranks]
    for rank, pool, worker in zip(network.ranks, network.pools, workers, strict=True):
        scheduler = Scheduler(rank, ProgressMeter(rank.rank, rank.send, None), threads)
        scheduler.pool = pool
        stages.append(ResolutionStage(placement, scheduler, worker))
    network.run(stages)
    if not all(stage.done for stage in stages):
        raise RuntimeError("the replay ended with tasks still waiting")
    algebra, top = placement.module.profile, max(placement.ends) + 1
    tables, coproducts = table_bytes(algebra, top), coproduct_bytes(algebra, top)
    start = _START_SECONDS + tables / _TABLE_BYTES_A_SECOND
    busy = [rank.busy for rank in network.ranks]
    held = coproducts + max(w.peak_bytes + threads * w.product_bytes for w in workers)
    peak = _RESTING_BYTES + tables + max(tables, _UNCOUNTED * held)
    return Replay(start + max(r.now for r in network.ranks), sum(busy), max(busy), start, peak)


def predict(placement: Placement, ranks: int, threads: int, rates: Rates) -> Replay:
    """Replay a placement with the sizes and times of the cost model."""
    rows = placement.forecast()
    return replay(placement, ranks, threads, rows, [RowTimes.of(row, rates) for row in rows])
