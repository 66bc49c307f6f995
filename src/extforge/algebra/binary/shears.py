"""This module multiplies out tensors of A ⊗ A, in the Milnor basis, modulo 2 or modulo 4.

A tensor is a functional on polynomials in L_n = ξ_n ⊗ 1 and R_n = 1 ⊗ ξ_n. Its product has at Sq(T)
the value of the tensor on Δξ^T, which is R^T with each R_n replaced by Σ L_(n−j)^(2^j)·R_j. That
substitution is a sequence of *shears* R_n → R_n + L_(n−j)^(2^j)·R_j, from the highest n down. A
shear is done in place, one binary digit of R_n's exponent at a time.

The tensor has a *row* for each left tail and right tail, with a byte for each exponent of R₁. The
degree gives that of L₁. The bits of a byte are eight tensors, of the same degree or lower ones.
Bytes past a row's end hold anything, and never reach those before it.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Indices, Ints, Words
from extforge.jit import helper
from extforge.linalg.simd import VECTOR_BYTES, as_int, load, store


class Shears(NamedTuple):
    """These are the places of a tensor's rows, and the steps of the shears with n ≥ 2."""

    offsets: Indices
    """From a `first_offset` on, where the row of each right tail begins, in vectors."""
    steps: Ints
    """Rows (n, j, digit, first move), in order."""
    moves: Indices
    """Rows (a right tail with the digit, that with it moved to slot j, that with half of it)."""
    ends: Ints
    """[step, weight] is the end of the moves whose tails have at most that weight."""
    binomials: Words
    """[k, r] is all ones in the bytes x for which C(r, x) has the digit 2^k."""


class Tensor(NamedTuple):
    """This is a tensor. Each left tail has its rows from its start on."""

    degree: int
    starts: Ints
    ones: Bytes
    twos: Bytes
    """These are the second digits of its entries. Modulo 2 there are none."""


def _binomial_masks(top: int) -> Words:
    table = np.zeros((top + 1, top + 8 & -8), np.uint8)
    table[:, 0] = 1
    for r in range(1, top + 1):
        table[r, 1:] = table[r - 1, 1:] + table[r - 1, :-1]
    return (255 * np.stack([table & 1, table >> 1 & 1])).view(np.uint64)


