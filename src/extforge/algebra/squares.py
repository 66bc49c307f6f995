"""The action of Milnor elements on a module, from that of the squares Sq^a.

For T = (t₁, t₂, …) put S = (t₂, t₃, …) and a = |T| − |S|. By Milnor's formula Sq^a·Sq(S) is Sq(T)
plus elements that come earlier in sseq's order, so Sq(T) can be solved for, one T after another.
"""

from collections.abc import Callable

import numpy as np

from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import kernel
from extforge.linalg.bits import add_row, pack, unpack


def milnor_orbit(
    basis: MilnorBasis, n: int, lower: list[Bytes], square: Callable[[int, int], Bytes]
) -> Bytes:
    """The rows Sq(T)·x for every T of degree n ≥ 1, in tail order.

    `lower[k]` holds the same for degree k, and `square(a, k)` is the matrix of Sq^a on those rows.
    """
    dim = basis.dims[n]
    exponents = basis.exponents[:dim]
    degrees = exponents[:, 1:] @ ((1 << np.arange(exponents.shape[1] - 1)) - 1)
    tails = basis.tail_of_key[exponents[:, 1:] @ basis.strides[:-1]]
    products = np.zeros((dim, square(n, 0).shape[1]), np.uint8)
    if products.size == 0:
        return products
    for k in np.unique(degrees).tolist():
        products[degrees == k] = lower[k][tails[degrees == k]] @ square(n - k, k) & 1
    rows = pack(products)
    _remove_earlier_terms(basis, n, rows)
    return unpack(rows, products.shape[1])


@kernel
def _remove_earlier_terms(basis: MilnorBasis, n: int, rows: Words) -> None:
    """Turn each row Sq^a·Sq(S)·x into Sq(T)·x.

    A term of that product moves x_j ≤ S_j of each exponent of S up a slot; T moves them all.
    """
    slots = len(basis.strides)
    moved: Ints = np.zeros(slots, np.int64)
    shifted: Ints = np.zeros(slots, np.int64)
    for tail in basis.file_order[basis.starts[n] : basis.starts[n + 1]]:
        for j in range(1, slots - 1):
            shifted[j] = basis.exponents[tail, j + 1]
            moved[j] = 0
        while True:
            moved[0] = n - basis.weights[tail]
            for j in range(1, slots - 1):
                moved[0] += (shifted[j] - moved[j]) << j
            key = overlap = 0
            for j in range(1, slots):
                overlap |= moved[j - 1] & (shifted[j] - moved[j])
                key += (moved[j - 1] + shifted[j] - moved[j]) * basis.strides[j]
            j = 1
            while j < slots and moved[j] == shifted[j]:
                moved[j] = 0
                j += 1
            if j == slots:
                break
            moved[j] += 1
            if overlap == 0:
                add_row(rows[tail], rows[basis.tail_of_key[key]])
