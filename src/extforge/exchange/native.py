"""This module reads a store of extforge's own as a source, so that importing it copies it."""

from collections.abc import Collection, Iterator
from pathlib import Path

from extforge.degrees import Bidegree
from extforge.errors import FormatError
from extforge.exchange.base import Facts, MapRecord, Place, Source, whole_digest
from extforge.progress import ProgressCallback
from extforge.records.saved import SavedResolution
from extforge.resolution.generators import Generators
from extforge.store.audit import audit
from extforge.store.keys import RecordKey
from extforge.store.shards import locate
from extforge.store.snapshot import open_snapshot


class StoreSource(Source):
    """A store source gives the records of a store's last checkpoint."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._saved = saved = SavedResolution(open_snapshot(path))
        self.spec, self.digest = saved.spec, whole_digest(saved)
        self.notes = saved.snapshot.checkpoint.notes
        if streams := saved.snapshot.checkpoint.streams:
            self.skipped.append(f"{len(streams)} quasi-inverse(s): they can be computed again")

    def bidegrees(self) -> Collection[Bidegree]:
        return self._saved.bidegrees

    def generators(self, at: Bidegree) -> Generators:
        return self._saved.generators(at)

    def _place(self, key: RecordKey) -> Place:
        shard, slot = locate(key, self._saved.snapshot.checkpoint.stem_offset)
        return Place(self.path / shard.path, f"slot {slot}")

    def place(self, at: Bidegree) -> Place:
        return self._place(self._saved.payloads.key(at))

    def map_records(self) -> Iterator[MapRecord]:
        snapshot = self._saved.snapshot
        for key in (key for array in self._saved.map_arrays for key in snapshot.keys(array)):
            yield MapRecord(key, snapshot.get(key) or b"", self._place(key))


open_source = StoreSource


def inspect(path: Path, advance: ProgressCallback) -> Facts:
    """Verify the checksums of a store, and describe it."""
    saved = SavedResolution(snapshot := open_snapshot(path))
    total = len(snapshot.checkpoint.shards) + len(snapshot.checkpoint.streams)
    for done, problems in enumerate(audit(snapshot)):
        advance(done, total)
        for problem in problems:
            raise FormatError(path, None, f"{problem}; see extforge verify")
    return {
        "format": "extforge",
        "module": saved.spec.name,
        "prime": saved.spec.prime,
        "bidegrees": len(saved.bidegrees),
        "resolved": list(map(str, saved.complete)),
        "map_arrays": len(saved.map_arrays),
        "digest": whole_digest(saved),
    }
