"""This module is the writer service as a program sees it."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from extforge.errors import DamageError, StoreError
from extforge.mpi.world import World
from extforge.service.epochs import Epochs
from extforge.service.messages import (
    GrowArray,
    Leaving,
    ProgramMessage,
    PutRecords,
    StreamBegun,
    StreamDeleted,
    StreamPart,
)
from extforge.service.opening import Opened, bound_to, open_for_writing
from extforge.service.owner import Owner
from extforge.service.ownership import METADATA_OWNER, shard_owner, stream_owner
from extforge.service.writers import CommandWriter, RowWriter, Sink
from extforge.stopping import StopRequest
from extforge.store.codecs import DEFAULT_ZSTD_LEVEL, ZSTD_LEVELS, Buffer, compress, fingerprint
from extforge.store.files import MemoryFiles
from extforge.store.keys import BidegreeKey, GeneratorKey, RecordKey, StreamKey, StreamKind
from extforge.store.shards import MAX_RECORD_BYTES, Shard, locate, locate_stems, shape_for
from extforge.store.snapshot import Snapshot, Stream
from extforge.store.streams import CHUNK_BYTES, StreamLayout, commands_layout, rows_layout
from extforge.store.upkeep import remove_unlisted

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

DEFAULT_INTERVAL = 60.0
DEFAULT_BUFFER_BYTES = 1 << 28
_RECORD_OVERHEAD = 300
_BUNDLING_SECONDS = 0.002
"""A busy program's messages wait this long, to travel together."""


def open_service(
    store: str | os.PathLike[str],
    *,
    comm: "Intracomm | None" = None,
    attributes: Mapping[str, Any] | None = None,
    checkpoint_every: float = DEFAULT_INTERVAL,
    zstd_level: int = DEFAULT_ZSTD_LEVEL,
    buffer_bytes: int = DEFAULT_BUFFER_BYTES,
) -> "Service":
    """Make or reopen a store for writing. Every rank of `comm` calls this, and later `close`.

    Args:
        store: The store's folder, on a file system that all the ranks share.
        comm: The ranks; by default all that were launched, or this process alone.
        attributes: The root attributes. An old store must have the same, except `complex_name`.
        checkpoint_every: The seconds between checkpoints.
        zstd_level: The compression of streams, from 1 to 22.
        buffer_bytes: The most that all the ranks together hold of records not yet committed.

    Raises:
        StoreError: The folder holds something else, has other attributes or is in use by another
            job, or a setting is out of range.
        DamageError: The store's checkpoint is lost.

    Example:
        with open_service("out.zarr") as service:
            service.put(BidegreeKey(BidegreeKind.KERNEL, n=service.rank, s=2), b"payload")
    """
    world, prepare = World.of(comm), bound_to(dict(attributes or {}))
    world.gather(lambda: check_settings(checkpoint_every, zstd_level))
    opened = open_for_writing(world, Path(store), prepare, StopRequest(), lambda _: None)
    return Service(world, opened, checkpoint_every, zstd_level, buffer_bytes)


def check_settings(interval: float, zstd_level: int) -> None:
    """Raise StoreError unless the checkpoint interval and the zstd level are in range."""
    if not interval > 0:
        raise StoreError(f"the checkpoint interval is {interval} seconds, but must be positive")
    if zstd_level not in ZSTD_LEVELS:
        raise StoreError(f"the zstd level is {zstd_level}, but must be from 1 to {ZSTD_LEVELS[-1]}")


def _checked(key: RecordKey, payload: bytes) -> bytes:
    """Return the bytes of any buffer, or raise StoreError if they are too many for a record."""
    if (size := memoryview(payload).nbytes) > MAX_RECORD_BYTES:
        raise StoreError(
            f"{key} has {size} bytes, past the limit of {MAX_RECORD_BYTES}; use a stream"
        )
    return bytes(payload)


