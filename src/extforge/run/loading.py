"""From a saved resolution to the part of it that a rank computes with."""

from functools import partial

from extforge.algebra.profiles import Profile
from extforge.arrays import Flags
from extforge.linalg.echelon import Echelon
from extforge.records.saved import SavedResolution
from extforge.resolution.complex import Complex
from extforge.run.assignment import Assignment
from extforge.run.forecast import table_bytes
from extforge.run.memory import MemoryCap

_BRIEF_TABLE_BYTES = 1 << 25
"""Smaller tables are made when they are first used."""
_RECORD_COPIES = 4


def counted_complex(assignment: Assignment, lowest: int = 0, least_stem: int = 0) -> Complex:
    """One that knows the number of generators wherever the assignment has nothing to do.

    Its algebra reaches as far as the filtrations from `lowest` up need, and to `least_stem`.
    """
    module, starts, ends = assignment.module, assignment.starts, assignment.ends
    known = Complex(
        module, max(least_stem, max(ends[lowest:]) - 1), max(s + end for s, end in enumerate(ends))
    )
    for (n, s), count in assignment.sound.items():
        if count and s < len(starts) and n - module.bottom < starts[s]:
            known.add_count(s, n - module.bottom + s, count)
    return known


def capped_complex(
    assignment: Assignment, lowest: int, cap: MemoryCap, least_stem: int = 0
) -> Complex:
    """The same, if it fits, and without holding up a stop."""
    needed = table_bytes(assignment.module.profile, max(assignment.ends[lowest:]) + 1)
    cap.require(2 * needed, "the tables of the algebra")
    known = cap.interruptible(partial(counted_complex, assignment, lowest, least_stem))
    known.algebra.cache_bytes = cap.share(known.algebra.cache_bytes)
    if needed > _BRIEF_TABLE_BYTES:
        cap.interruptible(lambda: known.algebra.tables)
    return known


def capped_reduce(
    known: Complex, cap: MemoryCap, s: int, t: int, profile: Profile, columns: Flags | None = None
) -> Echelon:
    needed, place = known.reduce_bytes(s, t, profile), (known.module.bottom + t - s, s)
    return cap.run(needed, "matrix", place, partial(known.reduce, s, t, profile, columns))


def record_bytes(known: Complex, s: int, t: int, count: int) -> int:
    """The memory that this many generators take on their way from a shard to the planes."""
    return int(_RECORD_COPIES * count * known.decomposables(s - 1, t) * known.field.entry_bytes)


def load_differentials(
    known: Complex, cap: MemoryCap, saved: SavedResolution, assignment: Assignment, s: int
) -> None:
    """Those of filtration s that `counted_complex` counted."""
    if 0 < s < len(assignment.starts):
        for stem in range(assignment.starts[s]):
            n = assignment.module.bottom + stem
            if count := assignment.sound[n, s]:
                cap.announce(record_bytes(known, s, stem + s, count), "differentials", (n, s))
                known.add_generators(s, stem + s, saved.payloads.decode(s, saved.payload(n, s)))
