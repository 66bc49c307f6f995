"""Solving the layers of one weight and degree (see `algebra.layers`) at p = 2."""

import numpy as np

from extforge.algebra.binary.monomials import solve_monomials
from extforge.algebra.free import Coefficients, row_start
from extforge.algebra.layers import Layers
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.monomials import Expansions, lift_lanes
from extforge.algebra.quotient import QuotientBasis
from extforge.algebra.words import Alphabet
from extforge.arrays import Ints, Words
from extforge.jit import kernel
from extforge.linalg.binary.bits import add_bit, add_row, bit
from extforge.linalg.simd import trailing_zeros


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
            origin = offset - basis.firsts[t - degree]
            for at in range(quotient.starts[n], quotient.starts[n + 1]):
                if pivots[column] >= 0:
                    key = basis.keys[quotient.tails[at]]
                    for b in range(len(layers.keys)):
                        elements = y[origin + basis.tail_of_key[key + layers.keys[b]]]
                        while elements:
                            row = b * size + trailing_zeros(elements)
                            add_row(preimages[row], section[pivots[column]])
                            elements &= elements - np.uint64(1)
                column += 1
            offset += basis.dims[t - degree]
    return preimages


@kernel
def add_lifts(
    _prime: int, quotient: QuotientBasis, expansions: Expansions, weighted: Alphabet,
    unweighted: Alphabet, inner: int, layers: Layers, counts: Ints, preimages: Words,
    part: Coefficients, total: Coefficients,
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
        lift_lanes(
            expansions.layout, quotient.starts[n], dim, weighted, unweighted, inner,
            layers.weight, t - degree, lanes,
        )  # fmt: skip
        for generator in range(count):
            to_part = part.words[row_start(part, degree, generator, count) :]
            to_total = total.words[row_start(total, degree, generator, count) :]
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
