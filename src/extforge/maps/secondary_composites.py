"""This module has composites in the secondary Steenrod algebra, and their operator Φ.

With σ the lift of A to coefficients 0 and 1, and ∗ Milnor's formula modulo 4,
    σ(a)σ(b) = a ∗ b + Σ_k Σ_(m<n) Y_(m+k,n+k)·(D_m^k D_n^k a)(D_(k+1)^0 b).
So only W needs a product of its own, and each Y^(k,l) is a sum of ordinary images.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from extforge.algebra.binary.planes import PLANE
from extforge.algebra.binary.secondary import add_products_mod_4, alpha, contracted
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


def add_product_mod_4(
    algebra: SteenrodAlgebra,
    sign: int,
    f: LinearMap,
    z: Vectors,
    total: Bytes,
    pause: Callable[[], None],
) -> None:
    """Add sign·f(z) with the product ∗. Bytes wrap modulo 256, which keeps the sum modulo 4."""
    t, d = z.t - f.origin, f.row.d
    counts = z.free.window(f.origin, z.t)
    for degree in np.flatnonzero(f.target_counts[: max(0, t + 1)]).tolist():
        for plane in range(-(-d.counts[degree : t + 1].max() // PLANE)):
            pause()
            add_products_mod_4(
                algebra.basis, d, counts, f.target_counts, t, z.entries, degree, plane, sign % 4,
                total,
            )  # fmt: skip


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
