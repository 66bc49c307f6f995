"""This module turns an epoch, which is all ranks' writes between two commits, into a checkpoint.

Any rank may end an epoch, by sending a marker to every rank. A rank ends it at the first marker
that it sees, before it delivers anything that came behind (Chandy and Lamport's snapshot). So a
checkpoint that holds a result also holds the results that it was computed from.
"""

import threading
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from extforge.errors import ExtforgeError
from extforge.mpi.world import World
from extforge.service.disk import Disk
from extforge.service.mail import Mail
from extforge.service.messages import EpochReport, Leaving, Marker, ProgramMessage, StreamBegun
from extforge.service.owner import Owner, Write
from extforge.service.ownership import METADATA_OWNER
from extforge.stopping import StopRequest
from extforge.store.checkpoint import Changes, commit
from extforge.store.snapshot import Snapshot

_IDLE_PAUSE = 0.05
_LONE_PAUSE = 0.1


class Epochs:
    """This is a rank's part in the protocol, which it runs on a thread of its own.

    `lock` guards the public attributes, and is notified when they change.
    """

    def __init__(
        self, world: World, snapshot: Snapshot, owner: Owner, interval: float, stop: StopRequest
    ) -> None:
        self.lock = threading.Condition()
        self.snapshot = snapshot
        self.current = snapshot.checkpoint.number + 1
        """A write made now belongs to this epoch."""
        self.wanted = 0
        """The program waits for no commit later than this epoch's."""
        self.failure: ExtforgeError | None = None
        self.own_failure: ExtforgeError | None = None
        self.leaving = self.stop_requested = self.stopped = self.ended = False
        self.inbox: deque[Any] = deque()
        self.wake = threading.Event()
        self.mail, self.disk = Mail(world), Disk(snapshot.files, self.wake.set)

        self._world, self._owner, self._interval, self._stop = world, owner, interval, stop
        self._writes: dict[int, list[Write]] = defaultdict(list)
        self._markers: dict[int, list[Marker]] = defaultdict(list)
        self._reports: list[EpochReport] = []
        self._committed: list[EpochReport] = []
        self._left = 0
        self._is_closing = False
        self._thread = threading.Thread(target=self._main, name="extforge-service", daemon=True)
        self._thread.start()

    @property
    def wants_stop(self) -> bool:
        """Return whether this rank was asked to stop, by its program or by a signal."""
        return self.stop_requested or self._stop.made

    def join(self) -> None:
        """Wait until the last epoch has ended on this rank."""
        self._thread.join()

    def _main(self) -> None:
        try:
            self._serve()
        except BaseException as error:
            # The protocol itself is broken, so the other ranks cannot be told in any gentler way.
            traceback.print_exc()
            self._world.abort()
            self.failure = self._world.failure(error)
        with self.lock:
            self.ended = True
            self.lock.notify_all()

    def _serve(self) -> None:
        while self._run_epoch(self.snapshot.checkpoint.number + 1):
            pass
        self._write(lambda: None)
        self.mail.close(self._until)

    def _run_epoch(self, epoch: int) -> bool:
        """Wait for the epoch to end, commit it, and return whether another follows."""
        deadline = time.monotonic() + self._interval
        self._is_closing = False
        self._until(lambda: self._is_due(epoch) or time.monotonic() >= deadline)
        self._is_closing = True
        self._end(epoch)
        self._until(lambda: len(self._markers[epoch]) == self._world.size)
        markers = self._markers.pop(epoch)
        failures = [marker.failure for marker in markers if marker.failure]
        failure = min(failures, key=str) if failures else self._checkpoint(epoch)
        with self.lock:
            self.failure = failure
            self.lock.notify_all()
        return failure is None and not all(marker.leaving for marker in markers)

    def _is_due(self, epoch: int) -> bool:
        return (
            self.current > epoch
            or self.wanted >= epoch
            or self._left == self._world.size
            or self._local_failure() is not None
            or (self.wants_stop and not self.stopped)
        )

    def _disk_failure(self) -> ExtforgeError | None:
        return None if self.disk.error is None else self._world.failure(self.disk.error)

    def _local_failure(self) -> ExtforgeError | None:
        return self.own_failure or self._disk_failure()

    def _end(self, epoch: int) -> None:
        with self.lock:
            if self.current == epoch:
                self.current += 1
                self._tell_all(Marker(epoch, self.wants_stop, self.leaving, self._local_failure()))

    def _checkpoint(self, epoch: int) -> ExtforgeError | None:
        changes = Changes()
        self._write(
            partial(self._owner.write_epoch, self._writes.pop(epoch, []), self.snapshot, changes)
        )
        # The barrier: past it, every rank's records and chunks of this epoch are durable.
        if not self.mail.any_rank(self.disk.error is not None, self._until):
            self._write(partial(self._owner.finish_streams, changes))
        self.mail.post(METADATA_OWNER, EpochReport(changes, self._disk_failure()))
        if self._world.rank == METADATA_OWNER:
            self._tell_all(self._commit())
        self._until(lambda: bool(self._committed))
        report = self._committed.pop()
        if report.failure is None:
            with self.lock:
                self.snapshot = Snapshot(
                    self.disk.files, self.snapshot.checkpoint.after(report.changes)
                )
            self.disk.submit(partial(self._owner.drop_superseded, self.snapshot))
        return report.failure

    def _commit(self) -> EpochReport:
        self._until(lambda: len(self._reports) == self._world.size)
        changes, reports, self._reports = Changes(), self._reports, []
        for report in reports:
            if report.failure is not None:
                return EpochReport(changes, report.failure, committed=True)
            changes.update(report.changes)

        def commit_and_delete() -> None:
            commit(self.disk.files, self.snapshot.checkpoint.after(changes))
            for path, entry in changes.streams.items():
                if entry is None:
                    self.disk.files.remove(path)

        if changes != Changes():
            self._write(commit_and_delete)
        return EpochReport(changes, self._disk_failure(), committed=True)

    def _write(self, job: Callable[[], None]) -> None:
        self._until(self.disk.submit(job).done)

    def _tell_all(self, message: Any) -> None:
        for rank in range(self._world.size):
            self.mail.post(rank, message)

    def move_mail(self) -> bool:
        """Send and take messages, and return whether any came. A program may call this too.

        That spares it the service thread's delay, and the service thread most of its waking.
        """
        with self.mail.lock:
            arrived = self.mail.exchange()
            for message in arrived:
                self._take(message)
        return bool(arrived)

    def _until(self, condition: Callable[[], bool]) -> None:
        """Move the mail until the condition holds. The longer it is quiet, the less we look."""
        pause = 0.0
        while True:
            woken = self.wake.is_set()
            self.wake.clear()
            arrived = self.move_mail()
            with self.mail.lock:
                if condition():
                    return
            if self._world.size == 1:
                pause = 0 if self.mail.busy else min(_LONE_PAUSE, self._interval)
            elif self._is_closing or self.leaving or self.mail.busy:
                pause = self._world.longer(0 if arrived or woken else pause)
            else:
                pause = min(_IDLE_PAUSE * min(self._world.crowding, 10), self._interval)
            self.wake.wait(pause)

    def _take(self, message: Any) -> None:
        match message:
            case ProgramMessage():
                self.inbox.append(message.content)
            case Marker(epoch, stop):
                self._markers[epoch].append(message)
                self._end(epoch)
                self.stopped |= stop
                self.wake.set()
            case StreamBegun():
                self.disk.submit(partial(self._owner.begin_stream, message))
            case EpochReport():
                (self._committed if message.committed else self._reports).append(message)
            case Leaving():
                self._left += 1
            case _:
                self._writes[message.epoch].append(message)
