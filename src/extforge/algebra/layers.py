"""This module has the layers of a free module over a sub-Hopf algebra B.

The Milnor elements whose signature has degree at least k span a subcomplex, because a digit of the
signature loses degree whenever it moves (see `multiplication_tables`). The *layer* of a signature
is a copy of the quotient, shifted by the signature's degree. For the Milnor element σ of B with
that signature, σ·z is z in that layer, plus terms in layers of higher degree. So all layers of one
degree are independent, and can be solved together. In a batch, a *round* takes those that are
copies of the quotient in one degree, which lies some *drop* below the batch's.

This needs B's Q_k to come before all others, or there would be a sign that depends on z.
"""

from collections import defaultdict

import numpy as np

from extforge.algebra.formula import UNIT, Element, Sum, collect, letter_element, multiply
from extforge.algebra.horner_plan import Alphabet, lane_of
from extforge.algebra.milnor import MilnorBasis, key_of
from extforge.algebra.profiles import Letter
from extforge.arrays import Ints
from extforge.jit import kernel

_DEGREE, _KEY, _MONOMIAL, _FACTOR = range(4)
SHIFT, KEY, LANE, FACTOR = range(4)
"""The columns of `layers_of_round`."""


def _expand_monomials(prime: int, inner: list[Letter], width: int, top: int) -> dict[int, Sum]:
    """Return B's monomials in the Milnor basis."""
    expansions, degrees = {0: {UNIT: 1}}, {0: 0}
    for m, letter in enumerate(inner):
        factor, shorter = letter_element(letter), list(expansions)
        for _ in range(1, letter.height):
            shorter = [u for u in shorter if degrees[u] + letter.degree <= top]
            for u in shorter:
                terms = (
                    (ab, c * d)
                    for a, c in expansions[u].items()
                    for ab, d in multiply(prime, a, factor).items()
                )
                expansions[u + (1 << m * width)] = collect(prime, terms)
                degrees[u + (1 << m * width)] = degrees[u] + letter.degree
            shorter = [u + (1 << m * width) for u in shorter]
    return expansions


def signatures_in_monomials(basis: MilnorBasis, inner: list[Letter], width: int) -> Ints:
    """Return rows (degree, key, monomial, factor), for each term of the negative of each σ in B.

    A monomial's first Milnor element in sseq's order is that of its digits (see `monomials`).
    """
    prime, top = basis.prime, len(basis.dims) - 1
    leading = {
        min(terms, key=lambda a: key_of(basis, a)): (monomial, terms)
        for monomial, terms in _expand_monomials(prime, inner, width, top).items()
    }
    solved: dict[Element, dict[int, int]] = {}
    rows = []
    for a in sorted(leading, key=lambda a: -key_of(basis, a)):
        (monomial, terms), total = leading[a], defaultdict[int, int](int)
        total[monomial] = 1
        for later in terms.keys() - {a}:
            for u, c in solved[later].items():
                total[u] -= terms[later] * c
        scale = pow(terms[a], -1, prime)
        solved[a] = {u: c * scale % prime for u, c in total.items() if c % prime}
        rows += [(a.degree(prime), key_of(basis, a), u, prime - c) for u, c in solved[a].items()]
    return np.array(rows, np.int64)


@kernel
def layers_of_round(signatures: Ints, sizes: Ints, letters: Alphabet, drop: int) -> Ints:
    """List a round's layers, as rows (SHIFT, KEY, LANE, FACTOR).

    The elements that lie SHIFT below the batch's degree have a layer with this KEY, whose preimages
    are added, times FACTOR, to the lanes from LANE on.
    """
    layers, found = np.empty((len(signatures), 4), np.int64), 0
    for term in signatures:
        shift = drop - term[_DEGREE]
        if 0 <= shift < len(sizes) and sizes[shift]:
            layer, found = layers[found], found + 1
            layer[SHIFT], layer[KEY], layer[FACTOR] = shift, term[_KEY], term[_FACTOR]
            layer[LANE] = lane_of(letters, term[_MONOMIAL], drop)
    return layers[:found]
