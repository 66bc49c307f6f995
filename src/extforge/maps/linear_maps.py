"""This module has linear maps between free modules, in true degrees."""

from typing import Protocol

import numpy as np

from extforge.algebra.binary.shears import tensor_bytes
from extforge.algebra.profiles import profile_of
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes
from extforge.maps.dual_maps import DualMaps
from extforge.maps.linear import Free, Vectors
from extforge.resolution.free_module import FreeModule


class LinearMap(Protocol):
    """This is a map of free modules. It is zero on the generators that are not yet added."""

    def add(self, t: int, values: Bytes) -> None:
        """Set its values on the generators of degree t, which is higher than any before."""

    def add_image(self, z: Vectors, factor: int, total: Bytes) -> None:
        """Add factor·f(z) to rows in tail order."""


def _has_shears(algebra: SteenrodAlgebra) -> bool:
    return algebra.prime == 2 and algebra.profile.is_whole


def linear_map(algebra: SteenrodAlgebra, source: Free, target: Free, drop: int) -> LinearMap:
    """Return a map that lowers degrees by `drop`."""
    if _has_shears(algebra):
        return DualMaps(algebra, target).new(drop)
    return HornerMap(algebra, source, target, drop)


def image_bytes(algebra: SteenrodAlgebra, degree: int) -> int:
    """Return the memory that it would newly take to apply a map, for values of a degree."""
    if _has_shears(algebra):
        return tensor_bytes(algebra.basis.dims, min(degree, algebra.top))
    return algebra.subalgebra(profile_of(algebra.prime)).image_bytes(degree)


class HornerMap:
    """This `LinearMap` writes its argument in monomials, and applies Horner's rule."""

    def __init__(self, algebra: SteenrodAlgebra, source: Free, target: Free, drop: int) -> None:
        self._algebra = algebra
        self.origin = min(source.bottom, target.bottom + drop)
        last = source.bottom + len(source.counts) + algebra.top
        self.row = FreeModule(algebra, last - self.origin)
        self.target_counts = target.shifted(drop).window(self.origin, last)
        self._lowest: int | None = None
        """It is zero on the generators of lower degrees."""

    def add(self, t: int, values: Bytes) -> None:
        """Set its values on the generators of degree t."""
        if np.count_nonzero(values):
            self.row.counts[t - self.origin] = len(values)
            self.row.add_planes(t - self.origin, self._algebra.backend.planes_of(values))
            self._lowest = t if self._lowest is None else min(t, self._lowest)

    def add_image(self, z: Vectors, factor: int, total: Bytes) -> None:
        """Add factor·f(z) to rows in tail order."""
        algebra, kernels, t = self._algebra, self._algebra.backend, z.t - self.origin
        if self._lowest is None or self._lowest > z.t or not total.size:
            return
        for number, (batch, x) in enumerate(z.coefficients(algebra, self.origin)):
            _, y = batch.image(None, self.row.d, self.target_counts, x, range(t + 1))
            first = number * kernels.batch
            kernels.add_entries(algebra.prime, total[first : first + kernels.batch], factor, y)
