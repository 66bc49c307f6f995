"""Monomials in an ordered list of letters, and the plans by which Horner's rule sums over them.

The monomials in the letters, in any fixed order and with exponents below their heights, are a basis
of A (Monks, "Change of basis, monomial relations, and P^s_t bases for the Steenrod algebra"). A
monomial is an integer with `width` bits for each exponent, the leftmost letter's lowest.

Monomials of one degree and weight share a *node*, in which each has a *lane*. Lanes follow the
order of these integers. So the monomials that end in a letter are a run of lanes, and without it
they are the first lanes of another node: one step of Horner's rule serves them all.

That rule finds f(Σ c_(u,g) u·g) = Σ_u u·w_u, where the w_u = Σ_g c_(u,g) f(g) stay in the Milnor
basis, from the rightmost letter: w_u += P·w_(uP). One target generator is done at a time.
"""

import operator
from typing import NamedTuple

import numpy as np

from extforge.algebra.profiles import Letter, slot_degree
from extforge.arrays import Ints
from extforge.jit import helper, kernel
from extforge.linalg.simd import leading_zeros


class Alphabet(NamedTuple):
    numbers: Ints
    """Each letter's number in the tables of left multiplication."""
    degrees: Ints
    weights: Ints
    counts: Ints
    """[m, weight, degree] is the number of such monomials in the first m letters."""
    width: int
    letter_of_bit: Ints


class Plan(NamedTuple):
    """How to reduce Σ u·w_u, over the monomials u of one weight, to its value at node 0."""

    nodes: Ints
    """Rows (degree, lanes, whether it has terms of its own), by increasing degree."""
    edge_starts: Ints
    edges: Ints
    """From edge_starts[node] on, its inputs or else its outputs, as (letter's number, other node,
    first lane of the input, lanes)."""
    lanes: Ints
    """The number of monomials of this weight in each degree."""


def alphabet(
    prime: int, letters: list[Letter], numbers: list[int], weights: list[int], top: int
) -> Alphabet:
    exponents = [min(letter.height - 1, top // letter.degree) for letter in letters]
    width = max(1, min(prime - 1, top // slot_degree(prime, 1))).bit_length()
    if width * len(letters) > 63:
        raise OverflowError(f"the monomials of degree {top} do not fit in a word")
    heaviest = sum(map(operator.mul, weights, exponents))
    counts = np.zeros((len(letters) + 1, heaviest + 1, top + 1), np.int64)
    counts[0, 0, 0] = 1
    for m, letter in enumerate(letters):
        for e in range(exponents[m] + 1):
            weight, degree = e * weights[m], e * letter.degree
            counts[m + 1, weight:, degree:] += counts[
                m, : heaviest + 1 - weight, : top + 1 - degree
            ]
    return Alphabet(
        np.array(numbers, np.int64),
        np.array([letter.degree for letter in letters], np.int64),
        np.array(weights, np.int64),
        counts,
        width,
        np.arange(64) // width,
    )


@helper
def lane_of(letters: Alphabet, monomial: int, weight: int, degree: int) -> int:
    """The lane of a monomial in its node.

    Given only its last letters, with the weight and degree of the whole, this is the first of the
    lanes that end in them. Those follow the order of what precedes these letters.
    """
    lane = 0
    while monomial:
        last = letters.letter_of_bit[63 - leading_zeros(monomial)]
        monomial -= 1 << last * letters.width
        lane += letters.counts[last, weight, degree]
        weight -= letters.weights[last]
        degree -= letters.degrees[last]
    return lane


def plan(letters: Alphabet, weight: int, by_outputs: bool) -> Plan:
    counts = letters.counts
    # A node needs only some first lanes of all that there are.
    lanes = np.zeros(counts.shape[1:], np.int64)
    lanes[weight] = counts[-1, weight]
    edges = _list_edges(letters, lanes)
    degrees, weights = np.nonzero(lanes.T)
    numbers = np.zeros_like(lanes)
    numbers[weights, degrees] = np.arange(len(degrees))
    nodes = np.stack([degrees, lanes[weights, degrees], weights == weight])
    owners, others = numbers.flat[edges[:, 0]], numbers.flat[edges[:, 2]]
    if by_outputs:
        owners, others = others, owners
    edges[:, 2] = others
    order = np.argsort(owners, kind="stable")
    return Plan(
        np.ascontiguousarray(nodes.T),
        np.searchsorted(owners[order], np.arange(len(degrees) + 1)),
        np.ascontiguousarray(edges[order, 1:]),
        counts[-1, weight],
    )


@kernel
def _list_edges(letters: Alphabet, needed: Ints) -> Ints:
    """Rows (target, letter's number, source, first lane, lanes), by flat places in `needed`."""
    counts, span = letters.counts, needed.shape[1]
    edges = np.empty((np.count_nonzero(counts[-1]) * len(letters.degrees), 5), np.int64)
    found = 0
    for degree in range(span - 1, 0, -1):
        for weight in range(len(needed)):
            for last in range(len(letters.degrees) if needed[weight, degree] else 0):
                first = counts[last, weight, degree]
                lanes = min(needed[weight, degree], counts[last + 1, weight, degree]) - first
                if lanes > 0:
                    lighter, lower = weight - letters.weights[last], degree - letters.degrees[last]
                    needed[lighter, lower] = max(needed[lighter, lower], lanes)
                    edges[found, 0], edges[found, 1] = lighter * span + lower, letters.numbers[last]
                    edges[found, 2] = weight * span + degree
                    edges[found, 3], edges[found, 4] = first, lanes
                    found += 1
    return edges[:found]


@helper
def nodes_up_to(plan: Plan, top: int) -> int:
    count = 0
    while count < len(plan.nodes) and plan.nodes[count, 0] <= top:
        count += 1
    return count
