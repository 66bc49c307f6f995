"""This module is the arithmetic of `algebra.monomials` at odd p, with a byte for each lane."""

import numpy as np

from extforge.algebra.monomials import Expansions, expansion_row
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Bytes, Ints
from extforge.jit import helper, kernel
from extforge.linalg.odd.residues import LANES, add_vector, divide, reciprocal_of


def expansion_strides(dims: Ints) -> Ints:
    """Return each degree's row length, with room for a vector at the last lane."""
    return dims + LANES


@kernel
def take_steps(prime: int, entries: Bytes, steps: Ints) -> None:
    """Carry out `expansion_steps`."""
    reciprocal = reciprocal_of(prime)
    for i in range(len(steps)):
        to, at, length, factor = steps[i, 0] + steps[i, 1], steps[i, 2], steps[i, 3], steps[i, 4]
        for done in range(0, length, LANES):
            lanes = min(LANES, length - done)
            add_vector(entries, to + done, entries, at + done, factor, lanes, prime, reciprocal)


@helper
def solve_monomials(
    prime: int, expansions: Expansions, quotient: QuotientBasis, degree: int, vector: Bytes,
    solution: Bytes,
) -> None:  # fmt: skip
    """Write, by lanes, the combination of monomials that equals `vector`."""
    dim, begun = len(vector), False
    solution[:dim] = 0
    for place in range(dim):
        begun |= vector[place] != 0
        if begun:
            row, total = expansions.words[expansion_row(expansions.layout, degree, place) :], 0
            for lane in range(dim):
                total += np.int64(row[np.uint64(lane)]) * solution[np.uint64(lane)]
            lane = expansions.layout.lanes[quotient.starts[degree] + place]
            missing = (vector[place] - total) % prime
            solution[lane] = divide(missing, row[lane], prime)
