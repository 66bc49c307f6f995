"""This module makes sparse tables of multiplication by one letter.

The coefficient of a Milnor element T in a product is read from the coproduct of its dual, with
Δξ_n = Σ ξ_(n−j)^(p^j) ⊗ ξ_j and Δτ_n = τ_n ⊗ 1 + Σ ξ_(n−j)^(p^j) ⊗ τ_j. For one factor to be a
letter's dual ξ_t^(p^s), part of each exponent of T must *move*: it gives a power of ξ_t to that
factor, and these powers must multiply to the letter's.
"""

from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.profiles import BOCKSTEIN, UNBOUNDED, Letter, Profile
from extforge.arrays import Indices, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.simd import count_ones

_MOST_MOVES = 1 << 18
"""Far more than any element has within the limits on degree."""
_OUTPUTS_IN_TURN = 32
"""So many rows stay in the first cache."""


class LeftTables(NamedTuple):
    """These are the tables of left multiplication by each letter, in tail order."""

    pairs: Indices
    """Rows (output, input, coefficient), one for each term. At p = 2 the third is left out."""
    words: Words
    """At p = 2, each of those rows as one word, with the output in its low half."""
    spans: Ints
    """[letter, n] is the range of `pairs` for products of degree n."""


def room_for_moves() -> Ints:
    """Return the scratch space of `letter_pairs`."""
    return np.empty((_MOST_MOVES, 3), np.int64)


def _period(profile: Profile, basis: MilnorBasis, letter: Letter) -> int:
    """Return the period of a letter's tables. Degrees this far apart share a table.

    Only the digits of r₁ up to p^s matter to P^s_1, and none matter to other letters.
    """
    if profile.bound(1) < UNBOUNDED:
        return len(basis.dims)
    return int(basis.step * profile.prime ** (letter.power + 1 if letter.slot == 1 else 0))


def left_tables(profile: Profile, basis: MilnorBasis, letters: list[Letter]) -> LeftTables:
    """Return the tables of these letters, in every degree of the basis."""
    top, columns = len(basis.dims) - 1, 2 if profile.prime == 2 else 3
    spans = np.zeros((len(letters), top + 1, 2), np.int64)
    tables, used = [np.zeros((0, columns), np.uint32)], 0
    every_tail, moves = np.arange(len(basis.keys), dtype=np.uint32), room_for_moves()
    for number, letter in enumerate(letters):
        period, lowest = _period(profile, basis, letter), letter.degree
        for n in range(top, max(top - period, lowest - 1), -1):
            if basis.dims[n] and basis.dims[n - lowest]:
                run = slice(basis.firsts[n], basis.firsts[n] + basis.dims[n])
                table = letter_pairs(
                    basis, every_tail[run], n, n - lowest, letter.power, letter.slot, True, moves
                )
                degrees = np.arange(n, lowest - 1, -period)
                spans[number, degrees, 0] = used
                spans[number, degrees, 1] = used + _outputs_below(table, basis.dims[degrees])
                tables.append(_interleaved(table, basis.weights[run], columns))
                used += len(table)
    pairs = np.concatenate(tables)
    words = pairs.view(np.uint64).ravel() if columns == 2 else np.zeros(0, np.uint64)
    return LeftTables(pairs, words, spans)


def _outputs_below(table: Indices, bounds: Ints) -> Ints:
    return np.searchsorted(table[:, 0], bounds.astype(np.uint32))


@kernel
def _interleaved(pairs: Indices, weights: Ints, columns: int) -> Indices:
    """Deal out in turn the terms of a few outputs of one weight, so that no addition waits."""
    dealt = np.empty((len(pairs), columns), np.uint32)
    waiting = np.empty(len(pairs), np.int64)
    done = 0
    while done < len(pairs):
        count, at, first = 0, done, pairs[done, 0]
        while at < len(pairs) and weights[pairs[at, 0]] == weights[first]:
            if pairs[at, 0] - first >= _OUTPUTS_IN_TURN:
                break
            waiting[count] = at
            count += at == done or pairs[at, 0] != pairs[at - 1, 0]
            at += 1
        while count:
            left = 0
            for at in waiting[:count]:
                for column in range(columns):
                    dealt[done, column] = pairs[at, column]
                done += 1
                waiting[left] = at + 1
                left += at + 1 < len(pairs) and pairs[at + 1, 0] == pairs[at, 0]
            count = left
    return dealt


