"""The layers of a free module over a sub-Hopf algebra B.

Give the letter P^s_t the weight t. The Milnor elements whose signature has weight at least w span
a subcomplex, because a digit of the signature loses weight whenever it moves (see `letters`). The
*layer* of a signature is a copy of the quotient, shifted by the signature's degree. If b is the
monomial of the signature's digits, by increasing power, then b·z is z in that layer, plus terms of
higher weight. So all layers of one weight are independent, and can be solved together.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.horner import Coefficients
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.monomials import Expansions, solve_monomials
from extforge.algebra.quotient import QuotientBasis
from extforge.algebra.words import Alphabet, lane_of
from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.bits import add_bit, add_row, bit
from extforge.linalg.simd import trailing_zeros


class Layers(NamedTuple):
    """The signatures of one weight and degree, in the order of their monomials' lanes."""

    weight: int
    degree: int
    keys: Ints
    unweighted_lanes: Ints
    """Their monomials' lanes among all of B's monomials of this degree."""


@kernel
def solve_layers(
    basis: MilnorBasis, quotient: QuotientBasis, layers: Layers, target: Ints, t: int, y: Words,
    size: int, pivots: Ints, section: Words,
) -> Words:  # fmt: skip
    """Preimages in the quotient of the layers of the batch y, in rows (signature, element)."""
    preimages = np.zeros((len(layers.keys) * size, section.shape[1]), np.uint64)
    column = offset = 0
    for degree in range(t - layers.degree):
        n = t - layers.degree - degree
        for _ in range(target[degree]):
            for at in range(quotient.starts[n], quotient.starts[n + 1]):
                if pivots[column] >= 0:
                    key = basis.keys[quotient.tails[at]]
                    for b in range(len(layers.keys)):
                        elements = y[offset + basis.tail_of_key[key + layers.keys[b]]]
                        while elements:
                            row = b * size + trailing_zeros(elements)
                            add_row(preimages[row], section[pivots[column]])
                            elements &= elements - np.uint64(1)
                column += 1
            offset += basis.dims[t - degree]
    return preimages


@helper
def _row_start(x: Coefficients, degree: int, generator: int, count: int) -> int:
    stride = (x.starts[degree + 1] - x.starts[degree]) // count
    return int(x.starts[degree] + generator * stride)


@kernel
def add_lifts(
    quotient: QuotientBasis, expansions: Expansions, weighted: Alphabet, unweighted: Alphabet,
    inner: int, layers: Layers, counts: Ints, preimages: Words, part: Coefficients,
    total: Coefficients,
) -> None:  # fmt: skip
    """Add Σ b·z̃ to `part` and `total`, for preimages z as `solve_layers` gives them.

    z̃ is the combination of monomials outside B that reduces to z. The alphabets, one for each
    sum, begin with B's `inner` letters.
    """
    t, size = part.t, part.size
    room = quotient.dims.max()
    solution = np.empty((room >> 6) + 1, np.uint64)
    lanes = np.empty((room, 3), np.int64)
    first = 0
    for degree in range(t - layers.degree + 1):
        count, n = counts[degree], t - layers.degree - degree
        if count == 0 or quotient.dims[n] == 0:
            continue
        dim = quotient.dims[n]
        for place in range(dim):
            monomial = expansions.monomials[quotient.starts[n] + place] << inner
            lanes[place, 0] = expansions.lanes[quotient.starts[n] + place]
            lanes[place, 1] = lane_of(weighted, monomial, layers.weight, t - degree)
            lanes[place, 2] = lane_of(unweighted, monomial, 0, t - degree)
        for generator in range(count):
            to_part = part.words[_row_start(part, degree, generator, count) :]
            to_total = total.words[_row_start(total, degree, generator, count) :]
            for b in range(len(layers.keys)):
                for i in range(size):
                    solve_monomials(
                        expansions, quotient, n, preimages[b * size + i], first, solution
                    )
                    for place in range(dim):
                        value = bit(solution, lanes[place, 0])
                        add_bit(to_part, (lanes[place, 1] + b) * size + i, value)
                        lane = lanes[place, 2] + layers.unweighted_lanes[b]
                        add_bit(to_total, lane * size + i, value)
            first += dim
