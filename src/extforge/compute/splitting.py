"""This module decides when a module is worked on a summand at a time."""

import math
from collections.abc import Iterator

from extforge.algebra.profiles import dimensions
from extforge.degrees import Bidegree
from extforge.modules.finite import FiniteModule
from extforge.records.saved import SavedResolution
from extforge.resolution.summands import connected_classes
from extforge.schedule.placement import Coverage
from extforge.store.shards import SIDE

_FEWEST_SUMMANDS = 4
_FEWEST_CLASSES = 8
_CLASSES_AT_THE_BOTTOM = {True: 700, False: 400}
"""At p = 2 and at odd primes."""


def _best_size(module: FiniteModule, top: int) -> int:
    """Return the number of classes to which small summands are joined, to fill the batches.

    This is a fit to the times of wedges of spheres, to stems 8 to 70 at p = 2 and 100 at p = 3.
    """
    dimension = dimensions(module.profile, top).sum()
    size = _CLASSES_AT_THE_BOTTOM[module.prime == 2] / math.sqrt(dimension)
    return max(_FEWEST_CLASSES, int(size))


def summands_for(coverage: Coverage, ranks: int) -> list[list[int]] | None:
    """Return the classes of each summand, or None if the module is better taken whole."""
    module, top = coverage.module, max(coverage.ends) + 1
    if not isinstance(module, FiniteModule) or len(module.degrees) < _FEWEST_SUMMANDS:
        return None
    if module.is_unstable or module.is_motivic:
        return None
    size, summands = _best_size(module, top), [list[int]()]
    for classes in connected_classes(module, module.bottom + top):
        if summands[-1] and len(summands[-1]) + len(classes) > size:
            summands.append([])
        summands[-1] += classes
    # n equal summands take about an n-th of the work, and keep only n ranks busy.
    worth = sum(map(len, summands)) / max(map(len, summands))
    if worth < _FEWEST_SUMMANDS or worth**2 < ranks:
        return None
    return list(map(sorted, summands))


def occupied_in_order(saved: SavedResolution, coverage: Coverage) -> Iterator[tuple[int, int]]:
    """Yield each done (s, t) with generators: a shard at a time, after all that it needs."""
    bottom = coverage.module.bottom
    offset = bottom + saved.snapshot.checkpoint.stem_offset
    places = (
        (s > 0, s // SIDE, (stem + offset) // SIDE, s, stem)
        for s, start in enumerate(coverage.starts)
        for stem in range(start)
        if coverage.sound[Bidegree(n=bottom + stem, s=s)]
    )
    return ((s, stem + s) for *_, s, stem in sorted(places))
