"""The layers of a free module over a sub-Hopf algebra B.

Give the letter P^s_t the weight t, and Q_k the weight k + 1. The Milnor elements whose signature
has weight at least w span a subcomplex, because a digit of the signature loses weight whenever it
moves (see `letters`). The *layer* of a signature is a copy of the quotient, shifted by the
signature's degree. Let b be the monomial of the signature's digits, with the Q_k first and the rest
by increasing power. Then b·z is z in that layer, times the factorials of the digits, plus terms of
higher weight. So all layers of one weight are independent, and can be solved together.

This needs B's Q_k to come before all others, or there would be a sign that depends on z.
"""

from collections import defaultdict
from math import factorial
from typing import NamedTuple

import numpy as np

from extforge.algebra.free import first_element
from extforge.algebra.milnor import MilnorBasis, letter_key
from extforge.algebra.profiles import Letter
from extforge.algebra.words import Alphabet, lane_of
from extforge.arrays import Ints
from extforge.jit import kernel


class Signatures(NamedTuple):
    """Those of one weight."""

    weight: int
    degrees: Ints
    keys: Ints
    monomials: Ints
    factors: Ints
    """What to multiply b·z by, to cancel z in the layer."""


def signatures_by_weight(basis: MilnorBasis, inner: list[Letter], width: int) -> list[Signatures]:
    prime, top = basis.prime, len(basis.dims) - 1
    signatures = [(0, 0, 0, 0, 1)]
    for m, letter in enumerate(inner):
        key, slot, degree, one = (
            letter_key(basis, letter),
            letter.slot,
            letter.degree,
            1 << m * width,
        )
        signatures += [
            (
                weight + e * slot,
                n + e * degree,
                k + e * key,
                monomial + e * one,
                scale * factorial(e),
            )
            for e in range(1, letter.height)
            for weight, n, k, monomial, scale in signatures
            if n + e * degree <= top
        ]
    members: dict[int, list[tuple[int, ...]]] = defaultdict(list)
    for weight, *columns, scale in signatures:
        members[weight].append((*columns, pow(-scale, -1, prime)))
    return [
        Signatures(weight, *np.array(group, np.int64).T.copy())
        for weight, group in sorted(members.items())
    ]


DROP, SHIFT, KEY, FACTOR, ELEMENT, COUNT, ROW, LANE, WHOLE_LANE = range(9)
"""The columns of `list_layers`."""


@kernel
def list_layers(
    signatures: Signatures, sizes: Ints, weighted: Alphabet, unweighted: Alphabet
) -> Ints:
    """A row for each signature and each degree in a batch, by increasing DROP.

    The COUNT elements from ELEMENT on lie SHIFT below the batch's degree, and their layer is a copy
    of the quotient DROP below it. Their preimages are numbered from ROW on. LANE and WHOLE_LANE are
    where b times them begins among B's monomials, with and without weights.
    """
    layers = np.empty((len(signatures.keys) * len(sizes), 9), np.int64)
    found = row = highest = 0
    for degree in signatures.degrees:
        highest = max(highest, degree)
    for drop in range(min(highest + len(sizes), weighted.counts.shape[2])):
        for j in range(len(signatures.keys)):
            shift, b = drop - signatures.degrees[j], signatures.monomials[j]
            if 0 <= shift < len(sizes) and sizes[shift]:
                layer = layers[found]
                layer[DROP], layer[SHIFT], layer[ROW] = drop, shift, row
                layer[KEY], layer[FACTOR] = signatures.keys[j], signatures.factors[j]
                layer[ELEMENT], layer[COUNT] = first_element(sizes, shift), sizes[shift]
                layer[LANE] = lane_of(weighted, b, signatures.weight, drop)
                layer[WHOLE_LANE] = lane_of(unweighted, b, 0, drop)
                found, row = found + 1, row + sizes[shift]
    return layers[:found]
