"""This module lists the coproducts of tails at an odd prime, and keeps them if there is room.

A term c·V ⊗ S is one word, with c, V's tail and S's tail from the top down. A list has the terms by
S's degree. Before them it has where each degree's begin in it, from 0 to the tail's weight, and
then its own length.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.milnor import KEY_BITS, KEY_MASK, MilnorBasis
from extforge.algebra.multiplication_tables import sign_of
from extforge.arrays import Bytes, Ints
from extforge.jit import helper, routine
from extforge.linalg import atomic
from extforge.linalg.simd import as_int
from extforge.linalg.small import inverses_modulo

_MOST_KEPT_BYTES = 1 << 24
# The columns of a term that is being multiplied out. `_SPARE` is the right factor's τ's, and later
# what is left of the exponent that is being shared out.
_LEFT, _RIGHT, _RIGHT_DEGREE, _COEFFICIENT, _SPARE = range(5)


class Tables(NamedTuple):
    """These are the products and inverses of residues, and the coproducts that have been listed."""

    products: Bytes
    inverses: Ints
    terms: Ints
    starts: Ints
    """Where each tail's list begins in `terms`, or −1. The last entry is where free room begins."""


def tables_for(basis: MilnorBasis, most_bytes: int) -> Tables:
    """Return tables with no coproducts yet, whose room takes no memory until it is used."""
    products = np.outer(range(basis.prime), range(basis.prime)) % basis.prime
    terms = np.empty(min(most_bytes, _MOST_KEPT_BYTES) // 8, np.int64)
    starts = np.append(np.full(len(basis.weights), -1), 0)
    return Tables(products.astype(np.uint8), inverses_modulo(basis.prime), terms, starts)


@helper
def _size(basis: MilnorBasis, tail: int) -> int:
    """Bound the number of terms.

    A digit e of r_n can be shared among n + 1 terms in C(e + n, n) ways.
    """
    size = 1
    for n in range(len(basis.strides)):
        size *= n + 2 if basis.exponents[tail, 0] >> n & 1 else 1
        r = basis.exponents[tail, n] if n else 0
        while r:
            for i in range(1, n + 1):
                size = size * (r % basis.prime + i) // i
            r //= basis.prime
    return size


@helper
def _exterior_terms(basis: MilnorBasis, mask: int, terms: Ints) -> int:
    """List the terms of the product of the Δτ_m = τ_m ⊗ 1 + Σ ξ_(m−j)^(p^j) ⊗ τ_j."""
    prime, count = basis.prime, 1
    for column in range(5):
        terms[0, column] = column == _COEFFICIENT
    for m in range(len(basis.strides)):
        for i in range(count if mask >> m & 1 else 0):
            old, power = terms[i], 1
            for j in range(m + 1):
                if not old[_SPARE] >> j & 1:
                    new = terms[count]
                    new[_LEFT] = old[_LEFT] + power * basis.strides[m - j]
                    new[_RIGHT] = old[_RIGHT] + (basis.mask_stride << j)
                    new[_RIGHT_DEGREE] = old[_RIGHT_DEGREE] + 2 * power - 1
                    new[_COEFFICIENT] = old[_COEFFICIENT] * sign_of(prime, old[_SPARE] >> j) % prime
                    new[_SPARE] = old[_SPARE] | 1 << j
                    count += 1
                power *= prime
            old[_LEFT] += basis.mask_stride << m
            old[_COEFFICIENT] = old[_COEFFICIENT] * sign_of(prime, old[_SPARE]) % prime
    return count


@helper
def _multiply_out(basis: MilnorBasis, tail: int, products: Bytes, terms: Ints) -> int:
    """List the terms of the coproduct of a tail's dual. Some may be equal."""
    count = _exterior_terms(basis, basis.exponents[tail, 0], terms)
    for n in range(2, len(basis.strides)):
        r, power = basis.exponents[tail, n], 1
        if r == 0:
            continue
        for i in range(count):
            terms[i, _LEFT] += r * basis.strides[n]
            terms[i, _SPARE] = r
        for j in range(1, n + 1):
            power *= basis.prime
            change = power * basis.strides[n - j] - basis.strides[n]
            for i in range(count):
                old = terms[i]
                for x in range(1, old[_SPARE] + 1):
                    factor = basis.binomials[old[_SPARE], x]
                    if factor:
                        new = terms[count]
                        new[_LEFT] = old[_LEFT] + x * change
                        new[_RIGHT] = old[_RIGHT] + x * basis.strides[j]
                        new[_RIGHT_DEGREE] = old[_RIGHT_DEGREE] + 2 * x * (power - 1)
                        new[_COEFFICIENT] = products[old[_COEFFICIENT], factor]
                        new[_SPARE] = old[_SPARE] - x
                        count += 1
    return count


@helper
def _sort_by_degree(basis: MilnorBasis, terms: Ints, listed: Ints) -> None:
    """Write a zeroed list, with tails in place of the terms' keys."""
    for i in range(len(terms)):
        listed[terms[i, _RIGHT_DEGREE]] += 1
    length = len(listed) - len(terms)
    for degree in range(length):
        listed[degree] = length = length + listed[degree]
    for i in range(len(terms)):
        degree = terms[i, _RIGHT_DEGREE]
        # A key outside the algebra gets a tail past every run.
        left = min(as_int(basis.tail_of_key[terms[i, _LEFT]]), KEY_MASK)
        right = min(as_int(basis.tail_of_key[terms[i, _RIGHT]]), KEY_MASK)
        listed[degree] -= 1
        listed[listed[degree]] = (terms[i, _COEFFICIENT] << KEY_BITS | left) << KEY_BITS | right


@routine
def coproduct(basis: MilnorBasis, kept: Tables, tail: int) -> Ints:
    """List the terms of a tail that is not kept yet."""
    terms = np.empty((_size(basis, tail), 5), np.int64)
    count = _multiply_out(basis, tail, kept.products, terms)
    listed = np.zeros(basis.weights[tail] + 2 + count, np.int64)
    _sort_by_degree(basis, terms[:count], listed)
    # Another thread may be listing the same tail. That wastes room, but either copy is right.
    start = atomic.fetch_add(kept.starts, len(kept.starts) - 1, len(listed))
    if start + len(listed) <= len(kept.terms):
        for at in range(len(listed)):
            kept.terms[start + at] = listed[at]
        atomic.exchange(kept.starts, tail, start)
    return listed
