"""From a saved resolution to the part of it that a rank computes with."""

from functools import partial

from extforge.records.payloads import decode_generators
from extforge.records.saved import SavedResolution
from extforge.resolution.complex import Complex
from extforge.run.assignment import Assignment
from extforge.run.forecast import table_bytes
from extforge.run.memory import MemoryCap
from extforge.run.scheduler import Scheduler


def counted_complex(assignment: Assignment) -> Complex:
    """One that knows the number of generators wherever the assignment has nothing to do."""
    module, starts, ends = assignment.module, assignment.starts, assignment.ends
    known = Complex(module, max(ends) - 1, max(s + end for s, end in enumerate(ends)))
    for (n, s), count in assignment.sound.items():
        if count and s < len(starts) and n - module.bottom < starts[s]:
            known.add_count(s, n - module.bottom + s, count)
    return known


def capped_complex(assignment: Assignment, cap: MemoryCap, scheduler: Scheduler) -> Complex:
    """The same, if it fits, and without holding up a stop."""
    cap.require(2 * table_bytes(max(assignment.ends) + 1), "the tables of the algebra")
    return scheduler.interruptible(partial(counted_complex, assignment))


def load_differentials(
    known: Complex, saved: SavedResolution, assignment: Assignment, s: int
) -> None:
    """Those of filtration s that `counted_complex` counted."""
    if 0 < s < len(assignment.starts):
        for stem in range(assignment.starts[s]):
            n = assignment.module.bottom + stem
            if assignment.sound[n, s]:
                known.add_differentials(s, stem + s, decode_generators(s, saved.payload(n, s)))
