"""This module has collectives that neither spin nor leave a rank behind on an error."""

import os
import socket
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from extforge.errors import ExtforgeError, RankError, Stopped
from extforge.mpi.launch import launched_comm

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

Result = TypeVar("Result")

_SHORTEST_PAUSE = 0.0001
_LONGEST_PAUSE = 0.004
_LONGEST_CROWDED_PAUSE = 0.1


def describe(error: BaseException) -> str:
    """Return what to tell a user of an error. Only a fault of the program has a traceback."""
    if isinstance(error, ExtforgeError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    where = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    return f"{type(error).__name__}: {error}\n{where}"


class World:
    """A world is the ranks of a job. `comm` is None for a single process."""

    def __init__(self, comm: "Intracomm | None") -> None:
        self.comm = comm if comm is not None and comm.size > 1 else None
        self.rank, self.size = (0, 1) if comm is None else (comm.rank, comm.size)
        self.crowding = 1.0
        """This host has so many ranks for each core, once that is measured."""

    @staticmethod
    def of(comm: "Intracomm | None" = None) -> "World":
        """Return the world of `comm`, by default the launched ranks or else this process alone."""
        return World(launched_comm() if comm is None else comm)

    def measure_crowding(self) -> None:
        """Count, collectively, the ranks for each core: polling costs those that share it."""
        host = socket.gethostname()
        cores = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))(0)
        local = [theirs for name, theirs in self.gather(lambda: (host, cores)) if name == host]
        self.crowding = max(1, len(local) / len(set().union(*local)))

    def longer(self, pause: float) -> float:
        """Return the pause that follows this one for a rank that waited in vain. Begin at 0."""
        least, most = _SHORTEST_PAUSE * self.crowding**2, _LONGEST_PAUSE * self.crowding
        return min(max(1.25 * pause, least), most, _LONGEST_CROWDED_PAUSE)

    def check_threads(self) -> None:
        """Raise unless MPI may be called from a second thread."""
        if self.comm is not None:
            from mpi4py import MPI

            if MPI.Query_thread() < MPI.THREAD_SERIALIZED:
                raise ExtforgeError(
                    "MPI was started without support for threads; "
                    "extforge needs MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE"
                )

    def failure(self, error: BaseException) -> ExtforgeError:
        """Return this rank's error as every rank is to see it."""
        if self.size == 1 and isinstance(error, ExtforgeError):
            return error
        return RankError(f"rank {self.rank} on {socket.gethostname()}: {describe(error)}")

    def abort(self) -> None:
        """End every rank at once. For a single process this does nothing."""
        if self.comm is not None:
            self.comm.Abort(1)

    def barrier(self) -> None:
        """Wait for every rank, asleep: MPI's blocking collectives spin."""
        if self.comm is not None:
            request, pause = self.comm.Ibarrier(), 0.0
            while not request.Test():
                time.sleep(pause := self.longer(pause))

    def gather(self, work: Callable[[], Result]) -> list[Result]:
        """Run `work` on every rank and give each all results. If one raises, all do."""
        if self.comm is None:
            return [work()]
        outcome: tuple[Any, ExtforgeError | None]
        try:
            outcome = work(), None
        except Exception as error:
            shared = isinstance(error, ExtforgeError if self.rank == 0 else Stopped)
            outcome = None, error if shared else self.failure(error)  # type: ignore[assignment]
        self.barrier()
        outcomes = self.comm.allgather(outcome)
        for _, failure in outcomes:
            if failure is not None:
                raise failure
        return [result for result, _ in outcomes]

    def from_root(self, work: Callable[[], Result]) -> Result:
        """Run `work` on rank 0 and give every rank its result, or its error."""
        result: Any = self.gather(work if self.rank == 0 else lambda: None)[0]
        return result  # type: ignore[no-any-return]
