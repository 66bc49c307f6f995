"""This module hashes on a second thread, while the first one reads or writes."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

_LEAST_BYTES = 1 << 22
"""For a smaller object, a thread costs more than it saves."""
_MOST_WAITING = 8


class BackgroundHasher:
    """A background hasher runs the jobs for an object of `size` bytes, and awaits them on exit."""

    def __init__(self, size: int) -> None:
        self._pool = ThreadPoolExecutor(1) if size >= _LEAST_BYTES else None
        self._jobs: deque[Future[None]] = deque()

    def submit(self, work: Callable[[], None]) -> None:
        """Run `work` after the jobs that were submitted before it."""
        if self._pool is None:
            work()
            return
        self._jobs.append(self._pool.submit(work))
        if len(self._jobs) > _MOST_WAITING:
            self._jobs.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()
        for job in self._jobs if kind is None else ():
            job.result()
