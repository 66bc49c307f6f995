"""The layers of a free module over a sub-Hopf algebra B.

Give the letter P^s_t the weight t, and Q_k the weight k + 1. The Milnor elements whose signature
has weight at least w span a subcomplex, because a digit of the signature loses weight whenever it
moves (see `letters`). The *layer* of a signature is a copy of the quotient, shifted by the
signature's degree. Let b be the monomial of the signature's digits, with the Q_k first and the rest
by increasing power. Then b·z is z in that layer, times the factorials of the digits, plus terms of
higher weight. So all layers of one weight are independent, and can be solved together.

This needs B's Q_k to come before all others, or there would be a sign that depends on z.
"""

from collections import Counter, defaultdict
from math import factorial
from typing import NamedTuple

import numpy as np

from extforge.algebra.milnor import MilnorBasis, letter_key
from extforge.algebra.profiles import Letter
from extforge.arrays import Ints


class Layers(NamedTuple):
    """The signatures of one weight and degree, in the order of their monomials' lanes."""

    weight: int
    degree: int
    keys: Ints
    unweighted_lanes: Ints
    """Their monomials' lanes among all of B's monomials of this degree."""
    factors: Ints
    """What to multiply b·z by, to cancel z in the layer."""


def layers_by_weight(basis: MilnorBasis, inner: list[Letter]) -> dict[int, list[Layers]]:
    prime, top = basis.prime, len(basis.dims) - 1
    signatures = [(0, 0, 0, 1)]
    for letter in inner:
        key = letter_key(basis, letter)
        signatures += [
            (weight + e * letter.slot, n + e * letter.degree, k + e * key, scale * factorial(e))
            for e in range(1, letter.height)
            for weight, n, k, scale in signatures
            if n + e * letter.degree <= top
        ]
    members: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
    lanes: Counter[int] = Counter()
    for weight, degree, key, scale in signatures:
        members[weight, degree].append((key, lanes[degree], pow(-scale, -1, prime)))
        lanes[degree] += 1
    rounds: dict[int, list[Layers]] = defaultdict(list)
    for (weight, degree), group in sorted(members.items()):
        rounds[weight].append(Layers(weight, degree, *np.array(group, np.int64).T.copy()))
    return rounds
