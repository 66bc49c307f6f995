"""This module has another process parse files, as damage can crash or hang the HDF5 library."""

import os
import posixpath
import signal
import socket
import stat
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from extforge.errors import ExtforgeError
from extforge.stopping import STOP_SIGNALS
from extforge.usqcd.entries import GROUP, ObjectInfo
from extforge.usqcd.kinds import Array, Refusal
from extforge.usqcd.options import Hdf5Options

_ENVIRONMENT = {
    "HDF5_PLUGIN_PRELOAD": "::",
    "HDF5_USE_FILE_LOCKING": "FALSE",
    "MPI4PY_RC_INITIALIZE": "false",
    "OPENBLAS_NUM_THREADS": "1",
}
_SERVER = "extforge.usqcd.sandbox_server"


class _Server:
    """The server is the process that runs `sandbox_server`. A program starts at most one."""

    def __init__(self) -> None:
        self.requests, theirs = socket.socketpair()
        search = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        # Terminals and SLURM signal every process of a job. These end when their connections do.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", _SERVER],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | search | _ENVIRONMENT,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        weakref.finalize(self, _end, self.requests, self.process)

    def connect(self) -> Connection:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(True)
            theirs.setblocking(True)
            socket.send_fds(self.requests, [b"."], [theirs.fileno()])
            return Connection(ours.detach())


def _end(requests: socket.socket, process: "subprocess.Popen[bytes]") -> None:
    requests.close()
    # In a fork of the program that started it, the server is no child, and these do nothing.
    process.kill()
    process.wait()


_server = cache(_Server)


class SandboxedFile:
    """A sandboxed file has its `Contents` in another process, and gets a new one after a crash."""

    def __init__(self, path: Path, options: Hdf5Options) -> None:
        self._path, self._options = path.absolute(), options
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise Refusal("it is not a regular file")
            self._file = path.open("rb", buffering=0)
        except OSError as error:
            raise Refusal(f"it cannot be read: {error.strerror}") from error
        self.size = status.st_size
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of `Contents` in the other process, and return its result."""
        with self._lock:
            try:
                if self._connection is None:
                    if _server().process.poll() is not None:
                        _server.cache_clear()
                    self._connection = _server().connect()
                    self._connection.send((str(self._path), self.size, self._options))
                self._connection.send((method, arguments))
                outcome = self._connection.recv()
            except BaseException as error:
                # Also after an interrupt, which would leave an answer for the next method.
                self._disconnect()
                if not isinstance(error, EOFError | OSError):
                    raise
                if _server().process.poll() is not None:
                    message = f"the reader of HDF5 files has ended; try: python -m {_SERVER}"
                    raise ExtforgeError(message) from error
                raise Refusal("it is so damaged that the HDF5 library crashes or loops") from error
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def read_into(self, buffer: Array, offset: int) -> None:
        """Fill a buffer with the file's bytes from an offset on, in this process."""
        try:
            count = os.preadv(self._file.fileno(), [buffer.data], min(offset, self.size))
        except OSError as error:
            raise Refusal(f"offset {offset} cannot be read: {error.strerror}") from error
        if count < buffer.nbytes:
            raise Refusal(f"its data at offset {offset} goes past the end of the file")

    def walk(
        self, explained: Callable[[str], AbstractContextManager[None]]
    ) -> Iterator[tuple[str, ObjectInfo | None]]:
        """Yield each path with its info, or None for a soft or external link. No group repeats."""
        with explained("/"):
            waiting: list[tuple[str, int | None]] = [("/", self.call("root_address"))]
        entered = set[int | None]()
        while waiting:
            path, address = waiting.pop()
            with explained(path):
                entry = None if address is None else self.call("describe", path)
                if entry is None and address is not None:
                    raise Refusal("its group lists it, but it cannot be found")
                if entry is not None and entry.category == GROUP and address not in entered:
                    entered.add(address)
                    for name, child in reversed(self.call("links", path).items()):
                        if name in ("", ".") or "/" in name:
                            raise Refusal(f"it lists {name!r:.60}, which is no name")
                        waiting.append((posixpath.join(path, name), child))
            yield path, entry

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def close(self) -> None:
        """Close the file, which ends its process."""
        self._disconnect()
        self._file.close()
