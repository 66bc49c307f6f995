"""This module solves the layers of one round (see `algebra.layers`) at p = 2."""

import numpy as np

from extforge.algebra.binary.monomials import solve_monomials
from extforge.algebra.free import Coefficients, batch_words, first_element, row_start
from extforge.algebra.horner_plan import Alphabet
from extforge.algebra.layers import KEY, LANE, SHIFT
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.monomials import Expansions, lift_lanes
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Indices, Ints, Words
from extforge.jit import kernel
from extforge.linalg.binary.bits import (
    add_field,
    add_rows,
    low_bits,
    padded_words,
    transpose_into,
    transpose_rows,
)
from extforge.linalg.binary.sparse import SparseQuasiInverse
from extforge.linalg.binary.substitution import substitute
from extforge.linalg.echelon import QuasiInverse


def solve_layers(
    basis: MilnorBasis, quotient: QuotientBasis, layers: Ints, drop: int, sizes: Ints, rows: Ints,
    target: Ints, t: int, y: Words, inverse: QuasiInverse, preimages: Words,
) -> None:  # fmt: skip
    """Write the preimages in the quotient of a round's layers of y, a row for each lane."""
    where, lanes = (basis, quotient, layers, drop, sizes, rows, target, t, y), len(preimages)
    if isinstance(inverse, SparseQuasiInverse):
        x = _read_layers(*where, inverse.places, inverse.source_dim, lanes)
        substitute(inverse.steps, x)
        transpose_into(x[inverse.order] if len(inverse.order) else x, np.arange(lanes), preimages)
    else:
        dense = inverse.dense()
        values = _read_layers(*where, dense.pivots.astype(np.uint32), dense.rank, lanes)
        add_rows(values, dense.rows, preimages)


@kernel
def _read_layers(
    basis: MilnorBasis, quotient: QuotientBasis, layers: Ints, drop: int, sizes: Ints, rows: Ints,
    target: Ints, t: int, y: Words, places: Indices, height: int, lanes: int,
) -> Words:  # fmt: skip
    """Return the layers' entries, with those of each column in the row places[column], if any."""
    # `add_field` touches the word after the last.
    words = np.zeros(height * padded_words(lanes) + 1, np.uint64)
    for layer in layers:
        shift, column, offset = layer[SHIFT], 0, 0
        word, first = divmod(first_element(sizes, shift), 64)
        mask, stride = low_bits(sizes[shift]), batch_words(sizes)
        for degree in range(t - drop):
            n = t - drop - degree
            for _ in range(target[degree]):
                origin = offset - basis.firsts[t - shift - degree]
                for tail in quotient.tails[quotient.starts[n] : quotient.starts[n + 1]]:
                    place, column = np.int64(places[np.uint64(column)]), column + 1
                    if place < height:
                        at = origin + basis.tail_of_key[np.uint64(basis.keys[tail] + layer[KEY])]
                        lane = 64 * place * padded_words(lanes) + layer[LANE]
                        entries = y[np.uint64(at * stride + word)] >> np.uint64(first)
                        add_field(words, lane, entries & mask)
                offset += rows[t - degree]
    return words[:-1].reshape(height, padded_words(lanes))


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
            # The expansions need not reach a generator on which z is zero.
            if not vectors[first : first + count * dim].any():
                first += count * dim
                continue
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
