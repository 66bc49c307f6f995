"""Solving the layers of one weight (see `algebra.layers`) at p = 2."""

import numpy as np

from extforge.algebra.binary.monomials import solve_monomials
from extforge.algebra.free import Coefficients, row_start
from extforge.algebra.layers import COUNT, DROP, ELEMENT, KEY, LANE, ROW, SHIFT, WHOLE_LANE
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.monomials import Expansions, lift_lanes
from extforge.algebra.quotient import QuotientBasis
from extforge.algebra.words import Alphabet
from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.binary.bits import ONE, add_field, add_row, low_bits, transpose_rows
from extforge.linalg.simd import trailing_zeros


@kernel
def solve_layers(
    basis: MilnorBasis, quotient: QuotientBasis, layers: Ints, rows: Ints, target: Ints, t: int,
    y: Words, pivots: Ints, section: Words, preimages: Words,
) -> None:  # fmt: skip
    """Add the preimages in the quotient of some layers of the batch y, which have one DROP."""
    column = offset = 0
    for degree in range(t - layers[0, DROP]):
        n = t - layers[0, DROP] - degree
        for _ in range(target[degree]):
            for at in range(quotient.starts[n], quotient.starts[n + 1]):
                key = basis.keys[quotient.tails[at]]
                for j in range(len(layers) if pivots[column] >= 0 else 0):
                    first = basis.firsts[t - layers[j, SHIFT] - degree]
                    elements = y[offset + basis.tail_of_key[key + layers[j, KEY]] - first]
                    elements = elements >> np.uint64(layers[j, ELEMENT]) & low_bits(
                        layers[j, COUNT]
                    )
                    while elements:
                        row = layers[j, ROW] + trailing_zeros(elements)
                        add_row(preimages[row], section[pivots[column]])
                        elements &= elements - ONE
                column += 1
            offset += rows[t - degree]


@kernel
def add_lifts(
    _prime: int, quotient: QuotientBasis, expansions: Expansions, weighted: Alphabet,
    unweighted: Alphabet, inner: int, weight: int, layers: Ints, counts: Ints, preimages: Words,
    part: Coefficients, total: Coefficients,
) -> None:  # fmt: skip
    """Add Σ b·z̃ to `part` and `total`, for preimages z as `solve_layers` gives them.

    z̃ is the combination of monomials outside B that reduces to z. The alphabets, one for each
    sum, begin with B's `inner` letters.
    """
    t, room = part.t, quotient.dims.max()
    solution, lanes = np.empty(room, np.uint64), np.empty((room, 3), np.int64)
    vectors, done = np.empty(64 * preimages.shape[1], np.uint64), 0
    while done < len(layers):
        some = layers[done : done + _fitting_a_word(layers[done:])]
        done, first = done + len(some), 0
        transpose_rows(preimages[some[0, ROW] : some[-1, ROW] + some[-1, COUNT]], vectors)
        for degree in range(t - some[0, DROP] + 1):
            count, n = counts[degree], t - some[0, DROP] - degree
            if count == 0 or quotient.dims[n] == 0:
                continue
            dim = quotient.dims[n]
            lift_lanes(
                expansions.layout, quotient.starts[n], dim, weighted, unweighted, inner, weight,
                t - degree, lanes,
            )  # fmt: skip
            for generator in range(count):
                solve_monomials(expansions, quotient, n, vectors[first : first + dim], solution)
                to_part = part.words[row_start(part, degree, generator, count) :]
                to_total = total.words[row_start(total, degree, generator, count) :]
                _scatter(some, lanes[:dim], solution, to_part, to_total)
                first += dim


@helper
def _fitting_a_word(layers: Ints) -> int:
    """How many first layers have one DROP, and at most 64 elements together."""
    for j in range(len(layers)):
        elements = layers[j, ROW] + layers[j, COUNT] - layers[0, ROW]
        if layers[j, DROP] != layers[0, DROP] or elements > 64:
            return j
    return len(layers)


@helper
def _scatter(layers: Ints, lanes: Ints, solution: Words, part: Words, total: Words) -> None:
    for j in range(len(layers)):
        first, mask = np.uint64(layers[j, ROW] - layers[0, ROW]), low_bits(layers[j, COUNT])
        for place in range(len(lanes)):
            value = solution[np.uint64(lanes[place, 0])] >> first & mask
            add_field(part, lanes[place, 1] + layers[j, LANE], value)
            add_field(total, lanes[place, 2] + layers[j, WHOLE_LANE], value)
