"""This module reads what motivic Ext needs of a saved resolution: the weights, and d's units."""

from collections.abc import Mapping

from extforge.degrees import Bidegree
from extforge.ext.summands import Cochains
from extforge.linalg.packing import unpack
from extforge.maps.base import D_SHIFT
from extforge.records.saved import SavedResolution
from extforge.resolution.regions import Region


def read_cochains(
    saved: SavedResolution, region: Region, counts: Mapping[Bidegree, int]
) -> dict[Bidegree, Cochains]:
    """Return the generators of each bidegree in a range that has any, reading each shard once."""
    found = {}
    for at in saved.listed():
        if counts.get(at) and region.holds(at.n, at.s):
            length, vectors, weights = saved.payloads.decode(at.s, saved.payload(at), copy=False)
            assert weights is not None
            width = counts[at - D_SHIFT] if at.s else 0
            word, lead = divmod(length - width, 64)
            found[at] = Cochains(weights, unpack(2, vectors[:, word:], lead + width)[:, lead:])
    return found
