"""This module reports how far a long call is."""

from typing import NamedTuple, Protocol


class Progress(NamedTuple):
    """A progress report is what a `progress` callback gets, on rank 0, a few times a second.

    Attributes:
        bidegrees_done: How many are done; in an exchange, the step's records or bytes.
        bidegrees_total: How many there are in all.
        fraction: The part done of the estimated work, which is mostly in the last bidegrees.
        seconds_left: An estimate, or None while there is none.

    >>> import sys
    >>> ext = extforge.resolve("S_2", stem=8, progress=lambda now: print(now, file=sys.stderr))
    """

    bidegrees_done: int
    bidegrees_total: int
    fraction: float
    seconds_left: float | None


class ProgressCallback(Protocol):
    """This is told how many of how many items are done. It is cheap, and may raise Stopped."""

    def __call__(self, done: int, total: int, share: float | None = None, /) -> None:
        """Take the counts, and the `share` of the work that is done if the items differ in cost."""


class WorkCount:
    """A work count follows one rank's part of `total` items, and takes it as typical of all."""

    def __init__(self, total: int = 0) -> None:
        self._total, self._planned, self._done = total, 0, 0
        self._planned_work = self._done_work = 0.0

    def plan(self, work: float) -> None:
        """Add an item to this rank's part."""
        self._planned += 1
        self._planned_work += work

    def finish(self, work: float) -> None:
        """Count an item as done."""
        self._done += 1
        self._done_work += work

    def report(self, advance: ProgressCallback) -> None:
        """Tell a callback how far the work is."""
        share = min(1.0, self._done_work / (self._planned_work or 1.0))
        advance(self._total * self._done // (self._planned or 1), self._total, share)
