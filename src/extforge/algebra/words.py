"""Monomials in an ordered list of letters, and the plans by which Horner's rule sums over them.

The monomials in the letters, in any fixed order and with exponents below their heights, are a basis
of A (Monks, "Change of basis, monomial relations, and P^s_t bases for the Steenrod algebra"). A
monomial is an integer with `width` bits for each exponent, the leftmost letter's lowest.

Monomials of one degree and weight share a *node*, in which each has a *lane*. Lanes follow the
order of these integers. So the monomials that end in a letter are a run of lanes, and without it
they are the first lanes of another node: one step of Horner's rule serves them all.

That rule finds f(Σ c_(u,g) u·g) = Σ_u u·w_u, where the w_u = Σ_g c_(u,g) f(g) stay in the Milnor
basis, from the rightmost letter: w_u += P·w_(uP). One target generator is done at a time.

The elements of a batch have lanes too. One that lies δ below the batch's degree stands left of all
letters, as if it were a letter of degree δ, so that its w_u share their rows with the others'.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.free import Coefficients
from extforge.algebra.profiles import Letter, slot_degree
from extforge.arrays import Flags, Ints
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
    """How to reduce Σ u·w_u, over some monomials u of one weight, to its values."""

    nodes: Ints
    """Rows (degree, lanes, whether it has terms of its own, how many first lanes are values),
    by increasing degree."""
    edge_starts: Ints
    edges: Ints
    """From edge_starts[node] on, its inputs or else its outputs, as (letter's number, other node,
    first lane of the input, lanes)."""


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


def for_batch(letters: Alphabet, sizes: Ints) -> Alphabet:
    """With a lane for each monomial and element, of which sizes[δ] lie δ below the highest."""
    return letters._replace(counts=_spread_counts(letters.counts, sizes))


@kernel
def _spread_counts(counts: Ints, sizes: Ints) -> Ints:
    spread = np.zeros_like(counts)
    for shift in range(len(sizes)):
        for m in range(len(counts) if sizes[shift] else 0):
            for weight in range(counts.shape[1]):
                row, shifted = counts[m, weight], spread[m, weight, shift:]
                for degree in range(len(shifted)):
                    shifted[degree] += sizes[shift] * row[degree]
    return spread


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


@helper
def _run(letters: Alphabet, needed: Ints, last: int, weight: int, degree: int) -> int:
    """How many of a node's needed lanes end in a letter. It is not positive if none do."""
    end = min(needed[weight, degree], letters.counts[last + 1, weight, degree])
    return int(end - letters.counts[last, weight, degree])


@helper
def _pass_needs_down(letters: Alphabet, needed: Ints) -> int:
    """A node needs only the first lanes that something flows into. Returns the number of edges."""
    edges = 0
    for degree in range(needed.shape[1] - 1, 0, -1):
        for weight in range(len(needed)):
            for last in range(len(letters.degrees) if needed[weight, degree] else 0):
                lanes = _run(letters, needed, last, weight, degree)
                if lanes > 0:
                    lighter, lower = weight - letters.weights[last], degree - letters.degrees[last]
                    needed[lighter, lower] = max(needed[lighter, lower], lanes)
                    edges += 1
    return edges


@kernel
def make_plan(letters: Alphabet, weight: int, has_terms: Flags, by_outputs: Any) -> Plan:
    """For the monomials of this weight, in the degrees that have terms."""
    counts, span = letters.counts, len(has_terms)
    needed = np.zeros((weight + 1, span), np.int64)
    for degree in range(span):
        needed[weight, degree] = counts[-1, weight, degree] if has_terms[degree] else 0
    edges = np.empty((_pass_needs_down(letters, needed), 4), np.int64)
    numbers, count = np.empty_like(needed), 0
    for degree in range(span):
        for own in range(weight + 1):
            numbers[own, degree] = count
            count += needed[own, degree] > 0
    nodes, edge_starts = np.empty((count, 4), np.int64), np.zeros(count + 1, np.int64)
    found, away = 0, -1 if by_outputs else 1
    for degree in range(span):
        for own in range(weight + 1):
            if needed[own, degree] == 0:
                continue
            node = nodes[numbers[own, degree]]
            node[0], node[1] = degree, needed[own, degree]
            node[2], node[3] = own == weight and has_terms[degree], counts[0, own, degree]
            for last in range(len(letters.degrees)):
                other = own + away * letters.weights[last], degree + away * letters.degrees[last]
                if 0 <= other[0] <= weight and 0 <= other[1] < span:
                    heavier, higher = (own, degree) if by_outputs else other
                    lanes = _run(letters, needed, last, heavier, higher)
                    if lanes > 0:
                        edge, found = edges[found], found + 1
                        edge[0], edge[1] = letters.numbers[last], numbers[other]
                        edge[2], edge[3] = counts[last, heavier, higher], lanes
            edge_starts[numbers[own, degree] + 1] = found
    return Plan(nodes, edge_starts, edges)


@kernel
def plan_of_terms(
    letters: Alphabet, weight: int, x: Coefficients, top: int, by_outputs: Any
) -> Plan:
    """For the coefficients of x that are not zero, up to a degree."""
    has_terms = np.zeros(min(top + 1, letters.counts.shape[2]), np.bool_)
    for degree in range(len(has_terms)):
        at, end = x.starts[x.t - degree], x.starts[x.t - degree + 1]
        while at < end and x.words[at] == 0:
            at += 1
        has_terms[degree] = at < end
    return make_plan(letters, weight, has_terms, by_outputs)


@kernel
def plan_of_degree(letters: Alphabet, weight: int, degree: int, by_outputs: Any) -> Plan:
    has_terms = np.zeros(degree + 1, np.bool_)
    has_terms[degree] = True
    return make_plan(letters, weight, has_terms, by_outputs)


@helper
def nodes_up_to(plan: Plan, top: int) -> int:
    count = 0
    while count < len(plan.nodes) and plan.nodes[count, 0] <= top:
        count += 1
    return count
