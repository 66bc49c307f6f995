"""This module turns signals and time limits into a request to stop."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


_LONGEST_MARGIN = 120.0


class StopRequest:
    """A stop request is a flag that a long call polls, so that it can end at a checkpoint.

    It has plain attributes, because a signal handler must take no lock.
    """

    def __init__(self) -> None:
        self._signalled = False
        self._deadline = math.inf

    @property
    def made(self) -> bool:
        """Tell whether a signal has come, or the deadline has passed."""
        return self._signalled or time.monotonic() >= self._deadline

    def make(self, *_: object) -> None:
        """Make the request now. This serves as a signal handler."""
        self._signalled = True

    def before(self, seconds: float) -> None:
        """Make the request early enough for a checkpoint to close within this time."""
        margin = min(_LONGEST_MARGIN, 1 + seconds / 10)
        self._deadline = min(self._deadline, time.monotonic() + seconds - margin)


@contextmanager
def stop_on_signals() -> Iterator[StopRequest]:
    """Yield a request that SIGINT, SIGTERM or SIGUSR1 makes while the block runs.

    Signals reach only the main thread, so on any other they do not make it.
    """
    # Inside another such block, a signal that has already come must not be lost.
    outer = getattr(signal.getsignal(STOP_SIGNALS[0]), "__self__", None)
    request = outer if isinstance(outer, StopRequest) else StopRequest()
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request.make) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