class Service:
    """A service, from `open_service`, is one rank's handle on a store. Use it on one thread.

    Only opening and closing are collective. After a failure on any rank, every call on every rank
    raises it, and what was not committed is dropped. `rank` and `size` are the communicator's.
    """

    def __init__(
        self,
        world: World,
        opened: Opened[Any],
        interval: float = DEFAULT_INTERVAL,
        zstd_level: int = DEFAULT_ZSTD_LEVEL,
        buffer_bytes: int = DEFAULT_BUFFER_BYTES,
        stop: StopRequest | None = None,
        repairing: bool = False,
    ) -> None:
        snapshot, self._lease = opened.snapshot, opened.lease
        self.opening, self.bytes_written, self._next_exchange = snapshot, 0, 0.0
        self.rank, self.size = world.rank, world.size
        self._world, self._zstd_level = world, zstd_level
        # Memory is not shared, so there one rank owns everything.
        self._owners = 1 if isinstance(snapshot.files, MemoryFiles) else world.size
        # Every rank may send to one owner, which holds at most two epochs.
        self._allowance = max(1, buffer_bytes // world.size)
        self._uncommitted: dict[int, dict[Shard, dict[int, bytes]]] = defaultdict(dict)
        self._uncommitted_bytes: dict[int, int] = defaultdict(int)
        self._shard_owners: dict[Shard, int] = {}
        self._written_shards: set[Shard] = set()
        self._reached: set[tuple[str, tuple[int, ...]]] = set()
        self._stream_epochs: dict[str, int] = {}
        self._pause = 0.0
        owner = Owner(snapshot.files, zstd_level, repairing)
        self._epochs = Epochs(world, snapshot, owner, interval, stop or StopRequest())

    @property
    def snapshot(self) -> Snapshot:
        """Return the store as of the last checkpoint that this rank has heard of."""
        return self._epochs.snapshot

    def put(self, key: RecordKey, payload: bytes) -> None:
        """Save a record, or with an empty payload delete it. The next checkpoint commits that.

        This waits for a checkpoint if the rank has used its share of `buffer_bytes`. If two ranks
        put one key between the same two checkpoints, either may win.

        Raises:
            TypeError: The key is neither a `BidegreeKey` nor a `GeneratorKey`.
            StoreError: The payload is over 1 GiB, or the key's stem or name is past the limits.
        """
        if not isinstance(key, BidegreeKey | GeneratorKey):
            raise TypeError(f"{key!r} is not the key of a record")
        payload = _checked(key, payload)
        if key.group.is_saved:
            shard, slot = locate(key, self.snapshot.checkpoint.stem_offset)
            self._put(shard, {slot: payload})

    def put_stems(self, key: BidegreeKey, payloads: Sequence[bytes]) -> None:
        """Do as `put` for the key and for those in the stems after it, but faster.

        A checkpoint may come between any two of the records.

        Example:
            service.put_stems(BidegreeKey(BidegreeKind.KERNEL, n=14, s=4), [b"14", b"15", b"16"])
        """
        if not isinstance(key, BidegreeKey):
            raise TypeError(f"{key!r} is not the key of a bidegree's record")
        rest = iter([_checked(key, payload) for payload in payloads])
        if key.group.is_saved and payloads:
            offset = self.snapshot.checkpoint.stem_offset
            for shard, slots in locate_stems(key, len(payloads), offset):
                self._put(shard, dict(zip(slots, rest, strict=False)))

    def _put(self, shard: Shard, payloads: dict[int, bytes]) -> None:
        size, epochs = sum(map(len, payloads.values())), self._epochs
        self._make_room()
        with epochs.lock:
            epoch = epochs.current
            if shard not in self._shard_owners:
                self._shard_owners[shard] = shard_owner(shard, self._owners)
            if size and shard not in self._written_shards:
                self._written_shards.add(shard)
                self._reach(shard.array, shape_for(shard.cell))
            epochs.route(self._shard_owners[shard], PutRecords(epoch, shard, payloads))
        self.bytes_written += size
        self._uncommitted[epoch].setdefault(shard, {}).update(payloads)
        self._uncommitted_bytes[epoch] += size + len(payloads) * _RECORD_OVERHEAD

    def _reach(self, node: str, shape: list[int]) -> None:
        if (node, tuple(shape)) not in self._reached:
            self._reached.add((node, tuple(shape)))
            self._epochs.route(METADATA_OWNER, GrowArray(self._epochs.current, node, shape))

    def _make_room(self) -> None:
        """Apply back pressure. It cannot deadlock: an epoch ends without any program's help."""
        self._forget_committed()
        if sum(self._uncommitted_bytes.values()) >= self._allowance:
            self._await(max(self._uncommitted))

    def _forget_committed(self) -> None:
        self.check()
        committed = self.snapshot.checkpoint.number
        while self._uncommitted and (oldest := next(iter(self._uncommitted))) <= committed:
            del self._uncommitted[oldest], self._uncommitted_bytes[oldest]

    def delete(self, key: RecordKey | StreamKey) -> None:
        """Delete a record or a stream, if it exists. The next checkpoint commits that."""
        if not isinstance(key, StreamKey):
            return self.put(key, b"")
        self.check()
        with self._epochs.lock:
            epoch = self._stream_epochs[key.path] = self._epochs.current
            self._epochs.route(stream_owner(key, self._owners), StreamDeleted(epoch, key.path))
        return None

    def get(self, key: RecordKey) -> bytes | None:
        """Return what this rank last put, or else what the last checkpoint holds, or else None.

        Raises:
            DamageError: The saved record is lost or altered.
        """
        self._forget_committed()
        if not key.group.is_saved:
            return None
        shard, slot = locate(key, self.snapshot.checkpoint.stem_offset)
        for shards in reversed(self._uncommitted.values()):
            if slot in shards.get(shard, ()):
                return shards[shard][slot] or None
        while True:
            snapshot = self.snapshot
            try:
                return snapshot.get(key)
            except DamageError:
                # Its owner may have heard of a later checkpoint before this rank did.
                self.checkpoint()
                if self.snapshot.fingerprint(key) == snapshot.fingerprint(key):
                    raise

    def stream(self, key: StreamKey) -> Stream | None:
        """Return a stream that the last checkpoint holds, or else None."""
        self.check()
        return self.snapshot.stream(key)

    def write_rows(
        self, key: StreamKey, *, source_dim: int, pivots: ArrayLike, parts: int = 1
    ) -> RowWriter:
        """Begin a `res_qi` or `quotient_qi` stream, in place of any that the key has.

        Args:
            key: The stream's key.
            source_dim: The number of entries in a row.
            pivots: For each column of the target, the number of its row, or −1 if it has none.
            parts: The number of ranks that write it, each from the chunk that it gives to `seek`.

        Raises:
            TypeError: The key is that of a `nassau_qi`.
            StoreError: A size is negative, or the stream exists and `parts` is more than 1.

        Example:
            key = StreamKey(StreamKind.RES_QI, n=3, s=1)
            with service.write_rows(key, source_dim=64, pivots=[0, -1, 1]) as writer:
                writer.append(np.array([[5], [6]], np.uint64))
        """
        if key.kind is StreamKind.NASSAU_QI:
            raise TypeError(f"{key.kind} holds commands, not rows")
        columns = np.asarray(pivots, np.int64).reshape(-1)
        prime = self.snapshot.attributes.get("prime", 2)
        layout = rows_layout(source_dim, len(columns), int((columns >= 0).sum()), prime)
        if key.kind is StreamKind.QUOTIENT_QI:
            layout.attributes["subalgebra_profile"] = list(key.profile)
        return RowWriter(key.path, layout, columns, self._begin(key, layout, parts))

    def write_commands(
        self,
        key: StreamKey,
        *,
        target_dim: int,
        zero_mask_dim: int,
        subalgebra_profile: Iterable[int],
        parts: int = 1,
    ) -> CommandWriter:
        """Begin a `nassau_qi` stream, in place of any that the key has.

        Args:
            key: The stream's key.
            target_dim: The number of columns.
            zero_mask_dim: The dimension of the source's part of signature zero.
            subalgebra_profile: The profile of the subalgebra whose signatures the commands name.
            parts: The number of ranks that write it, each from the chunk that it gives to `seek`.

        Raises:
            TypeError: The key is not that of a `nassau_qi`.
            StoreError: A size is negative, or the stream exists and `parts` is more than 1.

        Example:
            key = StreamKey(StreamKind.NASSAU_QI, n=3, s=1)
            with service.write_commands(
                key, target_dim=2, zero_mask_dim=1, subalgebra_profile=[1]
            ) as writer:
                writer.append(Pivot(0, lift=bytes(8), image=bytes(8)))
        """
        if key.kind is not StreamKind.NASSAU_QI:
            raise TypeError(f"{key.kind} holds rows, not commands")
        layout = commands_layout(target_dim, zero_mask_dim, subalgebra_profile)
        return CommandWriter(key.path, layout, self._begin(key, layout, parts))

    def _begin(self, key: StreamKey, layout: StreamLayout, parts: int) -> Sink:
        epochs, path, owner = self._epochs, key.path, stream_owner(key, self._owners)
        self._await(self._stream_epochs.pop(path, 0))
        if parts > 1 and path in self.snapshot.checkpoint.streams:
            # The rank that deleted it may have been an epoch ahead of this one.
            self.checkpoint()
        if path in self.snapshot.checkpoint.streams:
            if parts > 1:
                raise StoreError(
                    f"{path} exists: delete it and checkpoint before several ranks write it"
                )
            self.delete(key)
            self.checkpoint()
        with epochs.lock:
            self._reach("qi", [])
            epochs.route(owner, StreamBegun(epochs.current, path, layout))

        def write_chunk(name: str, data: Buffer) -> str:
            self.check()
            self.bytes_written += memoryview(data).nbytes  # type: ignore[arg-type, unused-ignore]
            chunk = compress(data, self._zstd_level)
            job = partial(epochs.disk.files.write, f"{path}/{name}", chunk)
            epochs.disk.submit_bulk(job, len(chunk), CHUNK_BYTES)
            return fingerprint(chunk)

        def close_part(items: range, files: dict[str, str]) -> None:
            with epochs.lock:
                epoch = self._stream_epochs[path] = epochs.current
                epochs.route(owner, StreamPart(epoch, path, layout, parts, items, files))

        return Sink(write_chunk, close_part)

    def checkpoint(self) -> None:
        """Return once all that this rank has written is committed. No other rank need call it."""
        self._await(self._epochs.current)

    def _await(self, epoch: int) -> None:
        epochs = self._epochs
        with epochs.lock:
            epochs.wanted = max(epochs.wanted, epoch)
            if self.snapshot.checkpoint.number < epoch:
                epochs.wake.set()
            epochs.lock.wait_for(
                lambda: self.snapshot.checkpoint.number >= epoch or epochs.failure or epochs.ended
            )
        self._forget_committed()

    def check(self) -> None:
        """Raise the failure of any rank, or StoreError if this service is closed."""
        if self._epochs.failure is not None:
            raise self._epochs.failure
        if self._epochs.leaving:
            raise StoreError(f"{self.snapshot.files.name} was used after it was closed")

    def request_stop(self) -> None:
        """Checkpoint now, and set `stopping` on every rank. A signal handler may call this."""
        self._epochs.stop_requested = True

    @property
    def stopping(self) -> bool:
        """Return whether any rank has asked the job to stop, as far as this rank has heard."""
        return self._epochs.stopped or self._epochs.wants_stop

    def send(self, rank: int, content: Any, size: int = 0) -> None:
        """Send a rank a message of about `size` bytes, for its `receive`.

        No checkpoint holds the receiver's later writes without the sender's earlier ones.
        """
        if rank == self.rank:
            self._epochs.inbox.append(content)
        else:
            self._epochs.mail.post(rank, ProgramMessage(self._epochs.current, content), size)

    def receive(self, timeout: float) -> list[Any]:
        """Return the messages that have come, after waiting up to `timeout` seconds for one."""
        inbox, deadline = self._epochs.inbox, time.monotonic() + timeout
        if self.size > 1 and (timeout or deadline > self._next_exchange):
            self._epochs.move_mail()
            self._next_exchange = time.monotonic() + _BUNDLING_SECONDS * self._world.crowding
        while not inbox and time.monotonic() < deadline:
            self._pause = self._world.longer(self._pause)
            time.sleep(self._pause)
            self._epochs.move_mail()
        if inbox:
            self._pause = 0.0
        return [inbox.popleft() for _ in range(len(inbox))]

    def close(self, error: BaseException | None = None) -> None:
        """Commit and release the store, once every rank has called this.

        With an `error`, every rank fails instead. Leaving a `with` block calls this.
        """
        epochs = self._epochs
        if epochs.leaving:
            return
        with epochs.lock:
            if error is not None and epochs.failure is None:
                epochs.own_failure = self._world.failure(error)
            epochs.leaving = True
            if not epochs.ended and epochs.failure is None:
                epochs.mail.post(METADATA_OWNER, Leaving())
        epochs.wake.set()
        epochs.join()
        epochs.disk.close()
        self._world.from_root(self._release)
        if epochs.failure is not None and (error is None or self.size > 1):
            raise epochs.failure from error if error is not epochs.failure else None

    def _release(self) -> None:
        try:
            if self._epochs.failure is None:
                remove_unlisted(self.snapshot.files, self.snapshot.checkpoint)
        finally:
            if self._lease is not None:
                self._lease.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self.close(error)
