"""This module holds one free module with a map out of it, as far as they are known."""

import numpy as np

from extforge.algebra.free import FreeMap
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes, Ints
from extforge.resolution.generators import Generators


class FreeModule:
    """This is F_s, with d on the generators whose values have been added."""

    def __init__(self, algebra: SteenrodAlgebra, max_degree: int) -> None:
        self._basis, self._backend = algebra.basis, algebra.backend
        self.counts, starts, lengths = np.zeros((3, max_degree + 1), np.int64)
        self.d = FreeMap(self.counts, starts, lengths, np.zeros(0, np.uint8))
        self._used = 0

    def _room(self, t: int, count: int, length: int) -> Bytes:
        """Return zeroed planes for the generators of degree t."""
        size = count * length
        if self._used + size > len(self.d.planes):
            planes = np.zeros(2 * (self._used + size), np.uint8)
            planes[: self._used] = self.d.planes[: self._used]
            self.d = self.d._replace(planes=planes)
        self.d.starts[t], self.d.lengths[t] = self._used, length
        self._used += size
        return self.d.planes[self._used - size : self._used].reshape(count, length)

    def add_differentials(self, below: Ints, t: int, new: Generators) -> None:
        """Set d in degree t. `below` counts the target's generators."""
        room = self._room(t, -(-len(new.vectors) // self._backend.plane), new.length)
        self._backend.to_planes(self._basis, below, t, new.vectors, room)

    def add_planes(self, t: int, planes: Bytes) -> None:
        """Set d in degree t, from its planes."""
        self._room(t, *planes.shape)[:] = planes

    def forget_differentials(self) -> None:
        """Free the memory of d, and keep the counts."""
        self.d.lengths[:] = 0
        self.d, self._used = self.d._replace(planes=np.zeros(0, np.uint8)), 0
