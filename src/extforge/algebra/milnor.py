"""The Milnor basis of the mod 2 Steenrod algebra, up to a degree.

Sq(r₁, r₂, …) is known by its degree and its *tail* (r₂, r₃, …). Tails are numbered by weight,
which is the degree of Sq(0, r₂, …), so the basis of every A_n is a prefix of one list. Kernels
use this *tail order*. Files use sseq's order, which compares exponents from the last.
"""

from typing import NamedTuple

import numpy as np

from extforge.arrays import Indices, Ints

KEY_BITS = 27
"""Enough for every key up to degree 383."""


class MilnorBasis(NamedTuple):
    dims: Ints
    """dim A_n, for n up to the top degree."""
    exponents: Ints
    """[tail, i] is r_i; columns 0 and 1 are zero."""
    weights: Ints
    keys: Ints
    """Σ r_i·strides[i]: adding exponents adds keys, and keys sort as sseq does."""
    strides: Ints
    tail_of_key: Indices
    starts: Ints
    file_order: Indices
    """From starts[n] on, the tails of A_n in sseq's order."""


def slot_degree(slot: int) -> int:
    """The degree of ξ_slot."""
    return (1 << slot) - 1


def milnor_basis(top: int) -> MilnorBasis:
    slots = max(2, (top + 1).bit_length())
    degrees = np.array([slot_degree(slot) for slot in range(slots)])
    exponents = np.zeros((1, slots), np.int64)
    strides = np.zeros(slots, np.int64)
    key_count = 1
    for slot in range(2, slots):
        choices = top // slot_degree(slot) + 1
        room = top - exponents @ degrees
        unit = np.eye(slots, dtype=np.int64)[slot]
        exponents = np.concatenate(
            [exponents[room >= r * degrees[slot]] + r * unit for r in range(choices)]
        )
        strides[slot] = key_count
        key_count *= choices
    if key_count > 1 << KEY_BITS:
        raise OverflowError(f"the keys of degree {top} need more than {KEY_BITS} bits")

    weights_by_key = exponents @ degrees
    by_weight = np.argsort(weights_by_key, kind="stable")
    tails_by_key = np.argsort(by_weight).astype(np.uint32)
    exponents, weights = exponents[by_weight], weights_by_key[by_weight]
    keys = exponents @ strides
    tail_of_key = np.zeros(key_count, np.uint32)
    tail_of_key[keys] = np.arange(len(keys))
    dims = np.searchsorted(weights, np.arange(top + 1), side="right")
    file_order = np.concatenate([tails_by_key[weights_by_key <= n] for n in range(top + 1)])
    starts = np.concatenate([[0], np.cumsum(dims)])
    return MilnorBasis(dims, exponents, weights, keys, strides, tail_of_key, starts, file_order)
