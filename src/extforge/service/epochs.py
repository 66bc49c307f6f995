"""This module turns an epoch, which is all ranks' writes between two commits, into a checkpoint.

Any rank may end an epoch, and the news spreads along a tree of the ranks. The tree then adds up how
many writes went to each rank, so that an owner knows when it has them all (Mattern's counting).
A program's message names its sender's epoch, and the receiver ends any earlier one before it
delivers that. So a checkpoint that holds a result also holds the results it was computed from.
"""

import threading
import time
import traceback
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from extforge.errors import ExtforgeError
from extforge.mpi.world import World
from extforge.service.disk import Disk
from extforge.service.mail import Mail
from extforge.service.messages import (
    EpochEnded,
    EpochReport,
    EpochTally,
    FromChild,
    FromParent,
    Leaving,
    ProgramMessage,
    PutRecords,
    StreamBegun,
)
from extforge.service.owner import Owner, Write
from extforge.service.ownership import METADATA_OWNER
from extforge.service.tree import RankTree
from extforge.stopping import StopRequest
from extforge.store.checkpoint import Changes
from extforge.store.commits import CommitLog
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
        self._tree = RankTree(self.mail, world.rank, world.size, self._until)
        self._log = CommitLog(snapshot.files)
        self._sent: Counter[int] = Counter()
        self._received: Counter[int] = Counter()
        self._tallies: dict[int, EpochTally] = {}
        self._left = 0
        self._is_closing = False
        self._thread = threading.Thread(target=self._main, name="extforge-service", daemon=True)
        self._thread.start()

    @property
    def wants_stop(self) -> bool:
        """Return whether this rank was asked to stop, by its program or by a signal."""
        return self.stop_requested or self._stop.made

    def route(self, rank: int, write: Write | StreamBegun) -> None:
        """Send a write of the current epoch to its owner, and count it. Hold `lock` meanwhile."""
        self._sent[rank] += 1
        size = sum(map(len, write.payloads.values())) if isinstance(write, PutRecords) else 0
        self.mail.post(rank, write, size)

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
        tally = self._tree.reduce(self._tallies.pop(epoch), EpochTally.merged)
        tally = self._tree.broadcast(tally, EpochTally.to)
        self.stopped |= tally.any_stop
        self._until(lambda: self._received[epoch] == tally.sent[self._world.rank])
        del self._received[epoch]
        failure = tally.failure or self._checkpoint(epoch, tally.all_leaving)
        with self.lock:
            self.failure = failure
            self.lock.notify_all()
        return failure is None and not tally.all_leaving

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

    def _end(self, epoch: int, told_by: int | None = None) -> None:
        """End this epoch here, unless that is done, and tell the neighbours that may not know."""
        with self.lock:
            if self.current != epoch:
                return
            tally = EpochTally(self._sent, self.wants_stop, self.leaving, self._local_failure())
            self._tallies[epoch], self._sent = tally, Counter()
            self.current += 1
            for rank in self._tree.neighbours:
                if rank != told_by:
                    self.mail.post(rank, EpochEnded(epoch, self._world.rank))
        self.wake.set()

    def _checkpoint(self, epoch: int, is_last: bool) -> ExtforgeError | None:
        changes = Changes()
        self._write(
            partial(self._owner.write_epoch, self._writes.pop(epoch, []), self.snapshot, changes)
        )
        # The barrier: past it, every rank's records and chunks of this epoch are durable.
        if not self.mail.any_rank(self.disk.error is not None, self._until):
            self._write(partial(self._owner.finish_streams, changes))
        report = self._tree.reduce(EpochReport(changes, self._disk_failure()), EpochReport.merged)
        if self._world.rank == METADATA_OWNER and report.failure is None:
            self._write(partial(self._commit, report.changes, is_last))
            report = EpochReport(report.changes, self._disk_failure())
        report = self._tree.broadcast(report)
        if report.failure is None:
            snapshot = Snapshot(self.disk.files, self.snapshot.checkpoint.after(report.changes))
            with self.lock:
                self.snapshot = snapshot
            self.disk.submit(partial(self._owner.drop_superseded, snapshot))
        return report.failure

    def _commit(self, changes: Changes, is_last: bool) -> None:
        save = self._log.compact if is_last else self._log.append
        save(self.snapshot.checkpoint.after(changes), changes)
        for path, entry in changes.streams.items():
            if entry is None:
                self.disk.files.remove(path)

    def _write(self, job: Callable[[], None]) -> None:
        self._until(self.disk.submit(job).done)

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
            case ProgramMessage(epoch, content):
                if epoch > self.current:
                    self._end(epoch - 1)
                self.inbox.append(content)
            case EpochEnded(epoch, sender):
                self._end(epoch, sender)
            case FromChild() | FromParent():
                self._tree.take(message)
                self.wake.set()
            case Leaving():
                self._left += 1
            case StreamBegun():
                self._received[message.epoch] += 1
                self.disk.submit(partial(self._owner.begin_stream, message))
            case _:
                self._received[message.epoch] += 1
                self._writes[message.epoch].append(message)
