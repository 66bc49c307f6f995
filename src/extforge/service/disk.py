"""A rank writes its files on one thread, so that neither computing nor routing waits for a disk."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from extforge.store.files import Files


class Disk:
    """A disk runs jobs in order on its thread. After one has failed, it skips the rest."""

    def __init__(self, files: Files, on_done: Callable[[], None]) -> None:
        self.files = files
        self.error: Exception | None = None
        self._on_done = on_done
        self._thread = ThreadPoolExecutor(1, "extforge-disk")
        self._room = threading.Condition()
        self._queued_bytes = 0

    def submit(self, job: Callable[[], Any]) -> Future[None]:
        """Queue a job. Its exception goes to `error`, not to the future."""
        future = self._thread.submit(self._run, job)
        future.add_done_callback(lambda _: self._on_done())
        return future

    def _run(self, job: Callable[[], Any]) -> None:
        try:
            if self.error is None:
                job()
        except Exception as error:
            self.error = error

    def submit_bulk(self, job: Callable[[], Any], size: int, limit: int) -> None:
        """Queue a job that holds `size` bytes, once fewer than `limit` bytes are queued."""
        with self._room:
            self._room.wait_for(lambda: self._queued_bytes < limit)
            self._queued_bytes += size
        self.submit(job).add_done_callback(lambda _: self._free(size))

    def _free(self, size: int) -> None:
        with self._room:
            self._queued_bytes -= size
            self._room.notify_all()

    def close(self) -> None:
        """Wait for the queued jobs, and end the thread."""
        self._thread.shutdown()
