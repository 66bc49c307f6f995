"""From a saved resolution to the part of it that a rank computes with."""

from functools import partial

from extforge.algebra.profiles import Profile
from extforge.arrays import Flags
from extforge.compute.memory import MemoryCap
from extforge.degrees import Bidegree
from extforge.linalg.echelon import Echelon
from extforge.records.saved import SavedResolution
from extforge.resolution.partial import PartialResolution
from extforge.schedule.cost_model import table_bytes
from extforge.schedule.placement import Placement

_BRIEF_TABLE_BYTES = 1 << 25
"""Smaller tables are made when they are first used."""
_RECORD_COPIES = 4


def counted_resolution(
    placement: Placement, lowest: int = 0, least_stem: int = 0
) -> PartialResolution:
    """One that knows the number of generators wherever the assignment has nothing to do.

    Its algebra reaches as far as the filtrations from `lowest` up need, and to `least_stem`.
    """
    module, starts, ends = placement.module, placement.starts, placement.ends
    resolution = PartialResolution(
        module, max(least_stem, max(ends[lowest:]) - 1), max(s + end for s, end in enumerate(ends))
    )
    for place, count in placement.sound.items():
        if count and place.s < len(starts) and place.n - module.bottom < starts[place.s]:
            resolution.add_count(place.s, place.t - module.bottom, count)
    return resolution


def capped_resolution(
    placement: Placement, lowest: int, cap: MemoryCap, least_stem: int = 0
) -> PartialResolution:
    """The same, if it fits, and without holding up a stop."""
    needed = table_bytes(placement.module.profile, max(placement.ends[lowest:]) + 1)
    cap.require(2 * needed, "the tables of the algebra")
    resolution = cap.interruptible(partial(counted_resolution, placement, lowest, least_stem))
    resolution.algebra.cache_bytes = cap.share(resolution.algebra.cache_bytes)
    if needed > _BRIEF_TABLE_BYTES:
        cap.interruptible(lambda: resolution.algebra.tables)
    return resolution


def capped_reduce(
    resolution: PartialResolution,
    cap: MemoryCap,
    s: int,
    t: int,
    profile: Profile,
    columns: Flags | None = None,
) -> Echelon:
    needed = resolution.reduce_bytes(s, t, profile)
    place = Bidegree.at(s=s, t=resolution.module.bottom + t)
    return cap.run(needed, "matrix", place, partial(resolution.reduce, s, t, profile, columns))


def record_bytes(resolution: PartialResolution, s: int, t: int, count: int) -> int:
    """The memory that this many generators take on their way from a shard to the planes."""
    return int(
        _RECORD_COPIES * count * resolution.decomposables(s - 1, t) * resolution.field.entry_bytes
    )


def load_differentials(
    resolution: PartialResolution,
    cap: MemoryCap,
    saved: SavedResolution,
    placement: Placement,
    s: int,
) -> None:
    """Those of filtration s that `counted_resolution` counted."""
    if 0 < s < len(placement.starts):
        for stem in range(placement.starts[s]):
            place = Bidegree(n=placement.module.bottom + stem, s=s)
            if count := placement.sound[place]:
                cap.announce(record_bytes(resolution, s, stem + s, count), "differentials", place)
                resolution.add_generators(s, stem + s, saved.generators(place))
