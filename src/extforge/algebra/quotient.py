"""The quotient F_2 ⊗_B F of a free module by a sub-Hopf algebra B, and maps on it.

The *signature* of Sq(r₁, r₂, …) is (r_i mod 2^e_i). The elements of signature zero are a basis of
the quotient, in sseq's order: by generator, then by Milnor element.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.free import PLANE, FreeMap, dimension
from extforge.algebra.letters import exponent
from extforge.algebra.milnor import KEY_BITS, MilnorBasis
from extforge.algebra.profiles import Profile
from extforge.arrays import Indices, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.bits import add_bit, add_field, padded_words, transpose_into
from extforge.linalg.elimination import blank_matrix
from extforge.linalg.simd import count_ones, trailing_zeros

_KEY_MASK = (1 << KEY_BITS) - 1


class QuotientBasis(NamedTuple):
    """The Milnor elements of signature zero."""

    dims: Ints
    starts: Ints
    tails: Indices
    """From starts[n] on, those of degree n in sseq's order."""
    ranks: Indices
    """For a tail, its place in tail order among those of its degree, whichever that is."""


def quotient_basis(basis: MilnorBasis, profile: Profile) -> QuotientBasis:
    slots = len(basis.strides)
    moduli = 1 << np.array([0, *profile, *[0] * slots])[:slots]
    eligible = ~(basis.exponents % moduli).any(axis=1)
    residues = np.where(eligible, basis.weights % moduli[1], -1)
    ranks = np.zeros(len(residues), np.uint32)
    for residue in range(moduli[1]):
        members = residues == residue
        ranks[members] = np.arange(members.sum())
    kept = residues[basis.file_order] == np.repeat(
        np.arange(len(basis.dims)) % moduli[1], basis.dims
    )
    dims = np.add.reduceat(kept, basis.starts[:-1], dtype=np.int64)
    return QuotientBasis(
        dims, np.concatenate([[0], np.cumsum(dims)]), basis.file_order[kept], ranks
    )


def quotient_matrix(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int
) -> tuple[Words, int]:
    """The matrix of f between the decomposables of degree t, and its number of columns."""
    columns, row_of_bit = _columns(basis, quotient, f, target, t)
    matrix = blank_matrix(len(row_of_bit), len(columns))
    transpose_into(columns, row_of_bit, matrix)
    return matrix, len(columns)


def generator_rows(
    dims: Ints, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int, columns: int
) -> Words:
    """The rows that the generators of degree t add to `quotient_matrix`."""
    rows = np.zeros((f.counts[t], padded_words(columns)), np.uint64)
    _project(dims, quotient, f, target, t, rows)
    return rows


@helper
def _coproduct(basis: MilnorBasis, tail: int, degree: int, terms: Ints) -> int:
    """List the terms of Δξ^T, each as (right degree, left key, right key) in one integer.

    A term may be listed more than once, and then cancels.
    """
    terms[0] = 0
    count = 1
    for n in range(1, len(basis.strides)):
        digits = exponent(basis, tail, degree, n)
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
    return count


@helper
def _coproduct_size(basis: MilnorBasis, tail: int, degree: int) -> int:
    size = 1
    for n in range(1, len(basis.strides)):
        for _ in range(count_ones(exponent(basis, tail, degree, n))):
            size *= n + 1
    return size


@helper
def _add_terms(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, terms: Ints, target_degree: int,
    cursors: Ints, row_starts: Ints, columns: Words, step: int,
) -> None:  # fmt: skip
    """Fill the columns Sq(T)·h, which are `step` apart, for the generators h of one degree.

    The entry in row Sq(V)·g is the sum, over the terms ξ^V ⊗ ξ^S, of Sq(S)·h's coefficient in f(g).
    """
    for term in terms:
        n = term >> 2 * KEY_BITS
        degree = np.uint64(target_degree + n)
        if cursors[degree] < 0:
            continue
        count = f.counts[degree]
        left = quotient.ranks[basis.tail_of_key[np.uint64(term >> KEY_BITS & _KEY_MASK)]]
        row = row_starts[degree] + left * count
        right = cursors[degree] + basis.tail_of_key[np.uint64(term & _KEY_MASK)]
        while count > 0:
            column, at = 0, right
            while column < len(columns):
                add_field(columns[column], row, np.uint64(f.planes[np.uint64(at)]))
                column, at = column + step, at + basis.dims[np.uint64(n)]
            count, row, right = count - PLANE, row + PLANE, right + f.lengths[degree]


@kernel
def _columns(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int
) -> tuple[Words, Ints]:
    """The matrix by columns, with the row that each of their bits belongs to.

    The generators of one degree have adjacent bits, so that a plane's byte is added at once.
    """
    row_starts = np.zeros(t + 1, np.int64)
    row_of_bit = np.empty(dimension(quotient.dims, f.counts, t, t), np.int64)
    for degree in range(t):
        first, count = row_starts[degree], f.counts[degree]
        dim = quotient.dims[t - degree] if count else 0
        row_starts[degree + 1] = first + count * dim
        for place in range(dim):
            rank = quotient.ranks[quotient.tails[quotient.starts[t - degree] + place]]
            for generator in range(count):
                row_of_bit[first + rank * count + generator] = first + generator * dim + place

    width = (len(row_of_bit) >> 6) + 2
    columns = np.zeros((dimension(quotient.dims, target, t, t), width), np.uint64)
    terms = np.empty(1, np.int64)
    offsets = np.zeros(t + 1, np.int64)
    cursors = np.empty(t + 1, np.int64)
    first = 0
    for target_degree in range(t):
        count = target[target_degree]
        if count == 0:
            continue
        for degree in range(target_degree, t + 1):
            used = degree < t and f.counts[degree] and offsets[degree] < f.lengths[degree]
            cursors[degree] = f.starts[degree] + offsets[degree] if used else -1
            offsets[degree] += count * basis.dims[degree - target_degree]
        n = t - target_degree
        dim = quotient.dims[n]
        for place in range(dim):
            tail = quotient.tails[quotient.starts[n] + place]
            size = _coproduct_size(basis, tail, n)
            if size > len(terms):
                terms = np.empty(2 * size, np.int64)
            _coproduct(basis, tail, n, terms)
            block = columns[first + place : first + count * dim]
            _add_terms(
                basis, quotient, f, terms[:size], target_degree, cursors, row_starts, block, dim
            )
        first += count * dim
    return columns, row_of_bit


@kernel
def _project(
    dims: Ints, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int, rows: Words
) -> None:
    for generator in range(len(rows)):
        row, column = rows[generator], 0
        offset = f.starts[t] + generator // PLANE * f.lengths[t]
        for degree in range(t):
            for _ in range(target[degree]):
                for at in range(quotient.starts[t - degree], quotient.starts[t - degree + 1]):
                    entry = f.planes[offset + quotient.tails[at]] >> generator % PLANE & 1
                    add_bit(row, column, np.uint64(entry))
                    column += 1
                offset += dims[t - degree]
