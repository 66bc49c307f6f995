"""The products and the d2 that a store has, as matrices on the bases of Ext. Nothing is lifted."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from extforge.arrays import Bytes, Ints
from extforge.degrees import Bidegree
from extforge.ext.groups import Ext, class_name
from extforge.maps.base import Map, MapKind
from extforge.records.cofibres import finished_cofibres
from extforge.records.d2 import is_choice, saved_differential
from extforge.records.map_registry import UNIT_FOLDER
from extforge.records.map_values import StoredView, whole_view
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.resolution.regions import Region
from extforge.store.keys import Group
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
    """The coordinates of h or x at `shift`; none for d₂, or for a map that is not a class's."""


class Dimensions(NamedTuple):
    ext: Ext | None
    counts: dict[Bidegree, int]
    """Wherever it is known, with the zeros."""


def dimensions(saved: SavedResolution) -> Dimensions:
    """Of a cofibre, in its largest finished range."""
    if not saved.module.cofiber:
        chain = whole_view(saved)
        return Dimensions(Ext(chain, chain.region), {p: saved.counts[p] for p in saved.closed})
    ext = max(finished_cofibres(saved), key=lambda ext: sum(ext.region.widths), default=None)
    places = ext.region.bidegrees() if ext else ()
    return Dimensions(ext, {p: ext.dimension(p.s, p.t) for p in places if ext})


def dimension_table(saved: SavedResolution) -> Ints:
    """dim Ext at [n − bottom, s], or −1 where it is not known."""
    counts = dimensions(saved).counts
    places = np.array([(p.n, p.s) for p in counts], np.int64).reshape(-1, 2) - (
        saved.module.bottom,
        0,
    )
    table = np.full(places.max(axis=0, initial=0) + 1, -1, np.int64)
    table[tuple(places.T)] = list(counts.values())
    return table


def _family(
    blank: Matrix,
    sources: Iterable[tuple[int, int]],
    counts: dict[Bidegree, int],
    entries: Callable[[int, int], Ints | None],
) -> Iterator[Matrix]:
    for s, t in sources:
        is_wanted = counts.get(Bidegree.at(s=s, t=t) + blank.shift)
        if is_wanted and (found := entries(s, t)) is not None:
            yield blank._replace(source=Bidegree.at(s=s, t=t), entries=found.astype(np.uint8))


def _blank(kind: str, name: str, s: int, t: int, multiplier: Iterable[int] = ()) -> Matrix:
    return Matrix(
        kind,
        name,
        Bidegree.at(s=s, t=t),
        Bidegree(n=0, s=0),
        np.zeros((0, 0), np.uint8),
        tuple(multiplier),
    )


def _unit(saved: SavedResolution) -> StoredView | None:
    found = find_snapshot(Path(saved.snapshot.files.name) / UNIT_FOLDER)
    return whole_view(SavedResolution(found)) if found else None


def _saved_maps(chain: StoredView, skipped: list[str]) -> Iterator[Map]:
    saved, unit, elsewhere = chain.saved, _unit(chain.saved), []
    digests: dict[Region, str] = {}

    def is_unit(bounds: list[int], digest: str) -> bool:
        if (region := Region(*bounds)) not in digests:
            digests[region] = unit.saved.digest(region) if unit else ""
        return digests[region] == digest

    for array in saved.map_arrays:
        group, _, kind = array.rpartition("/")
        note, names = saved.snapshot.checkpoint.notes[MAPS_NOTE][array], Group.at(group).names
        if kind == MapKind.CHAIN_MAP and names != ("cofiber",) and not is_choice(array):
            target = unit if note["targets"] else chain
            if target is None or not all(is_unit(*entry) for entry in note["targets"]):
                elsewhere.append(names[0])
            else:
                s, t = note["definition"][:2]
                yield Map(MapKind.CHAIN_MAP, names, chain, target, (s, t), note["definition"])
    if elsewhere:
        skipped.append(
            f"the matrices of {len(elsewhere)} map(s), such as {elsewhere[0]}: they go into "
            f"another resolution than this store's or its {UNIT_FOLDER}'s"
        )


def _coordinates(f: Map) -> list[int]:
    seeds: list[Any] = f.definition[2]
    if not Ext(f.target, f.target.region).is_ring:
        return []
    return [row[0] for row in seeds[0][1]] if seeds else [0] * f.source.count(*f.shift)


def _induced(f: Map, s: int, t: int) -> Ints | None:
    place = s + f.shift[0], t + f.shift[1]
    return f.pairing(*place).T if f.source.has(f, *place) else None


def matrices(saved: SavedResolution, skipped: list[str]) -> Iterator[Matrix]:
    """By kind, by the degree of h or the name of a map, and by the source's n and then s.

    There is one wherever it is known and both groups are nonzero.
    """
    ext, counts = dimensions(saved)
    if ext is None:
        return
    places = [(s, t) for s, t in ext.occupied() if Bidegree.at(s=s, t=t) in counts]
    for degree in ext.hopf_places:
        blank = _blank("hopf", class_name(1, degree, 0), 1, degree, [1])
        yield from _family(blank, places, counts, partial(ext.hopf_matrix, degree))
    if saved.module.cofiber:
        if len(saved.map_arrays) > 1:
            skipped.append("the matrices of a cofibre's products, other than by filtration one")
        return
    assert isinstance(ext.chain, StoredView)
    for f in _saved_maps(ext.chain, skipped):
        blank = _blank("product", f.names[0], *f.shift, _coordinates(f))
        yield from _family(blank, f.target.occupied(), counts, partial(_induced, f))
    if d2 := saved_differential(ext):
        known = [(s, t) for s, t in places if d2.is_known(s, t)]
        yield from _family(_blank("d2", "d2", 2, 1), known, counts, d2.matrix)
        if any(d2.is_computed(*place) for place in {*places} - {*known}):
            skipped.append("the matrices of d2 that depend on a choice of spectrum")
