"""This module reports progress and notices stops, for work outside the scheduler."""

import time
from collections.abc import Callable

from extforge.compute.memory import MemoryCap
from extforge.errors import Stopped
from extforge.progress import Progress, ProgressCallback
from extforge.stopping import StopRequest

_REPORT_SECONDS = 0.25
_SECONDS_BEFORE_A_FORECAST = 2


class ProgressReporter:
    """A reporter tells a callback how far a call is, and stops the call when it must.

    `loss` says what a stop means. Only rank 0 should be given a `report`.
    """

    def __init__(
        self,
        stop: StopRequest,
        report: Callable[[Progress], None] | None,
        loss: str,
        memory: int | None = None,
    ) -> None:
        self._stop, self._report, self._loss = stop, report, loss
        self.memory, self._cap = memory, MemoryCap(memory)
        self._began = self._next_report = time.monotonic()

    def pause(self) -> None:
        """Raise if a stop was asked for, or if the rank has passed `memory` bytes."""
        if self._stop.made:
            raise Stopped(f"stopped; {self._loss}")
        self._cap.check("the data that it holds")

    def phase(self, start: float = 0.0, end: float = 1.0) -> ProgressCallback:
        """Return a callback for the part of the work between these fractions."""

        def advance(done: int, total: int, share: float | None = None, /) -> None:
            self.pause()
            if self._report is not None and (now := time.monotonic()) >= self._next_report:
                self._next_report, spent = now + _REPORT_SECONDS, now - self._began
                done = min(done, total)
                share = done / max(total, 1) if share is None else share
                fraction = start + (end - start) * share
                is_known = fraction > 0 and spent > _SECONDS_BEFORE_A_FORECAST
                left = spent * (1 - fraction) / fraction if is_known else None
                self._report(Progress(done, total, fraction, left))

        return advance
