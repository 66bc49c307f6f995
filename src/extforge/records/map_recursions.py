"""This module rebuilds the maps that a checkpoint notes, with the recursions that define them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.maps.base import Map, MapKind, Names, Seeds, Term
from extforge.maps.definitions import (
    ATTACHING_NAME,
    SEEDED_SUFFIX,
    TOP_SUFFIX,
    add_filler,
    chain_map,
    null_homotopy,
    second_null_homotopy,
    secondary_homotopy,
    secondary_map,
    secondary_resolution,
    start_from,
)
from extforge.records.map_values import StoredView, array_of, names_and_kind
from extforge.records.saved import MAPS_NOTE

Note = dict[str, Any]


class Unavailable(LookupError):
    """A map is built on a resolution or another map that is not at hand."""


def read_seeds(listed: list[Any] | None) -> Seeds:
    """Return the seeds that a definition lists."""
    return {t: np.array(seed, np.uint8) for t, seed in listed or []}


def _class_in(listed: list[Any]) -> Ints:
    return np.array(listed, np.int64).ravel()


class NotedMaps:
    """These are the maps out of one resolution, each rebuilt from its note when first asked for.

    `find_target` gives the maps of the other store that a note is bound to, or raises Unavailable.
    """

    def __init__(self, resolution: StoredView, find_target: Callable[[Note], "NotedMaps"]) -> None:
        self.resolution, self._find_target = resolution, find_target
        self._notes: dict[str, Note] = resolution.saved.snapshot.checkpoint.notes.get(MAPS_NOTE, {})
        self._maps: dict[tuple[Names, MapKind], Map] = {}

    def of_array(self, array: str) -> Map:
        """Return the map whose values an array holds."""
        names, kind = names_and_kind(array)
        return self.get(names, MapKind(kind))

    def get(self, names: Names, kind: MapKind) -> Map:
        """Return a map, or raise Unavailable."""
        if (names, kind) not in self._maps:
            self._maps[names, kind] = self._build(names, kind)
        return self._maps[names, kind]

    def _definition(self, names: Names, kind: MapKind) -> Any:
        return self._notes.get(array_of(names, kind), {}).get("definition")

    def _target(self, names: Names) -> "NotedMaps":
        notes = (self._notes.get(array_of(names, kind)) for kind in MapKind)
        if (note := next(filter(None, notes), None)) is None:
            raise Unavailable
        return self._find_target(note) if note["targets"] else self

    def _build(self, names: Names, kind: MapKind) -> Map:
        if kind is MapKind.COMPOSITE:
            composite = self.get(names, MapKind.SECONDARY).composite
            assert composite is not None
            return composite
        if not names:
            h = secondary_resolution(self.resolution)
            start_from(h, read_seeds(self._definition(names, kind)))
            return h
        if kind is MapKind.CHAIN_MAP:
            return self._chain_map(names[0], self._definition(names, kind), self._target(names))
        if len(names) == 1:
            lambda_part = _class_in(self._definition(names, kind) or [])
            return secondary_map(self.get(names, MapKind.CHAIN_MAP), lambda_part)
        return self._homotopy(names, kind)

    def _chain_map(self, name: str, definition: Any, target: "NotedMaps") -> Map:
        if definition is None:
            raise Unavailable
        s, t, seeds, *on_top = definition
        sign = -1 if name.endswith(TOP_SUFFIX) and self.resolution.module.cofiber else 1
        shift = Bidegree.at(s=s, t=t)
        f = chain_map(name, self.resolution, target.resolution, shift, read_seeds(seeds), sign)
        for part in on_top:
            attaching = self.get((ATTACHING_NAME,), MapKind.CHAIN_MAP)
            f.terms.append(Term(1, self._chain_map(name + TOP_SUFFIX, part, target), attaching))
        return f

    def _homotopy(self, names: Names, kind: MapKind) -> Map:
        target, outer, inner = self._target(names), names[0], names[1].removesuffix(SEEDED_SUFFIX)
        if (definition := self._definition(names, MapKind.CHAIN_HOMOTOPY)) is None:
            raise Unavailable
        f_b = target._chain_map(outer, definition[0], target)
        if len(definition) > 3:
            middle, _, last = inner.partition(" ")
            f_c = target._chain_map(middle, definition[1], target)
            f_x = self._chain_map(last, definition[2], target)
            return second_null_homotopy(null_homotopy(f_b, f_c), null_homotopy(f_c, f_x))
        f_x = self._chain_map(inner, definition[1], target)
        if isinstance(definition[2], dict):
            attaching = self.get((ATTACHING_NAME,), MapKind.CHAIN_MAP)
            add_filler(
                null := null_homotopy(f_b, f_x), attaching, read_seeds(definition[2]["filler"])
            )
            return null
        null = null_homotopy(f_b, f_x, _class_in(definition[2]))
        if kind is MapKind.CHAIN_HOMOTOPY:
            return null
        h_b, h_x = (
            secondary_map(f, _class_in(maps._definition(f.names, MapKind.SECONDARY) or []))
            for maps, f in ((target, f_b), (self, f_x))
        )
        return secondary_homotopy(null, (f_b, h_b), (f_x, h_x))
