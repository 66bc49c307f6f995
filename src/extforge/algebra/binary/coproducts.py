"""This module lists the coproducts of tails at p = 2, and keeps them if there is room.

A term ξ^V ⊗ ξ^S is one word, with S's degree, V's tail and S's tail from the top down. A list has
the terms by S's degree. Before them it has where each degree's begin in it, from 0 to the tail's
weight, and then its own length.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.milnor import KEY_BITS, KEY_MASK, MilnorBasis
from extforge.arrays import Ints
from extforge.jit import helper, kernel
from extforge.linalg import atomic
from extforge.linalg.simd import as_int, count_ones, trailing_zeros


class Coproducts(NamedTuple):
    """This is the cache of the coproducts that have been listed."""

    terms: Ints
    starts: Ints
    """Where each tail's list begins in `terms`, or −1. The last entry is where free room begins."""


def room_for_coproducts(basis: MilnorBasis, most_bytes: int) -> Coproducts:
    """Return an empty cache, which takes no memory until it is used."""
    factors = np.arange(1.0, len(basis.strides) + 1) ** np.bitwise_count(basis.exponents)
    every = factors.prod(axis=1).sum() + (basis.weights + 2).sum()
    starts = np.append(np.full(len(factors), -1), 0)
    return Coproducts(np.empty(int(min(every, most_bytes / 8)), np.int64), starts)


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
def _sort_by_degree(basis: MilnorBasis, terms: Ints, listed: Ints) -> None:
    """Write a zeroed list, with tails in place of the terms' keys."""
    for term in terms:
        listed[term >> 2 * KEY_BITS] += 1
    length = len(listed) - len(terms)
    for degree in range(length):
        listed[degree] = length = length + listed[degree]
    for term in terms:
        degree = term >> 2 * KEY_BITS
        # A key outside the algebra gets a tail past every run.
        left = min(as_int(basis.tail_of_key[term >> KEY_BITS & KEY_MASK]), KEY_MASK)
        right = min(as_int(basis.tail_of_key[term & KEY_MASK]), KEY_MASK)
        listed[degree] -= 1
        listed[listed[degree]] = (degree << KEY_BITS | left) << KEY_BITS | right


@kernel
def coproduct(basis: MilnorBasis, kept: Coproducts, tail: int) -> Ints:
    """List the terms of a tail that is not kept yet."""
    size = _size(basis, tail)
    terms, listed = np.empty(size, np.int64), np.zeros(basis.weights[tail] + 2 + size, np.int64)
    _multiply_out(basis, tail, terms)
    _sort_by_degree(basis, terms, listed)
    # Another thread may be listing the same tail. That wastes room, but either copy is right.
    start = atomic.fetch_add(kept.starts, len(kept.starts) - 1, len(listed))
    if start + len(listed) <= len(kept.terms):
        for at in range(len(listed)):
            kept.terms[start + at] = listed[at]
        atomic.exchange(kept.starts, tail, start)
    return listed
