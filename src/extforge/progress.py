"""This module reports how far a long call is."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    bidegrees_done: int
    bidegrees_total: int
    fraction: float
    """Of the estimated work, which lies mostly in the last few bidegrees."""
    seconds_left: float | None


ProgressCallback = Callable[[int, int], None]
"""Takes how many of how many items are done. It is cheap, and raises Stopped after a signal."""
