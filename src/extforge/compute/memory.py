"""This module keeps a rank under its memory cap.

Large allocations are announced, so that caches go, or the run stops, before they are made. All
other growth is caught by `MemoryCap.check`, which also sees a peak that has already passed.
"""

import ctypes
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

import psutil

from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.schedule.loop import Scheduler
from extforge.schedule.stopwatch import peak_bytes
from extforge.units import size_text

Result = TypeVar("Result")

_UNANNOUNCED_BYTES = 1 << 23
_BRIEF_BYTES = 1 << 25
"""A kernel that takes less memory than this ends within about a second."""
_CACHE_SHARES = 12
_HEADROOM = 24_000_000
"""For what is not announced: messages, shards being merged, and brief tasks."""
_CHECK_SECONDS = 0.01


def return_freed_memory() -> None:
    """Give freed blocks back to the system. glibc would keep them, and they count as used."""
    getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)(0)


class _Interruption(BaseException):
    """Unwinds watched work. Python can raise only a class in another thread."""


def _interrupt(thread: int) -> None:
    """It is never taken back: after that, Python 3.11 spins for ever under a profiler."""
    exception = ctypes.py_object(_Interruption)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception)


class MemoryCap:
    """A cap is the most memory that a rank may take, with the caches that it can drop to keep to
    it.

    Each of `evictors` lists, cheapest first, functions that drop a cache. The last one added is
    asked first. What does not fit raises ExtforgeError. With a scheduler it ends the run on every
    rank instead, and each of the scheduler's pauses checks the cap.
    """

    def __init__(
        self,
        limit: int | None,
        evictors: Callable[[], list[Callable[[], None]]] = list,
        scheduler: Scheduler | None = None,
    ) -> None:
        self._limit = limit or 0
        self.evictors, self._scheduler, self._process = [evictors], scheduler, psutil.Process()
        # A program that calls us may have been larger before.
        self._allowed_peak = max(self._limit, peak_bytes())
        self._checked = 0.0
        self._turn = threading.Condition()
        self._reserved: dict[int, int] = {}
        """The bytes of each thread's present work, which may not have taken them yet."""
        if scheduler is not None:
            scheduler.check_memory = self.check

    def _wanted(self, needed: int) -> int:
        return int(self._process.memory_info().rss) + needed + _HEADROOM

    def _fits(self, needed: int) -> bool:
        return not self._limit or self._wanted(needed) <= self._limit

    def _refusal(self, wanted: int, what: str) -> ExtforgeError:
        return ExtforgeError(
            f"the job does not fit in {size_text(self._limit)} a rank: with {what}, a rank "
            f"needs {size_text(wanted)}. Any checkpoint is kept; go on "
            "with more memory for each rank"
        )

    def _refuse(self, wanted: int, what: str) -> NoReturn:
        if self._scheduler is None:
            raise self._refusal(wanted, what)
        self._scheduler.give_up(self._refusal(wanted, what))

    def share(self, wanted: int) -> int:
        """Return how much a cache may take that grows unannounced."""
        return min(wanted, self._limit // _CACHE_SHARES or wanted)

    def make_room(self, needed: int) -> bool:
        """Evict as much as is necessary, and tell whether this many more bytes then fit."""
        if self._fits(needed):
            return True
        for evict in [lambda: None, *(e for listed in reversed(self.evictors) for e in listed())]:
            evict()
            return_freed_memory()
            if self._fits(needed):
                return True
        return False

    def require(self, needed: int, what: str) -> None:
        """Make room for this many more bytes, or refuse to go on with `what`."""
        if not self.make_room(needed):
            self._refuse(self._wanted(needed), what)

    def check(self, what: str = "the work in hand") -> None:
        """Notice growth that nobody announced. It is cheap enough for an inner loop."""
        self._check_peak(what)
        if self._limit and time.monotonic() > self._checked + _CHECK_SECONDS:
            self.require(0, what)
            self._checked = time.monotonic()

    def _check_peak(self, what: str) -> None:
        if self._limit and (peak := peak_bytes()) > self._allowed_peak:
            self._refuse(peak + _HEADROOM, what)

    def announce(self, needed: int, what: str, place: Bidegree) -> None:
        """Require room for work at a bidegree, unless it is too small to matter."""
        if needed > _UNANNOUNCED_BYTES:
            self.require(needed, f"the {what} at {place}")

    @contextmanager
    def reserving(self, needed: int, what: str) -> Iterator[None]:
        """Require room for `what` while the block runs, unless it is too small to matter.

        If it does not fit beside the work of other threads, it waits for them. Blocks may nest.
        """
        if needed <= _UNANNOUNCED_BYTES:
            yield
            return
        thread = threading.get_ident()
        with self._turn:
            # A thread that waits has nothing reserved, so no two wait for each other.
            outer = self._reserved.pop(thread, 0)
            try:
                while self._reserved and not self._fits(needed + sum(self._reserved.values())):
                    self._turn.wait()
                self.require(needed, what)
            except BaseException:
                self._turn.notify_all()
                raise
            self._reserved[thread] = outer + needed
        try:
            yield
        finally:
            with self._turn:
                self._reserved.pop(thread, None)
                if outer:
                    self._reserved[thread] = outer
                self._turn.notify_all()

    def run(self, needed: int, what: str, place: Bidegree, work: Callable[[], Result]) -> Result:
        """Run a kernel that takes this much memory, which also tells how long it may take."""
        if needed <= min(_UNANNOUNCED_BYTES, _BRIEF_BYTES):
            return work()
        with self.reserving(needed, f"the {what} at {place}"):
            return self.interruptible(work) if needed > _BRIEF_BYTES else work()

    def interruptible(self, work: Callable[[], Result]) -> Result:
        """Run a long kernel. With a scheduler, neither a stop nor the cap waits for it."""
        return work() if self._scheduler is None else self._scheduler.interruptible(work)

    def watch(
        self, what: str, work: Callable[[], Result], pause: Callable[[], None] = lambda: None
    ) -> Result:
        """Run work that never checks the cap, and break it off once it passes the cap, or `pause`
        raises an ExtforgeError. That can be at any line, so it must not write or communicate."""
        assert self._scheduler is None
        worker, lock, finished = threading.get_ident(), threading.Lock(), threading.Event()
        reasons: list[ExtforgeError] = []

        def look() -> None:
            while not finished.wait(_CHECK_SECONDS):
                try:
                    pause()
                    self._check_peak(what)
                    if self._limit and self._wanted(0) > self._limit:
                        return_freed_memory()
                        if (wanted := self._wanted(0)) > self._limit:
                            raise self._refusal(wanted, what)
                except ExtforgeError as reason:
                    with lock:
                        if not finished.is_set():
                            reasons.append(reason)
                            _interrupt(worker)
                    return

        try:
            try:
                threading.Thread(target=look, name="extforge-memory", daemon=True).start()
                result = work()
            finally:
                with lock:
                    finished.set()
                if reasons:
                    # An interruption that is still on its way arrives here.
                    time.sleep(_CHECK_SECONDS)
        except _Interruption:
            raise reasons[0] from None
        if reasons:
            raise reasons[0]
        self._check_peak(what)
        return result
