"""This module notes what a module's maps need of its unit, the sphere in its `unit.zarr`."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from extforge.records.map_registry import UNIT_FOLDER
from extforge.records.saved import MAPS_NOTE
from extforge.resolution.regions import Region
from extforge.store.checkpoint import NESTED_NOTE, Checkpoint
from extforge.store.snapshot import Snapshot

INDUCED_ARRAY = re.compile(r"products/map_[0-9a-f]{12}/chain_map")
"""This matches the array of a map of modules that was given no name."""


class Need(NamedTuple):
    """An array of a map goes into a resolution that has this digest in this range."""

    array: str
    region: Region
    digest: str
    is_certain: bool
    """This says that the resolution is the store's own unit, and not one elsewhere."""


def bound_to_unit(checkpoint: Checkpoint, arrays: Iterable[str], basis: str) -> Checkpoint:
    """Return the checkpoint with a note that these arrays go into the store's own unit."""
    nested, maps = checkpoint.notes.get(NESTED_NOTE, {}), checkpoint.notes[MAPS_NOTE]
    digests = {digest for array in arrays for _, digest in maps[array]["targets"]}
    if not digests:
        return checkpoint
    digests.update(nested.get(UNIT_FOLDER, {}).get("digests", []))
    nested = nested | {UNIT_FOLDER: {"basis": basis, "digests": sorted(digests)}}
    return replace(checkpoint, notes=checkpoint.notes | {NESTED_NOTE: nested})


def unit_basis(snapshot: Snapshot) -> str:
    """Return the basis in which the store's own unit was named."""
    note = snapshot.checkpoint.notes.get(NESTED_NOTE, {}).get(UNIT_FOLDER, {})
    return str(note.get("basis", "milnor"))


def _is_induced(array: str, note: dict[str, Any]) -> bool:
    return "target_module" in note or bool(INDUCED_ARRAY.fullmatch(array))


def needs(snapshot: Snapshot) -> list[Need]:
    """Return the needs of the maps that have files, and that go or may go into the unit."""
    notes = snapshot.checkpoint.notes
    own = notes.get(NESTED_NOTE, {}).get(UNIT_FOLDER, {}).get("digests", [])
    return [
        Need(array, Region(*bounds), digest, digest in own)
        for array, note in notes.get(MAPS_NOTE, {}).items()
        for bounds, digest in note["targets"]
        if digest in own or (bounds[0] == 0 and not _is_induced(array, note))
        if snapshot.files.children(f"{array}/c")
    ]
