"""This module keeps the working memory of kernels from one call to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from extforge.arrays import Words

_NOTHING: Words = np.empty(0, np.uint64)
_GROWTH = 1.25


class Scratch:
    """This lends arrays to kernels, one to each that is running.

    Fresh memory would cost a page fault for every 4 kB, which is a quarter of a large product.
    """

    def __init__(self) -> None:
        self._idle: list[Words] = []

    def run(self, kernel: Callable[..., tuple[int, Words, int]], *given: Any) -> tuple[int, Words]:
        """Call a kernel with an array as its last argument, and return all but its last result.

        That result is the number of words that it wants. If they are too many, it does nothing.
        """
        try:
            room = self._idle.pop()
        except IndexError:
            room = _NOTHING
        while True:
            first, values, wanted = kernel(*given, room)
            if wanted <= len(room):
                self._idle.append(room)
                return first, values
            del room
            room = np.empty(int(_GROWTH * wanted) + 8, np.uint64)
            # Vectors that straddle two lines of the cache are slower.
            room = room[-room.ctypes.data % 64 // 8 :]

    def evict(self) -> None:
        """Free the arrays that no kernel is using."""
        self._idle.clear()
