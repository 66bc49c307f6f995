"""Monomials in an ordered list of letters, and the plans by which Horner's rule sums over them.

The products of distinct letters, in any fixed order, are a basis of A (Monks, "Change of basis,
monomial relations, and P^s_t bases for the Steenrod algebra"). A monomial is a bit mask over the
list, with bit 0 its leftmost letter.

Monomials of one degree and weight share a *node*, in which each has a *lane*. Lanes follow the
order of the masks. So the monomials that end in a letter are a run of lanes, and without that
letter they are the first lanes of another node: one step of Horner's rule serves them all.
"""

from typing import NamedTuple

import numpy as np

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


class Plan(NamedTuple):
    """How to reduce Σ u·w_u, over the monomials u of one weight, to its value at node 0."""

    nodes: Ints
    """Rows (degree, lanes, whether it has terms of its own), by increasing degree."""
    edge_starts: Ints
    edges: Ints
    """From edge_starts[node] on, its inputs as (letter's number, node, first lane, lanes)."""
    lanes: Ints
    """The number of monomials of this weight in each degree."""


def alphabet(numbers: list[int], degrees: list[int], weights: list[int], top: int) -> Alphabet:
    counts = np.zeros((len(numbers) + 1, sum(weights) + 1, top + 1), np.int64)
    counts[0, 0, 0] = 1
    for m, (degree, weight) in enumerate(zip(degrees, weights, strict=True)):
        counts[m + 1] = counts[m]
        counts[m + 1, weight:, degree:] += counts[m, : counts.shape[1] - weight, : top + 1 - degree]
    return Alphabet(
        np.array(numbers, np.int64),
        np.array(degrees, np.int64),
        np.array(weights, np.int64),
        counts,
    )


@helper
def lane_of(letters: Alphabet, monomial: int, weight: int, degree: int) -> int:
    """The lane of a monomial in its node.

    Given only its last letters, with the weight and degree of the whole, this is the first of the
    lanes that end in them. Those follow the order of what precedes these letters.
    """
    lane = 0
    while monomial:
        last = 63 - leading_zeros(monomial)
        monomial ^= 1 << last
        lane += letters.counts[last, weight, degree]
        weight -= letters.weights[last]
        degree -= letters.degrees[last]
    return lane


def plan(letters: Alphabet, weight: int) -> Plan:
    counts = letters.counts
    # A node needs lanes for the monomials in its first `reach` letters.
    reach = np.full(counts.shape[1:], -1, np.int64)
    reach[weight, counts[-1, weight] > 0] = len(letters.degrees)
    edges = _list_edges(letters, reach)
    degrees, weights = np.nonzero(reach.T >= 0)
    numbers = np.zeros_like(reach)
    numbers[weights, degrees] = np.arange(len(degrees))
    nodes = np.stack(
        [degrees, counts[reach[weights, degrees], weights, degrees], weights == weight]
    )
    targets, sources = numbers.flat[edges[:, 0]], numbers.flat[edges[:, 2]]
    edges[:, 2] = sources
    order = np.argsort(targets, kind="stable")
    return Plan(
        np.ascontiguousarray(nodes.T),
        np.searchsorted(targets[order], np.arange(len(degrees) + 1)),
        np.ascontiguousarray(edges[order, 1:]),
        counts[-1, weight],
    )


@kernel
def _list_edges(letters: Alphabet, reach: Ints) -> Ints:
    """Rows (target, letter's number, source, first lane, lanes), by flat places in `reach`."""
    counts, span = letters.counts, reach.shape[1]
    edges = np.empty((counts.size, 5), np.int64)
    found = 0
    for last in range(len(letters.degrees) - 1, -1, -1):
        for weight in range(letters.weights[last], len(reach)):
            for degree in range(letters.degrees[last], span):
                to_weight, to_degree = (
                    weight - letters.weights[last],
                    degree - letters.degrees[last],
                )
                lanes = counts[last, to_weight, to_degree]
                if lanes and last < reach[weight, degree]:
                    reach[to_weight, to_degree] = max(reach[to_weight, to_degree], last)
                    edges[found, 0] = to_weight * span + to_degree
                    edges[found, 1] = letters.numbers[last]
                    edges[found, 2] = weight * span + degree
                    edges[found, 3] = counts[last, weight, degree]
                    edges[found, 4] = lanes
                    found += 1
    return edges[:found]
