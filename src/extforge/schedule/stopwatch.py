"""This module times what a rank does, in bounded memory."""

import resource
import sys
import time
from collections import defaultdict
from itertools import chain
from threading import Lock, get_ident

import numpy as np

from extforge.records.run_log import Activity, RunLog

_MOST_BINS = 512
_FIRST_BIN_SECONDS = 0.02


Doing = tuple[Activity, int, int]
"""An activity, with the (s, t) that it is for, or twice −1."""


def peak_bytes() -> int:
    """Return the most memory that this process has had."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak


class Stopwatch:
    """A stopwatch sums a rank's seconds by activity, both over time and by bidegree.

    Each thread has an activity of its own. Over time, they count as shares of the rank's `threads`.
    """

    def __init__(self, threads: int = 1) -> None:
        self.bytes_sent, self._threads = 0, threads
        self._began_at, self._began = time.time(), time.monotonic()
        self._current: dict[int, tuple[Doing, float]] = {get_ident(): ((Activity.START, -1, -1), 0)}
        self._bin_seconds, self._lock = _FIRST_BIN_SECONDS, Lock()
        self._bins = [[0.0] * len(Activity) for _ in range(_MOST_BINS)]
        self._tasks: dict[Doing, float] = defaultdict(float)

    def switch(self, activity: Activity, s: int = -1, t: int = -1) -> Doing:
        """Begin an activity on this thread, for (s, t) if given, and return the one that ends."""
        now, thread = time.monotonic() - self._began, get_ident()
        before, since = self._current.get(thread, ((Activity.WAIT, -1, -1), now))
        self._current[thread] = (activity, s, t), now
        if before[0] is not Activity.WAIT:
            with self._lock:
                if before[1] >= 0:
                    self._tasks[before] += now - since
                self._spread(before[0], since, now)
        return before

    def _spread(self, activity: Activity, start: float, end: float) -> None:
        while end >= _MOST_BINS * self._bin_seconds:
            halved = np.reshape(self._bins, (-1, 2, len(Activity))).sum(axis=1)
            self._bins = np.concatenate([halved, 0 * halved]).tolist()
            self._bin_seconds *= 2
        number, last = int(start / self._bin_seconds), int(end / self._bin_seconds)
        while number < last:
            boundary = (number + 1) * self._bin_seconds
            self._bins[number][activity] += boundary - start
            start, number = boundary, number + 1
        self._bins[last][activity] += end - start

    def log(self, bytes_saved: int) -> RunLog:
        """Return what has been timed so far. Whatever is not counted was waiting."""
        self.switch(*self.switch(Activity.ROUTE))
        seconds = time.monotonic() - self._began
        with self._lock:
            self._spread(Activity.WAIT, seconds, seconds)
            starts = np.arange(0, seconds, self._bin_seconds)
            bins, timed = (
                np.array(self._bins[: len(starts)]) / self._threads,
                [*self._tasks.items()],
            )
        widths, busy = np.minimum(self._bin_seconds, seconds - starts), bins.sum(axis=1)
        bins *= (widths / np.maximum(busy, widths))[:, np.newaxis]
        bins[:, Activity.WAIT] = np.maximum(0, widths - busy)
        rows = ((s, t, activity, spent) for (activity, s, t), spent in timed)
        tasks = np.fromiter(chain.from_iterable(rows), np.float32)
        return RunLog(
            self._began_at, seconds, self._bin_seconds, peak_bytes(), self.bytes_sent, bytes_saved,
            bins.astype(np.float32), tasks.reshape(-1, 4),
        )  # fmt: skip
