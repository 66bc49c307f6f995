"""This module plans Horner's rule, which sums over monomials in an ordered list of letters.

The monomials in the letters, in any fixed order and with exponents below their heights, are a basis
of A (Monks, "Change of basis, monomial relations, and P^s_t bases for the Steenrod algebra"). A
monomial is an integer with `width` bits for each exponent, the leftmost letter's lowest.

Monomials of one degree share a *node*, in which each has a *lane*. Lanes follow the
order of these integers. So the monomials that end in a letter are a run of lanes, and without it
they are the first lanes of another node: one step of Horner's rule serves them all.

That rule finds f(Σ c_(u,g) u·g) = Σ_u u·w_u, where the w_u = Σ_g c_(u,g) f(g) stay in the Milnor
basis, from the rightmost letter: w_u += P·w_(uP). One target generator is done at a time.

The elements of a batch have lanes too. One that lies δ below the batch's degree stands left of all
letters, as if it were a letter of degree δ, so that its w_u share their rows with the others'.
"""

from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.free import Coefficients
from extforge.algebra.profiles import Letter, slot_degree
from extforge.arrays import Flags, Ints
from extforge.jit import helper, kernel
from extforge.linalg.simd import leading_zeros

_ROW_PADDING_BYTES = 16


class Alphabet(NamedTuple):
    """An alphabet is an ordered list of letters, with the number of lanes in each degree."""

    numbers: Ints
    """Each letter's number in the tables of left multiplication."""
    degrees: Ints
    counts: Ints
    """[m, degree] is the number of lanes whose monomials are in the first m letters."""
    width: int
    letter_of_bit: Ints


class Plan(NamedTuple):
    """A plan says how to reduce Σ u·w_u, over some monomials u, to its values."""

    nodes: Ints
    """Rows (degree, lanes, whether it has terms of its own, how many first lanes are values),
    by increasing degree."""
    edge_starts: Ints
    edges: Ints
    """From edge_starts[node] on, its inputs or else its outputs, as (letter's number, other node,
    first lane of the input, lanes)."""


