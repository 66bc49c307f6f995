"""This module reads what a store's maps stand for from their first records, if notes are lost.

These are guesses until the maps have been checked against their equations.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from extforge.arrays import Bytes
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.cofibre import attaching_map
from extforge.ext.d2 import CHOICE_PREFIX, choice_map
from extforge.ext.groups import is_unit
from extforge.linalg.packing import pack, unpack
from extforge.linalg.small import product
from extforge.maps.base import D2_SHIFT, Map, MapKind, Names
from extforge.maps.definitions import ATTACHING_NAME, SEEDED_SUFFIX, TOP_SUFFIX
from extforge.records.map_recursions import read_seeds
from extforge.records.map_values import array_of, names_and_kind, whole_view
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.records.unit import INDUCED_ARRAY

_ATTACHING = (ATTACHING_NAME,)
_AUTOMATIC_NAME = re.compile(r"(λ?)\(?x_(-?\d+)_(\d+)_")


def is_map_array(array: str) -> bool:
    """Tell whether an array holds a map other than d."""
    kind = names_and_kind(array)[1]
    return kind != MapKind.DIFFERENTIAL and kind in set(MapKind)


def computed_from(wrong: Iterable[str], arrays: Iterable[str]) -> set[str]:
    """Return those of `arrays` that are among the wrong ones, or may have been lifted from one."""

    def classes(names: Names) -> set[str]:
        return {name.removesuffix(SEEDED_SUFFIX).removesuffix(TOP_SUFFIX) for name in names}

    def follows(array: str, origin: str) -> bool:
        (names, kind), (origin_names, origin_kind) = names_and_kind(array), names_and_kind(origin)
        if origin_names == _ATTACHING:
            return True
        if not classes(origin_names) <= classes(names):
            return False
        is_secondary = kind in (MapKind.COMPOSITE, MapKind.SECONDARY) or SEEDED_SUFFIX in "".join(
            names
        )
        return is_secondary or origin_kind not in (MapKind.COMPOSITE, MapKind.SECONDARY)

    origins = set(wrong)
    return {a for a in arrays if a in origins or any(follows(a, origin) for origin in origins)}


def _bidegree_of_zero(name: str) -> Bidegree:
    """Return the bidegree of a class that is zero modulo λ, which shows only in its map's name."""
    if (match := _AUTOMATIC_NAME.match(name)) is None:
        raise KeyError(name)
    return Bidegree(n=int(match[2]), s=int(match[3]) - len(match[1]))


