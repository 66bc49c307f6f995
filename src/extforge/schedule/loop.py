"""This module has one rank's loop: take in messages, then run the most urgent ready task.

There is no master. A stage's work is placed on the ranks beforehand, and its parts tell each other
what they have found.
"""

import heapq
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, Protocol, TypeVar

from extforge.errors import ExtforgeError
from extforge.records.run_log import Activity
from extforge.schedule.meter import ProgressMeter, WorkDone
from extforge.schedule.pool import Pool, TaskResult, ThreadPool
from extforge.schedule.stopwatch import Stopwatch
from extforge.schedule.tasks import Task, TaskGraph

Result = TypeVar("Result")

_WAIT_SECONDS = 0.05
_POLL_SECONDS = 0.002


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
    """The scheduler runs one rank's tasks, and calls `upkeep` a few times a second.

    Its own thread, the loop's, alone sends and saves. It runs the short tasks, and with one thread
    the long ones too. At most `threads` tasks run at once.
    """

    def __init__(
        self,
        link: Link,
        meter: ProgressMeter,
        threads: int = 1,
        upkeep: Callable[[], None] = lambda: None,
    ) -> None:
        self.link, self.meter, self._upkeep = link, meter, upkeep
        self.graph, self.watch = TaskGraph(threads > 1), Stopwatch(threads)
        self._threads = ThreadPool(threads, partial(self.watch.switch, Activity.WAIT))
        self.pool: Pool = self._threads
        self.reason: ExtforgeError | None = None
        """Why this rank gave up, if it did."""
        self.check_memory: Callable[[], None] = lambda: None
        """The stage's `MemoryCap` sets it."""
        self._inbox: deque[Any] = deque()
        self._results: deque[TaskResult] = deque()
        self._loop_thread, self._running, self._has_ended = threading.get_ident(), 0, False

    @property
    def _is_loop(self) -> bool:
        return threading.get_ident() == self._loop_thread

    @property
    def idle_threads(self) -> int:
        """This many threads would have nothing to do if no more tasks came."""
        return self.pool.size - self._running - len(self.graph.long) - bool(self.graph.short)

    def post(self, priority: float, task: Callable[[], None]) -> None:
        """Add a short task that has no inputs."""
        self.graph.add(Task(priority, task))

    def send(self, rank: int, message: Any, size: int = 0) -> None:
        """Send a message to a rank's stage, and count its bytes."""
        self.watch.bytes_sent += size * (rank != self.link.rank)
        self.link.send(rank, message, size)

    def pause(self) -> None:
        """Raise if the run is ending. A long task calls this between its steps, on any thread."""
        if self._is_loop:
            self.link.check()
        if self._has_ended or self.link.stopping:
            raise Cancelled
        if self._is_loop:
            self.check_memory()
            if self.meter.is_due:
                self._collect(0)
                self.meter.tick()
                self._upkeep()

    def give_up(self, reason: ExtforgeError) -> NoReturn:
        """End the run on every rank. Unlike an exception, this keeps what has been computed."""
        self.reason = self.reason or reason
        if self._is_loop:
            self.link.request_stop()
        raise Cancelled

    def interruptible(self, work: Callable[[], Result]) -> Result:
        """Run a long, pure computation so that a stop does not wait for it.

        A kernel cannot be interrupted, so it runs on a thread that can be left behind.
        """
        if not self._is_loop:
            return work()
        aside = ThreadPool(1, lambda: None)
        aside.start(Task(0, work))
        aside.close()
        while not (results := aside.results(_WAIT_SECONDS)):
            self.pause()
        value: Result = self._value(results[0])
        return value

    def _value(self, result: TaskResult) -> Any:
        if isinstance(result.error, Cancelled) and self.reason:
            self.give_up(self.reason)
        if result.error is not None:
            raise result.error
        return result.value

    def _collect(self, timeout: float) -> None:
        if self._running:
            # Only one of the two can be waited on, and other ranks have to be polled in any case.
            longest = timeout if self.link.size == 1 else min(timeout, _POLL_SECONDS)
            self._results += self.pool.results(longest)
        for message in self.link.receive(0 if self._running else timeout):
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
        """Take in results or messages, or else start a task. Return False if there is none."""
        self.watch.switch(Activity.ROUTE)
        self._collect(0)
        graph, free = self.graph, self.pool.size - self._running
        if self._results:
            result, self._running = self._results.popleft(), self._running - 1
            self._finish(result.task, self._value(result))
        elif self._inbox:
            while self._inbox:
                stage.receive(self._inbox.popleft())
        elif graph.long and free > bool(graph.short):
            self._running += 1
            self.pool.start(heapq.heappop(graph.long)[2])
        elif (graph.short or graph.spare) and free:
            task = heapq.heappop(graph.short or graph.spare)[2]
            self._finish(task, task.run())
        else:
            return False
        return True

    def _finish(self, task: Task, value: Any) -> None:
        if task.then is not None:
            self.watch.switch(Activity.ROUTE)
            task.then(value)

    def run(self, stage: Stage) -> None:
        """Run tasks until this rank's part is done. A stop raises Cancelled."""
        self.meter.start()
        try:
            while True:
                self.pause()
                if not self.step(stage):
                    if stage.done and not self._running:
                        return
                    if self.link.size == 1 and not self._running:
                        raise RuntimeError("the work is unfinished, but no task can ever be ready")
                    self.watch.switch(Activity.WAIT)
                    self._collect(_WAIT_SECONDS)
        except BaseException:
            self._has_ended = True
            raise
        finally:
            self._threads.close()
