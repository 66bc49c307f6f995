"""From the quotient's Milnor basis to monomials in the letters outside B.

The monomial whose letters are the binary digits of R is Sq(R) plus elements that come later in
sseq's order, since every other term of Milnor's formula raises a later exponent. So the change of
basis is a triangular solve.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.letters import exponent, letter_pairs
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.quotient import QuotientBasis
from extforge.algebra.words import Alphabet, lane_of
from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.bits import add_bit, add_field, bit, low_bits
from extforge.linalg.simd import count_ones


class Expansions(NamedTuple):
    """The monomials of the quotient in its Milnor basis, up to some degree."""

    monomials: Ints
    """For each element of the quotient's basis, its digits as a mask over the outer letters."""
    lanes: Ints
    """That monomial's lane among the monomials in the outer letters."""
    starts: Ints
    words: Words
    """From starts[n] on, a row for each Milnor element, with the lanes in which it occurs."""


def no_expansions() -> Expansions:
    nothing = np.zeros(0, np.int64)
    return Expansions(nothing, nothing, np.zeros(1, np.int64), np.zeros(0, np.uint64))


def expand_to(
    known: Expansions, basis: MilnorBasis, quotient: QuotientBasis, outer: Alphabet,
    letters: Ints, top: int,
) -> Expansions:  # fmt: skip
    """Continue `known` to degree `top`. `letters` has a row (power, slot) for each outer letter."""
    dims = quotient.dims[: top + 1]
    starts = np.concatenate([[0], np.cumsum(dims * (dims // 64 + 2))])
    count = quotient.starts[top + 1]
    grown = Expansions(
        np.pad(known.monomials, (0, count - len(known.monomials))),
        np.pad(known.lanes, (0, count - len(known.lanes))),
        starts,
        np.pad(known.words, (0, starts[-1] - len(known.words))),
    )
    for degree in range(len(known.starts) - 1, top + 1):
        _expand(grown, basis, quotient, outer, letters, degree)
    return grown


@helper
def _row_start(expansions: Expansions, quotient: QuotientBasis, degree: int, place: int) -> int:
    return int(expansions.starts[degree] + place * ((quotient.dims[degree] >> 6) + 2))


@kernel
def _expand(
    expansions: Expansions, basis: MilnorBasis, quotient: QuotientBasis, outer: Alphabet,
    letters: Ints, degree: int,
) -> None:  # fmt: skip
    """Expand the monomials u·P of one degree from the u. The quotient is a right A-module."""
    first = quotient.starts[degree]
    tails = quotient.tails[first : quotient.starts[degree + 1]]
    for place in range(len(tails)):
        monomial = 0
        for m in range(len(letters)):
            digits = exponent(basis, tails[place], degree, letters[m, 1])
            monomial |= (digits >> letters[m, 0] & 1) << m
        expansions.monomials[first + place] = monomial
        expansions.lanes[first + place] = lane_of(outer, monomial, 0, degree)
    if degree == 0:
        expansions.words[0] = 1

    place_of_tail = np.empty(basis.dims[degree], np.int64)
    for m in range(len(letters)):
        below = degree - outer.degrees[m]
        if below < 0 or outer.counts[m, 0, below] == 0:
            continue
        for place in range(quotient.dims[below]):
            place_of_tail[quotient.tails[quotient.starts[below] + place]] = place
        offset, lanes = outer.counts[m, 0, degree], outer.counts[m, 0, below]
        pairs = letter_pairs(basis, tails, degree, letters[m, 0], letters[m, 1], np.bool_(False))
        for i in range(len(pairs)):
            row = _row_start(expansions, quotient, degree, pairs[i, 0])
            source = _row_start(expansions, quotient, below, place_of_tail[pairs[i, 1]])
            for word in range((lanes + 63) >> 6):
                value = expansions.words[source + word] & low_bits(lanes - 64 * word)
                add_field(expansions.words, 64 * (row + word) + offset, value)


@helper
def solve_monomials(
    expansions: Expansions, quotient: QuotientBasis, degree: int, vector: Words, first: int,
    solution: Words,
) -> None:  # fmt: skip
    """Write, by lanes, the combination of monomials that equals `vector` from bit `first` on."""
    dim = quotient.dims[degree]
    words = (dim + 63) >> 6
    solution[:words] = 0
    for place in range(dim):
        row = _row_start(expansions, quotient, degree, place)
        total = bit(vector, first + place)
        for word in range(words):
            total ^= expansions.words[np.uint64(row + word)] & solution[np.uint64(word)]
        lane = expansions.lanes[quotient.starts[degree] + place]
        add_bit(solution, lane, np.uint64(count_ones(total) & 1))
