"""This module predicts a run, by replaying the real scheduler with a model of the kernels."""

import heapq
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile, top_degree
from extforge.schedule.cost_model import (
    ROUTING_SECONDS,
    Rates,
    RowForecast,
    coproduct_bytes,
    is_light,
    ranks_worth,
    table_bytes,
)
from extforge.schedule.loop import Scheduler
from extforge.schedule.messages import Sized
from extforge.schedule.meter import ProgressMeter
from extforge.schedule.placement import Placement
from extforge.schedule.wavefront import ResolutionStage

_LATENCY_SECONDS = 0.002
_BYTES_A_SECOND = 1e9
_ROUNDS_REPLAYED = 2
"""The rounds of a search are alike, so a few longer ones stand for them all."""
_FULLEST_ROUND = 3
"""Times the mean, in lanes."""
_START_SECONDS = 1.5
_TABLE_BYTES_A_SECOND = 4e7
_RESTING_BYTES = 200e6


class Replay(NamedTuple):
    """A replay gives the time and the memory of a predicted run."""

    seconds: float
    busy_seconds: float
    """Summed over the ranks, without start-up."""
    busiest_seconds: float
    start_seconds: float
    peak_bytes: float


class _ModelLink:
    """This link is one rank's clock and mail."""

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
        delay = 0 if rank == self.rank else _LATENCY_SECONDS + size / _BYTES_A_SECOND
        arrival = self._last_arrivals[rank] = max(
            self.now + delay, self._last_arrivals.get(rank, 0)
        )
        self._network.deliver(rank, arrival, content)

    def receive(self, timeout: float) -> list[Any]:
        arrived = []
        while self.mail and self.mail[0][0] <= self.now:
            arrived.append(heapq.heappop(self.mail)[2])
        return arrived


class _Network:
    """The network always lets the rank act whose clock is earliest."""

    def __init__(self, size: int) -> None:
        self.links = [_ModelLink(rank, size, self) for rank in range(size)]
        self._order = itertools.count()
        self._due = [0.0] * size
        self._agenda = [(0.0, rank) for rank in range(size)]

    def deliver(self, rank: int, arrival: float, content: Any) -> None:
        heapq.heappush(self.links[rank].mail, (arrival, next(self._order), content))
        self._wake(rank, arrival)

    def _wake(self, rank: int, when: float) -> None:
        when = max(when, self.links[rank].now)
        if when < self._due[rank]:
            self._due[rank] = when
            heapq.heappush(self._agenda, (when, rank))

    def run(self, stages: list[ResolutionStage]) -> None:
        while self._agenda:
            when, rank = heapq.heappop(self._agenda)
            if when == self._due[rank]:
                link, stage = self.links[rank], stages[rank]
                link.now = max(link.now, when)
                acted = stage.scheduler.step(stage)
                self._due[rank] = math.inf
                if acted or link.mail:
                    self._wake(rank, link.now if acted else link.mail[0][0])


