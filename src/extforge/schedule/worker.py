"""This module says what the tasks of a resolution ask of their rank.

Degrees count from the module's bottom class.
"""

from typing import Any, NamedTuple, Protocol

from extforge.algebra.profiles import Profile


class FoundRecord(NamedTuple):
    """This is the record of a bidegree, with its bytes, its count of generators and any weights."""

    payload: Any
    size: int
    generators: int
    weights: Any = None


class Eliminated(NamedTuple):
    """This is what other filtrations need of an elimination, with its bytes in a message."""

    cycle_ends: Any
    pivots: Any
    size: int


class Block(Protocol):
    """A block is being corrected, in batches that may run at once on any threads."""

    batches: int

    def correct(self, number: int, parts: int, known_through: int) -> list[Any] | None:
        """Go on with a batch for a while, with F_(s−1) known through a degree.

        Return None if it is done, or needs more of F_(s−1). With several `parts`, it may return up
        to so many slices, which must be run before it goes on.
        """

    def run_slice(self, work: Any) -> None:
        """Compute a slice, and add it to its batch."""


class Worker(Protocol):
    """A worker does one rank's mathematics, with the kernels or with a model of their cost.

    `eliminate`, `begin` and `release` may be called on any thread, and the rest on the loop's.
    """

    def load(self, s: int) -> None:
        """Take in the differentials of F_s that were saved before the run, unless that is done."""

    def learn(self, s: int, t: int, payload: Any) -> None:
        """Take in the differentials of (s, t)."""

    def learn_count(self, s: int, t: int, count: int, weights: Any) -> None:
        """Take in just the number of generators at (s, t), and any weights."""

    def shortcut(self, s: int, t: int) -> FoundRecord | None:
        """Save and return the record of (s, t), if it needs no elimination."""

    def sweep(self, s: int, degrees: range, uncounted: int) -> tuple[list[FoundRecord], int | None]:
        """Go through some first of these degrees alone, for as long as they are light.

        Return the records of the blocks that this completes, and the degree to go on from, or None
        if that one is not light. F_(s−2) is not counted from the degree `uncounted` on.
        """

    def subalgebra(self, s: int, t: int) -> Profile:
        """Return the B of (s, t)."""

    def begun_block_end(self, s: int, t: int) -> int | None:
        """Return the end of a block from (s, t) that an earlier run left half done, if one did."""

    def is_large(self, s: int, t: int, profile: Profile) -> bool:
        """Tell whether the quotient's matrix out of (s, t) is worth a thread."""

    def learn_cycle_ends(self, s: int, t: int, profile: Profile, rows: Any) -> None:
        """Take in where the cycles of (s, t) end, which spares work on the matrix into it."""

    def late_cycle_ends(self, s: int) -> list[tuple[int, Profile, Any]]:
        """Return and forget the cycle ends of the matrices of F_s that only rounds have needed.

        Those lie before the first block of a run, or the first with a new B.
        """

    def eliminate(self, s: int, t: int, profile: Profile) -> Eliminated:
        """Eliminate the quotient's matrix out of (s, t)."""

    def threads_worth(self, s: int, t: int, profile: Profile) -> int:
        """Return how many threads a batch at (s, t) is worth, or 0 if it is brief."""

    def begin(self, s: int, profile: Profile, pivots: dict[int, Any]) -> Block:
        """Begin to correct a block, given the pivots of the boundaries in each of its degrees."""

    def save_progress(self, s: int) -> None:
        """Save the quasi-inverses that were found, and now and then the state of the block."""

    def finish(self, s: int, degrees: range) -> list[FoundRecord]:
        """Save and return the records of the block's first degrees, and drop the block."""

    def release(self, s: int, used_through: int, known_through: int) -> None:
        """Drop the eliminations of d on F_s that the next filtration is done with."""

    def forget(self, s: int) -> None:
        """Drop the differentials of F_s and their eliminations."""
