"""This module checks a store's files against its checkpoint."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from extforge.store.codecs import fingerprint
from extforge.store.commits import damaged_checkpoint_files
from extforge.store.files import Files
from extforge.store.keys import GeneratorKey, RecordKey, StreamKey
from extforge.store.shards import Shard, decode_shard, is_intact
from extforge.store.snapshot import Snapshot
from extforge.store.upkeep import wrong_metadata

_NAMED = 64

Announce = Callable[[int, str], None]
"""This is told how many bytes reading a file will take, and the file's path."""


class Problem(NamedTuple):
    """A problem is a fault in one file of a store, with the records or the stream that it harms."""

    path: str
    fault: str
    records: tuple[RecordKey, ...] = ()
    stream: StreamKey | None = None

    def __str__(self) -> str:
        keys = [*self.records, *filter(None, [self.stream])]
        places = [
            str((key.n, key.s, key.idx) if isinstance(key, GeneratorKey) else (key.n, key.s))
            for key in keys[:_NAMED]
        ]
        names = "(n, s, idx)" if keys and isinstance(keys[0], GeneratorKey) else "(n, s)"
        where = f", at {names} = {', '.join(places)}" if keys else ""
        return f"{self.path}: {self.fault}{where}{', …' if len(keys) > _NAMED else ''}"


def _fault(data: bytes | None) -> str:
    if not data:
        return "missing" if data is None else "empty"
    return "not what was committed"


def audit_metadata(snapshot: Snapshot) -> Iterator[Problem]:
    """Yield the problems of the checkpoint's own files, and of the metadata outside streams."""
    files, checkpoint = snapshot.files, snapshot.checkpoint
    is_blank = not (checkpoint.shards or checkpoint.streams)
    for path in [*damaged_checkpoint_files(files), *wrong_metadata(files, checkpoint)]:
        data = files.read(path)
        # A store that is still being made has its checkpoint before its other files.
        if data is not None or not is_blank:
            yield Problem(path, _fault(data))


def shard_bytes(files: Files, shard: Shard) -> int:
    """Return the memory for reading a shard: its file, and its records twice if it is damaged."""
    return 3 * (files.size(shard.path) or 0)


def audit_shard(snapshot: Snapshot, shard: Shard) -> Iterator[Problem]:
    """Yield a problem if a shard has lost a listed record, or any checksum in it fails."""
    checkpoint, data = snapshot.checkpoint, snapshot.files.read(shard.path)
    listing, rank = checkpoint.shards[shard.path], len(shard.cell)
    lost = sorted(listing.keys() - decode_shard(data or b"", rank, listing).keys())
    if lost:
        keys = tuple(shard.key(slot, checkpoint.stem_offset) for slot in lost)
        yield Problem(shard.path, _fault(data), keys)
    elif not is_intact(data or b"", rank):
        n, s, *_ = shard.coordinates(0, checkpoint.stem_offset)
        fault = f"a checksum fails in the shard from (n, s) = ({n}, {s}) on, but no record is lost"
        yield Problem(shard.path, fault)


def audit_stream(snapshot: Snapshot, key: StreamKey) -> Iterator[Problem]:
    """Yield a problem for each file of a stream that has not its listed fingerprint."""
    for name, expected in snapshot.checkpoint.streams[key.path].files.items():
        data = snapshot.files.read(f"{key.path}/{name}")
        if fingerprint(data or b"") != expected:
            yield Problem(f"{key.path}/{name}", _fault(data), stream=key)


def audit(snapshot: Snapshot) -> Iterator[list[Problem]]:
    """Yield the problems of a store, a shard or a stream at a time."""
    yield list(audit_metadata(snapshot))
    for shard in snapshot.shards():
        yield list(audit_shard(snapshot, shard))
    for key in snapshot.stream_keys():
        yield list(audit_stream(snapshot, key))
