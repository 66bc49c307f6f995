"""This module solves the layers of one round (see `algebra.layers`) at p = 2."""

import numpy as np

from extforge.algebra.binary.monomials import solve_monomials
from extforge.algebra.free import Coefficients, first_element, row_start
from extforge.algebra.horner_plan import Alphabet
from extforge.algebra.layers import KEY, LANE, SHIFT
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.monomials import Expansions, lift_lanes
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Ints, Words
from extforge.jit import kernel
from extforge.linalg.binary.bits import ONE, add_field, add_row, low_bits, transpose_rows
from extforge.linalg.simd import trailing_zeros


@kernel
def solve_layers(
    basis: MilnorBasis, quotient: QuotientBasis, layers: Ints, drop: int, sizes: Ints, rows: Ints,
    target: Ints, t: int, y: Words, pivots: Ints, section: Words, preimages: Words,
) -> None:  # fmt: skip
    """Add the preimages in the quotient of a round's layers of the batch y, a row for each lane."""
    lanes = np.zeros(len(preimages) // 64 + 2, np.uint64)
    elements = np.empty(len(layers), np.uint64)
    for j in range(len(layers)):
        elements[j] = first_element(sizes, layers[j, SHIFT])
    column = offset = 0
    for degree in range(t - drop):
        n = t - drop - degree
        for _ in range(target[degree]):
            for tail in quotient.tails[quotient.starts[n] : quotient.starts[n + 1]]:
                column += 1
                if pivots[column - 1] < 0:
                    continue
                for j in range(len(layers)):
                    shift, key = layers[j, SHIFT], basis.keys[tail] + layers[j, KEY]
                    entries = y[offset + basis.tail_of_key[key] - basis.firsts[t - shift - degree]]
                    add_field(
                        lanes, layers[j, LANE], entries >> elements[j] & low_bits(sizes[shift])
                    )
                for word in range(len(lanes)):
                    while lanes[word]:
                        lane = 64 * word + trailing_zeros(lanes[word])
                        add_row(preimages[lane], section[pivots[column - 1]])
                        lanes[word] &= lanes[word] - ONE
            offset += rows[t - degree]


@kernel
def add_lifts(
    _prime: int, quotient: QuotientBasis, expansions: Expansions, letters: Alphabet, inner: int,
    drop: int, counts: Ints, preimages: Words, part: Coefficients, total: Coefficients,
) -> None:  # fmt: skip
    """Add Σ b·z̃ to a round's coefficients and to whole ones, for z as `solve_layers` gives them.

    z̃ is the combination of monomials outside B that reduces to z.
    """
    t, room = part.t, quotient.dims.max()
    solution, lanes = np.empty(room, np.uint64), np.empty(room, np.int64)
    vectors, used = np.empty(64 * preimages.shape[1], np.uint64), np.empty(room, np.uint64)
    for done in range(0, len(preimages), 64):
        transpose_rows(preimages[done : done + 64], vectors)
        first = 0
        for degree in range(t - drop + 1):
            count, n = counts[degree], t - drop - degree
            if count == 0 or quotient.dims[n] == 0:
                continue
            dim = quotient.dims[n]
            lift_lanes(
                expansions.layout, quotient.starts[n], letters, inner, t - degree, lanes[:dim]
            )
            for generator in range(count):
                z = vectors[first : first + dim]
                solve_monomials(expansions, quotient, n, z, solution, used[: (dim >> 6) + 1])
                to_part = part.words[row_start(part, degree, generator, count) :]
                to_total = total.words[row_start(total, degree, generator, count) :]
                for lane in range(dim):
                    add_field(to_part, lane * len(preimages) + done, solution[lane])
                    add_field(to_total, lanes[lane] + done, solution[lane])
                first += dim
