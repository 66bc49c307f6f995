"""This module lists the coproducts of tails at p = 2, and keeps them if there is room.

A term ξ^V ⊗ ξ^S is a pair (V's tail, S's tail). Those whose S has one degree form a group, which
follows a pair (that degree, their number). A pair whose number is zero ends the list.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.milnor import KEY_BITS, KEY_MASK, MilnorBasis
from extforge.arrays import Indices, Ints
from extforge.jit import helper, kernel
from extforge.linalg import atomic
from extforge.linalg.simd import count_ones, trailing_zeros


class Coproducts(NamedTuple):
    """This is the cache of the coproducts that have been listed."""

    pairs: Indices
    starts: Ints
    """Where each tail's list begins in `pairs`, or −1. The last entry is where free room begins."""


def room_for_coproducts(basis: MilnorBasis, most_bytes: int) -> Coproducts:
    """Return an empty cache, which takes no memory until it is used."""
    factors = np.arange(1.0, len(basis.strides) + 1) ** np.bitwise_count(basis.exponents)
    every = 2 * factors.prod(axis=1).sum() + len(factors)
    starts = np.append(np.full(len(factors), -1), 0)
    return Coproducts(np.empty((int(min(every, most_bytes / 8)), 2), np.uint32), starts)


@helper
def _size(basis: MilnorBasis, tail: int) -> int:
    size = 1
    for n in range(2, len(basis.strides)):
        for _ in range(count_ones(basis.exponents[tail, n])):
            size *= n + 1
    return size


@helper
def _multiply_out(basis: MilnorBasis, tail: int, terms: Ints) -> None:
    """List the terms, each as (right degree, left key, right key) in one integer.

    A term may be listed more than once, and then cancels.
    """
    terms[0] = 0
    count = 1
    for n in range(2, len(basis.strides)):
        digits = basis.exponents[tail, n]
        while digits:
            digit = 1 << trailing_zeros(digits)
            digits ^= digit
            for j in range(n, -1, -1):
                factor = digit * ((1 << j) - 1) << 2 * KEY_BITS
                factor += (digit << j) * basis.strides[n - j] << KEY_BITS
                factor += digit * basis.strides[j]
                for i in range(count):
                    terms[np.uint64(j * count + i)] = terms[np.uint64(i)] + factor
            count *= n + 1


@helper
def _sort_into_groups(basis: MilnorBasis, terms: Ints, cursors: Ints, pairs: Indices) -> int:
    """Write the list, and return its length.

    `cursors` is scratch space, zeroed, for each degree.
    """
    for term in terms:
        cursors[term >> 2 * KEY_BITS] += 1
    length = 0
    for degree in range(len(cursors)):
        count = cursors[degree]
        if count:
            pairs[length, 0], pairs[length, 1] = degree, count
            cursors[degree], length = length + 1, length + 1 + count
    for term in terms:
        at = cursors[term >> 2 * KEY_BITS]
        cursors[term >> 2 * KEY_BITS] += 1
        pairs[at, 0] = basis.tail_of_key[term >> KEY_BITS & KEY_MASK]
        pairs[at, 1] = basis.tail_of_key[term & KEY_MASK]
    pairs[length, 1] = 0
    return length + 1


@kernel
def coproduct(basis: MilnorBasis, kept: Coproducts, tail: int) -> Indices:
    """List the terms of a tail that is not kept yet."""
    terms, cursors = (
        np.empty(_size(basis, tail), np.int64),
        np.zeros(basis.weights[tail] + 1, np.int64),
    )
    _multiply_out(basis, tail, terms)
    pairs = np.empty((len(terms) + min(len(terms), len(cursors)) + 1, 2), np.uint32)
    length = _sort_into_groups(basis, terms, cursors, pairs)
    # Another thread may be listing the same tail. That wastes room, but either copy is right.
    start = atomic.fetch_add(kept.starts, len(kept.starts) - 1, length)
    if start + length <= len(kept.pairs):
        for at in range(length):
            kept.pairs[start + at, 0], kept.pairs[start + at, 1] = pairs[at, 0], pairs[at, 1]
        atomic.exchange(kept.starts, tail, start)
    return pairs
