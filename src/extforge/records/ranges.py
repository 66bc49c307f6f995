"""This module describes a ragged set of bidegrees, such as an interrupted run leaves, by ranges."""

from collections.abc import Collection, Container
from operator import attrgetter

from extforge.degrees import Bidegree
from extforge.resolution.regions import Region


def bounding_region(bottom: int, places: Collection[Bidegree]) -> Region:
    """Return the least range that holds these bidegrees and the module's bottom class."""
    places = [Bidegree(n=bottom, s=0), *places]
    return Region(bottom, *(max(map(attrgetter(bound), places)) for bound in ("n", "t", "s")))


def row_width(bottom: int, s: int, places: Container[Bidegree], most: int) -> int:
    """Count a filtration's stems in `places`, from the bottom one to the first gap or `most`."""
    return next((n for n in range(most) if Bidegree(n=bottom + n, s=s) not in places), most)


def covering_regions(bottom: int, widths: list[int]) -> list[Region]:
    """Return ranges that hold just these stems of each filtration. Widths must not increase."""
    lasts, regions = [bottom + width - 1 for width in widths], list[Region]()
    for s in reversed(range(len(lasts))):
        if not any(region.holds(lasts[s], s) for region in regions):
            t = lasts[s] + s
            stem = next((lasts[r] for r in reversed(range(s)) if lasts[r] + r < t), t)
            regions.append(Region(bottom, stem, t, s))
    return regions
