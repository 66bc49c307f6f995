"""This module has the graph of one rank's tasks, each of which names its inputs.

An input is a name and a level, such as "the generators of filtration 5, through degree 80". A
name's level only rises, when a task of this rank ends or a message comes from another. Tasks are
added as results arrive, since the results decide what there is to do.
"""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple


class Input(NamedTuple):
    """An input is there once its name has reached this level. A single result has level 0."""

    name: Hashable
    level: float = 0


class Task(NamedTuple):
    """A task runs once all its inputs are there. Of those, the lowest priority runs first."""

    priority: float
    run: Callable[[], Any]
    inputs: Sequence[Input] = ()
    then: Callable[[Any], None] | None = None
    """This takes the result of `run`, always on the thread of the rank's loop."""
    is_long: bool = False
    """A long task may run on any thread, so it must not write to the store or send anything."""
    is_spare: bool = False
    """A spare task is short, and runs only when a thread would otherwise be idle."""


class TaskGraph:
    """The graph holds the tasks that wait for inputs, and queues of those that are ready.

    Long tasks get a queue of their own only if there are threads for them.
    """

    def __init__(self, has_threads: bool) -> None:
        self._levels: dict[Hashable, float] = {}
        self._waiting: dict[Hashable, list[tuple[float, int, Task]]] = defaultdict(list)
        self._order = itertools.count()
        self.short: list[tuple[float, int, Task]] = []
        self.long: list[tuple[float, int, Task]] = []
        self.spare: list[tuple[float, int, Task]] = []
        self._has_threads = has_threads

    def level(self, name: Hashable) -> float:
        """Return the level that a name has reached."""
        return self._levels.get(name, -math.inf)

    def add(self, task: Task) -> None:
        """Queue a task, or let it wait for its first missing input."""
        for name, level in task.inputs:
            if self.level(name) < level:
                heapq.heappush(self._waiting[name], (level, next(self._order), task))
                return
        queue = self.long if task.is_long and self._has_threads else self.short
        heapq.heappush(
            self.spare if task.is_spare else queue, (task.priority, next(self._order), task)
        )

    def reach(self, name: Hashable, level: float = 0) -> None:
        """Raise a name's level, and go on with the tasks that waited for it."""
        self._levels[name] = level = max(level, self.level(name))
        waiting = self._waiting.pop(name, [])
        while waiting and waiting[0][0] <= level:
            self.add(heapq.heappop(waiting)[2])
        if waiting:
            self._waiting[name] = waiting

    def forget(self, name: Hashable) -> None:
        """Drop a name that no task will ask for again."""
        self._levels.pop(name, None)

    @property
    def is_empty(self) -> bool:
        """This is true when no task is waiting or ready."""
        return not (self._waiting or self.short or self.long)