def alphabet(prime: int, letters: list[Letter], numbers: list[int], top: int) -> Alphabet:
    """Return the alphabet of these letters, with a lane for each monomial up to a degree."""
    width = max(1, min(prime - 1, top // slot_degree(prime, 1))).bit_length()
    if width * len(letters) > 63:
        raise OverflowError(f"the monomials of degree {top} do not fit in a word")
    counts = np.zeros((len(letters) + 1, top + 1), np.int64)
    counts[0, 0] = 1
    for m, letter in enumerate(letters):
        for degree in range(0, top + 1, letter.degree)[: letter.height]:
            counts[m + 1, degree:] += counts[m, : top + 1 - degree]
    degrees = np.array([letter.degree for letter in letters], np.int64)
    return Alphabet(np.array(numbers, np.int64), degrees, counts, width, np.arange(64) // width)


def for_batch(letters: Alphabet, sizes: Ints) -> Alphabet:
    """Give each monomial a lane for each element, of which sizes[δ] lie δ below the highest."""
    counts = np.zeros_like(letters.counts)
    for shift in np.flatnonzero(sizes).tolist():
        counts[:, shift:] += sizes[shift] * letters.counts[:, : counts.shape[1] - shift]
    return letters._replace(counts=counts)


@kernel
def counts_of_round(whole: Ints, outer: Ints, drop: int, lanes: int, top: int) -> Ints:
    """Keep only the lanes in which what precedes the outer letters has this degree.

    Each monomial in the outer letters gets so many `lanes`, which may include some padding.
    """
    inner, counts = len(whole) - len(outer), np.zeros((len(whole), top + 1), np.int64)
    for m in range(len(whole)):
        for degree in range(min(drop, top) + 1):
            counts[m, degree] = whole[min(m, inner), degree]
        for degree in range(drop + 1, top + 1 if m > inner else 0):
            counts[m, degree] = lanes * outer[m - inner, degree - drop]
    return counts


@helper
def lane_of(letters: Alphabet, monomial: int, degree: int) -> int:
    """Return the first lane of a monomial in its node.

    Given only its last letters, with the degree of the whole, this is the first of the lanes that
    end in them. Those follow the order of what precedes these letters.
    """
    lane = 0
    while monomial:
        last = letters.letter_of_bit[63 - leading_zeros(monomial)]
        monomial -= 1 << last * letters.width
        lane += letters.counts[last, degree]
        degree -= letters.degrees[last]
    return lane


@helper
def _run(letters: Alphabet, needed: Ints, last: int, degree: int) -> int:
    """Count a node's needed lanes that end in a letter. It is not positive if none do."""
    return int(min(needed[degree], letters.counts[last + 1, degree]) - letters.counts[last, degree])


@kernel
def make_plan(letters: Alphabet, has_terms: Flags, by_outputs: Any) -> Plan:
    """Return the plan for the monomials of the degrees that have terms.

    A node keeps only the first lanes that something flows into.
    """
    span, count, found = len(has_terms), 0, 0
    needed, numbers = np.zeros(span, np.int64), np.empty(span, np.int64)
    for degree in range(span - 1, -1, -1):
        if has_terms[degree]:
            needed[degree] = letters.counts[-1, degree]
        for last in range(len(letters.degrees) if needed[degree] else 0):
            lanes, lower = _run(letters, needed, last, degree), degree - letters.degrees[last]
            if lanes > 0:
                needed[lower], found = max(needed[lower], lanes), found + 1
    for degree in range(span):
        numbers[degree], count = count, count + (needed[degree] > 0)
    nodes, edge_starts = np.empty((count, 4), np.int64), np.zeros(count + 1, np.int64)
    edges, found = np.empty((found, 4), np.int64), 0
    for degree in range(span):
        if needed[degree] == 0:
            continue
        node = nodes[numbers[degree]]
        node[0], node[1] = degree, needed[degree]
        node[2], node[3] = has_terms[degree], letters.counts[0, degree]
        for last in range(len(letters.degrees)):
            other = degree + (-letters.degrees[last] if by_outputs else letters.degrees[last])
            higher = max(degree, other)
            lanes = _run(letters, needed, last, higher) if higher < span else 0
            if lanes > 0:
                edge, found = edges[found], found + 1
                edge[0], edge[1] = letters.numbers[last], numbers[other]
                edge[2], edge[3] = letters.counts[last, higher], lanes
        edge_starts[numbers[degree] + 1] = found
    return Plan(nodes, edge_starts, edges)


@kernel
def degrees_with_terms(letters: Alphabet, x: Coefficients, top: int) -> Flags:
    """Flag the degrees, up to one, in which some monomial has a coefficient that is not zero."""
    has_terms = np.zeros(min(top + 1, letters.counts.shape[1]), np.bool_)
    for degree in range(len(has_terms)):
        at, end = x.starts[x.t - degree], x.starts[x.t - degree + 1]
        while at < end and x.words[at] == 0:
            at += 1
        has_terms[degree] = at < end
    return has_terms


@kernel
def plan_of_terms(letters: Alphabet, x: Coefficients, top: int, by_outputs: Any) -> Plan:
    """Return the plan for the coefficients of x that are not zero, up to a degree."""
    return make_plan(letters, degrees_with_terms(letters, x, top), by_outputs)


@kernel
def plan_of_degree(letters: Alphabet, degree: int, by_outputs: Any) -> Plan:
    """Return the plan for all monomials of one degree."""
    has_terms = np.zeros(degree + 1, np.bool_)
    has_terms[degree] = True
    return make_plan(letters, has_terms, by_outputs)


@helper
def nodes_up_to(plan: Plan, top: int) -> int:
    """Count a plan's nodes of degree at most `top`."""
    count = 0
    while count < len(plan.nodes) and plan.nodes[count, 0] <= top:
        count += 1
    return count


def node_bytes(dims: Ints, lanes: Ints, top: int, entry_bytes: float) -> int:
    """Estimate the nodes for values of degree `top`, with lanes[n] lanes in degree n."""
    degrees = np.flatnonzero(lanes[: top + 1])
    return int(dims[top - degrees] @ (lanes[degrees] * entry_bytes + _ROW_PADDING_BYTES))
