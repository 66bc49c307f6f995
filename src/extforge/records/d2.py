"""This module keeps what a store has of d₂: how its homotopy starts, and the maps of the choices.

The start is solved for in the range at hand. A longer range can rule it out, and whatever was
computed from the part that changes is then dropped.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from extforge.degrees import Bidegree
from extforge.ext.d2 import CHOICE_PREFIX, D2
from extforge.ext.groups import Ext
from extforge.maps.base import MapKind, Seeds
from extforge.records.map_recursions import read_seeds
from extforge.records.map_values import StoredView, array_of, names_and_kind, stored_view
from extforge.records.payloads import generator_count
from extforge.records.ranges import bounding_region
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.resolution.regions import Region
from extforge.store.checkpoint import Checkpoint
from extforge.store.snapshot import Snapshot

if TYPE_CHECKING:
    from extforge.maps.secondary_start import Realisations

Reserve = Callable[[int], None]


def is_choice(array: str) -> bool:
    """Tell whether an array holds the chain map of a choice of spectrum."""
    return any(name.startswith(CHOICE_PREFIX) for name in names_and_kind(array)[0])


def saved_start(snapshot: Snapshot) -> Seeds:
    """Return the values in filtration 2 from which the saved homotopy was lifted."""
    note = snapshot.checkpoint.notes.get(MAPS_NOTE, {}).get(MapKind.SECONDARY, {})
    return read_seeds(note.get("definition"))


class StartingEquations:
    """These equations give the homotopy's start, on a region and wherever it is saved already."""

    def __init__(self, saved: SavedResolution, region: Region | None, reserve: Reserve) -> None:
        self._reserve, self._module = reserve, saved.module
        keys, bottom = list(saved.snapshot.keys(MapKind.SECONDARY)), saved.module.bottom
        lasts = {s: max((key.n for key in keys if key.s == s), default=bottom - 1) for s in (2, 3)}
        self._solved_through = lasts[3] + 3
        if region is not None:
            lasts = {s: max(last, region.last_stem(s)) for s, last in lasts.items()}
        places = (
            Bidegree(n=n, s=s)
            for s in range(4)
            for n in range(bottom, 1 + (lasts[3] if s == 3 else max(lasts.values())))
        )
        counts = {place: generator_count(saved.payload(place)) for place in places}
        self._resolution = StoredView(saved, bounding_region(bottom, counts), counts)

    def _degrees(self, s: int) -> list[int]:
        """Return the degrees of those generators of F_s that a cochain need not kill."""
        cells, bottom = set(self._module.cells(self._resolution.top)), self._module.bottom
        return [
            at.t for at in self._resolution.occupied() if at.s == s and at.t - 1 - bottom in cells
        ]

    @property
    def last_new_degree(self) -> int | None:
        """The last equation has this degree. It is None if the saved homotopy satisfies all."""
        return max((t for t in self._degrees(3) if t > self._solved_through), default=None)

    @cached_property
    def solutions(self) -> "Realisations":
        """These are found on the generators through filtration 3."""
        # The sphere has no equations, and so is drawn without loading the kernels.
        from extforge.maps.secondary_start import Realisations

        return Realisations(self._resolution, self._reserve)

    def choices(self) -> list[Seeds]:
        """Return the seeds of the choices of spectrum that the equations leave."""
        return self.solutions.choices() if self._degrees(2) else []


def saved_differential(ext: Ext, reserve: Reserve = lambda _: None) -> D2 | None:
    """Return d₂ as far as the store has it, or None if it was never asked for."""
    saved = stored_view(ext.resolution).saved
    if MapKind.SECONDARY not in saved.map_arrays:
        return None
    return D2(ext, StartingEquations(saved, None, reserve).choices())


def revised(snapshot: Snapshot, d2: D2) -> Checkpoint | None:
    """Return the checkpoint without what another start or other choices left, if they did."""
    checkpoint, h = snapshot.checkpoint, d2.homotopy
    notes, old = checkpoint.notes.get(MAPS_NOTE, {}), saved_start(snapshot)
    current = {array_of(f.names, f.kind) for f in d2.choices}
    stale = {array for array in notes if is_choice(array) and array not in current}
    changed = [t for t in old | h.seeds if not np.array_equal(old.get(t, []), h.seeds.get(t, []))]
    if MapKind.SECONDARY not in notes:
        changed = []
    if not (stale or changed):
        return None
    dropped = [key for array in stale for key in snapshot.keys(array)]
    kept = {array: note for array, note in notes.items() if array not in stale}
    if changed:
        kept[MapKind.SECONDARY] = kept[MapKind.SECONDARY] | {"definition": h.definition}
        homotopies = (array for array in kept if array.endswith(MapKind.SECONDARY))
        first_stem = min(changed) - 2
        dropped += [key for a in homotopies for key in snapshot.keys(a) if key.n >= first_stem]
    return replace(
        checkpoint.without(dropped, []),
        notes=checkpoint.notes | {MAPS_NOTE: kept},
        arrays={array: about for array, about in checkpoint.arrays.items() if array not in stale},
    )
