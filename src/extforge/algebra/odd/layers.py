"""Solving the layers of one weight and degree (see `algebra.layers`) at an odd prime."""

import numpy as np

from extforge.algebra.free import Coefficients, row_start
from extforge.algebra.layers import Layers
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
    basis: MilnorBasis, quotient: QuotientBasis, layers: Layers, target: Ints, t: int, y: Bytes,
    size: int, pivots: Ints, section: Bytes,
) -> Bytes:  # fmt: skip
    """The z of the quotient for which d(b·z) cancels a layer of y, in rows (signature, element)."""
    preimages, prime = np.zeros((len(layers.keys) * size, section.shape[1]), np.uint8), basis.prime
    column = offset = 0
    for degree in range(t - layers.degree):
        n = t - layers.degree - degree
        for _ in range(target[degree]):
            origin = offset - basis.firsts[t - degree]
            for tail in quotient.tails[quotient.starts[n] : quotient.starts[n + 1]]:
                for b in range(len(layers.keys) if pivots[column] >= 0 else 0):
                    entries = y[origin + basis.tail_of_key[basis.keys[tail] + layers.keys[b]]]
                    for i in range(size):
                        if entries[i]:
                            factor = entries[i] * layers.factors[b] % prime
                            add_row(preimages[b * size + i], section[pivots[column]], factor, prime)
                column += 1
            offset += basis.dims[t - degree]
    return preimages


@kernel
def add_lifts(
    prime: int, quotient: QuotientBasis, expansions: Expansions, weighted: Alphabet,
    unweighted: Alphabet, inner: int, layers: Layers, counts: Ints, preimages: Bytes,
    part: Coefficients, total: Coefficients,
) -> None:  # fmt: skip
    """Write Σ b·z̃ into `part` and `total`, where these signatures must still be zero.

    z̃ is the combination of monomials outside B that reduces to the preimage z. The alphabets, one
    for each sum, begin with B's `inner` letters.
    """
    t, size, room = part.t, part.size, quotient.dims.max()
    solution, lanes = np.empty(room, np.uint8), np.empty((room, 3), np.int64)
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
                    vector = preimages[b * size + i, first : first + dim]
                    solve_monomials(prime, expansions, quotient, n, vector, solution)
                    for place in range(dim):
                        value = solution[lanes[place, 0]]
                        to_part[(lanes[place, 1] + b) * size + i] = value
                        to_total[(lanes[place, 2] + layers.unweighted_lanes[b]) * size + i] = value
            first += dim
