"""This module measures how far a run is, and how long the rest should take."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from extforge.progress import Progress

_REPORT_SECONDS = 0.25
_MEMORY_FRACTION = 0.5
"""The rate is taken over this latest part of the run, as early work says little of later work."""


class WorkDone(NamedTuple):
    """This tells rank 0 what a rank has done since it last said."""

    bidegrees: int
    work: float


class ProgressMeter:
    """Each rank counts its bidegrees on a meter, and rank 0 adds them up and reports."""

    def __init__(
        self,
        rank: int,
        send: Callable[[int, WorkDone], None],
        report: Callable[[Progress], None] | None,
    ) -> None:
        self._rank, self._send, self._report = rank, send, report
        self._total = self._done = self._unsaid = WorkDone(0, 0.0)
        self._history: deque[tuple[float, float]] = deque()
        self._began = self._next_report = math.inf

    def expect(self, done: int, todo: list[float]) -> None:
        """Set the number of bidegrees done, and the estimated work of each other one."""
        self._total, self._done = WorkDone(done + len(todo), sum(todo)), WorkDone(done, 0.0)

    def start(self) -> None:
        """Start the clock."""
        self._began = self._next_report = time.monotonic()

    def count(self, bidegrees: int, work: float) -> None:
        """Count what this rank has just done."""
        self._unsaid = WorkDone(self._unsaid.bidegrees + bidegrees, self._unsaid.work + work)

    def add(self, advance: WorkDone) -> None:
        """Add what a rank has told rank 0."""
        self._done = WorkDone(
            self._done.bidegrees + advance.bidegrees, self._done.work + advance.work
        )

    @property
    def is_due(self) -> bool:
        """This is true when it is time to `tick`."""
        return time.monotonic() >= self._next_report

    def tick(self) -> None:
        """Send this rank's news to rank 0, which reports."""
        now = time.monotonic()
        self._next_report = now + _REPORT_SECONDS
        if self._unsaid.bidegrees:
            self._send(0, self._unsaid)
            self._unsaid = WorkDone(0, 0.0)
        if self._rank == 0 and self._report is not None and self._total.work:
            fraction = min(1.0, self._done.work / self._total.work)
            self._report(
                Progress(
                    self._done.bidegrees, self._total.bidegrees, fraction, self._time_left(now)
                )
            )

    def _time_left(self, now: float) -> float | None:
        self._history.append((now, self._done.work))
        while now - self._history[0][0] > _MEMORY_FRACTION * (now - self._began) + _REPORT_SECONDS:
            self._history.popleft()
        then, work_then = self._history[0]
        if now - self._began < 2 or self._done.work <= work_then:
            return None
        return (
            max(0.0, self._total.work - self._done.work)
            * (now - then)
            / (self._done.work - work_then)
        )
