"""This module writes the shards and metadata that a rank owns. It runs on the disk thread."""

from collections import defaultdict
from collections.abc import Iterable

from extforge.errors import StoreError
from extforge.service.messages import GrowArray, PutRecords, StreamBegun, StreamDeleted, StreamPart
from extforge.store.checkpoint import Changes, StreamEntry
from extforge.store.codecs import fingerprint
from extforge.store.files import Files
from extforge.store.metadata import (
    METADATA,
    Document,
    ancestors,
    encode,
    group_document,
    shard_array_document,
)
from extforge.store.shards import Shard, encode_shard
from extforge.store.snapshot import Snapshot
from extforge.store.streams import StreamLayout

Write = PutRecords | GrowArray | StreamPart | StreamDeleted


class Owner:
    """An owner applies the writes that were routed to one rank.

    A damaged shard is an error, unless `repairing`: then what it lost stays listed, as damage.
    """

    def __init__(self, files: Files, zstd_level: int, repairing: bool) -> None:
        self._files, self._zstd_level, self._repairing = files, zstd_level, repairing
        self._groups: set[str] = set()
        self._begun: dict[str, StreamEntry] = {}
        self._parts: dict[str, list[StreamPart]] = defaultdict(list)
        self._with_superseded: list[Shard] = []

    def _write_document(self, node: str, document: Document) -> str:
        data = encode(document)
        self._files.write(f"{node}/{METADATA}", data)
        return fingerprint(data)

    def _make_groups(self, groups: Iterable[str]) -> None:
        for group in groups:
            if group not in self._groups and self._files.size(f"{group}/{METADATA}") is None:
                self._write_document(group, group_document({}))
            self._groups.add(group)

    def begin_stream(self, begun: StreamBegun) -> None:
        """Write a stream's metadata, with `finished` false."""
        _, path, layout = begun
        if path not in self._begun or self._begun[path].layout != layout:
            self._make_groups(ancestors(path)[1:])
            self._write_document(path, group_document(layout.attributes | {"finished": False}))
            self._begun[path] = StreamEntry(layout, self._write_arrays(path, layout))

    def _write_arrays(self, path: str, layout: StreamLayout) -> dict[str, str]:
        return {
            f"{name}/{METADATA}": self._write_document(
                f"{path}/{name}", array.document(self._zstd_level)
            )
            for name, array in layout.arrays.items()
        }

    def write_epoch(self, writes: list[Write], before: Snapshot, changes: Changes) -> None:
        """Make an epoch's writes durable, and enter them in `changes`."""
        records: dict[Shard, dict[int, bytes]] = defaultdict(dict)
        for write in writes:
            match write:
                case PutRecords(_, shard, payloads):
                    records[shard] |= payloads
                case GrowArray(_, array, shape):
                    self._grow(array, shape, before, changes)
                case StreamPart():
                    self._take_part(write, changes)
                case StreamDeleted(_, path):
                    changes.streams[path] = None
        while records:
            self._merge(*records.popitem(), before, changes)
        self._files.sync()

    def _grow(self, array: str, shape: list[int], before: Snapshot, changes: Changes) -> None:
        """Make an array at least this large. With no shape, make a group."""
        self._make_groups(ancestors(array) if shape else [array])
        known = changes.arrays.get(array) or before.checkpoint.arrays.get(array)
        if known is not None:
            shape = [max(sizes) for sizes in zip(shape, known["shape"], strict=True)]
        if shape and (known is None or shape != known["shape"]):
            changes.arrays[array] = shard_array_document(*shape)
            self._write_document(array, changes.arrays[array])

    def _merge(
        self, shard: Shard, new: dict[int, bytes], before: Snapshot, changes: Changes
    ) -> None:
        listing = before.checkpoint.shards.get(shard.path, {})
        old = before.read_shard(shard)
        for slot in sorted(listing.keys() - old.keys() - new.keys()):
            if not self._repairing:
                raise before.record_damage(shard, slot)
        changes.shards[shard.path] = {
            slot: fingerprint(payload) if payload else None for slot, payload in new.items()
        }
        records = {slot: payload for slot, payload in (old | new).items() if payload}
        superseded = [old[slot] for slot in old if old[slot] != records.get(slot)]
        if superseded or not records:
            self._with_superseded.append(shard)
        if records or superseded:
            self._files.write(shard.path, encode_shard(records, len(shard.cell), superseded))

    def _take_part(self, part: StreamPart, changes: Changes) -> None:
        if part.path not in self._begun:
            raise StoreError(
                f"{part.path} has more writers than the {part.parts} that they declare"
            )
        parts = self._parts[part.path]
        parts.append(part)
        if len(parts) < part.parts:
            return
        del self._parts[part.path]
        (layout, files), end = self._begun.pop(part.path), 0
        for other in sorted(parts, key=lambda other: (other.items.start, len(other.items))):
            if other.layout != layout or other.parts != len(parts):
                raise StoreError(
                    f"the writers of {part.path} disagree on what it is, or on their number"
                )
            if other.items and other.items.start != end:
                raise StoreError(f"the parts of {part.path} overlap or leave a gap at item {end}")
            end += len(other.items)
            files |= other.files
        final = layout.finished(part.path, end)
        if final.arrays != layout.arrays:
            files |= self._write_arrays(part.path, final)
        changes.streams[part.path] = StreamEntry(final, files)

    def finish_streams(self, changes: Changes) -> None:
        """Mark the epoch's streams as finished. Every rank's chunks must be durable by now."""
        for path, entry in changes.streams.items():
            if entry is not None:
                entry.files[METADATA] = self._write_document(
                    path, group_document(entry.layout.attributes)
                )
        self._files.sync()

    def drop_superseded(self, committed: Snapshot) -> None:
        """Free the records that only the checkpoint before this one listed."""
        while self._with_superseded:
            shard = self._with_superseded.pop()
            if shard.path in committed.checkpoint.shards:
                records = committed.read_shard(shard)
                self._files.write(shard.path, encode_shard(records, len(shard.cell)))
            else:
                self._files.remove(shard.path)
