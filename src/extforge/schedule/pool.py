"""This module has the threads on which a rank runs its long tasks."""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol

from extforge.schedule.tasks import Task


class TaskResult(NamedTuple):
    """A task that has ended gave a value, or raised an error."""

    task: Task
    value: Any
    error: Exception | None = None


class Pool(Protocol):
    """A pool runs up to `size` tasks at once, on real threads or on a model's."""

    size: int

    def start(self, task: Task) -> None:
        """Begin a task."""

    def results(self, timeout: float) -> list[TaskResult]:
        """Return the tasks that have ended, waiting a while for one."""


class ThreadPool:
    """This pool's threads are daemons, so that a stop need not wait for a kernel to end.

    Each calls `on_idle` when it has finished a task.
    """

    def __init__(self, size: int, on_idle: Callable[[], object]) -> None:
        self.size, self._on_idle = size, on_idle
        self._tasks, self._results = SimpleQueue[Task | None](), SimpleQueue[TaskResult]()
        self._threads = 0

    def start(self, task: Task) -> None:
        """Begin a task, on a new thread while there are fewer than `size`."""
        self._tasks.put(task)
        if self._threads < self.size:
            self._threads += 1
            threading.Thread(target=self._serve, name="extforge-task", daemon=True).start()

    def _serve(self) -> None:
        while task := self._tasks.get():
            try:
                result = TaskResult(task, task.run())
            except Exception as error:
                result = TaskResult(task, None, error)
            self._on_idle()
            self._results.put(result)
            # A waiting thread must not keep a matrix alive.
            del task, result

    def results(self, timeout: float) -> list[TaskResult]:
        """Return the tasks that have ended, waiting a while for one."""
        found = []
        with suppress(Empty):
            found.append(self._results.get(timeout > 0, timeout))
            while True:
                found.append(self._results.get_nowait())
        return found

    def close(self) -> None:
        """Let each thread end after its present task."""
        for _ in range(self._threads):
            self._tasks.put(None)