@helper
def exponent(basis: MilnorBasis, tail: int, degree: int, slot: int) -> int:
    """Return r_slot of the element that has this tail and degree."""
    if slot == 1:
        return int((degree - basis.weights[tail]) // basis.step)
    return int(basis.exponents[tail, slot])


@helper
def digit(basis: MilnorBasis, tail: int, degree: int, power: int, slot: int) -> int:
    """Return the exponent of a letter in the monomial that belongs to a Milnor element."""
    if power == BOCKSTEIN:
        return int(basis.exponents[tail, 0] >> slot - 1 & 1)
    return int(exponent(basis, tail, degree, slot) // basis.prime**power % basis.prime)


@helper
def sign_of(prime: int, passed: int) -> int:
    """Return the sign for moving an odd element past those in a mask."""
    return prime - 1 if count_ones(passed) & 1 else 1


@helper
def _remove_bockstein(basis: MilnorBasis, tail: int, k: int, left: bool, moves: Ints) -> int:
    """List the terms in which one factor is τ_k, as (0, the other's key, coefficient)."""
    mask, prime, count = basis.exponents[tail, 0], basis.prime, 0
    for m in range(k, k + 1 if left else len(basis.strides)):
        if mask >> m & 1:
            key = basis.keys[tail] - (basis.mask_stride << m) + prime**k * basis.strides[m - k]
            passed = mask & (1 << m) - 1 if left else mask >> m + 1
            moves[count, 0], moves[count, 1], moves[count, 2] = 0, key, sign_of(prime, passed)
            count += 1
    return count


@helper
def _move_bocksteins(basis: MilnorBasis, tail: int, owed: int, slot: int, moves: Ints) -> int:
    """List the ways in which some τ_m give ξ_slot^(p^(m−slot)) to the left factor."""
    mask, prime, count = basis.exponents[tail, 0], basis.prime, 0
    for moved in range((mask >> slot) + 1):
        rest, right, coefficient = owed, 0, int(moved & ~(mask >> slot) == 0)
        for m in range(len(basis.strides) if mask else 0):
            if mask >> m & 1:
                j = m - slot if moved << slot >> m & 1 else m
                rest -= prime**j if j < m else 0
                coefficient *= 0 if right >> j & 1 else sign_of(prime, right >> j)
                right |= 1 << j
        if coefficient and rest >= 0:
            moves[count, 0], moves[count, 2] = rest, coefficient % prime
            moves[count, 1] = basis.keys[tail] + (right - mask) * basis.mask_stride
            count += 1
    return count


@helper
def _list_moves(
    basis: MilnorBasis, tail: int, degree: int, owed: int, slot: int, left: bool, moves: Ints
) -> int:
    """List the terms for P_slot(owed), as (amount still owed, the other factor's key, coefficient).

    A coefficient may be zero, and is not reduced.
    """
    prime, count = basis.prime, 1
    moves[0, 0], moves[0, 1], moves[0, 2] = owed, basis.keys[tail], 1
    if left and basis.exponents[tail, 0]:
        count = _move_bocksteins(basis, tail, owed, slot, moves)
    for n in range(len(basis.strides) - 1, slot, -1):
        r = basis.exponents[tail, n]
        if r == 0:
            continue
        amount, remainder = (prime ** (n - slot), 1) if left else (1, prime**slot)
        change, before = remainder * basis.strides[n - slot] - basis.strides[n], count
        for x in range(1, r + 1):
            if x * amount > owed:
                break
            factor = basis.binomials[r, x]
            if factor:
                for i in range(before):
                    moves[count, 0] = moves[i, 0] - x * amount
                    moves[count, 1] = moves[i, 1] + x * change
                    moves[count, 2] = moves[i, 2] * factor
                    count += moves[count, 0] >= 0
    # The letter's own slot pays what is still owed.
    r = exponent(basis, tail, degree, slot)
    for i in range(count):
        moves[i, 1] -= moves[i, 0] * basis.strides[slot]
        moves[i, 2] *= basis.binomials[r, moves[i, 0]]
    return count


@kernel
def letter_pairs(
    basis: MilnorBasis, outputs: Indices, degree: int, input_degree: int, power: int, slot: int,
    left: Any, moves: Ints,
) -> Indices:  # fmt: skip
    """Return rows (i, place, c): the tail outputs[i] occurs c times in the letter times that place.

    The letter is on the left or on the right, and the product has the given degree. Unless it is a
    Q_k, the two degrees decide its exponent, which need not be a power of p.
    """
    owed = (degree - input_degree) // ((basis.prime**slot - 1) // (basis.prime - 1) * basis.step)
    pairs, count = np.empty((2 * len(outputs), 3), np.uint32), 0
    first, dim = basis.firsts[input_degree], basis.dims[input_degree]
    for i in range(len(outputs)):
        if power == BOCKSTEIN:
            found = _remove_bockstein(basis, outputs[i], slot - 1, left, moves)
        else:
            found = _list_moves(basis, outputs[i], degree, owed, slot, left, moves)
        if count + found > len(pairs):
            grown = np.empty((2 * (count + found), 3), np.uint32)
            for at in range(count):
                grown[at, 0], grown[at, 1], grown[at, 2] = pairs[at, 0], pairs[at, 1], pairs[at, 2]
            pairs = grown
        count += _keep_terms(basis, moves[:found], i, first, dim, pairs[count:])
    return pairs[:count]


@helper
def _keep_terms(
    basis: MilnorBasis, moves: Ints, output: int, first: int, dim: int, pairs: Indices
) -> int:
    """Write those that are not zero and lie in the profile, and return how many they are."""
    count = 0
    for i in range(len(moves)):
        if moves[i, 2]:
            place = np.int64(basis.tail_of_key[moves[i, 1]]) - first
            pairs[count, 0], pairs[count, 1] = output, place
            pairs[count, 2] = (
                moves[i, 2] if moves[i, 2] < basis.prime else moves[i, 2] % basis.prime
            )
            count += int(0 <= place < dim)
    return count
