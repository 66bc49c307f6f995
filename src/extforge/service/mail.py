"""This module carries the service's messages between ranks, in order and in bundles."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from extforge.mpi.world import World

_BUNDLE_BYTES = 1 << 24
_GOODBYE = None

WaitUntil = Callable[[Callable[[], bool]], None]
"""This exchanges the mail until a condition holds."""


class Mail:
    """Any thread may post to a rank's mail, and any that holds `lock` may exchange it."""

    def __init__(self, world: World) -> None:
        self._rank = world.rank
        self.lock = threading.Lock()
        """This is held around every call of MPI."""
        self._peers: set[int] = set()
        self._is_closed = False
        # A communicator of our own keeps the program's messages and ours apart.
        self._comm = None if world.comm is None else world.comm.Dup()
        self._outbox: deque[tuple[int, Any, int]] = deque()
        self._sending: list[Any] = []

    def post(self, rank: int, message: Any, size: int = 0) -> None:
        """Queue a message of `size` bytes. Those to one rank arrive in the order of these calls."""
        self._outbox.append((rank, message, size))

    @property
    def busy(self) -> bool:
        """Return whether any message has yet to leave this rank."""
        return bool(self._outbox or self._sending)

    def exchange(self) -> list[Any]:
        """Send what was posted, and return what has arrived."""
        arrived: list[Any] = []
        bundles: dict[int, list[Any]] = {self._rank: arrived}
        bulk = 0
        for _ in range(len(self._outbox)):
            rank, message, size = self._outbox.popleft()
            self._is_closed |= message is _GOODBYE
            if not self._is_closed:
                bundles.setdefault(rank, []).append(message)
            bulk += size
            if bulk > _BUNDLE_BYTES:
                break
        if self._comm is not None:
            self._sending = [request for request in self._sending if not request.Test()]
            for rank, bundle in bundles.items():
                if rank != self._rank:
                    self._peers.add(rank)
                    self._sending.append(self._comm.isend(bundle, rank))
            # MPICH's probe looks first and makes progress after, so one miss proves nothing.
            while (waiting := self._comm.improbe() or self._comm.improbe()) is not None:
                arrived += waiting.recv()
        return arrived

    def any_rank(self, flag: bool, wait_until: WaitUntil) -> bool:
        """Meet every rank in a non-blocking barrier, and return whether any raised its flag."""
        if self._comm is None:
            return flag
        from mpi4py import MPI

        own, agreed = bytearray([flag]), bytearray(1)
        with self.lock:
            request = self._comm.Iallreduce([own, MPI.UINT8_T], [agreed, MPI.UINT8_T], MPI.MAX)
        wait_until(request.Test)
        return bool(agreed[0])

    def close(self, wait_until: WaitUntil) -> None:
        """Wait, collectively, until no message is under way. Those posted later are dropped."""
        self.post(self._rank, _GOODBYE)
        wait_until(lambda: self._is_closed)
        if (comm := self._comm) is None:
            return
        with self.lock:
            # A synchronous send ends only when it is received, and so after all that went before.
            self._sending += [comm.issend([], rank) for rank in self._peers]
        wait_until(lambda: not self._sending)
        with self.lock:
            barrier = comm.Ibarrier()
        wait_until(barrier.Test)
        with self.lock:
            comm.Free()
            self._comm = None
