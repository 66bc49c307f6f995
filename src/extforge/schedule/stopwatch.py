"""This module times what a rank does, in bounded memory."""

import resource
import sys
import time
from collections import defaultdict
from itertools import chain

import numpy as np

from extforge.records.run_log import Activity, RunLog

_MOST_BINS = 512
_FIRST_BIN_SECONDS = 0.02


class Stopwatch:
    """A stopwatch sums a rank's seconds by activity, both over time and by bidegree."""

    def __init__(self) -> None:
        self.bytes_sent = 0
        self._began_at, self._began = time.time(), time.monotonic()
        self._since = 0.0
        self._current: tuple[Activity, int, int] = Activity.START, -1, -1
        self._bin_seconds = self._bin_end = _FIRST_BIN_SECONDS
        self._bins = [[0.0] * len(Activity)]
        self._tasks: dict[tuple[Activity, int, int], float] = defaultdict(float)

    def switch(self, activity: Activity, s: int = -1, t: int = -1) -> tuple[Activity, int, int]:
        """Begin an activity, for (s, t) if that is given, and return the one that ends."""
        now, before = time.monotonic() - self._began, self._current
        if before[1] >= 0:
            self._tasks[before] += now - self._since
        while now > self._bin_end:
            self._bins[-1][before[0]] += self._bin_end - self._since
            self._since = self._bin_end
            if len(self._bins) == _MOST_BINS:
                self._halve()
            self._bins.append([0.0] * len(Activity))
            self._bin_end = len(self._bins) * self._bin_seconds
        self._bins[-1][before[0]] += now - self._since
        self._since, self._current = now, (activity, s, t)
        return before

    def _halve(self) -> None:
        pairs = (self._bins[at : at + 2] for at in range(0, len(self._bins), 2))
        self._bins = [[sum(seconds) for seconds in zip(*pair, strict=True)] for pair in pairs]
        self._bin_seconds *= 2

    def log(self, bytes_saved: int) -> RunLog:
        """Return what has been timed so far."""
        self.switch(*self.switch(Activity.ROUTE))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
            1 if sys.platform == "darwin" else 1024
        )
        rows = ((s, t, activity, seconds) for (activity, s, t), seconds in self._tasks.items())
        tasks = np.fromiter(chain.from_iterable(rows), np.float32)
        return RunLog(
            self._began_at, self._since, self._bin_seconds, peak, self.bytes_sent, bytes_saved,
            np.array(self._bins, np.float32), tasks.reshape(-1, 4),
        )  # fmt: skip
