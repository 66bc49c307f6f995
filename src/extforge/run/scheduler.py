"""One rank's loop: take in messages, then run the most urgent task that is ready.

There is no master. A stage places its work on ranks by a fixed rule, and its parts tell each other
what they have found.
"""

import heapq
import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from extforge.run.progress import Advance, Meter
from extforge.service.service import Service

_WAIT_SECONDS = 0.1


class Stage(Protocol):
    @property
    def done(self) -> bool:
        """Whether nobody will ask anything more of this rank."""

    def receive(self, message: Any) -> None: ...


class _Abandoned(Exception):
    pass


class Scheduler:
    def __init__(self, service: Service, meter: Meter) -> None:
        self.service, self.meter = service, meter
        self._ready: list[tuple[float, int, Callable[[], None]]] = []
        self._arrivals = itertools.count()
        self._inbox: deque[Any] = deque()

    def post(self, priority: float, task: Callable[[], None]) -> None:
        """The lowest priority runs first."""
        heapq.heappush(self._ready, (priority, next(self._arrivals), task))

    def pause(self) -> None:
        """A long task calls this between its slices. It does not return if the run is ending."""
        self.service.check()
        if self.service.stopping:
            raise _Abandoned
        if self.meter.is_due:
            self._collect(0)
            self.meter.tick()

    def _collect(self, timeout: float) -> None:
        for message in self.service.receive(timeout):
            if isinstance(message, Advance):
                self.meter.add(message)
            else:
                self._inbox.append(message)

    def after_root(self, work: Callable[[], None]) -> None:
        """Let rank 0 do something before the others go on."""
        if self.service.rank == 0:
            work()
            for rank in range(self.service.size):
                self.service.send(rank, None)
        while None not in self._inbox:
            self.pause()
            self._collect(_WAIT_SECONDS)
        self._inbox.remove(None)

    def run(self, begin: Callable[[], Stage]) -> None:
        """Run a stage until this rank's part is done, or a stop is requested."""
        try:
            stage = begin()
            self.meter.start()
            while True:
                self.pause()
                self._collect(0)
                if self._inbox:
                    while self._inbox:
                        stage.receive(self._inbox.popleft())
                elif self._ready:
                    heapq.heappop(self._ready)[2]()
                elif stage.done:
                    return
                else:
                    self._collect(_WAIT_SECONDS)
        except _Abandoned:
            return
