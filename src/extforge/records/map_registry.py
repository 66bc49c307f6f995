"""This module keeps the checkpoint's notes of what the names of a store's maps stand for."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from extforge.errors import DamageError, StoreError
from extforge.maps.base import Map, MapKind
from extforge.maps.short_plan import is_saved
from extforge.modules.algebras import profile_fields
from extforge.modules.base import SteenrodModule
from extforge.modules.lookup import find_spec
from extforge.modules.spec import BASES, ModuleSpec
from extforge.records.map_values import StoredView, array_of, stored_view
from extforge.records.saved import IMPORTED_NOTE, MAPS_NOTE, array_holding
from extforge.resolution.regions import Region
from extforge.store.audit import Problem
from extforge.store.snapshot import Snapshot, open_snapshot

UNIT_FOLDER = "unit.zarr"
"""A module's store keeps in this folder the sphere into which its maps go."""


def unit_spec(module: SteenrodModule) -> ModuleSpec:
    """Return F_p over the module's algebra, whose Ext acts on the module's."""
    spec = find_spec(f"S_{module.prime}", profile_fields(module.profile))
    return spec.as_motivic() if module.is_motivic else spec


def target_spec(note: dict[str, Any], module: SteenrodModule) -> ModuleSpec:
    """Return the module that a map of another module goes into. By default it is the unit."""
    match note.get("target_module"):
        case [dict(fields), str(basis)] if basis in BASES:
            return ModuleSpec("the target of a map", fields, basis)
    return unit_spec(module)


class MapRegistry:
    """The registry binds each map's array to its definition and its target's digest in a range."""

    def __init__(self) -> None:
        self._digests: dict[tuple[int, Region], str | None] = {}

    def _digest(self, target: StoredView, region: Region) -> str | None:
        if (id(target), region) not in self._digests:
            is_there = target.saved.has(region)
            self._digests[id(target), region] = target.saved.digest(region) if is_there else None
        return self._digests[id(target), region]

    def entry(self, f: Map, snapshot: Snapshot) -> tuple[str, dict[str, Any]]:
        """Return a map's array and note. Refuse a name that the store uses for another map."""
        array, target, store = array_of(f.names, f.kind), stored_view(f.target), snapshot.files.name
        old = snapshot.checkpoint.notes.get(MAPS_NOTE, {}).get(array)
        is_used = any(path.startswith(f"{array}/") for path in snapshot.checkpoint.shards)
        name = " and ".join(f'"{name}"' for name in f.names) or "d2"
        targets: list[list[Any]] = old["targets"] if old and is_used else []
        if is_used and old is None:
            raise StoreError(
                f"{store} has {array} from another program; use another name than {name}"
            )
        # A cofibre's attaching map is fixed by its module, but may gain seeds in a longer range.
        is_other = is_used and old["definition"] != f.definition and not is_saved(f)
        if is_other or (is_used and (target is f.source) == bool(targets)):
            raise StoreError(
                f"{store} has the name {name} for another class or map; use a new name"
            )
        for bounds, digest in targets:
            region = Region(*bounds)
            if region.bottom != target.bottom or self._digest(target, region) != digest:
                raise StoreError(
                    f"{store} has {name} as a map into a resolution whose digest for {region} is "
                    f"{digest}, and {target.name} is not that one"
                )
        if target is not f.source and not any(Region(*b).covers(target.region) for b, _ in targets):
            targets = [entry for entry in targets if not target.region.covers(Region(*entry[0]))]
            targets.append([list(target.region), self._digest(target, target.region)])
        note, spec = {"definition": f.definition, "targets": targets}, target.saved.spec
        if targets and (spec.fields, spec.basis) != (unit_spec(f.source.module).fields, BASES[0]):
            note["target_module"] = [spec.fields, spec.basis]
        return array, note

    def entries(self, maps: Iterable[Map], snapshot: Snapshot) -> dict[str, dict[str, Any]]:
        """Return the notes of some maps by array. A resolution's d has none."""
        return dict(self.entry(f, snapshot) for f in maps if f.kind is not MapKind.DIFFERENTIAL)


def lifted_from_imported(root: Path, problems: list[Problem], force: bool) -> list[Problem]:
    """Return what a repair must drop with a damaged record of another program's map.

    Lifted again it may get another value, which would not fit what was lifted from the old one.
    """
    snapshot = open_snapshot(root)
    notes = snapshot.checkpoint.notes
    lifted = {
        array for array in notes.get(IMPORTED_NOTE, []) if not array.endswith(MapKind.COMPOSITE)
    }
    damaged = lifted & {array_holding(key) for p in problems for key in p.records}
    if not damaged:
        return []
    arrays = damaged | {
        array for array in notes[MAPS_NOTE] if not array.endswith(MapKind.CHAIN_MAP)
    }
    if not force:
        raise DamageError(
            f"{root} cannot be repaired as it was: {min(damaged)} was imported, and would come out "
            f"differently. Add --force to discard it with all homotopies, {len(arrays)} array(s) "
            "in all, which the commands that need them compute again"
        )
    return [Problem(array, "it is discarded", tuple(snapshot.keys(array))) for array in arrays]
