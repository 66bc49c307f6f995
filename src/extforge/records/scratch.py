"""A scratch store holds the maps and the names that a resolution's own store, its *base*, cannot.

It is on disk or in memory, and is bound to the base by digests. Maps are determined by their
definitions, so the two stores' records fit together wherever their notes agree.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from extforge.errors import DamageError, StoreError
from extforge.records.class_names import NAMES_NOTE
from extforge.records.saved import IMPORTED_NOTE, MAPS_NOTE, SavedResolution
from extforge.resolution.regions import Region
from extforge.store.checkpoint import STEM_OFFSET_ATTRIBUTE, Checkpoint
from extforge.store.files import DiskFiles, Files, MemoryFiles
from extforge.store.shards import Shard
from extforge.store.snapshot import Snapshot, find_snapshot, open_snapshot

SCRATCH_NOTE = "scratch_of"


def _array_of(path: str) -> str:
    return Shard.at(path).array


def _agree(base: dict[str, Any], own: dict[str, Any]) -> bool:
    """Tell whether no name stands for two maps, given both stores' notes of their maps."""

    def meaning(note: dict[str, Any]) -> tuple[Any, ...]:
        return note["definition"], note.get("target_module"), bool(note["targets"])

    def have_one_target(first: dict[str, Any], second: dict[str, Any]) -> bool:
        return all(target in second["targets"] for target in first["targets"])

    return all(
        meaning(note) == meaning(own[array]) and have_one_target(note, own[array])
        for array, note in base.items()
        if array in own
    )


class WithScratch(Snapshot):
    """This reads a base and its scratch store as one store."""

    def __init__(self, base: Snapshot, own: Snapshot) -> None:
        self.base, self.own = base, own
        first, second = base.checkpoint, own.checkpoint
        maps, own_maps = (c.notes.get(MAPS_NOTE, {}) for c in (first, second))
        self._hidden = set() if _agree(maps, own_maps) else set(maps)
        shards = dict(first.shards)
        for path in (
            [path for path in shards if _array_of(path) in self._hidden] if self._hidden else ()
        ):
            del shards[path]
        for path, listing in second.shards.items():
            if _array_of(path) in own_maps:
                shards[path] = {**shards.get(path, {}), **listing}
        notes = {
            MAPS_NOTE: ({} if self._hidden else maps) | own_maps,
            NAMES_NOTE: first.notes.get(NAMES_NOTE, {}) | second.notes.get(NAMES_NOTE, {}),
        }
        arrays = second.arrays | first.arrays
        super().__init__(
            base.files, replace(first, notes=first.notes | notes, arrays=arrays, shards=shards)
        )

    def read_shard(self, shard: Shard) -> dict[int, bytes]:
        """Return the unharmed records that either store lists in a shard."""
        inherited = {} if shard.array in self._hidden else self.base.read_shard(shard)
        is_a_map = shard.array in self.checkpoint.notes[MAPS_NOTE]
        return inherited | self.own.read_shard(shard) if is_a_map else inherited

    def read_around(self, shard: Shard, slot: int) -> dict[int, bytes]:
        """Read a record of the resolution as the base does. A map may be in both stores."""
        is_a_map = shard.array in self._hidden or shard.array in self.checkpoint.notes[MAPS_NOTE]
        return self.read_shard(shard) if is_a_map else self.base.read_around(shard, slot)

    def record_damage(self, shard: Shard, slot: int) -> DamageError:
        """Return the error of the store that lists a record which it no longer holds."""
        is_own = slot in self.own.checkpoint.shards.get(shard.path, ())
        return (self.own if is_own else self.base).record_damage(shard, slot)

    def own_part(self, changed: Checkpoint, region: Region) -> Checkpoint:
        """Return the scratch's checkpoint after a change of the whole, which relies on a range."""
        own, inherited = self.own.checkpoint, self.base.checkpoint.notes.get(NAMES_NOTE, {})
        dropped = [
            key
            for array in own.notes.get(MAPS_NOTE, {})
            for shard in self.own.shards(array)
            for slot in own.shards[shard.path].keys() - changed.shards.get(shard.path, {}).keys()
            for key in [shard.key(slot, own.stem_offset)]
        ]
        names = {k: v for k, v in changed.notes[NAMES_NOTE].items() if inherited.get(k) != v}
        maps = dict(changed.notes[MAPS_NOTE])
        # A longer range replaces a shorter one's digest, by which the notes must still agree.
        for array, note in self.base.checkpoint.notes.get(MAPS_NOTE, {}).items():
            if array in maps and not self._hidden:
                more = [entry for entry in note["targets"] if entry not in maps[array]["targets"]]
                maps[array] = maps[array] | {"targets": maps[array]["targets"] + more}
        notes: dict[str, Any] = {MAPS_NOTE: maps, NAMES_NOTE: names}
        if isinstance(self.own.files, DiskFiles):
            notes[SCRATCH_NOTE] = self._binding(region)
        arrays = {array: about for array, about in own.arrays.items() if array in changed.arrays}
        return replace(own.without(dropped, []), notes=own.notes | notes, arrays=arrays)

    def _binding(self, region: Region) -> dict[str, Any]:
        digests = self.own.checkpoint.notes.get(SCRATCH_NOTE, {}).get("digests", [])
        if not any(Region(*bounds).covers(region) for bounds, _ in digests):
            digests = [entry for entry in digests if not region.covers(Region(*entry[0]))]
            digests.append([list(region), SavedResolution(self.base).digest(region)])
        return {"digests": digests, "imported": self.base.checkpoint.notes.get(IMPORTED_NOTE, [])}


