"""Keeping a rank under its memory cap."""

import ctypes
from collections.abc import Callable
from typing import TypeVar

import psutil

from extforge.errors import ExtforgeError
from extforge.formats.tables import size_text
from extforge.run.scheduler import Scheduler

Result = TypeVar("Result")

_UNANNOUNCED_BYTES = 1 << 23
_BRIEF_BYTES = 1 << 25
"""A kernel that takes less memory than this ends within about a second."""
_CACHE_SHARES = 12
_HEADROOM = 24_000_000
"""For what is not announced: messages, shards being merged, and brief tasks."""


def _return_freed_memory() -> None:
    """glibc keeps freed blocks for itself, and they would count against the cap."""
    getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)(0)


class MemoryCap:
    """`evictors` lists, cheapest first, functions that each drop a cache."""

    def __init__(
        self,
        limit: int | None,
        evictors: Callable[[], list[Callable[[], None]]],
        scheduler: Scheduler,
    ) -> None:
        self._limit = limit or 0
        self._evictors, self._scheduler, self._process = evictors, scheduler, psutil.Process()

    def _wanted(self, needed: int) -> int:
        return int(self._process.memory_info().rss) + needed + _HEADROOM

    def share(self, wanted: int) -> int:
        """How much a cache may take that grows unannounced."""
        return min(wanted, self._limit // _CACHE_SHARES or wanted)

    def make_room(self, needed: int) -> bool:
        """Whether this many more bytes fit, once as much as is necessary has been evicted."""
        if not self._limit or self._wanted(needed) <= self._limit:
            return True
        for evict in [lambda: None, *self._evictors()]:
            evict()
            _return_freed_memory()
            if self._wanted(needed) <= self._limit:
                return True
        return False

    def require(self, needed: int, what: str) -> None:
        if not self.make_room(needed):
            self._scheduler.give_up(
                ExtforgeError(
                    f"the job does not fit in {size_text(self._limit)} a rank: with {what}, a rank "
                    f"needs {size_text(self._wanted(needed))}. What was computed is kept; go on "
                    "with more memory for each rank"
                )
            )

    def announce(self, needed: int, what: str, place: tuple[int, int]) -> None:
        """As `require`, for work at (n, s), unless it is too small to matter."""
        if needed > _UNANNOUNCED_BYTES:
            self.require(needed, f"the {what} at (n, s) = {place}")

    def run(
        self, needed: int, what: str, place: tuple[int, int], work: Callable[[], Result]
    ) -> Result:
        """Run a kernel that takes this much memory, which also tells how long it may take."""
        self.announce(needed, what, place)
        return self._scheduler.interruptible(work) if needed > _BRIEF_BYTES else work()
