"""This program runs the HDF5 library on files, with one forked process for each.

Its standard input is a socket, on which it is sent one end of a new connection for each file.
"""

import os
import resource
import signal
import socket
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil

from extforge.usqcd.contents import Contents
from extforge.usqcd.kinds import Refusal
from extforge.usqcd.library import refusing

_LEAST_MEMORY = 1 << 28
_MEMORY_FOR_EACH_BYTE = 4
_LEAST_SECONDS = 3.0
_BYTES_A_SECOND = 1e7


def _lower_limit(name: int, limit: int) -> None:
    # It fails where a lower limit is already set.
    with suppress(ValueError, OSError):
        resource.setrlimit(name, (limit, limit))


def _answer(connection: Connection) -> None:
    path, size, options = connection.recv()
    memory = psutil.Process().memory_info().vms + _LEAST_MEMORY + _MEMORY_FOR_EACH_BYTE * size
    _lower_limit(resource.RLIMIT_AS, memory)
    _lower_limit(resource.RLIMIT_CORE, 0)
    contents = None
    while True:
        method, arguments = connection.recv()
        # It counts processor time, so a slow disk is no cause, and its signal ends the process.
        signal.setitimer(signal.ITIMER_PROF, _LEAST_SECONDS + size / _BYTES_A_SECOND)
        try:
            with refusing():
                contents = contents or Contents(path, options)
                outcome = getattr(contents, method)(*arguments)
        except Refusal as refusal:
            outcome = refusal
        except MemoryError:
            outcome = Refusal("it asks for far more memory than the file's size accounts for")
        connection.send(outcome)


def main() -> None:
    """Fork a process for each connection that arrives, until the standard input closes."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                _answer(Connection(descriptors[0]))
            finally:
                os._exit(0)
        os.close(descriptors[0])


if __name__ == "__main__":
    main()
