"""This module divides by Sq(1) on the right, which is the differential of the tower.

Sq(R)·Sq(1) = (r₁ + 1)·Sq(r₁ + 1, r₂, …) + Σ (r_k + 1)·Sq(…, r_(k−1) − 2, r_k + 1, …). So a multiple
of Sq(1) has just one quotient with every r₁ even, which is read from its terms with r₁ odd.
"""

from extforge.algebra.free import batch_words, first_element
from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Ints, Words
from extforge.jit import kernel
from extforge.linalg.binary.bits import low_bits
from extforge.linalg.simd import as_int


@kernel
def divide_by_sq1(basis: MilnorBasis, n: int, sizes: Ints, y: Words, x: Words) -> None:
    """Add that quotient a of y to x, and a·Sq(1) to y, which leaves zero if y was a multiple.

    x is a batch in the whole algebra, whose highest elements have degree n.
    """
    stride = batch_words(sizes)
    for shift in range(len(sizes)):
        word, first = divmod(first_element(sizes, shift), 64)
        elements = low_bits(first + sizes[shift]) ^ low_bits(first)
        for tail in range(basis.dims[n - shift] if elements else 0):
            r1, a = n - shift - basis.weights[tail], y[tail * stride + word] & elements
            if r1 & 1 or a == 0:
                continue
            x[tail * stride + word] ^= a
            y[tail * stride + word] ^= a
            for k in range(2, len(basis.strides)):
                before = r1 if k == 2 else basis.exponents[tail, k - 1]
                if before >= 2 and basis.exponents[tail, k] & 1 == 0:
                    key = basis.keys[tail] + basis.strides[k] - 2 * basis.strides[k - 1]
                    y[as_int(basis.tail_of_key[key]) * stride + word] ^= a
