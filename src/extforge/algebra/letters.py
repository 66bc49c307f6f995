"""Multiplication by one letter, as a sparse table.

The coefficient of Sq(T) in a product is read from the coproduct of ξ^T. That is the product, over
the binary digits 2^k of every exponent T_n, of Δξ_n^(2^k) = Σ ξ_(n−j)^(2^(k+j)) ⊗ ξ_j^(2^k).
For one factor to be a letter's dual ξ_t^(2^s), a set of digits must *move*: each gives a power of
ξ_t to that factor, and these powers must multiply to the letter's.
"""

from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.profiles import Letter
from extforge.arrays import Indices, Ints
from extforge.jit import helper, kernel
from extforge.linalg.simd import trailing_zeros


class LeftTables(NamedTuple):
    """Left multiplication by each letter, in tail order."""

    pairs: Indices
    """Rows (output, input), one for each nonzero coefficient."""
    spans: Ints
    """[letter, n] is the range of `pairs` for products of degree n."""


def left_tables(basis: MilnorBasis, letters: list[Letter]) -> LeftTables:
    """Tabulate the letters. Degrees share a table wherever r₁ cannot tell them apart.

    Only the digits of r₁ up to 2^s matter to Sq(2^s), and none matter to other letters.
    """
    top = len(basis.dims) - 1
    spans = np.zeros((len(letters), top + 1, 2), np.int64)
    tables, used = [np.zeros((0, 2), np.uint32)], 0
    every_tail = np.arange(len(basis.keys), dtype=np.uint32)
    for number, letter in enumerate(letters):
        period = 2 << letter.power if letter.slot == 1 else 1
        for highest in range(top, max(top - period, letter.degree - 1), -1):
            outputs = every_tail[: basis.dims[highest]]
            table = letter_pairs(basis, outputs, highest, letter.power, letter.slot, True)
            degrees = np.arange(highest, letter.degree - 1, -period)
            spans[number, degrees, 0] = used
            spans[number, degrees, 1] = used + np.searchsorted(table[:, 0], basis.dims[degrees])
            tables.append(_interleaved(table, basis.weights))
            used += len(table)
    return LeftTables(np.concatenate(tables), spans)


@kernel
def _interleaved(pairs: Indices, weights: Ints) -> Indices:
    """Deal out the terms of one weight's outputs in turn, so no addition waits for the last."""
    dealt = np.empty_like(pairs)
    waiting = np.empty(len(pairs), np.int64)
    done = 0
    while done < len(pairs):
        count, at = 0, done
        while at < len(pairs) and weights[pairs[at, 0]] == weights[pairs[done, 0]]:
            waiting[count] = at
            count += at == done or pairs[at, 0] != pairs[at - 1, 0]
            at += 1
        while count:
            left = 0
            for at in waiting[:count]:
                dealt[done, 0], dealt[done, 1] = pairs[at, 0], pairs[at, 1]
                done += 1
                waiting[left] = at + 1
                left += at + 1 < len(pairs) and pairs[at + 1, 0] == pairs[at, 0]
            count = left
    return dealt


@helper
def exponent(basis: MilnorBasis, tail: int, degree: int, slot: int) -> int:
    return int(degree - basis.weights[tail] if slot == 1 else basis.exponents[tail, slot])


@helper
def _list_moves(
    basis: MilnorBasis, tail: int, degree: int, power: int, slot: int, left: bool, moves: Ints
) -> int:
    """List, as (amount still owed, key), the sets of digits that do not exceed the letter."""
    moves[0, 0], moves[0, 1] = 1 << power, basis.keys[tail]
    count = 1
    for n in range(len(basis.strides) - 1, slot - 1, -1):
        digits = exponent(basis, tail, degree, n)
        while digits:
            digit = 1 << trailing_zeros(digits)
            digits ^= digit
            amount = digit << (n - slot) if left else digit
            remainder = digit if left else digit << slot
            change = remainder * basis.strides[n - slot] - digit * basis.strides[n]
            for i in range(count):
                moves[count, 0], moves[count, 1] = moves[i, 0] - amount, moves[i, 1] + change
                count += moves[i, 0] >= amount
    return count


@kernel
def letter_pairs(
    basis: MilnorBasis, outputs: Indices, degree: int, power: int, slot: int, left: Any
) -> Indices:
    """Rows (i, tail) such that Sq(outputs[i]) occurs in the letter times Sq(tail).

    The letter is on the left or on the right, and the product has the given degree.
    """
    # An element of degree at most 383 has fewer than 20 digits.
    moves = np.empty((1 << 20, 2), np.int64)
    pairs = np.empty((0, 2), np.uint32)
    for counting in (True, False):
        count = 0
        for i in range(len(outputs)):
            for move in range(_list_moves(basis, outputs[i], degree, power, slot, left, moves)):
                if moves[move, 0] == 0:
                    if not counting:
                        pairs[count, 0], pairs[count, 1] = i, basis.tail_of_key[moves[move, 1]]
                    count += 1
        if counting:
            pairs = np.empty((count, 2), np.uint32)
    return pairs
