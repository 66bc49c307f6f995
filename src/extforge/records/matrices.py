"""This module reads the products and the d2 that a store has as matrices. Nothing is lifted."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from extforge.arrays import Bytes, Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import spell
from extforge.ext.groups import Ext, is_unit
from extforge.ext.unstable import UnstableExt
from extforge.maps.base import D2_SHIFT, Map, MapKind
from extforge.maps.definitions import ATTACHING_NAME
from extforge.records.cofibres import finished_cofibres
from extforge.records.d2 import is_choice, saved_differential
from extforge.records.map_registry import UNIT_FOLDER
from extforge.records.map_values import StoredView, names_and_kind, stored_view, whole_view
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.resolution.regions import Region
from extforge.store.snapshot import find_snapshot


class Matrix(NamedTuple):
    """Row i of `entries` is the image of class i of `source`, which lies at `source` + `shift`."""

    kind: str
    """`hopf` is x ↦ h·x and `d2` is d₂. `product` is y ↦ y·x for y in the sphere's Ext, or for
    another saved chain map, what it induces."""
    name: str
    shift: Bidegree
    source: Bidegree
    entries: Bytes
    multiplier: tuple[int, ...] = ()
    """These are the coordinates of h or x. d₂ has none, nor has a map that is not a class's."""


class SavedExt(NamedTuple):
    """This is a store's Ext, with its dimension wherever that is known, zeros included."""

    ext: Ext | None
    counts: dict[Bidegree, int]


def dimensions(saved: SavedResolution) -> SavedExt:
    """Return the Ext that a store holds; for a cofibre, that of its largest finished range."""
    if not saved.module.cofiber:
        resolution = whole_view(saved)
        whole = (UnstableExt if saved.module.is_unstable else Ext)(resolution, resolution.region)
        return SavedExt(whole, {p: saved.counts[p] for p in saved.closed})
    ext = max(finished_cofibres(saved), key=lambda ext: sum(ext.region.widths), default=None)
    places = ext.region.bidegrees() if ext else ()
    return SavedExt(ext, {p: ext.dimension(p) for p in places if ext})


def dimension_table(saved: SavedResolution, found: SavedExt) -> Ints:
    """Return dim Ext at [n − bottom, s], or −1 where it is not known."""
    bottom = saved.module.bottom
    places = np.array([(p.n - bottom, p.s) for p in found.counts], np.int64).reshape(-1, 2)
    table = np.full(places.max(axis=0, initial=0) + 1, -1, np.int64)
    table[tuple(places.T)] = list(found.counts.values())
    return table


def _unit(saved: SavedResolution) -> StoredView | None:
    found = find_snapshot(Path(saved.snapshot.files.name) / UNIT_FOLDER)
    return whole_view(SavedResolution(found)) if found else None


def _saved_maps(resolution: StoredView, skipped: list[str]) -> Iterator[Map]:
    saved, unit, elsewhere = resolution.saved, _unit(resolution.saved), []
    digests: dict[Region, str] = {}

    def is_ours(bounds: list[int], digest: str) -> bool:
        if (region := Region(*bounds)) not in digests:
            digests[region] = unit.saved.digest(region) if unit else ""
        return digests[region] == digest

    for array in saved.map_arrays:
        names, kind = names_and_kind(array)
        note = saved.snapshot.checkpoint.notes[MAPS_NOTE][array]
        if kind == MapKind.CHAIN_MAP and names != (ATTACHING_NAME,) and not is_choice(array):
            target = unit if note["targets"] else resolution
            if target is None or not all(is_ours(*entry) for entry in note["targets"]):
                elsewhere.append(names[0])
            else:
                s, t = note["definition"][:2]
                shift = Bidegree.at(s=s, t=t)
                yield Map(MapKind.CHAIN_MAP, names, resolution, target, shift, note["definition"])
    if elsewhere:
        skipped.append(
            f"the matrices of {len(elsewhere)} map(s), such as {elsewhere[0]}: they go into "
            f"another resolution than this store's or its {UNIT_FOLDER}'s"
        )


def _coordinates(f: Map) -> list[int]:
    seeds: list[Any] = f.definition[2]
    if not is_unit(f.target.module):
        return []
    return [row[0] for row in seeds[0][1]] if seeds else [0] * f.source.count(f.shift.s, f.shift.t)


def matrices(saved: SavedResolution, found: SavedExt, skipped: list[str]) -> Iterator[Matrix]:
    """Yield a matrix wherever it is known and both groups are nonzero, and note what is skipped.

    They come by kind, by the degree of h or the name of a map, and by the source's n and then s.
    """
    ext, counts = found
    if ext is None:
        return
    groups = [at for at in ext.occupied() if at in counts]
    for h in ext.hopf_bidegrees:
        name = spell(h.n, h.s, [(0, 1)])
        for at in (at for at in groups if counts.get(at + h) and not ext.why_no_product(h, at)):
            yield Matrix("hopf", name, h, at, ext.hopf_matrix(h, at).astype(np.uint8), (1,))
    if saved.module.cofiber:
        if len(saved.map_arrays) > 1:
            skipped.append("the matrices of a cofibre's products, other than by filtration one")
        return
    for f in _saved_maps(stored_view(ext.resolution), skipped):
        x = tuple(_coordinates(f))
        for at in f.target.occupied():
            if counts.get(end := at + f.shift) and f.source.has(f, end.s, end.t):
                yield Matrix("product", f.names[0], f.shift, at, f.induced(at).astype(np.uint8), x)
    if d2 := saved_differential(ext):
        determined = list(filter(d2.is_known, groups))
        for at in (at for at in determined if counts.get(at + D2_SHIFT)):
            yield Matrix("d2", "d2", D2_SHIFT, at, d2.matrix(at).astype(np.uint8))
        if any(map(d2.is_computed, {*groups} - {*determined})):
            skipped.append("the matrices of d2 that depend on a choice of spectrum")
