"""This module stands in for the kernels in a replay, by spending the time that they would take."""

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
    block_bytes,
    elimination_bytes,
    inverse_bytes,
    is_large,
    is_light,
    threads_worth,
)
from extforge.schedule.placement import Placement
from extforge.schedule.worker import Eliminated, FoundRecord

_EARLY_ROUND = 1.4
"""An early round takes this many times as long, as measured at stem 200."""
_CATCHING_UP = 0.025
"""This share of a batch's time is spent again when it catches up, likewise."""


class RowTimes(NamedTuple):
    """These are the seconds of a filtration's work, by stem."""

    eliminate: list[float]
    solve: list[float]
    multiply: list[float]
    passes: list[float]
    """This part of `multiply` is spent also for each degree that a block is short of full."""

    @staticmethod
    def of(row: RowForecast, rates: Rates) -> "RowTimes":
        """Return the times that the cost model predicts."""
        passes = row.multiply[:, :-1] @ rates.multiply[:-1]
        return RowTimes(*(part.tolist() for part in (*row.seconds(rates), passes)))


class _ModelBlock:
    """This is a `Block` whose time is shared equally by its batches, and by so many rounds each."""

    def __init__(
        self, spend: Callable[[float], None], below: RowForecast, row: RowForecast, times: RowTimes,
        degrees: range, s: int, most_rounds: int,
    ) -> None:  # fmt: skip
        stems, n = slice(degrees.start - s, degrees.stop - s), degrees[-1] - s
        count, self._rounds = row.counts[stems].sum(), int(min(most_rounds, max(1, row.rounds[n])))
        self.batches = max(1, math.ceil(count / BATCH_AT_TWO))
        multiply = sum(times.multiply[stems]) + times.passes[n] * max(
            0, row.widths[n] - len(degrees)
        )
        self._solve, self._multiply = (
            total / self.batches / self._rounds for total in (sum(times.solve[stems]), multiply)
        )
        self._spend, self._t, self._lowest_share = spend, degrees[-1], row.lowest_share[n]
        self._may_be_early = set(below.subalgebras[stems][1:]) == {row.subalgebras[n]}
        self._rounds_left, self._early = [self._rounds] * self.batches, set[int]()
        self.product_bytes = block_bytes(row.dimension[n], max(1, count / self.batches))

    def correct(self, number: int, parts: int, known_through: int) -> list[float] | None:
        is_early, factor = known_through < self._t - 1, 1.0
        if number in self._early and not is_early:
            self._early.remove(number)
            factor = _CATCHING_UP * self._rounds
        elif not self._rounds_left[number] or (is_early and not self._may_be_early):
            return None
        else:
            self._rounds_left[number] -= 1
            if is_early:
                self._early.add(number)
                factor = _EARLY_ROUND
        multiply = factor * self._multiply
        self._spend(min(1, factor) * self._solve + multiply * (parts == 1))
        first = max(1 / parts, self._lowest_share)
        others = min(parts - 1, math.ceil(1 / first))
        return [first * multiply, *[(1 - first) * multiply / others] * others] if others else []

    def run_slice(self, work: float) -> None:
        self._spend(work)


class ModelWorker:
    """This is a `Worker` for which every bidegree takes its given time."""

    def __init__(
        self, spend: Callable[[float], None], placement: Placement, rows: list[RowForecast],
        times: list[RowTimes], most_rounds: int,
    ) -> None:  # fmt: skip
        self._spend, self._placement, self._rows, self._times = spend, placement, rows, times
        self._most_rounds = most_rounds
        self._held: dict[int, dict[int | None, float]] = defaultdict(dict)
        """The bytes of each filtration's eliminations by stem, and of its differentials."""
        self._bytes = self.peak_bytes = self.product_bytes = 0.0

    def _hold(self, s: int, n: int | None, size: float) -> None:
        self._bytes += size - self._held[s].pop(n, 0)
        if size:
            self._held[s][n] = size
        self.peak_bytes = max(self.peak_bytes, self._bytes)

    def _record(self, s: int, n: int) -> FoundRecord:
        self._spend(ROUTING_SECONDS)
        return FoundRecord(None, int(self._rows[s].counts[n] * self._rows[s].dimension[n] / 8), 1)

    def load(self, s: int) -> None:
        """Do nothing, as `learn` weighs the whole filtration so far."""

    def learn(self, s: int, t: int, payload: Any) -> None:
        row, end = self._rows[s], t - s + 1
        if row.searched[end - 1] and end % 4 == 0:
            counts = row.counts[:end]
            planes = np.maximum(1 - np.exp(-counts), counts / 8 + 0.5 * (counts > 4))
            self._hold(s, None, float(planes @ row.dimension[:end]))

    def learn_count(self, s: int, t: int, count: int, weights: None) -> None:
        """Do nothing, as the model has its own counts."""

    def shortcut(self, s: int, t: int) -> FoundRecord | None:
        return None if self._rows[s].searched[t - s] else self._record(s, t - s)

    def sweep(self, s: int, degrees: range, uncounted: int) -> tuple[list[FoundRecord], int | None]:
        row, is_shared = self._rows[s], self._placement.shares_rank(s)
        records, spent, times = list[FoundRecord](), 0.0, self._times[s]
        for n in range(degrees.start - s, degrees.stop - s):
            if row.searched[n]:
                if not is_light(row.dimension[n], row.columns[n], is_shared):
                    return records, None
                is_stalled = n + s > uncounted and self._placement.gap(row.subalgebras[n]) == 1
                if is_stalled or spent > SWEEP_SECONDS:
                    return records, n + s
                seconds = times.eliminate[n] * (2 - is_shared) + times.solve[n] + times.multiply[n]
                self._spend(seconds)
                spent += seconds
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

    def learn_cycle_ends(self, s: int, t: int, profile: Profile, rows: None) -> None:
        """Do nothing, as the times allow for them."""

    def late_cycle_ends(self, s: int) -> list[tuple[int, Profile, None]]:
        return []

    def eliminate(self, s: int, t: int, profile: Profile) -> Eliminated:
        row, n = self._rows[s], self._stem(s, t)
        self._spend(self._times[s].eliminate[n])
        self._hold(s, t - s, elimination_bytes(row.rows[n]))
        return Eliminated(None, None, int(4 * row.columns[n]))

    def threads_worth(self, s: int, t: int, profile: Profile) -> int:
        return threads_worth(self._rows[s].dimension[t - s])

    def begin(self, s: int, profile: Profile, pivots: dict[int, Any]) -> _ModelBlock:
        rows, degrees = self._rows[s - 1 : s + 1], range(min(pivots), max(pivots) + 1)
        block = _ModelBlock(
            self._spend, rows[0], rows[1], self._times[s], degrees, s, self._most_rounds
        )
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
