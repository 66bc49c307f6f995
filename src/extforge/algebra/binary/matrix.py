"""The matrix of a map of free modules on their quotients, read from the coproduct."""

import numpy as np

from extforge.algebra.binary.planes import PLANE
from extforge.algebra.free import FreeMap, dimension
from extforge.algebra.letters import exponent
from extforge.algebra.milnor import KEY_BITS, MilnorBasis
from extforge.algebra.quotient import QuotientBasis, advance_cursors, number_rows, quotient_rank
from extforge.arrays import Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.binary.bits import add_bit, add_field, padded_words, transpose_into
from extforge.linalg.simd import count_ones, trailing_zeros

_KEY_MASK = (1 << KEY_BITS) - 1


@kernel
def quotient_matrix(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int
) -> tuple[Words, int]:
    """The matrix of f between the decomposables of degree t, and its number of columns."""
    columns, row_of_bit = _columns(basis, quotient, f, target, t)
    matrix = np.zeros(
        (len(row_of_bit), padded_words(len(columns)) + padded_words(len(row_of_bit))), np.uint64
    )
    transpose_into(columns, row_of_bit, matrix)
    return matrix, len(columns)


@kernel
def generator_rows(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int, columns: int
) -> Words:
    """The rows that the generators of degree t add to `quotient_matrix`."""
    rows = np.zeros((f.counts[t], padded_words(columns)), np.uint64)
    for generator in range(len(rows)):
        row, column = rows[generator], 0
        offset = f.starts[t] + generator // PLANE * f.lengths[t]
        for degree in range(t):
            for _ in range(target[degree]):
                for at in range(quotient.starts[t - degree], quotient.starts[t - degree + 1]):
                    entry = (
                        f.planes[offset + quotient.tails[at] - basis.firsts[t - degree]]
                        >> generator % PLANE
                        & 1
                    )
                    add_bit(row, column, np.uint64(entry))
                    column += 1
                offset += basis.dims[t - degree]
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
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, terms: Ints, t: int,
    target_degree: int, cursors: Ints, row_starts: Ints, columns: Words, step: int,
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
        left = quotient_rank(basis, quotient, term >> KEY_BITS & _KEY_MASK, t - target_degree - n)
        place = basis.tail_of_key[np.uint64(term & _KEY_MASK)] - basis.firsts[np.uint64(n)]
        if left < 0 or np.uint64(place) >= np.uint64(basis.dims[np.uint64(n)]):
            continue
        row, right = row_starts[degree] + left * count, cursors[degree] + place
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
    """The matrix by columns, with the row that each of their bits belongs to."""
    row_starts = np.zeros(t + 1, np.int64)
    row_of_bit = np.empty(dimension(quotient.dims, f.counts, t, t), np.int64)
    number_rows(quotient, f.counts, t, row_starts, row_of_bit)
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
        advance_cursors(basis, f, t, target_degree, count, offsets, cursors)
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
                basis, quotient, f, terms[:size], t, target_degree, cursors, row_starts, block, dim
            )
        first += count * dim
    return columns, row_of_bit
