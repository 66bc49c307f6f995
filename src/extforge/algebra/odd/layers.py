"""This module solves the layers of one round (see `algebra.layers`) at an odd prime."""

import numpy as np

from extforge.algebra.free import Coefficients, first_element, row_start
from extforge.algebra.horner_plan import Alphabet
from extforge.algebra.layers import FACTOR, KEY, LANE, SHIFT
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.monomials import Expansions, lift_lanes
from extforge.algebra.odd.monomials import solve_monomials
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Bytes, Ints
from extforge.jit import kernel
from extforge.linalg.echelon import QuasiInverse
from extforge.linalg.odd.residues import add_row


def solve_layers(
    basis: MilnorBasis, quotient: QuotientBasis, layers: Ints, drop: int, sizes: Ints, rows: Ints,
    target: Ints, t: int, y: Bytes, inverse: QuasiInverse, preimages: Bytes,
) -> None:  # fmt: skip
    """Add the z of the quotient for which d Σ b·z̃ cancels a round's layers, a row for each lane."""
    dense = inverse.dense()
    add_preimages(
        basis,
        quotient,
        layers,
        drop,
        sizes,
        rows,
        target,
        t,
        y,
        dense.pivots,
        dense.rows,
        preimages,
    )


@kernel
def add_preimages(
    basis: MilnorBasis, quotient: QuotientBasis, layers: Ints, drop: int, sizes: Ints, rows: Ints,
    target: Ints, t: int, y: Bytes, pivots: Ints, section: Bytes, preimages: Bytes,
) -> None:  # fmt: skip
    """Do as `solve_layers`, with the arrays of a dense quasi-inverse."""
    for layer in layers:
        shift, column, offset = layer[SHIFT], 0, 0
        first = first_element(sizes, shift)
        for degree in range(t - drop):
            n = t - drop - degree
            for _ in range(target[degree]):
                origin = offset - basis.firsts[t - shift - degree]
                for tail in quotient.tails[quotient.starts[n] : quotient.starts[n + 1]]:
                    entries = y[origin + basis.tail_of_key[basis.keys[tail] + layer[KEY]], first:]
                    for i in range(sizes[shift] if pivots[column] >= 0 else 0):
                        if entries[i]:
                            z, factor = preimages[layer[LANE] + i], entries[i] * layer[FACTOR]
                            add_row(z, section[pivots[column]], factor % basis.prime, basis.prime)
                    column += 1
                offset += rows[t - degree]


@kernel
def add_lifts(
    prime: int, quotient: QuotientBasis, expansions: Expansions, letters: Alphabet, inner: int,
    drop: int, counts: Ints, preimages: Bytes, part: Coefficients, total: Coefficients,
) -> None:  # fmt: skip
    """Write Σ b·z̃ into a round's coefficients and into whole ones, where those are still zero.

    z̃ is the combination of monomials outside B that reduces to the preimage z.
    """
    t, room, first = part.t, quotient.dims.max(), 0
    solution, lanes = np.empty(room, np.uint8), np.empty(room, np.int64)
    for degree in range(t - drop + 1):
        count, n = counts[degree], t - drop - degree
        if count == 0 or quotient.dims[n] == 0:
            continue
        dim = quotient.dims[n]
        # The expansions need not reach a generator on which z is zero.
        if n >= len(expansions.layout.strides):
            first += count * dim
            continue
        lift_lanes(expansions.layout, quotient.starts[n], letters, inner, t - degree, lanes[:dim])
        for generator in range(count):
            to_part = part.words[row_start(part, degree, generator, count) :]
            to_total = total.words[row_start(total, degree, generator, count) :]
            for i in range(len(preimages)):
                vector = preimages[i, first : first + dim]
                solve_monomials(prime, expansions, quotient, n, vector, solution)
                for lane in range(dim):
                    if solution[lane]:
                        to_part[lane * len(preimages) + i] = solution[lane]
                        to_total[lanes[lane] + i] = solution[lane]
            first += dim