def shears_of(basis: MilnorBasis) -> Shears:
    """Return the shears of the whole algebra at p = 2."""
    degrees, strides = np.arange(len(basis.dims)), basis.strides
    offsets = [
        np.append(0, np.cumsum((degree - basis.weights[:dim]) // VECTOR_BYTES + 1)).astype(
            np.uint32
        )
        for degree, dim in enumerate(basis.dims)
    ]
    steps, moves, ends, first = [], [np.zeros((0, 3), np.uint32)], [], 0
    for n in reversed(range(2, len(strides))):
        exponents = basis.exponents[:, n]
        digits = [1 << bit for bit in reversed(range(int(exponents.max()).bit_length()))]
        for j, digit in ((j, digit) for j in range(n) for digit in digits):
            tails = np.flatnonzero(exponents & digit)
            keys = basis.keys[tails, np.newaxis] + (strides[j] - strides[n]) * np.array(
                [0, digit, digit >> 1]
            )
            steps.append((n, j, digit, first))
            moves.append(basis.tail_of_key[keys])
            ends.append(first + np.searchsorted(basis.weights[tails], degrees, "right"))
            first += len(tails)
    return Shears(
        np.concatenate(offsets),
        np.array(steps, np.int64).reshape(-1, 4),
        np.concatenate(moves),
        np.array(ends, np.int64).reshape(-1, len(degrees)),
        _binomial_masks(int(degrees[-1])),
    )


def tensor_bytes(dims: Ints, degree: int) -> int:
    """Return the memory of a tensor modulo 2."""
    tails = np.diff(dims[: degree + 1], prepend=0)
    rows = np.convolve(tails, dims[: degree + 1])
    return VECTOR_BYTES * int(rows[degree::-VECTOR_BYTES].sum() + 2)


@helper
def first_offset(basis: MilnorBasis, rest: int) -> int:
    """Return where the `offsets` begin for a left tail that leaves so many degrees."""
    return as_int(basis.starts[rest] + rest)


@helper
def lay_out(basis: MilnorBasis, shears: Shears, degree: int, starts: Ints) -> int:
    """Place the rows of a tensor, with a spare vector at either end, and count its bytes."""
    at = VECTOR_BYTES
    for left in range(basis.dims[degree]):
        starts[left], rest = at, degree - basis.weights[left]
        at += VECTOR_BYTES * as_int(shears.offsets[first_offset(basis, rest) + basis.dims[rest]])
    return at + VECTOR_BYTES


class _Rows(NamedTuple):
    """These are the rows of one left tail."""

    start: int
    first_offset: int


@helper
def _rows(basis: MilnorBasis, x: Tensor, left: int, shift: int) -> _Rows:
    """Return the rows of a left tail, from an exponent of R₁ on."""
    return _Rows(x.starts[left] + shift, first_offset(basis, x.degree - basis.weights[left]))


@helper
def _at(offsets: Indices, rows: _Rows, right: int) -> int:
    return rows.start + VECTOR_BYTES * as_int(offsets[np.uint64(rows.first_offset + right)])


@helper
def _step_mod_2(
    ones: Bytes, offsets: Indices, moves: Indices, target: _Rows, source: _Rows
) -> None:
    for move in range(len(moves)):
        to, end = _at(offsets, target, moves[move, 0]), _at(offsets, target, moves[move, 0] + 1)
        at = _at(offsets, source, moves[move, 1])
        while True:
            store(ones, to, load(ones, to) ^ load(ones, at))
            to, at = to + VECTOR_BYTES, at + VECTOR_BYTES
            if to == end:
                break


@helper
def _step_mod_4(
    x: Tensor, offsets: Indices, moves: Indices, target: _Rows, source: _Rows, middle: _Rows,
    has_middle: bool,
) -> None:  # fmt: skip
    """Modulo 4, (R + X)^(2h) has the middle term 2·R^h·X^h, which is read before it changes."""
    ones, twos = x.ones, x.twos
    for move in range(len(moves) - 1, -1, -1):
        to, end = _at(offsets, target, moves[move, 0]), _at(offsets, target, moves[move, 0] + 1)
        at, half = _at(offsets, source, moves[move, 1]), _at(offsets, middle, moves[move, 2])
        while to < end:
            own, added = load(ones, to), load(ones, at)
            carry = load(twos, at) ^ own & added
            if has_middle:
                carry = carry ^ load(ones, half)
            store(twos, to, load(twos, to) ^ carry)
            store(ones, to, own ^ added)
            to, at, half = to + VECTOR_BYTES, at + VECTOR_BYTES, half + VECTOR_BYTES


@helper
def shear(basis: MilnorBasis, shears: Shears, x: Tensor) -> None:
    """Do the shears with n ≥ 2. Only the rows of the left tail 0 are then right."""
    for step in range(len(shears.steps)):
        n, j, digit = shears.steps[step, 0], shears.steps[step, 1], shears.steps[step, 2]
        most = x.degree - digit * ((1 << n) - 1)
        if most < 0:
            continue
        # Later steps take away only this much of L_n, and nothing of a higher slot.
        end_key = basis.strides[n] * (1 if j else digit)
        key_change, shift = basis.strides[n - j] * digit << j, digit if j == 1 else 0
        half_change = basis.strides[n - j] * (digit >> 1) << j
        for left in range(basis.dims[most]):
            key = basis.keys[left]
            if key >= end_key:
                continue
            rest = x.degree - basis.weights[left]
            moves = shears.moves[shears.steps[step, 3] : shears.ends[step, rest]]
            target = _rows(basis, x, left, 0)
            source = _rows(basis, x, basis.tail_of_key[key + key_change], shift)
            if len(x.twos) == 0:
                _step_mod_2(x.ones, shears.offsets, moves, target, source)
            else:
                half = basis.tail_of_key[key + half_change]
                middle = _rows(basis, x, half, shift >> 1)
                _step_mod_4(x, shears.offsets, moves, target, source, middle, digit > 1)


@helper
def read_product(
    basis: MilnorBasis, shears: Shears, x: Tensor, degree: int, lanes: int, product: Words
) -> None:
    """Do the last shear, R₁ → R₁ + L₁, for the tensors in some bits, which have this degree.

    The product gets the ones of each Milnor element in its lowest byte, and the twos in the next.
    """
    rows, all_ones, all_twos = (
        _rows(basis, x, 0, 0),
        x.ones.view(np.uint64),
        x.twos.view(np.uint64),
    )
    for right in range(basis.dims[degree]):
        r, at = degree - basis.weights[right], _at(shears.offsets, rows, right) >> 3
        ones = twos = np.uint64(0)
        for word in range((r >> 3) + 1):
            entry, odd = all_ones[at + word], shears.binomials[0, r, word]
            if len(all_twos):
                twos ^= odd & (all_twos[at + word] ^ ones & entry)
                twos ^= shears.binomials[1, r, word] & entry
            ones ^= odd & entry
        for half in (np.uint64(32), np.uint64(16), np.uint64(8)):
            ones, twos = ones ^ ones >> half, twos ^ twos >> half ^ ones & ones >> half
        product[right] |= ones & np.uint64(lanes) | (twos & np.uint64(lanes)) << np.uint64(8)
