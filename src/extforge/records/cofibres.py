"""A store of a cofibre holds the resolution of its module, a little further, and one map."""

from contextlib import suppress

from extforge.degrees import Bidegree
from extforge.errors import ModuleError
from extforge.ext.cofibre import CofibreExt, attaching_map
from extforge.ext.groups import Ext
from extforge.maps.base import MapKind
from extforge.maps.definitions import ATTACHING_NAME
from extforge.modules.base import SteenrodModule
from extforge.records.map_recursions import read_seeds
from extforge.records.map_values import StoredView, array_of
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.resolution.regions import Region, up_to

COFIBRE_NOTE = "cofiber_ranges"


def resolved_region(module: SteenrodModule, region: Region) -> Region:
    """Return how far the module must be resolved, for Ext in a range."""
    if module.is_motivic:
        # A generator is final only once those of the next filtration have had their pick.
        return region.diagonals._replace(max_s=min(region.max_s + 1, region.max_t - region.bottom))
    if module.cofiber is None:
        return region
    s, t, _ = module.cofiber
    further = region._replace(max_t=region.max_t + 1, max_s=region.max_s + 1)
    return further.joined(up_to(module.bottom, s, module.bottom + t))


def open_cofibre(saved: SavedResolution, region: Region, counts: dict[Bidegree, int]) -> CofibreExt:
    """Return the Ext of a saved cofibre in a range."""
    resolution = StoredView(saved, resolved_region(saved.module, region), counts)
    array = array_of((ATTACHING_NAME,), MapKind.CHAIN_MAP)
    note = saved.snapshot.checkpoint.notes.get(MAPS_NOTE, {}).get(array)
    return CofibreExt(attaching_map(resolution, read_seeds(note and note["definition"][2])), region)


def cofibre_requests(saved: SavedResolution) -> list[Region]:
    """Return the ranges of a cofibre that runs have asked for."""
    return [Region(*bounds) for bounds in saved.snapshot.checkpoint.notes.get(COFIBRE_NOTE, [])]


def finished_cofibres(saved: SavedResolution) -> list[Ext]:
    """Return the Ext of each range that was asked for and is done, with none inside another."""
    found = list[Ext]()
    for region in cofibre_requests(saved):
        if saved.has(resolved_region(saved.module, region)):
            with suppress(ModuleError):
                ext = open_cofibre(saved, region, saved.counts)
                f, resolution = ext.attaching, ext.resolution
                if all(
                    resolution.has(f, p.s, p.t)
                    for p in resolution.occupied()
                    if f.is_stored(p.s, p.t)
                ):
                    found.append(ext)
    return [a for a in found if not any(b.region.covers(a.region) for b in found if b is not a)]
