"""This module reads a store as of one checkpoint. It needs no lease and writes nothing."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from extforge.arrays import Bytes, Ints
from extforge.errors import DamageError, StoreError
from extforge.store.checkpoint import (
    CHECKPOINT,
    COPIES,
    VERSION_ATTRIBUTE,
    Checkpoint,
    StreamEntry,
)
from extforge.store.codecs import decompress, fingerprint, split_elements
from extforge.store.commits import check_version, read_copy
from extforge.store.files import DiskFiles, Files, moved
from extforge.store.keys import RecordKey, StreamKey
from extforge.store.metadata import METADATA
from extforge.store.morton import morton_code
from extforge.store.shards import Shard, decode_shard, locate, read_record
from extforge.store.spare import SPARE
from extforge.store.streams import Command, decode_command

_MOST_BYTES_READ_WHOLE = 1 << 22
"""A filtration needs an eighth of each shard, which in a long run has hundreds of megabytes."""


class LostCheckpoint(DamageError):
    """Neither copy of a store's checkpoint can be read."""


def damage(files: Files, path: str, problem: str) -> DamageError:
    """Return the error for a damaged file, which says how to repair it."""
    if files.is_gone:
        return DamageError(moved(files.name))
    return DamageError(
        f"{files.name}/{path} is damaged: {problem}. "
        f"Run: extforge verify --repair {shlex.quote(files.name)}"
    )


def read_document(files: Files, path: str) -> dict[str, Any]:
    """Return the JSON object in a file, or an empty one if it holds none."""
    with suppress(ValueError, RecursionError):
        document = json.loads(files.read(path) or b"")
        if isinstance(document, dict):
            return document
    return {}


def read_attributes(files: Files, path: str) -> dict[str, Any]:
    """Return the attributes in a `zarr.json`, or none if it is missing or damaged."""
    attributes = read_document(files, path).get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def find_snapshot(root: Path) -> "Snapshot | None":
    """Return a store's last checkpoint, or None where a store can be made. Refuse anything else."""
    files = DiskFiles(root)
    with files.explained("read", ""):
        if root.exists() and not root.is_dir():
            raise StoreError(f"{root} is a file, not a store")
    # Looked at first, since a job that is making the store writes these only after a checkpoint.
    begun = set(files.children("")) - {CHECKPOINT}
    attributes = read_attributes(files, METADATA)
    check_version(attributes, files.name)
    for path in COPIES:
        if checkpoint := read_copy(files, path):
            return Snapshot(files, checkpoint)
    if not begun:
        return None
    if VERSION_ATTRIBUTE in attributes or SPARE in begun or files.children(f"{CHECKPOINT}/c"):
        raise LostCheckpoint(
            f"{root}/{CHECKPOINT} is damaged: neither copy of the checkpoint can be read. To "
            f"rebuild it from the records, run: extforge verify --repair {shlex.quote(files.name)}"
        )
    raise StoreError(f"{root} is not an extforge store, and is not empty; it was left untouched")


def open_snapshot(store: str | os.PathLike[str]) -> "Snapshot":
    """Open the store in this folder for reading, at its last checkpoint. A job may be writing it.

    Raises:
        StoreError: The folder holds no store, or one of a newer format.
        DamageError: The store's checkpoint is lost.

    Example:
        snapshot = open_snapshot("out.zarr")
        records = {key: snapshot.get(key) for key in snapshot.keys()}
    """
    snapshot = find_snapshot(Path(store))
    if snapshot is None:
        raise StoreError(f"there is no store at {store}")
    return snapshot


