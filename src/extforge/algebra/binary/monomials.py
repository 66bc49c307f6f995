"""This module is the arithmetic of `algebra.monomials` at p = 2, with a bit for each lane."""

import numpy as np

from extforge.algebra.monomials import Expansions, expansion_row
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.binary.bits import ONE, add_bit, add_field, low_bits
from extforge.linalg.simd import trailing_zeros


def expansion_strides(dims: Ints) -> Ints:
    """Return the words in a row of the expansions, for each degree."""
    return dims // 64 + 2


@kernel
def take_steps(_prime: int, words: Words, steps: Ints) -> None:
    """Carry out `expansion_steps`."""
    for i in range(len(steps)):
        row, offset, source, lanes = steps[i, 0], steps[i, 1], steps[i, 2], steps[i, 3]
        for word in range((lanes + 63) >> 6):
            value = words[source + word] & low_bits(lanes - 64 * word)
            add_field(words, 64 * (row + word) + offset, value)


@helper
def solve_monomials(
    expansions: Expansions, quotient: QuotientBasis, degree: int, vectors: Words, solution: Words,
    used: Words,
) -> None:  # fmt: skip
    """Write, by lanes, the combinations of monomials that equal vectors, which lie side by side.

    `used` gets a bit for each lane that is not zero.
    """
    used[:], words = 0, 0
    for place in range(len(vectors)):
        total, row = vectors[place], expansion_row(expansions.layout, degree, place)
        for word in range(words):
            lanes = expansions.words[np.uint64(row + word)] & used[np.uint64(word)]
            while lanes:
                total ^= solution[np.uint64(64 * word + trailing_zeros(lanes))]
                lanes &= lanes - ONE
        lane = expansions.layout.lanes[quotient.starts[degree] + place]
        solution[lane] = total
        add_bit(used, lane, np.uint64(total != 0))
        words = max(words, (lane >> 6) + 1 if total else 0)
