"""This module finds the Steenrod squares of a class of Ext(F_2), by its Yoneda representative E.

The maps Δ_i from the resolution to E ⊗ E raise filtrations by i, and have
d Δ_i + Δ_i d = (1 + T) Δ_(i−1), where T swaps the factors. Sq^(s−i) x is Δ_i's coefficient of
e ⊗ e, for E's last class e (Bruner, Nassau and Tilson, arXiv:1909.03117).
"""

import numpy as np

from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.maps.base import ResolutionView
from extforge.maps.tensored import NO_TENSORS, TensorComplex, Tensors
from extforge.maps.yoneda import Reserve, extension_of


class CupProducts:
    """These are the squares of one nonzero class of positive filtration."""

    def __init__(
        self, resolution: ResolutionView, at: Bidegree, vector: Ints, reserve: Reserve
    ) -> None:
        self._resolution, self._at = resolution, at
        self._extension = extension = extension_of(resolution, at, vector, reserve)
        algebra = SteenrodAlgebra(resolution.module.profile, max(at.t, 2 * at.n + at.s + 1))
        self._square = TensorComplex(algebra, extension, reserve)
        self._unit = extension.first(0, 0)

    def _lift(self, z: Tensors) -> Tensors:
        """Apply h ⊗ 1 + ηε ⊗ h, which contracts E ⊗ E."""
        square = self._square
        return square.total([square.contracted(z), square.contracted(z[z[:, 1] == self._unit], 2)])

    def _values(self, s: int, t: int, below: dict[int, Tensors], last: int) -> Tensors:
        """Return the sum of Δ_0 to Δ_last on the generators at (s, t)."""
        images, found = self._square.image(self._resolution.d, s, t, below), [NO_TENSORS]
        filtrations = self._extension.filtrations[images[:, 1:3]].sum(axis=1)
        for i in range(last + 1):
            parts = images[filtrations == s + i - 1], found[-1], found[-1][:, [0, 2, 1, 3]]
            found.append(self._lift(self._square.total(parts)))
        return np.concatenate(found)

    def square(self, k: int) -> Ints:
        """Return the coordinates of Sq^k x, for k from 0 to s."""
        resolution, end = self._resolution, Bidegree.at(s=self._at.s + k, t=2 * self._at.t)
        level = {0: np.array([[0, self._unit, self._unit, 1]])}
        for s in range(1, end.s + 1):
            degrees = (t for t in range(s if s < end.s else end.t, end.n + s + 1))
            level = {
                t: self._values(s, t, level, self._at.s - k)
                for t in degrees
                if resolution.count(s, t)
            }
        z, last = level.get(end.t, NO_TENSORS), self._extension.first(self._at.s, self._at.t)
        generators = z[(z[:, 1] == last) & (z[:, 2] == last), 0]
        return np.bincount(generators, minlength=resolution.count(end.s, end.t))
