"""The arithmetic of `algebra.monomials` at p = 2, where a row has a bit for each lane."""

import numpy as np

from extforge.algebra.monomials import Expansions, expansion_row
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.binary.bits import add_bit, add_field, bit, low_bits
from extforge.linalg.simd import count_ones


def expansion_strides(dims: Ints) -> Ints:
    return dims // 64 + 2


@kernel
def take_steps(_prime: int, words: Words, steps: Ints) -> None:
    for i in range(len(steps)):
        row, offset, source, lanes = steps[i, 0], steps[i, 1], steps[i, 2], steps[i, 3]
        for word in range((lanes + 63) >> 6):
            value = words[source + word] & low_bits(lanes - 64 * word)
            add_field(words, 64 * (row + word) + offset, value)


@helper
def solve_monomials(
    expansions: Expansions, quotient: QuotientBasis, degree: int, vector: Words, first: int,
    solution: Words,
) -> None:  # fmt: skip
    """Write, by lanes, the combination of monomials that equals `vector` from bit `first` on."""
    dim = quotient.dims[degree]
    words = (dim + 63) >> 6
    solution[:words] = 0
    for place in range(dim):
        row = expansion_row(expansions.layout, degree, place)
        total = bit(vector, first + place)
        for word in range(words):
            total ^= expansions.words[np.uint64(row + word)] & solution[np.uint64(word)]
        lane = expansions.layout.lanes[quotient.starts[degree] + place]
        add_bit(solution, lane, np.uint64(count_ones(total) & 1))
