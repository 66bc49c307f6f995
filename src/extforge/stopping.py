"""Turning signals into a request to stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


class StopRequest:
    """A plain flag, because a signal handler must take no lock."""

    made = False

    def make(self, *_: object) -> None:
        self.made = True


@contextmanager
def stop_on_signals() -> Iterator[StopRequest]:
    """Signals reach only the main thread, so on any other the request is never made."""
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