class _NoteRecovery:
    """This works out notes. It raises LookupError or ExtforgeError if the records do not tell."""

    def __init__(self, saved: SavedResolution, unit: SavedResolution | None) -> None:
        self._saved, self._resolution = saved, whole_view(saved)
        self._arrays = {shard.array for shard in saved.snapshot.shards()}
        self._is_ring = is_unit(saved.module)
        self._unit, self._targets = self._resolution, list[Any]()
        if unit is not None and not self._is_ring:
            self._unit = whole_view(unit)
            self._targets = [[list(region), unit.digest(region)] for region in unit.complete]

    def _start(self, names: Names, kind: MapKind, s: int, t: int) -> list[list[int]]:
        """Return the class with which a map into the unit begins, as a column, or [] for zero."""
        f = Map(kind, names, self._resolution, self._unit, Bidegree.at(s=s, t=t))
        if not (self._resolution.count(s, t) and self._resolution.has(f, s, t)):
            return []
        values = self._resolution.values(f, s, t)
        return values.tolist() if values.any() else []

    def _chain_map(self, name: str) -> list[Any]:
        top, cofibre = None, self._resolution.module.cofiber
        if cofibre and array_of((name + TOP_SUFFIX,), MapKind.CHAIN_MAP) in self._arrays:
            top = self._chain_map(name + TOP_SUFFIX)
            s, t = top[0] + cofibre[0] - 1, top[1] + cofibre[1]
        elif (array := array_of((name,), MapKind.CHAIN_MAP)) in self._arrays:
            s, t = min((key.s, key.n + key.s) for key in self._saved.snapshot.keys(array))
            if not self._start((name,), MapKind.CHAIN_MAP, s, t):
                s, t = (at := _bidegree_of_zero(name)).s, at.t
        else:
            raise KeyError(name)
        seed = self._start((name,), MapKind.CHAIN_MAP, s, t)
        return [s, t, [[t, seed]] * bool(seed), *filter(None, [top])]

    def _homotopy(self, names: Names) -> list[Any]:
        inner = self._chain_map(names[1].removesuffix(SEEDED_SUFFIX))
        if self._is_ring:
            outer = self._chain_map(names[0])
        else:
            notes = self._unit.saved.snapshot.checkpoint.notes[MAPS_NOTE]
            outer = notes[array_of(names[:1], MapKind.CHAIN_MAP)]["definition"]
        seed = self._start(
            names, MapKind.CHAIN_HOMOTOPY, outer[0] + inner[0] - 1, outer[1] + inner[1]
        )
        return [outer, inner, [seed] * bool(seed)]

    def _in_module(self, t: int, values: Bytes) -> Bytes:
        """Return the images of vectors of F_0."""
        from extforge.resolution.partial import PartialResolution

        resolution, degree = self._resolution, t - self._resolution.bottom
        augmentation = PartialResolution(resolution.module, degree, degree).augmentation
        length, images, _ = augmentation.generators(degree)
        old, new = np.split(values, [values.shape[1] - len(images)], axis=1)
        return augmentation.apply(degree, pack(2, old)) ^ product(2, new, unpack(2, images, length))

    def _cochain(self, names: Names, kind: MapKind) -> list[Any]:
        """Return the seeds of d2, or of one of its choices."""
        resolution = self._resolution
        h, seeds = Map(kind, names, resolution, resolution, D2_SHIFT), []
        for t in (at.t for at in resolution.occupied() if at.s == 2):
            is_nonzero = resolution.has(h, 2, t) and (values := resolution.values(h, 2, t)).any()
            if is_nonzero and (seed := self._in_module(t - 1, values)).any():
                seeds.append([t, seed.tolist()])
        return seeds

    def _choice(self, names: Names) -> dict[str, Any]:
        """Return a choice's note, if its records show all the seeds that its name is a hash of."""
        seeds = read_seeds(self._cochain(names, MapKind.CHAIN_MAP))
        f = choice_map(self._resolution, seeds)
        if f.names != names:
            raise KeyError(names)
        return {"definition": f.definition, "targets": []}

    def note(self, array: str) -> dict[str, Any]:
        names, kind = names_and_kind(array)
        is_own = not names or (names == _ATTACHING and bool(self._resolution.module.cofiber))
        if kind == MapKind.CHAIN_MAP and names and names[0].startswith(CHOICE_PREFIX):
            return self._choice(names)
        if INDUCED_ARRAY.fullmatch(array) or not (is_own or self._is_ring or self._targets):
            raise KeyError(array)
        definition: Any
        match kind, len(names):
            case MapKind.CHAIN_MAP, 1 if is_own:
                definition = attaching_map(self._resolution, {}).definition
            case MapKind.CHAIN_MAP, 1:
                definition = self._chain_map(names[0])
            case MapKind.CHAIN_HOMOTOPY, 2:
                definition = self._homotopy(names)
            case MapKind.SECONDARY, 0:
                definition = self._cochain((), MapKind.SECONDARY)
            case MapKind.SECONDARY | MapKind.COMPOSITE, 1:
                s, t = self._chain_map(names[0])[:2]
                seed = self._start(names, MapKind.SECONDARY, s + 1, t + 1)
                definition = [seed] * bool(seed)
            case MapKind.SECONDARY | MapKind.COMPOSITE, 2:
                self._homotopy(names)
                definition = []
            case MapKind.COMPOSITE, 0:
                definition = None
            case _:
                raise KeyError(array)
        definition = None if kind == MapKind.COMPOSITE else definition
        return {"definition": definition, "targets": [] if is_own else self._targets}


def needs_unit(saved: SavedResolution, arrays: list[str]) -> bool:
    """Tell whether any of these arrays may be that of a product with the sphere's classes."""
    named = (a for a in arrays if not INDUCED_ARRAY.fullmatch(a))
    return not is_unit(saved.module) and any(
        names and names != _ATTACHING and not names[0].startswith(CHOICE_PREFIX)
        for names, _ in map(names_and_kind, named)
    )


def recovered_notes(
    saved: SavedResolution, unit: SavedResolution | None, arrays: list[str]
) -> dict[str, dict[str, Any]]:
    """Return the notes of those arrays that can be read as maps into the unit, or as d2."""
    notes = {}
    reader = _NoteRecovery(saved, unit)
    for array in arrays:
        with suppress(LookupError, ExtforgeError):
            notes[array] = reader.note(array)
    return notes
