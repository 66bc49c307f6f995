"""This module has the action on a tensor product, by the Cartan formula.

Milnor's basis is dual to monomials, so Q(E)P(R) acts as the sum of ±Q(E′)P(R′) ⊗ Q(E″)P(R″) over
all splittings. Only those whose factors both act are visited, by adding their keys.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.action_terms import ActionTerms
from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Ints
from extforge.jit import helper, kernel
from extforge.linalg.simd import as_int, count_ones

_KEY, _MASK, _TARGET, _COEFFICIENT = range(4)


class Factor(NamedTuple):
    """This is the action on one factor, in the form that the kernel reads."""

    degrees: Ints
    spans: Ints
    """The terms of the elements of degree n on class e run from [e, n] to [e, n + 1]."""
    terms: Ints
    ranks: Ints
    """This has each class's place among those of its degree."""


def factor_of(basis: MilnorBasis, action: ActionTerms) -> Factor:
    """Sort the terms of an action, and give each the key of its element."""
    rows, width = action.rows[np.lexsort(action.rows.T[[2, 0]])], len(basis.dims) + 1
    source, target, n, place, coefficient = rows.T
    tails = basis.firsts[n] + basis.file_order[basis.starts[n] + place]
    terms = np.column_stack([basis.keys[tails], basis.exponents[tails, 0], target, coefficient])
    spans = np.searchsorted(source * width + n, np.arange(len(action.degrees) * width))
    ranks = np.arange(len(action.degrees)) - np.searchsorted(action.degrees, action.degrees)
    return Factor(action.degrees, spans.reshape(-1, width), np.ascontiguousarray(terms), ranks)


@helper
def _sign(first: int, second: int, degree: int) -> int:
    """Return the sign of Q(first) ⊗ Q(second) on a left factor of this degree, or 0."""
    if first & second:
        return 0
    swaps = count_ones(second) * degree
    while second:
        swaps += count_ones(first & -(second & -second))
        second &= second - 1
    return 1 - 2 * (swaps & 1)


@kernel
def add_diagonal_action(
    basis: MilnorBasis, left: Factor, right: Factor, tensors: Ints, n: int, coefficients: Bytes,
    total: Ints,
) -> None:  # fmt: skip
    """Add Σ a·z_h to total[x, rank of y, g], where a runs over the basis in degree n.

    A row (h, x, y, c) of `tensors` is a term c·x ⊗ y of z_h. The coefficient of a·z_h in the g-th
    sum is coefficients[h, the place of a in tail order, g].
    """
    first, dim = basis.firsts[n], basis.dims[n]
    for i in range(len(tensors) if dim else 0):
        h, x, y, c = tensors[i, 0], tensors[i, 1], tensors[i, 2], tensors[i, 3]
        for part in range(n + 1):
            low, high = right.spans[y, n - part], right.spans[y, n - part + 1]
            for j in range(left.spans[x, part], left.spans[x, part + 1] if low < high else 0):
                for k in range(low, high):
                    a, b = left.terms[j], right.terms[k]
                    sign = _sign(a[_MASK], b[_MASK], left.degrees[x])
                    place = as_int(basis.tail_of_key[a[_KEY] + b[_KEY]]) - first if sign else -1
                    if 0 <= place < dim:
                        factor = sign * c * a[_COEFFICIENT] * b[_COEFFICIENT]
                        target, rank = a[_TARGET], right.ranks[b[_TARGET]]
                        for g in range(total.shape[2]):
                            total[target, rank, g] += factor * coefficients[h, place, g]
