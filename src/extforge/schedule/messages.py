"""This module has what leaders and helpers say to each other, and ask of their rank."""

from typing import Any, NamedTuple, Protocol

from extforge.algebra.profiles import Profile


class Sized(NamedTuple):
    """This is some content, with the bytes that it takes in a message."""

    content: Any
    size: int


class Worker(Protocol):
    """A worker does one rank's mathematics, with the kernels or with a model of their cost."""

    def load(self, s: int) -> None:
        """Take in the differentials of F_s that were saved before the run."""

    def learn(self, s: int, t: int, record: Any) -> None:
        """Take in the record of (s, t)."""

    def learn_count(self, s: int, t: int, count: int) -> None:
        """Take in just the number of generators at (s, t)."""

    def count(self, s: int, t: int) -> int:
        """Return the number of generators at (s, t)."""

    def shortcut(self, s: int, t: int) -> Sized | None:
        """Return the record of (s, t) if it needs no elimination."""

    def sweep(self, s: int, degrees: range, unbegun: int) -> tuple[list[Sized], int | None]:
        """Gather some first of these degrees, and search each block that they complete.

        Returns those records, and the degree to go on from, or None if that is not light. The
        filtration below has not begun the degree `unbegun`.
        """

    def subalgebra(self, s: int, t: int) -> Profile:
        """Return the B of (s, t)."""

    def cycle_ends(self, s: int, t: int, profile: Profile) -> Any:
        """Return where the cycles of (s, t) end, if that is at hand. It speeds up `pivots`."""

    def pivots(self, s: int, t: int, profile: Profile, cycle_ends: Any) -> Sized:
        """Return the pivots of the image of (s, t)."""

    def gather(self, s: int, t: int, profile: Profile, pivots: Any) -> int:
        """Add a degree to the filtration's block. Returns the degree before which that must end."""

    def begin(self, s: int) -> int:
        """Begin the block's search. Returns how many ranks it is worth, or 0 if it is brief."""

    def advance(self, s: int, parts: int) -> list[Sized]:
        """Return the next slices of that correction, or none if it is over."""

    def run_slice(self, work: Any) -> Sized:
        """Compute a slice."""

    def absorb(self, s: int, part: Any) -> None:
        """Add a slice's result to the correction of filtration s."""

    def finish(self, s: int) -> list[Sized]:
        """Save and return the records that the search found."""

    def release(self, s: int, used_through: int, known_through: int) -> None:
        """Drop the eliminations of d on F_s that the next filtration is done with."""

    def forget(self, s: int) -> None:
        """Drop the differentials of F_s and their eliminations."""


class DegreeStarted(NamedTuple):
    """This says that (to − 1, t) has its inputs, with `count_below` at (to − 2, t − 1)."""

    to: int
    t: int
    count_below: int
    profile: Profile | None
    """The subalgebra modulo which it wants the pivots, if it does."""
    cycle_ends: Any
    """Of (to − 2, t)."""


class GeneratorsFound(NamedTuple):
    """This brings the record of (to − 1, t)."""

    to: int
    t: int
    record: Sized


class DegreesFinished(NamedTuple):
    """This says what the two messages above would, of each degree from t on."""

    to: int
    t: int
    counts_below: list[int]
    records: list[Sized]


News = DegreeStarted | GeneratorsFound | DegreesFinished


class Pivots(NamedTuple):
    """This says where the boundaries from (to, t) end."""

    to: int
    t: int
    profile: Profile
    columns: Any


class SliceRequest(NamedTuple):
    """This gives a helper a slice, with what its leader has heard since the last one."""

    to: int
    t: int
    news: list[News]
    work: Any


class SliceResult(NamedTuple):
    """This brings a helper's result to its leader."""

    to: int
    part: Any


class Dismissed(NamedTuple):
    """This tells a helper that its filtration is done."""

    to: int


Message = News | Pivots | SliceRequest | SliceResult | Dismissed
