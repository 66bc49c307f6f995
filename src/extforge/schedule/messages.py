"""What the leaders and helpers of `filtrations` say to each other, and ask of their rank."""

from typing import Any, NamedTuple, Protocol

from extforge.algebra.profiles import Profile


class Sized(NamedTuple):
    content: Any
    size: int


class Worker(Protocol):
    """The mathematics of one rank: the kernels, or in a simulation a model of their cost."""

    def load(self, s: int) -> None:
        """Take in the differentials of F_s that were saved before the run."""

    def learn(self, s: int, t: int, record: Any) -> None: ...
    def learn_count(self, s: int, t: int, count: int) -> None: ...
    def count(self, s: int, t: int) -> int: ...

    def shortcut(self, s: int, t: int) -> Sized | None:
        """The record of (s, t), if it takes no search."""

    def sweep(self, s: int, degrees: range, unbegun: int) -> tuple[list[Sized], int | None]:
        """Gather some first of these degrees, and search each block that they complete.

        Returns those records, and the degree to go on from, or None if that is not light. The
        filtration below has not begun the degree `unbegun`.
        """

    def subalgebra(self, s: int, t: int) -> Profile: ...

    def cycle_ends(self, s: int, t: int, profile: Profile) -> Any:
        """Where the cycles of (s, t) end, if that is at hand. It speeds up the next `pivots`."""

    def pivots(self, s: int, t: int, profile: Profile, cycle_ends: Any) -> Sized: ...

    def gather(self, s: int, t: int, profile: Profile, pivots: Any) -> int:
        """Add a degree to the filtration's block. Returns the degree before which that must end."""

    def begin(self, s: int) -> int:
        """Begin the block's search. Returns how many ranks it is worth, or 0 if it is brief."""

    def advance(self, s: int, parts: int) -> list[Sized]:
        """The next slices of that search, or none if it is over."""

    def run_slice(self, work: Any) -> Sized: ...
    def absorb(self, s: int, part: Any) -> None: ...

    def finish(self, s: int) -> list[Sized]:
        """Save and return the records that the search found."""

    def release(self, s: int, used_through: int, known_through: int) -> None:
        """Drop the eliminations of d on F_s that the next filtration is done with."""

    def forget(self, s: int) -> None: ...


class DegreeStarted(NamedTuple):
    """(to − 1, t) has its inputs, of which (to − 2, t − 1) has `count_below` generators."""

    to: int
    t: int
    count_below: int
    profile: Profile | None
    """The subalgebra modulo which it wants the pivots, if it does."""
    cycle_ends: Any
    """Of (to − 2, t)."""


class GeneratorsFound(NamedTuple):
    """The record of (to − 1, t)."""

    to: int
    t: int
    record: Sized


class DegreesFinished(NamedTuple):
    """What a `DegreeStarted` and a `GeneratorsFound` would say of each degree from t on."""

    to: int
    t: int
    counts_below: list[int]
    records: list[Sized]


News = DegreeStarted | GeneratorsFound | DegreesFinished


class Pivots(NamedTuple):
    """Where the boundaries from (to, t) end."""

    to: int
    t: int
    profile: Profile
    columns: Any


class SliceRequest(NamedTuple):
    """A slice for a helper, which first learns what its leader has heard since the last one."""

    to: int
    t: int
    news: list[News]
    work: Any


class SliceResult(NamedTuple):
    to: int
    part: Any


class Dismissed(NamedTuple):
    to: int


Message = News | Pivots | SliceRequest | SliceResult | Dismissed
