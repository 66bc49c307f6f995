"""This module predicts a run, by replaying the real scheduler with a model of the kernels."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile, top_degree
from extforge.schedule.cost_model import (
    BATCH_AT_TWO,
    ROUTING_SECONDS,
    SWEEP_SECONDS,
    Rates,
    RowForecast,
    coproduct_bytes,
    elimination_bytes,
    inverse_bytes,
    is_large,
    is_light,
    table_bytes,
    threads_worth,
)
from extforge.schedule.loop import Scheduler
from extforge.schedule.meter import ProgressMeter
from extforge.schedule.placement import Placement
from extforge.schedule.pool import TaskResult
from extforge.schedule.resolution import ResolutionStage
from extforge.schedule.tasks import Task
from extforge.schedule.worker import Eliminated, FoundRecord

_LATENCY_SECONDS = 0.002
"""Most of it is the time until a rank next looks for messages."""
_BYTES_A_SECOND = 1e9
_HANDOVER_SECONDS = 1e-4
_ROUNDS = 3
"""The rounds of a block are alike, so a few longer ones stand for them all."""
_EARLY_ROUND = 1.4
_CATCHING_UP = 0.04
"""These are the times of an early round, and of catching up, against a round and a batch."""
_FULLEST_ROUND = 3
"""Times the mean, in lanes."""
_START_SECONDS = 1.5
_TABLE_BYTES_A_SECOND = 4e7
_RESTING_BYTES = 200e6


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


class _ModelBlock:
    """This is a `Block` whose given times are shared equally by its batches and their rounds."""

    def __init__(
        self, rank: _ModelRank, rows: list[RowForecast], s: int, stems: slice, solve: float,
        multiply: float,
    ) -> None:  # fmt: skip
        row, n, self._rank = rows[s], stems.stop - 1, rank
        count = row.counts[stems].sum()
        self.batches = max(1, math.ceil(count / BATCH_AT_TWO))
        self._solve, self._multiply = (
            total / self.batches / _ROUNDS for total in (solve, multiply)
        )
        self._t, self._lowest_share = n + s, row.lowest_share[n]
        self._may_be_early = set(rows[s - 1].subalgebras[stems][1:]) == {row.subalgebras[n]}
        self._rounds_left, self._early = [_ROUNDS] * self.batches, set[int]()
        elements = max(1, count / self.batches)
        self.product_bytes = row.state_bits[n] * elements * _FULLEST_ROUND / row.rounds[n] / 8

    def correct(self, number: int, parts: int, known_through: int) -> list[float] | None:
        is_early, factor = known_through < self._t - 1, 1.0
        if number in self._early and not is_early:
            self._early.remove(number)
            factor = _CATCHING_UP * _ROUNDS
        elif not self._rounds_left[number] or (is_early and not self._may_be_early):
            return None
        else:
            self._rounds_left[number] -= 1
            if is_early:
                self._early.add(number)
                factor = _EARLY_ROUND
        multiply = factor * self._multiply
        self._rank.spend(min(1, factor) * self._solve + multiply * (parts == 1))
        first = max(1 / parts, self._lowest_share)
        shares = [first, *[(1 - first) / max(1, parts - 1)] * (parts - 1)]
        return [share * multiply for share in shares] if parts > 1 else []

    def run_slice(self, work: float) -> None:
        self._rank.spend(work)


class _ModelWorker:
    """This is a `Worker` for which every bidegree takes its given time."""

    def __init__(
        self, rank: _ModelRank, placement: Placement, rows: list[RowForecast], seconds: list[Any]
    ) -> None:
        self._rank, self._placement, self._rows, self._seconds = rank, placement, rows, seconds
        self._held: dict[int, dict[int | None, float]] = defaultdict(dict)
        """The bytes of each filtration's eliminations by stem, and of its differentials."""
        self._bytes = self.peak_bytes = self.product_bytes = 0.0

    def _hold(self, s: int, n: int | None, size: float) -> None:
        self._bytes += size - self._held[s].pop(n, 0)
        if size:
            self._held[s][n] = size
        self.peak_bytes = max(self.peak_bytes, self._bytes)

    def _record(self, s: int, n: int) -> FoundRecord:
        self._rank.spend(ROUTING_SECONDS)
        return FoundRecord(None, int(self._rows[s].counts[n] * self._rows[s].dimension[n] / 8), 1)

    def load(self, s: int) -> None:
        """Do nothing, as `learn` weighs the whole filtration so far."""

    def learn(self, s: int, t: int, payload: Any) -> None:
        row, end = self._rows[s], t - s + 1
        if row.searched[end - 1] and end % 4 == 0:
            counts = row.counts[:end]
            planes = np.maximum(1 - np.exp(-counts), counts / 8 + 0.5 * (counts > 4))
            self._hold(s, None, float(planes @ row.dimension[:end]))

    def learn_count(self, s: int, t: int, count: int) -> None:
        """Do nothing, as the model has its own counts."""

    def shortcut(self, s: int, t: int) -> FoundRecord | None:
        return None if self._rows[s].searched[t - s] else self._record(s, t - s)

    def sweep(self, s: int, degrees: range, uncounted: int) -> tuple[list[FoundRecord], int | None]:
        row, is_shared = self._rows[s], self._placement.shares_rank(s)
        records: list[FoundRecord] = []
        deadline = self._rank.now + SWEEP_SECONDS
        for n in range(degrees.start - s, degrees.stop - s):
            if row.searched[n]:
                if not is_light(row.dimension[n], row.columns[n], is_shared):
                    return records, None
                is_stalled = n + s > uncounted and self._placement.gap(row.subalgebras[n]) == 1
                if is_stalled or self._rank.now > deadline:
                    return records, n + s
                eliminate, solve, multiply = (seconds[n] for seconds in self._seconds[s])
                self._rank.spend(eliminate * (2 - is_shared) + solve + multiply)
            records.append(self._record(s, n))
        return records, degrees.stop

    def subalgebra(self, s: int, t: int) -> Profile:
        return self._rows[s].subalgebras[t - s]

    def begun_block_end(self, s: int, t: int) -> None:
        """Return None, as a plan counts a half-done block as not begun."""

    def _stem(self, s: int, t: int) -> int:
        """Return the stem of (s, t), or the last one, since s + 1 needs a stem more."""
        return min(t - s, len(self._rows[s].rows) - 1)

    def is_large(self, s: int, t: int, profile: Profile) -> bool:
        return is_large(self._rows[s].rows[self._stem(s, t)])

    def eliminate(self, s: int, t: int, profile: Profile, cycle_ends: None) -> Eliminated:
        row, n = self._rows[s], self._stem(s, t)
        self._rank.spend(self._seconds[s][0][n])
        self._hold(s, t - s, elimination_bytes(row.rows[n]))
        return Eliminated(None, None, int(4 * row.columns[n]))

    def threads_worth(self, s: int, t: int, profile: Profile) -> int:
        return threads_worth(self._rows[s].dimension[t - s])

    def begin(self, s: int, profile: Profile, pivots: dict[int, Any]) -> _ModelBlock:
        stems = slice(min(pivots) - s, max(pivots) - s + 1)
        _, solve, multiply = (sum(seconds[stems]) for seconds in self._seconds[s])
        block = _ModelBlock(self._rank, self._rows, s, stems, solve, multiply)
        self.product_bytes = max(self.product_bytes, block.product_bytes)
        return block

    def save_progress(self, s: int) -> None:
        """Do nothing, as the rates allow for saving."""

    def finish(self, s: int, degrees: range) -> list[FoundRecord]:
        return [self._record(s, t - s) for t in degrees]

    def release(self, s: int, used_through: int, known_through: int) -> None:
        for n in [n for n in self._held[s] if n is not None and n + s <= used_through]:
            row, stem = self._rows[s], self._stem(s, n + s)
            is_needed = n + s + top_degree(row.subalgebras[stem]) > used_through
            self._hold(s, n, is_needed * inverse_bytes(row.rows[stem]))

    def forget(self, s: int) -> None:
        self._bytes -= sum(self._held.pop(s, {}).values())


def _usual_delay(size: int) -> float:
    return _LATENCY_SECONDS + size / _BYTES_A_SECOND


def replay(
    placement: Placement,
    ranks: int,
    threads: int,
    seconds: Rates | list[Any],
    delay: Callable[[int], float] = _usual_delay,
) -> Replay:
    """Predict the run of a placement on this many ranks, of so many threads each.

    `seconds` is the model's rates, or else for each filtration its times of eliminating, solving
    and multiplying, by stem. `delay` gives the time of a message from its bytes.
    """
    network, rows = _Network(ranks, threads, delay), placement.forecast()
    if isinstance(seconds, Rates):
        seconds = [[part.tolist() for part in row.seconds(seconds)] for row in rows]
    workers = [_ModelWorker(rank, placement, rows, seconds) for rank in network.ranks]
    stages = []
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
    peak = _RESTING_BYTES + tables + max(tables, held)
    return Replay(start + max(r.now for r in network.ranks), sum(busy), max(busy), start, peak)
