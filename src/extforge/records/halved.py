"""This module views the resolution of F_2 with its degrees halved, which is the source of Sq⁰.

V takes Sq(2r₁, 2r₂, …) to Sq(r₁, r₂, …) and the other elements to zero, and is a map of algebras.
So the generators of even degree, with V applied to their differentials, form a free complex. Those
that land in negative stems are left out, as every map to a resolution is zero on them.
"""

from functools import cache

import numpy as np

from extforge.algebra.milnor import exponents_in_file_order, milnor_basis
from extforge.arrays import Bytes, Ints
from extforge.degrees import Bidegree
from extforge.maps.base import Map
from extforge.records.map_values import StoredView
from extforge.records.saved import SavedResolution
from extforge.resolution.regions import Region


class HalvedView(StoredView):
    """This is the halved complex of `whole`, in a region. `saved` keeps the maps out of it."""

    def __init__(self, whole: StoredView, saved: SavedResolution, region: Region) -> None:
        even = (at for at in whole.occupied() if at.t % 2 == 0)
        counts = {Bidegree.at(s=at.s, t=at.t // 2): whole.count(at.s, at.t) for at in even}
        super().__init__(saved, region, counts)
        self._whole, self._doubles = whole, cache(self._places_of_doubles)
        self._basis = milnor_basis(whole.module.profile, whole.top)

    def _places_of_doubles(self, n: int) -> Ints:
        """Return where Sq(2R) lies for each Sq(R) of degree n, or −1 if the algebra lacks it."""
        rows = exponents_in_file_order(self._basis, 2 * n)
        places, strides = np.flatnonzero(~(rows % 2).any(axis=1)), self._basis.strides
        keys = exponents_in_file_order(self._basis, n) @ strides
        found = np.full(len(keys), -1)
        found[np.searchsorted(keys, rows[places] // 2 @ strides)] = places
        return found

    def tails(self, f: Map, s: int, t: int, width: int) -> Bytes:
        """Read the last entries of the values of a map, or of the halved d."""
        if f is not self.d:
            return super().tails(f, s, t, width)
        degrees, firsts = self._whole.blocks(s - 1, 2 * t)
        is_kept = (degrees % 2 == 0) & (degrees >= 2 * (s - 1)) & (degrees < 2 * t)
        doubles = [self._doubles(t - u // 2) for u in degrees[is_kept].tolist()]
        own = np.concatenate([np.zeros(0, np.int64), *doubles])
        places = own + np.repeat(firsts[is_kept], list(map(len, doubles)))
        values = np.zeros((self.count(s, t), self.dimension(s - 1, t)), np.uint8)
        if values.size:
            entries = self._whole.differential_entries(s, 2 * t, places[own >= 0])
            values[:, np.flatnonzero(own >= 0)] = entries
        return values[:, values.shape[1] - width :].copy()

    def evict(self) -> None:
        """Drop the shards that it has read."""
        super().evict()
        self._whole.evict()
