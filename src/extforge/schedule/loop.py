"""This module has one rank's loop: take in messages, then run the most urgent ready task.

There is no master. A stage's work is placed on the ranks beforehand, and its parts tell each other
what they have found.
"""

import heapq
import itertools
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NoReturn, Protocol, TypeVar

from extforge.errors import ExtforgeError
from extforge.records.run_log import Activity
from extforge.schedule.meter import ProgressMeter, WorkDone
from extforge.schedule.stopwatch import Stopwatch

Result = TypeVar("Result")

_WAIT_SECONDS = 0.1


class Link(Protocol):
    """A link is what the scheduler needs of the writer service, or of its model."""

    rank: int
    size: int

    @property
    def stopping(self) -> bool:
        """This is true once any rank has asked for a stop."""

    def check(self) -> None:
        """Raise if any rank has failed."""

    def request_stop(self) -> None:
        """Ask every rank to stop."""

    def send(self, rank: int, content: Any, size: int = 0) -> None:
        """Send a message of about `size` bytes. Those to one rank keep their order."""

    def receive(self, timeout: float) -> list[Any]:
        """Return the messages that have come, waiting a while for one."""


class Stage(Protocol):
    """A stage is one rank's part of a piece of collective work."""

    @property
    def done(self) -> bool:
        """This is true once nobody will ask anything more of this rank."""

    def receive(self, message: Any) -> None:
        """Take in a message, and post the work that it allows."""


class Cancelled(Exception):
    """This unwinds a task when the run is ending."""


class Scheduler:
    """The scheduler runs one rank's tasks, and calls `upkeep` a few times a second."""

    def __init__(
        self, link: Link, meter: ProgressMeter, upkeep: Callable[[], None] = lambda: None
    ) -> None:
        self.link, self.meter, self.watch, self._upkeep = link, meter, Stopwatch(), upkeep
        self.reason: ExtforgeError | None = None
        """Why this rank gave up, if it did."""
        self.check_memory: Callable[[], None] = lambda: None
        """The stage's `MemoryCap` sets it."""
        self._ready: list[tuple[float, int, Callable[[], None]]] = []
        self._arrivals = itertools.count()
        self._inbox: deque[Any] = deque()

    def post(self, priority: float, task: Callable[[], None]) -> None:
        """Add a task that is ready. The lowest priority runs first."""
        heapq.heappush(self._ready, (priority, next(self._arrivals), task))

    def send(self, rank: int, message: Any, size: int = 0) -> None:
        """Send a message to a rank's stage, and count its bytes."""
        self.watch.bytes_sent += size * (rank != self.link.rank)
        self.link.send(rank, message, size)

    def pause(self) -> None:
        """Report progress between the slices of a long task, or raise if the run is ending."""
        self.link.check()
        if self.link.stopping:
            raise Cancelled
        self.check_memory()
        if self.meter.is_due:
            self._collect(0)
            self.meter.tick()
            self._upkeep()

    def give_up(self, reason: ExtforgeError) -> NoReturn:
        """End the run on every rank. Unlike an exception, this keeps what has been computed."""
        self.reason = reason
        self.link.request_stop()
        raise Cancelled

    def interruptible(self, work: Callable[[], Result]) -> Result:
        """Run a long, pure computation so that a stop does not wait for it.

        A kernel cannot be interrupted, so it runs on a thread that can be left behind.
        """
        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="extforge-kernel", daemon=True).start()
        while wait([outcome], _WAIT_SECONDS).not_done:
            self.pause()
        return outcome.result()

    def _collect(self, timeout: float) -> None:
        for message in self.link.receive(timeout):
            if isinstance(message, WorkDone):
                self.meter.add(message)
            else:
                self._inbox.append(message)

    def after_root(self, work: Callable[[], None]) -> None:
        """Let rank 0 do something before the others go on."""
        if self.link.rank == 0:
            work()
            for rank in range(self.link.size):
                self.link.send(rank, None)
        while None not in self._inbox:
            self.pause()
            self._collect(_WAIT_SECONDS)
        self._inbox.remove(None)

    def step(self, stage: Stage) -> bool:
        """Take in the messages, or else run one task. Returns False if there was nothing to do."""
        self.watch.switch(Activity.ROUTE)
        self._collect(0)
        if self._inbox:
            while self._inbox:
                stage.receive(self._inbox.popleft())
        elif self._ready:
            heapq.heappop(self._ready)[2]()
        else:
            return False
        return True

    def run(self, stage: Stage) -> None:
        """Run tasks until this rank's part is done. A stop raises Cancelled."""
        self.meter.start()
        while True:
            self.pause()
            if not self.step(stage):
                if stage.done:
                    return
                self.watch.switch(Activity.WAIT)
                self._collect(_WAIT_SECONDS)