def base_of(snapshot: Snapshot) -> Snapshot:
    """Return a resolution's own store."""
    return snapshot.base if isinstance(snapshot, WithScratch) else snapshot


def _blank(base: Snapshot, files: Files) -> Snapshot:
    return Snapshot(files, Checkpoint.first({STEM_OFFSET_ATTRIBUTE: base.checkpoint.stem_offset}))


def check_binding(base: Snapshot, own: Snapshot) -> None:
    """Refuse a store that is no scratch store of this base."""
    binding, saved = own.checkpoint.notes.get(SCRATCH_NOTE), SavedResolution(base)
    if binding is None:
        raise StoreError(f"{own.files.name} is another kind of store, and no scratch store")
    for bounds, digest in binding["digests"]:
        region = Region(*bounds)
        if (
            region.bottom != saved.module.bottom
            or not saved.has(region)
            or saved.digest(region) != digest
        ):
            raise StoreError(
                f"{own.files.name} is the scratch store of a resolution whose digest for {region} "
                f"is {digest}, and {base.files.name} is not that one"
            )
    if binding["imported"] != base.checkpoint.notes.get(IMPORTED_NOTE, []):
        raise StoreError(
            f"{own.files.name} was made beside other imported maps than those of {base.files.name}"
        )


def with_scratch(base: Snapshot, folder: Path | None) -> WithScratch:
    """Add the scratch store in a folder, which its first write makes, or a new one in memory."""
    if folder is None:
        return WithScratch(base, _blank(base, MemoryFiles()))
    if own := find_snapshot(folder):
        check_binding(base, own)
    return WithScratch(base, own or _blank(base, DiskFiles(folder)))


def reopened(snapshot: Snapshot) -> Snapshot:
    """Return the latest state of a store and of its scratch store. What is in memory stays."""
    base = base_of(snapshot)
    if isinstance(base.files, DiskFiles):
        base = open_snapshot(base.files.name)
    if not isinstance(snapshot, WithScratch):
        return base
    if isinstance(files := snapshot.own.files, DiskFiles):
        return with_scratch(base, Path(files.name))
    return WithScratch(base, snapshot.own)
