"""This module reads how many generators a store has at each bidegree."""

from collections.abc import Iterable

from extforge.degrees import Bidegree
from extforge.errors import DamageError
from extforge.mpi.world import World
from extforge.records.payloads import generator_count
from extforge.records.saved import SavedResolution
from extforge.store.audit import Problem


def read_counts(
    world: World, saved: SavedResolution, problems: Iterable[Problem] = ()
) -> dict[Bidegree, int]:
    """Return dim Ext at each record that no problem names, or raise if one is damaged.

    Each rank reads a share of the shards, and all get the whole result.
    """
    bad = {key for problem in problems for key in problem.records}

    def own_share() -> dict[Bidegree, int] | DamageError:
        places = saved.listed(world.rank, world.size)
        try:
            return {
                place: generator_count(saved.payload(place))
                for place in places
                if not bad or saved.payloads.key(place) not in bad
            }
        except DamageError as error:
            # It is the store's fault, and not this rank's.
            return error

    counts: dict[Bidegree, int] = {}
    for share in world.gather(own_share):
        if isinstance(share, DamageError):
            raise share
        counts |= share
    return counts
