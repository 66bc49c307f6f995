"""Keeping a rank under its memory cap."""

import ctypes
from collections.abc import Callable
from typing import NoReturn

import psutil

from extforge.errors import ExtforgeError
from extforge.formats.tables import size_text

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
        give_up: Callable[[ExtforgeError], NoReturn],
    ) -> None:
        self._limit = limit or 0
        self._evictors, self._give_up, self._process = evictors, give_up, psutil.Process()

    def _wanted(self, needed: int) -> int:
        return int(self._process.memory_info().rss) + needed + _HEADROOM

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
            self._give_up(
                ExtforgeError(
                    f"the job does not fit in {size_text(self._limit)} a rank: with {what}, a rank "
                    f"needs {size_text(self._wanted(needed))}. What was computed is kept; go on "
                    "with more memory for each rank"
                )
            )
