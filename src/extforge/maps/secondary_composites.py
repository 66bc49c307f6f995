"""This module has composites in the secondary Steenrod algebra, and their operator Φ.

With σ the lift of A to coefficients 0 and 1, and ∗ Milnor's formula modulo 4,
    σ(a)σ(b) = a ∗ b + Σ_k Σ_(m<n) Y_(m+k,n+k)·(D_m^k D_n^k a)(D_(k+1)^0 b).
So only W needs a product of its own, and each Y^(k,l) is a sum of ordinary images.
"""

from functools import lru_cache

import numpy as np

from extforge.algebra.binary.secondary import alpha, contracted
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Ints
from extforge.maps.linear import Free, Vectors


def contraction(algebra: SteenrodAlgebra, z: Vectors, i: int, j: int, k: int) -> Vectors | None:
    """Return D_i^k D_j^k z, or None if that is zero."""
    t, bottom = z.t - ((1 << i) + (1 << j) - 2 << k), z.free.bottom
    if t < bottom:
        return None
    counts = z.free.window(bottom, z.t)
    entries = contracted(algebra.basis, counts, z.t - bottom, z.entries, i, k, j, k)
    return Vectors(z.free, t, entries) if entries.any() else None


@lru_cache(maxsize=1)
def _letter_numbers(algebra: SteenrodAlgebra) -> Ints:
    numbers = np.zeros((2, len(algebra.basis.strides)), np.int64)
    for number, letter in enumerate(algebra.letters):
        if letter.power < 2:
            numbers[letter.power, letter.slot] = number
    return numbers


def alpha_from(algebra: SteenrodAlgebra, z: Vectors, k: int, l: int, lowest: int) -> Vectors:
    """Return α_(k,l) z on the generators from a degree on. On lower ones it may be out of range."""
    t = z.t + (1 << k) + (1 << l) - 2
    free = Free(lowest, z.free.window(z.free.bottom, t)[lowest - z.free.bottom :])
    kept = np.ascontiguousarray(z.entries[:, -free.dimension(algebra, z.t) :])
    numbers, degree = _letter_numbers(algebra), z.t - lowest
    entries = alpha(algebra.basis, algebra.tables, numbers, free.counts, degree, kept, k, l)
    return Vectors(free, t, entries)