class _ModelWorker:
    """This is a `Worker` for which every bidegree takes its expected time."""

    def __init__(
        self, link: _ModelLink, placement: Placement, rows: list[RowForecast], seconds: list[Any]
    ) -> None:
        self._link, self._rows, self._seconds = link, rows, seconds
        self._placement = placement
        self._blocks: dict[int, range] = {}
        self._rounds_left: dict[int, int] = {}
        self._held: dict[tuple[str, int], float] = {}
        self.peak_bytes = 0.0

    def _hold(self, what: str, s: int, size: float) -> None:
        self._held[what, s] = size
        self.peak_bytes = max(self.peak_bytes, sum(self._held.values()))

    def _record(self, s: int, n: int) -> Sized:
        self._link.spend(ROUTING_SECONDS)
        return Sized(None, int(self._rows[s].counts[n] * self._rows[s].dimension[n] / 8))

    def load(self, s: int) -> None:
        """Counted by `learn`, which weighs the whole row so far."""

    def learn(self, s: int, t: int, record: Any) -> None:
        row, end = self._rows[s], t - s + 1
        if row.searched[end - 1] and end % 4 == 0:
            planes = np.maximum(
                1 - np.exp(-row.counts[:end]), row.counts[:end] / 8 + 0.5 * (row.counts[:end] > 4)
            )
            self._hold("differentials", s, float(planes @ row.dimension[:end]))

    def learn_count(self, s: int, t: int, count: int) -> None:
        """The model has its own counts."""

    def count(self, s: int, t: int) -> int:
        return 0

    def shortcut(self, s: int, t: int) -> Sized | None:
        return None if self._rows[s].searched[t - s] else self._record(s, t - s)

    def sweep(self, s: int, degrees: range, unbegun: int) -> tuple[list[Sized], int | None]:
        row, is_shared = self._rows[s], self._placement.shares_leader(s)
        records: list[Sized] = []
        for n in range(degrees.start - s, degrees.stop - s):
            if row.searched[n]:
                if not is_light(row.dimension[n], row.columns[n], is_shared):
                    return records, None
                if n + s >= unbegun and self._placement.lacks_gap(row.subalgebras[n]):
                    return records, n + s
                eliminate, solve, multiply = (seconds[n] for seconds in self._seconds[s])
                self._link.spend(eliminate * (2 - is_shared) + solve + multiply)
            records.append(self._record(s, n))
        return records, degrees.stop

    def subalgebra(self, s: int, t: int) -> Profile:
        return self._rows[s].subalgebras[t - s]

    def cycle_ends(self, s: int, t: int, profile: Profile) -> None:
        """The rates allow for what they save."""

    def pivots(self, s: int, t: int, profile: Profile, cycle_ends: None) -> Sized:
        row, n = self._rows[s], t - s
        self._link.spend(self._seconds[s][0][n])
        window = row.rows[max(0, n - top_degree(profile)) : n + 1]
        # Those of a block stay whole until the next filtration has done that block too.
        whole = row.widths[n] * row.rows[n] * (row.rows[n] + row.columns[n])
        self._hold("eliminations", s, (window @ window / 2 + whole) / 8)
        return Sized(None, int(4 * row.columns[n]))

    def gather(self, s: int, t: int, profile: Profile, pivots: Any) -> int:
        first = self._blocks[s].start if s in self._blocks else t - s
        self._blocks[s] = range(first, t - s + 1)
        full = max(t + 1, s + first + int(self._rows[s].widths[first]))
        return min(full, self._placement.block_end(s, s + first, profile))

    def begin(self, s: int) -> int:
        self._rounds_left[s] = _ROUNDS_REPLAYED
        return ranks_worth(self._rows[s].dimension[self._blocks[s][-1]])

    def advance(self, s: int, parts: int) -> list[Sized]:
        if not self._rounds_left[s]:
            return []
        self._rounds_left[s] -= 1
        row, block = self._rows[s], self._blocks[s]
        _, solve, multiply = (
            sum(seconds[block.start : block.stop]) / _ROUNDS_REPLAYED
            for seconds in self._seconds[s]
        )
        self._link.spend(solve)
        n = block[-1]
        first = max(1 / parts, row.lowest_share[n])
        shares = [first, *[(1 - first) / max(1, parts - 1)] * (parts - 1)]
        elements = max(1, row.counts[n] * len(block))
        state = row.state_bits[n] * elements * _FULLEST_ROUND / row.rounds[n] / 8
        size = int(8 * row.rounds[n] * row.dimension[n] / _ROUNDS_REPLAYED)
        return [Sized((share * multiply, state, size), size) for share in shares]

    def run_slice(self, work: Any) -> Sized:
        seconds, state, size = work
        self._link.spend(seconds)
        self._hold("products", 0, state)
        return Sized(None, size)

    def absorb(self, s: int, part: Any) -> None:
        """Costs next to nothing."""

    def finish(self, s: int) -> list[Sized]:
        return [self._record(s, n) for n in self._blocks.pop(s)]

    def release(self, s: int, used_through: int, known_through: int) -> None:
        """Counted by `pivots`, which weighs only the window in use."""

    def forget(self, s: int) -> None:
        for what in ("differentials", "eliminations"):
            self._held.pop((what, s), None)


def replay(placement: Placement, ranks: int, rates: Rates) -> Replay:
    """Predict the run of a placement on this many ranks."""
    network = _Network(ranks)
    rows = placement.forecast()
    seconds = [[part.tolist() for part in row.seconds(rates)] for row in rows]
    workers = [_ModelWorker(link, placement, rows, seconds) for link in network.links]
    stages = [
        ResolutionStage(
            placement, Scheduler(link, ProgressMeter(link.rank, link.send, None)), worker
        )
        for link, worker in zip(network.links, workers, strict=True)
    ]
    network.run(stages)
    if not all(stage.done for stage in stages):
        raise RuntimeError("the replay ended with tasks still waiting")
    algebra, top = placement.module.profile, max(placement.ends) + 1
    tables, coproducts = table_bytes(algebra, top), coproduct_bytes(algebra, top)
    start = _START_SECONDS + tables / _TABLE_BYTES_A_SECOND
    busy = [link.busy for link in network.links]
    held = coproducts + max(worker.peak_bytes for worker in workers)
    peak = _RESTING_BYTES + tables + max(tables, held)
    return Replay(
        start + max(link.now for link in network.links), sum(busy), max(busy), start, peak
    )
