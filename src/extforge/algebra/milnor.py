"""This module has the Milnor basis of a sub-Hopf algebra of the Steenrod algebra, up to a degree.

Q(E)·P(r₁, r₂, …) is known by its degree and its *tail* (E, r₂, r₃, …), whose *weight* is the degree
that it has with r₁ = 0. Tails are numbered by their weight modulo the degree of ξ₁, and then by
weight. So the basis in each degree is a run of one list, and an element's *place* is its position
in that run. Kernels use this *tail order*. Files use sseq's, which compares E and then the
exponents from the last.
"""

import operator
from typing import NamedTuple

import numpy as np

from extforge.algebra.formula import Element, element_of
from extforge.algebra.profiles import Profile, reach, slot_degree
from extforge.arrays import Bytes, Indices, Ints

KEY_BITS = 27
"""Enough for every key up to degree 383 at p = 2."""
KEY_MASK = (1 << KEY_BITS) - 1
_NO_TAIL = 1 << 31


class MilnorBasis(NamedTuple):
    """This is the Milnor basis in every degree up to a top one, as arrays for kernels."""

    prime: int
    step: int
    """The degree of ξ₁."""
    reach: int
    """The algebra is zero in higher degrees, as far as this basis goes."""
    dims: Ints
    """The dimension in each degree, up to the top one."""
    firsts: Ints
    """The tail at place 0 in each degree."""
    exponents: Ints
    """[tail, i] is r_i for i ≥ 2. Column 0 is E as a bit mask, and column 1 is zero."""
    weights: Ints
    keys: Ints
    """Σ r_i·strides[i] + E·mask_stride: adding exponents adds keys, and keys sort as sseq does."""
    strides: Ints
    mask_stride: int
    tail_of_key: Indices
    """Past every run for a key that is outside the profile."""
    starts: Ints
    file_order: Indices
    """From starts[n] on, the places of degree n in sseq's order."""
    binomials: Bytes


def _binomials(prime: int, top: int) -> Bytes:
    table = np.zeros((top + 1, top + 1), np.int64)
    table[:, 0] = 1
    for n in range(1, top + 1):
        table[n, 1:] = (table[n - 1, 1:] + table[n - 1, :-1]) % prime
    return table.astype(np.uint8)


def _tails_by_key(profile: Profile, top: int) -> tuple[Ints, Ints, Ints, int, int]:
    """Return the tails' exponents and weights, the slots' and mask's strides, and a key bound."""
    prime, slots = profile.prime, 2
    while slot_degree(prime, slots) <= top:
        slots += 1
    exponents, weights = np.zeros((1, slots), np.int64), np.zeros(1, np.int64)

    def extend(column: int, choices: list[tuple[int, int]]) -> None:
        nonlocal exponents, weights
        unit = np.eye(slots, dtype=np.int64)[column]
        kept = [(value, degree, weights + degree <= top) for value, degree in choices]
        exponents = np.concatenate([exponents[fit] + value * unit for value, _, fit in kept])
        weights = np.concatenate([weights[fit] + degree for _, degree, fit in kept])

    # Keys leave room for what is outside the profile, which a coproduct may pass through.
    strides, key_count = np.zeros(slots, np.int64), 1
    for slot in range(2, slots):
        degree = slot_degree(prime, slot)
        choices = min(top // degree + 1, prime ** profile.bound(slot))
        extend(slot, [(r, r * degree) for r in range(choices)])
        strides[slot] = key_count
        key_count *= top // degree + 1
    masks = range(1 if prime == 2 else 1 << slots)
    extend(0, [(e, Element((), e).degree(prime)) for e in masks if not e & ~profile.bocksteins])
    return exponents, weights, strides, key_count, key_count * len(masks)


def milnor_basis(profile: Profile, top: int) -> MilnorBasis:
    """Return the basis of a sub-Hopf algebra up to a degree."""
    prime, step, highest = profile.prime, slot_degree(profile.prime, 1), reach(profile, top)
    exponents, weights, strides, mask_stride, key_count = _tails_by_key(profile, highest)
    if key_count > 1 << KEY_BITS:
        raise OverflowError(f"the keys of degree {top} need more than {KEY_BITS} bits")
    ranks = weights % step * (top + 1) + weights
    order = np.argsort(ranks, kind="stable")
    tails_by_key = np.argsort(order).astype(np.uint32)
    exponents, weights, ranks = exponents[order], weights[order], ranks[order]
    keys = exponents @ strides + exponents[:, 0] * mask_stride
    tail_of_key = np.full(key_count, _NO_TAIL, np.uint32)
    tail_of_key[keys] = np.arange(len(keys))

    n, widest = np.arange(top + 1), min(top, (prime ** profile.bound(1) - 1) * step)
    firsts = np.searchsorted(ranks, n % step * (top + 1) + np.maximum(0, n - widest))
    dims = np.searchsorted(ranks, n % step * (top + 1) + n, side="right") - firsts
    # Tails before a run wrap round, and so fall past it.
    shifted = ((tails_by_key - np.uint32(firsts[n]), dims[n]) for n in np.flatnonzero(dims))
    return MilnorBasis(
        prime, step, highest, dims, firsts, exponents, weights, keys, strides, mask_stride,
        tail_of_key,
        np.concatenate([[0], np.cumsum(dims)]),
        np.concatenate([places[places < dim] for places, dim in shifted]),
        _binomials(prime, highest // step),
    )  # fmt: skip


def key_of(basis: MilnorBasis, element: Element) -> int:
    """Return the key of an element's tail."""
    strides = basis.strides[1 : len(element.exponents) + 1].tolist()
    return sum(
        map(operator.mul, strides, element.exponents), element.bocksteins * basis.mask_stride
    )


def file_place(basis: MilnorBasis, element: Element) -> int:
    """Return an element's position in its degree, in sseq's order."""
    n = element.degree(basis.prime)
    places = basis.file_order[basis.starts[n] : basis.starts[n + 1]]
    return int(np.searchsorted(basis.keys[basis.firsts[n] + places], key_of(basis, element)))


def exponents_in_file_order(basis: MilnorBasis, n: int) -> Ints:
    """Return a row (E, r₁, r₂, …) for each element of degree n."""
    tails = basis.firsts[n] + basis.file_order[basis.starts[n] : basis.starts[n + 1]]
    rows: Ints = basis.exponents[tails]
    rows[:, 1] = (n - basis.weights[tails]) // basis.step
    return rows


def elements_in_file_order(basis: MilnorBasis, n: int) -> list[Element]:
    """Return the basis in degree n, in sseq's order."""
    return [element_of(row[1:], row[0]) for row in exponents_in_file_order(basis, n).tolist()]
