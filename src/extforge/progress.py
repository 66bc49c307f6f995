"""This module reports how far a long call is."""

from collections.abc import Callable
from typing import NamedTuple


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


ProgressCallback = Callable[[int, int], None]
"""This is told how many of how many items are done. It is cheap, and may raise Stopped."""
