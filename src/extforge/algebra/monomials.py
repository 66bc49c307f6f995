"""This module goes from the quotient's Milnor basis to monomials in the letters outside B.

The monomial whose exponents are the digits of a Milnor element is a nonzero multiple of that
element, plus elements that come later in sseq's order: every other term of Milnor's formula raises
a later exponent or Q_k. So the change of basis is a triangular solve.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.horner_plan import Alphabet, lane_of
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.multiplication_tables import digit, letter_pairs
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Ints, Rows
from extforge.jit import helper, kernel


class Layout(NamedTuple):
    """A layout says where each element of the quotient's basis is in `Expansions`."""

    monomials: Ints
    """For each element of the quotient's basis, its digits as a monomial in the outer letters."""
    lanes: Ints
    """That monomial's lane among the monomials in the outer letters."""
    starts: Ints
    strides: Ints


class Expansions(NamedTuple):
    """These are the monomials of the quotient in its Milnor basis, up to some degree."""

    layout: Layout
    words: Rows
    """From starts[n] on, a row for each Milnor element, with its coefficient in each lane."""


def no_expansions(nothing: Rows) -> Expansions:
    """Return expansions that reach no degree yet."""
    empty = np.zeros(0, np.int64)
    return Expansions(Layout(empty, empty, empty, empty), nothing)


def make_room(old: Expansions, quotient: QuotientBasis, strides: Ints) -> Expansions:
    """Continue `old` with zeros, to as many degrees as there are strides."""
    starts = np.concatenate([[0], np.cumsum(quotient.dims[: len(strides)] * strides)])
    count = quotient.starts[len(strides)]

    def grown(array: Rows, length: int) -> Rows:
        return np.concatenate([array, np.zeros(length - len(array), array.dtype)])

    words = grown(old.words, starts[-1] + strides.max())
    words[0] = 1
    monomials, lanes = (grown(array, count) for array in old.layout[:2])
    return Expansions(Layout(monomials, lanes, starts, strides), words)


@helper
def expansion_row(layout: Layout, degree: int, place: int) -> int:
    """Return where the row of one Milnor element of the quotient begins."""
    return int(layout.starts[degree] + place * layout.strides[degree])


@kernel
def expansion_steps(
    layout: Layout, basis: MilnorBasis, quotient: QuotientBasis, outer: Alphabet,
    letters: Ints, degree: int, moves: Ints,
) -> Ints:  # fmt: skip
    """Name the monomials u·P of one degree, and list how to expand them from the u.

    A step (row, first lane, source row, lanes, c) adds c times the first lanes of a source row to
    a run of another. This works since the quotient is a right A-module. `letters` has a row
    (power, slot) for each outer letter.
    """
    first = quotient.starts[degree]
    tails = quotient.tails[first : quotient.starts[degree + 1]]
    for place in range(len(tails)):
        monomial = 0
        for m in range(len(letters)):
            exponent = digit(basis, tails[place], degree, letters[m, 0], letters[m, 1])
            monomial |= exponent << m * outer.width
        layout.monomials[first + place] = monomial
        layout.lanes[first + place] = lane_of(outer, monomial, degree)

    steps, count = np.empty((0, 5), np.int64), 0
    for m in range(len(letters)):
        below, offset = degree - outer.degrees[m], outer.counts[m, degree]
        lanes = outer.counts[m + 1, degree] - offset
        if lanes == 0:
            continue
        position = np.empty(basis.dims[below], np.int64)
        for at in range(quotient.dims[below]):
            position[quotient.tails[quotient.starts[below] + at] - basis.firsts[below]] = at
        power, slot = letters[m, 0], letters[m, 1]
        pairs = letter_pairs(basis, tails, degree, below, power, slot, np.bool_(False), moves)
        earlier, steps = steps, np.empty((count + len(pairs), 5), np.int64)
        for at in range(5 * count):
            steps.flat[at] = earlier.flat[at]
        for i in range(len(pairs)):
            step = steps[count + i]
            step[0], step[1] = expansion_row(layout, degree, pairs[i, 0]), offset
            step[2] = expansion_row(layout, below, position[pairs[i, 1]])
            step[3], step[4] = lanes, pairs[i, 2]
        count += len(pairs)
    return steps


@helper
def lift_lanes(
    layout: Layout, first: int, letters: Alphabet, inner: int, degree: int, lanes: Ints
) -> None:
    """Write, for the monomials from `first` on, the first lane that ends in each.

    B's `inner` letters precede them, and the product has this degree. `lanes` goes by their own
    lanes.
    """
    for at in range(first, first + len(lanes)):
        monomial = layout.monomials[at] << inner * letters.width
        lanes[layout.lanes[at]] = lane_of(letters, monomial, degree)
