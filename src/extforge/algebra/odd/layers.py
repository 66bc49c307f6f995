"""Solving the layers of one weight (see `algebra.layers`) at an odd prime."""

import numpy as np

from extforge.algebra.free import Coefficients, row_start
from extforge.algebra.layers import COUNT, DROP, ELEMENT, FACTOR, KEY, LANE, ROW, SHIFT, WHOLE_LANE
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.monomials import Expansions, lift_lanes
from extforge.algebra.odd.monomials import solve_monomials
from extforge.algebra.quotient import QuotientBasis
from extforge.algebra.words import Alphabet
from extforge.arrays import Bytes, Ints
from extforge.jit import kernel
from extforge.linalg.odd.residues import add_row


@kernel
def solve_layers(
    basis: MilnorBasis, quotient: QuotientBasis, layers: Ints, rows: Ints, target: Ints, t: int,
    y: Bytes, pivots: Ints, section: Bytes, preimages: Bytes,
) -> None:  # fmt: skip
    """Add the z of the quotient for which d(b·z) cancels a layer of y. The layers have one DROP."""
    column = offset = 0
    for degree in range(t - layers[0, DROP]):
        n = t - layers[0, DROP] - degree
        for _ in range(target[degree]):
            for tail in quotient.tails[quotient.starts[n] : quotient.starts[n + 1]]:
                for j in range(len(layers) if pivots[column] >= 0 else 0):
                    origin = offset - basis.firsts[t - layers[j, SHIFT] - degree]
                    entries = y[origin + basis.tail_of_key[basis.keys[tail] + layers[j, KEY]]]
                    for i in range(layers[j, COUNT]):
                        factor = entries[layers[j, ELEMENT] + i] * layers[j, FACTOR] % basis.prime
                        if factor:
                            z = preimages[layers[j, ROW] + i]
                            add_row(z, section[pivots[column]], factor, basis.prime)
                column += 1
            offset += rows[t - degree]


@kernel
def add_lifts(
    prime: int, quotient: QuotientBasis, expansions: Expansions, weighted: Alphabet,
    unweighted: Alphabet, inner: int, weight: int, layers: Ints, counts: Ints, preimages: Bytes,
    part: Coefficients, total: Coefficients,
) -> None:  # fmt: skip
    """Write Σ b·z̃ into `part` and `total`, where these signatures must still be zero.

    z̃ is the combination of monomials outside B that reduces to the preimage z. The alphabets, one
    for each sum, begin with B's `inner` letters.
    """
    t, room = part.t, quotient.dims.max()
    solution, lanes = np.empty(room, np.uint8), np.empty((room, 3), np.int64)
    for j in range(len(layers)):
        first = 0
        for degree in range(t - layers[j, DROP] + 1):
            count, n = counts[degree], t - layers[j, DROP] - degree
            if count == 0 or quotient.dims[n] == 0:
                continue
            dim = quotient.dims[n]
            lift_lanes(
                expansions.layout, quotient.starts[n], dim, weighted, unweighted, inner, weight,
                t - degree, lanes,
            )  # fmt: skip
            for generator in range(count):
                to_part = part.words[row_start(part, degree, generator, count) :]
                to_total = total.words[row_start(total, degree, generator, count) :]
                for i in range(layers[j, COUNT]):
                    vector = preimages[layers[j, ROW] + i, first : first + dim]
                    solve_monomials(prime, expansions, quotient, n, vector, solution)
                    for place in range(dim):
                        value = solution[lanes[place, 0]]
                        to_part[lanes[place, 1] + layers[j, LANE] + i] = value
                        to_total[lanes[place, 2] + layers[j, WHOLE_LANE] + i] = value
                first += dim
