"""A store of a cofibre holds the resolution of its module, a little further, and one map."""

from contextlib import suppress

from extforge.degrees import Bidegree
from extforge.errors import ModuleError
from extforge.ext.cofibre import CofibreExt
from extforge.ext.groups import Ext
from extforge.modules.base import SteenrodModule
from extforge.records.map_values import StoredView
from extforge.records.saved import SavedResolution
from extforge.resolution.regions import Region, up_to

COFIBRE_NOTE = "cofiber_ranges"


def resolved_region(module: SteenrodModule, region: Region) -> Region:
    """Return how far the module must be resolved, for Ext in a range."""
    if module.cofiber is None:
        return region
    s, t, _ = module.cofiber
    further = region._replace(max_t=region.max_t + 1, max_s=region.max_s + 1)
    return further.joined(up_to(module.bottom, s, module.bottom + t))


def open_ext(saved: SavedResolution, region: Region, counts: dict[Bidegree, int]) -> Ext:
    """Return the Ext of a saved module, or of its cofibre if it has one, in a range."""
    resolution = StoredView(saved, resolved_region(saved.module, region), counts)
    return (CofibreExt if saved.module.cofiber else Ext)(resolution, region)


def cofibre_requests(saved: SavedResolution) -> list[Region]:
    """Return the ranges of a cofibre that runs have asked for."""
    return [Region(*bounds) for bounds in saved.snapshot.checkpoint.notes.get(COFIBRE_NOTE, [])]


def finished_cofibres(saved: SavedResolution) -> list[Ext]:
    """Return the Ext of each range that was asked for and is done, with none inside another."""
    found = []
    for region in cofibre_requests(saved):
        if saved.has(resolved_region(saved.module, region)):
            with suppress(ModuleError):
                ext = open_ext(saved, region, saved.counts)
                assert isinstance(ext, CofibreExt)
                f, resolution = ext.attaching, ext.resolution
                if all(
                    resolution.has(f, p.s, p.t)
                    for p in resolution.occupied()
                    if f.is_stored(p.s, p.t)
                ):
                    found.append(ext)
    return [a for a in found if not any(b.region.covers(a.region) for b in found if b is not a)]
