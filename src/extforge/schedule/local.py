"""This module runs tasks that a rank does alone: they send nothing, and write to no store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from extforge.schedule.loop import Cancelled, Scheduler
from extforge.schedule.meter import ProgressMeter
from extforge.schedule.tasks import TaskGraph


class _NoLink:
    """This link leads to no other rank. Its `check` raises to end the work."""

    rank, size, stopping = 0, 1, False

    def __init__(self, pause: Callable[[], None]) -> None:
        self._pause = pause

    def check(self) -> None:
        self._pause()

    def request_stop(self) -> None:
        """Do nothing: `Cancelled` ends this rank's work, and no other rank waits for it."""

    def send(self, rank: int, content: Any, size: int = 0) -> None:
        raise TypeError(f"a local task sent {content!r}")

    def receive(self, timeout: float) -> list[Any]:
        return []


class LocalStage:
    """This stage expects no message, and is done when it has no task left."""

    def __init__(self, graph: TaskGraph) -> None:
        self._graph = graph

    @property
    def done(self) -> bool:
        """This is true once every task has begun."""
        return self._graph.is_empty

    def receive(self, message: object) -> None:
        """Refuse a message."""
        raise TypeError(f"no message is expected, but {message!r} came")


@contextmanager
def local_tasks(threads: int | None, pause: Callable[[], None]) -> Iterator[Scheduler]:
    """Give a scheduler to add tasks to, and run them all when the block ends.

    `pause` is called often on this thread, and may raise. So does a task that gives up.
    """
    link = _NoLink(pause)
    scheduler = Scheduler(link, ProgressMeter(link.rank, link.send, None), threads or 1)
    try:
        yield scheduler
        scheduler.run(LocalStage(scheduler.graph))
    except Cancelled:
        assert scheduler.reason is not None
        raise scheduler.reason from None
