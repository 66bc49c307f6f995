"""This module fills a new store from one process, in a folder that no other job knows of."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from extforge.service.messages import GrowArray, PutRecords
from extforge.service.owner import Owner, Write
from extforge.store.checkpoint import NESTED_NOTE, Changes, Checkpoint
from extforge.store.codecs import DEFAULT_ZSTD_LEVEL
from extforge.store.commits import commit
from extforge.store.files import DiskFiles
from extforge.store.keys import RecordKey
from extforge.store.shards import locate, shape_for
from extforge.store.snapshot import Snapshot
from extforge.store.spare import with_spare
from extforge.store.upkeep import tidy

_HELD_BYTES = 1 << 24
_RECORD_OVERHEAD = 400


class StoreBuilder:
    """A builder writes a new store without a lease. Its temporary files lie beside `root`."""

    def __init__(self, root: Path, attributes: dict[str, Any]) -> None:
        root.mkdir(exist_ok=True)
        self._files = DiskFiles(root, root.parent)
        self._owner = Owner(self._files, DEFAULT_ZSTD_LEVEL, repairing=False)
        self._checkpoint = Checkpoint.first(attributes)
        self._writes: list[Write] = []
        self._held = 0

    def put(self, key: RecordKey, payload: bytes) -> None:
        """Add a record, which the next `commit` lists."""
        shard, slot = locate(key, self._checkpoint.stem_offset)
        self._writes += [
            GrowArray(0, shard.array, shape_for(shard.cell)),
            PutRecords(0, shard, {slot: payload}),
        ]
        self._held += len(payload) + _RECORD_OVERHEAD
        if self._held > _HELD_BYTES:
            self._flush()

    def _flush(self) -> None:
        changes = Changes()
        self._owner.write_epoch(self._writes, Snapshot(self._files, self._checkpoint), changes)
        self._checkpoint, self._writes, self._held = self._checkpoint.after(changes), [], 0

    def commit(self, notes: dict[str, Any]) -> Snapshot:
        """Commit all that was put so far, with these notes added, and return the store."""
        self._flush()
        notes = self._checkpoint.notes | notes
        # A copy of a store does not bring the stores inside it.
        notes.pop(NESTED_NOTE, None)
        self._checkpoint = with_spare(replace(self._checkpoint, notes=notes))
        commit(self._files, self._checkpoint)
        tidy(self._files, self._checkpoint)
        return Snapshot(self._files, self._checkpoint)
