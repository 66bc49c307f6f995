"""This module has what the secondary Steenrod algebra adds to A, on free modules in tail order.

See Chua, "Adams differentials via the secondary Steenrod algebra" (arXiv:2105.07628). The
*contraction* D_i^k takes Sq(R) to Sq(R − 2^k e_i), or to zero; for i = 0 it is the identity.
These kernels are for the whole algebra, where an element's place is its tail.
"""

import numpy as np

from extforge.algebra.free import dimension
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.multiplication_tables import LeftTables
from extforge.arrays import Bytes, Ints
from extforge.jit import helper, kernel


@helper
def _drop(i: int, k: int) -> int:
    """Return the degree that D_i^k takes away."""
    return ((1 << i) - 1) << k


@helper
def _contract(
    basis: MilnorBasis, n: int, i: int, k: int, j: int, l: int, source: Bytes, target: Bytes
) -> None:
    """Set `target`, of degree n, to D_i^k D_j^l of `source`."""
    change = (basis.strides[i] << k) + (basis.strides[j] << l)
    for tail in range(basis.dims[n]):
        target[tail] = source[basis.tail_of_key[basis.keys[tail] + change]]


@kernel
def contracted(
    basis: MilnorBasis, counts: Ints, t: int, entries: Bytes, i: int, k: int, j: int, l: int
) -> Bytes:
    """Return D_i^k D_j^l of each coefficient of vectors of degree t."""
    lower = t - _drop(i, k) - _drop(j, l)
    result = np.empty((len(entries), dimension(basis.dims, counts, lower, lower + 1)), np.uint8)
    for row in range(len(entries)):
        at = to = 0
        for degree in range(lower + 1):
            for _ in range(counts[degree]):
                _contract(basis, lower - degree, i, k, j, l, entries[row, at:], result[row, to:])
                at, to = at + basis.dims[t - degree], to + basis.dims[lower - degree]
    return result


@helper
def _add_product(tables: LeftTables, letter: int, n: int, source: Bytes, target: Bytes) -> None:
    pairs = tables.pairs[tables.spans[letter, n, 0] : tables.spans[letter, n, 1]]
    for at in range(len(pairs)):
        target[pairs[at, 0]] ^= source[pairs[at, 1]]


@helper
def _add_alpha(
    basis: MilnorBasis, tables: LeftTables, numbers: Ints, k: int, l: int, n: int, source: Bytes,
    target: Bytes, scratch: Bytes,
) -> None:  # fmt: skip
    """Sq(e_a + e_b) is P^0_a·P^0_b, or P^1_a if a = b."""
    top = n + (1 << k) + (1 << l) - 2
    for j in range(len(basis.strides)):
        for i in range(l + j - k, len(basis.strides)):
            rest, a, b = n - _drop(i, k) - _drop(j, l), k + i, l + j
            if rest >= 0:
                _contract(basis, rest, i, k, j, l, source, scratch[0])
                if a == b:
                    _add_product(tables, numbers[1, a], top, scratch[0], target)
                else:
                    scratch[1, : basis.dims[rest + _drop(b, 0)]] = 0
                    _add_product(tables, numbers[0, b], rest + _drop(b, 0), scratch[0], scratch[1])
                    _add_product(tables, numbers[0, a], top, scratch[1], target)


@kernel
def alpha(
    basis: MilnorBasis, tables: LeftTables, numbers: Ints, counts: Ints, t: int, entries: Bytes,
    k: int, l: int,
) -> Bytes:  # fmt: skip
    """Apply α_(k,l) = Σ Sq(e_(k+i) + e_(l+j))·D_i^k D_j^l, over k + i ≥ l + j, to each coefficient.

    `numbers[power, slot]` is that letter's number in the tables.
    """
    higher = t + (1 << k) + (1 << l) - 2
    result = np.zeros((len(entries), dimension(basis.dims, counts, higher, higher + 1)), np.uint8)
    scratch = np.empty((2, basis.dims[-1]), np.uint8)
    for row in range(len(entries)):
        at = to = 0
        for degree in range(t + 1):
            for _ in range(counts[degree]):
                source, target = entries[row, at:], result[row, to:]
                _add_alpha(basis, tables, numbers, k, l, t - degree, source, target, scratch)
                at, to = at + basis.dims[t - degree], to + basis.dims[higher - degree]
    return result
