"""This module has composites in the secondary Steenrod algebra, and their operator Φ.

With σ the lift of A to coefficients 0 and 1, and ∗ Milnor's formula modulo 4,
    σ(a)σ(b) = a ∗ b + Σ_k Σ_(m<n) Y_(m+k,n+k)·(D_m^k D_n^k a)(D_(k+1)^0 b).
So only W needs a product of its own, and each Y^(k,l) is a sum of ordinary images.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from extforge.algebra.binary.dual_products import WORD, Values, add_products, set_values
from extforge.algebra.binary.secondary import alpha, contracted
from extforge.algebra.free import dimension_with_generators
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes, Ints
from extforge.maps.linear import Free, LinearMap, Vectors


def contraction(algebra: SteenrodAlgebra, z: Vectors, i: int, j: int, k: int) -> Vectors | None:
    """Return D_i^k D_j^k z, or None if that is zero."""
    t, bottom = z.t - ((1 << i) + (1 << j) - 2 << k), z.free.bottom
    if t < bottom:
        return None
    counts = z.free.window(bottom, z.t)
    entries = contracted(algebra.basis, counts, z.t - bottom, z.entries, i, k, j, k)
    return Vectors(z.free, t, entries) if entries.any() else None


class DualMap:
    """This is a `LinearMap` whose images are read from the coproduct, modulo 2 or modulo 4."""

    def __init__(
        self, algebra: SteenrodAlgebra, source: Free, target: Free, drop: int,
        pause: Callable[[], None] = lambda: None,
    ) -> None:  # fmt: skip
        self._algebra, self._pause = algebra, pause
        self._origin = origin = min(source.bottom, target.bottom + drop)
        last = source.bottom + len(source.counts) + algebra.top
        self._target_counts, counts = (
            target.shifted(drop).window(origin, last),
            source.window(origin, last),
        )
        self._degrees = np.repeat(np.arange(len(counts)), counts)
        self._words: dict[int, Values] = {}
        self.lowest: int | None = None
        """It is zero on the generators of lower degrees."""

    def _word(self, number: int) -> Values:
        if number not in self._words:
            degrees, algebra = self._degrees[number * WORD :][:WORD], self._algebra
            skipped = number * WORD - int(self._degrees.searchsorted(degrees[0]))
            top = int(min(degrees[-1], (self._target_counts > 0).argmax() + algebra.top))
            size = dimension_with_generators(algebra.basis.dims, self._target_counts, top)
            self._words[number] = Values(degrees, skipped, top, np.zeros(size, np.uint64))
        return self._words[number]

    def add(self, t: int, values: Bytes) -> None:
        """Set its values on the generators of degree t."""
        first, dims = int(self._degrees.searchsorted(t - self._origin)), self._algebra.basis.dims
        for number in range(first // WORD, -(-(first + len(values)) // WORD)):
            start = max(first, number * WORD)
            rows = values[start - first : (number + 1) * WORD - first]
            if np.count_nonzero(rows):
                set_values(dims, self._target_counts, self._word(number), start % WORD, rows)
                self.lowest = t if self.lowest is None else min(t, self.lowest)

    def add_image(self, z: Vectors, total: Bytes, sign_mod_4: int = 0) -> None:
        """Add f(z) to rows in tail order. With a sign, add that multiple of it by the product ∗."""
        if self.lowest is None or self.lowest > z.t or not total.size:
            return
        basis, kept = self._algebra.basis, self._algebra.matrices.tables
        counts, t = z.free.window(self._origin, z.t), z.t - self._origin
        for f in self._words.values():
            self._pause()
            add_products(
                basis, kept, f, counts, self._target_counts, t, z.entries, sign_mod_4 % 4, total
            )


@lru_cache(maxsize=1)
def _letter_numbers(algebra: SteenrodAlgebra) -> Ints:
    numbers = np.zeros((2, len(algebra.basis.strides)), np.int64)
    for number, letter in enumerate(algebra.letters):
        if letter.power < 2:
            numbers[letter.power, letter.slot] = number
    return numbers


def add_y_image(
    algebra: SteenrodAlgebra, y: LinearMap, k: int, l: int, z: Vectors, total: Bytes
) -> None:
    """Add Y^(k,l)(α_(k,l) z). α raises degrees, so it is taken only where Y is not zero."""
    if y.lowest is None or y.lowest > z.t:
        return
    t = z.t + (1 << k) + (1 << l) - 2
    free = Free(y.lowest, z.free.window(z.free.bottom, t)[y.lowest - z.free.bottom :])
    kept = np.ascontiguousarray(z.entries[:, -free.dimension(algebra, z.t) :])
    numbers, degree = _letter_numbers(algebra), z.t - y.lowest
    entries = alpha(algebra.basis, algebra.tables, numbers, free.counts, degree, kept, k, l)
    if entries.any():
        y.add_image(Vectors(free, t, entries), 1, total)
