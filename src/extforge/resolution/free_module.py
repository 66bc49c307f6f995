"""This module holds one free module with a map out of it, as far as they are known."""

import mmap

import numpy as np

from extforge.algebra.free import FreeMap
from extforge.algebra.steenrod import SteenrodAlgebra, Subalgebra
from extforge.algebra.weights import free_weights
from extforge.arrays import Bytes, Ints
from extforge.resolution.generators import Generators

_MAPPED_BYTES = 1 << 18


def _untouched_zeros(size: int) -> Bytes:
    """Return zeros that, if they are many, take no memory until they are written."""
    if size < _MAPPED_BYTES:
        return np.zeros(size, np.uint8)
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)


class FreeModule:
    """This is F_s, with d on the generators whose values have been added.

    One thread may add values while others use `d`: each addition makes a new `d`, and the old one
    stays right for the generators that it had.
    """

    d: FreeMap
    _used: int

    def __init__(self, algebra: SteenrodAlgebra, max_degree: int) -> None:
        self._basis, self._backend = algebra.basis, algebra.backend
        self.counts = np.zeros(max_degree + 1, np.int64)
        self.weights: dict[int, Ints] = {}
        """These are the weights of its generators by degree, if it is motivic."""
        self.forget_differentials()

    def basis_weights(self, b: Subalgebra, counts: Ints, t: int) -> Ints:
        """Return the weights of its quotient's basis in degree t, on some first generators."""
        parts = [self.weights[u] for u in np.flatnonzero(counts).tolist()]
        generators = np.concatenate([np.zeros(0, np.int64), *parts])
        return free_weights(b.quotient.starts, b.weights, counts, generators, t)

    def add_differentials(self, below: Ints, t: int, new: Generators) -> None:
        """Set d in degree t. `below` counts the target's generators."""
        planes = np.zeros((-(-len(new.vectors) // self._backend.plane), new.length), np.uint8)
        self._backend.to_planes(self._basis, below, t, new.vectors, planes)
        self.add_planes(t, planes)

    def add_planes(self, t: int, new: Bytes) -> None:
        """Set d in degree t, from its planes."""
        d, first = self.draft(new.size)
        d.planes[first : first + new.size] = new.ravel()
        d.starts[t], d.lengths[t] = first, new.shape[1]
        self.adopt(d, first + new.size)

    def draft(self, room: int) -> tuple[FreeMap, int]:
        """Return a copy of d to add values to, and where this much room in its planes begins."""
        planes, first = self.d.planes, self._used
        if first + room > len(planes):
            planes = _untouched_zeros(2 * (first + room))
            planes[:first] = self.d.planes[:first]
        return FreeMap(self.counts, self.d.starts.copy(), self.d.lengths.copy(), planes), first

    def adopt(self, draft: FreeMap, used: int) -> None:
        """Make a draft the new d."""
        self.d, self._used = draft, used

    def forget_differentials(self) -> None:
        """Free the memory of d, and keep the counts."""
        starts, lengths = np.zeros((2, len(self.counts)), np.int64)
        self.d = FreeMap(self.counts, starts, lengths, np.zeros(0, np.uint8))
        self._used = 0