class Snapshot:
    """A snapshot is a store as of one checkpoint. Get it from `open_snapshot`.

    On a live store, a record or stream that has since been replaced reads as damaged. Open a new
    snapshot then.
    """

    def __init__(self, files: Files, checkpoint: Checkpoint) -> None:
        self.files, self.checkpoint = files, checkpoint
        self._last_read: tuple[Shard | None, dict[int, bytes]] = None, {}

    @property
    def attributes(self) -> dict[str, Any]:
        """Return the store's root attributes."""
        return self.checkpoint.attributes

    def shards(self, array: str | None = None) -> list[Shard]:
        """Return the shards of one array or of all, each array's in Morton order."""
        shards = (Shard.at(path) for path in self.checkpoint.shards if path.startswith(array or ""))
        chosen = (shard for shard in shards if array in (None, shard.array))
        return sorted(chosen, key=lambda shard: (shard.array, morton_code(shard.cell)))

    def keys(self, array: str | None = None) -> Iterator[RecordKey]:
        """Yield the records' keys, of one array or all, so that `get` reads each shard once."""
        for shard in self.shards(array):
            for slot in sorted(self.checkpoint.shards[shard.path]):
                yield shard.key(slot, self.checkpoint.stem_offset)

    def stream_keys(self) -> list[StreamKey]:
        """Return the key of every finished stream."""
        return [StreamKey.at(path) for path in sorted(self.checkpoint.streams)]

    def read_shard(self, shard: Shard) -> dict[int, bytes]:
        """Return those of a shard's listed records that are unharmed, by slot."""
        listing = self.checkpoint.shards.get(shard.path)
        if listing is None:
            return {}
        return decode_shard(self.files.read(shard.path) or b"", len(shard.cell), listing)

    def read_around(self, shard: Shard, slot: int) -> dict[int, bytes]:
        """Do as `read_shard`, but of a large file read just one slot's record, if that is sound."""
        expected = self.checkpoint.shards.get(shard.path, {}).get(slot)
        if expected and (size := self.files.size(shard.path) or 0) > _MOST_BYTES_READ_WHOLE:
            record = read_record(
                partial(self.files.read_part, shard.path), size, len(shard.cell), slot
            )
            if record is not None and fingerprint(record) == expected:
                return {slot: record}
        return self.read_shard(shard)

    def record_damage(self, shard: Shard, slot: int) -> DamageError:
        """Return the error for a listed record that its shard no longer holds."""
        place = shard.coordinates(slot, self.checkpoint.stem_offset)
        names = ", ".join(["n", "s", "idx"][: len(place)])
        return damage(
            self.files, shard.path, f"the record at ({names}) = {place} is lost or altered"
        )

    def fingerprint(self, key: RecordKey) -> str | None:
        """Return the listed hash of a record, or None if it was never saved."""
        shard, slot = locate(key, self.checkpoint.stem_offset)
        return self.checkpoint.shards.get(shard.path, {}).get(slot)

    def get(self, key: RecordKey) -> bytes | None:
        """Return a record, or None if it was never saved. A damaged one raises DamageError."""
        if not key.group.is_saved:
            return None
        shard, slot = locate(key, self.checkpoint.stem_offset)
        if slot not in self.checkpoint.shards.get(shard.path, ()):
            return None
        cached, records = self._last_read
        if cached != shard or slot not in records:
            records = self.read_around(shard, slot)
            self._last_read = shard, records
        if slot not in records:
            raise self.record_damage(shard, slot)
        return records[slot]

    def stream(self, key: StreamKey) -> "Stream | None":
        """Return a stream, or None if it was never saved or is not finished."""
        entry = self.checkpoint.streams.get(key.path)
        if (
            entry is None
            or read_attributes(self.files, f"{key.path}/{METADATA}").get("finished") is not True
        ):
            return None
        return Stream(self.files, key.path, entry)


class Stream:
    """A stream is a saved quasi-inverse that is read one chunk at a time.

    Get it from `Service.stream` or `Snapshot.stream`. Its `attributes` give its dimensions. A chunk
    that is lost or altered raises DamageError when it is reached.

    Example:
        stream = snapshot.stream(StreamKey(StreamKind.RES_QI, n=3, s=1))
        count = sum(len(block) for block in stream.rows())
    """

    def __init__(self, files: Files, path: str, entry: StreamEntry) -> None:
        self._files, self._path, self._entry = files, path, entry
        self.attributes = entry.layout.attributes

    def _chunks(self, name: str, length: int) -> Iterator[tuple[bytes, int]]:
        """Yield each chunk that holds any of the first `length` items, with how many it holds."""
        layout = self._entry.layout.arrays[name]
        for number, start in enumerate(range(0, length, layout.chunk_length)):
            path = layout.chunk_path(name, number)
            chunk = self._files.read(f"{self._path}/{path}") or b""
            if fingerprint(chunk) != self._entry.files[path]:
                raise damage(self._files, f"{self._path}/{path}", "the chunk is lost or altered")
            yield decompress(chunk), min(layout.chunk_length, length - start)

    def _blocks(self, name: str, length: int) -> Iterator[NDArray[Any]]:
        layout = self._entry.layout.arrays[name]
        for data, count in self._chunks(name, length):
            yield np.frombuffer(data, layout.dtype).reshape(-1, *layout.shape[1:])[:count]

    def pivots(self) -> Ints:
        """Return the number of each column's row, or −1, for a `res_qi` or `quotient_qi`."""
        blocks = self._blocks("pivots", self.attributes["target_dim"])
        return np.concatenate([np.zeros(0, np.int64), *blocks])

    def rows(self) -> Iterator[Bytes]:
        """Yield the packed rows of a `res_qi` or `quotient_qi`, as two-dimensional byte arrays."""
        return self._blocks("rows", self.attributes["image_dim"])

    def commands(self) -> Iterator[Command]:
        """Yield the commands of a `nassau_qi`."""
        for data, count in self._chunks("commands", self.attributes["num_commands"]):
            yield from map(decode_command, islice(split_elements(data), count))
