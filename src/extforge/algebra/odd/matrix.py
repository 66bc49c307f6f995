"""This module reads a map's matrix on the quotient from the coproduct, at an odd prime."""

from typing import NamedTuple

import numpy as np

from extforge.algebra.free import FreeMap, decomposable_dimension, dimension
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.multiplication_tables import exponent, sign_of
from extforge.algebra.quotient import QuotientBasis, advance_cursors
from extforge.arrays import Bytes, Flags, Ints
from extforge.jit import helper, kernel
from extforge.linalg.echelon import DenseEchelon
from extforge.linalg.field import field_of
from extforge.linalg.odd.residues import padded
from extforge.linalg.small import inverses_modulo

# The columns of a term of a coproduct. `_SPARE` is the right factor's τ's, and later what is left
# of the exponent that is being shared out.
_LEFT, _RIGHT, _RIGHT_DEGREE, _COEFFICIENT, _SPARE = range(5)


class Tables(NamedTuple):
    """These are the products and the inverses of residues."""

    products: Bytes
    inverses: Ints


@helper
def _coproduct_size(basis: MilnorBasis, tail: int, degree: int) -> int:
    """Bound the number of terms.

    A digit e of r_n can be shared among n + 1 terms in C(e + n, n) ways.
    """
    size = 1
    for n in range(len(basis.strides)):
        size *= n + 2 if basis.exponents[tail, 0] >> n & 1 else 1
        r = exponent(basis, tail, degree, n) if n else 0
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
def _coproduct(basis: MilnorBasis, tail: int, degree: int, products: Bytes, terms: Ints) -> int:
    """List the terms of the coproduct of a Milnor element's dual. Some may be equal."""
    count = _exterior_terms(basis, basis.exponents[tail, 0], terms)
    for n in range(1, len(basis.strides)):
        r, power = exponent(basis, tail, degree, n), 1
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
def _number_rows(
    quotient: QuotientBasis, counts: Ints, t: int, row_starts: Ints, rows: Ints
) -> None:
    """Note where each degree starts in a column, and the row of each of its entries.

    Kernels fill a column by (degree, element in tail order, generator), so that the generators of
    one degree are adjacent.
    """
    row_starts[0] = 0
    for degree in range(t):
        first, count, n = row_starts[degree], counts[degree], t - degree
        dim = quotient.dims[n] if count else 0
        row_starts[degree + 1] = first + count * dim
        for place in range(dim):
            tail = quotient.tails[quotient.starts[n] + place]
            rank = quotient.ranks[tail] - quotient.first_ranks[n]
            for generator in range(count):
                rows[first + rank * count + generator] = first + generator * dim + place


@helper
def _quotient_rank(basis: MilnorBasis, quotient: QuotientBasis, key: int, n: int) -> int:
    """Return a key's position among those of signature zero in degree n, or −1."""
    tail = basis.tail_of_key[np.uint64(key)]
    if np.uint64(tail - basis.firsts[np.uint64(n)]) >= np.uint64(basis.dims[np.uint64(n)]):
        return -1
    return int(quotient.ranks[tail] - quotient.first_ranks[np.uint64(n)])


@helper
def _add_terms(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, terms: Ints, t: int,
    target_degree: int, cursors: Ints, row_starts: Ints, columns: Ints,
) -> None:  # fmt: skip
    """Sum the columns T·h, for the generators h of one degree.

    The entry in row V·g is the sum, over the terms c·V ⊗ S, of c times S·h's coefficient in f(g).
    """
    for i in range(len(terms)):
        n = terms[i, _RIGHT_DEGREE]
        degree = target_degree + n
        if cursors[degree] < 0:
            continue
        left = _quotient_rank(basis, quotient, terms[i, _LEFT], t - degree)
        place = basis.tail_of_key[terms[i, _RIGHT]] - basis.firsts[n]
        if left < 0 or not 0 <= place < basis.dims[n]:
            continue
        for g in range(f.counts[degree]):
            row = row_starts[degree] + left * f.counts[degree] + g
            at = cursors[degree] + g * f.lengths[degree] + place
            for h in range(len(columns)):
                columns[h, row] += terms[i, _COEFFICIENT] * f.planes[at + h * basis.dims[n]]


class Matrices:
    """This is `backend.QuotientMatrices` at an odd prime."""

    def __init__(self, basis: MilnorBasis, _cache_bytes: int) -> None:
        products = np.outer(range(basis.prime), range(basis.prime)) % basis.prime
        self._basis = basis
        self.tables = Tables(products.astype(np.uint8), inverses_modulo(basis.prime))

    def rows(self, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int) -> Bytes:
        wanted = np.ones(decomposable_dimension(quotient.dims, target, t), np.bool_)
        matrix = augmented_matrix(self._basis, self.tables, quotient, f, target, t, wanted)
        return matrix[:, : padded(len(wanted))]

    def echelon(
        self, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int, wanted: Flags
    ) -> DenseEchelon:
        matrix = augmented_matrix(self._basis, self.tables, quotient, f, target, t, wanted)
        reduced = field_of(self._basis.prime).echelon(matrix, len(wanted))
        reduced.columns = wanted
        return reduced


@kernel
def augmented_matrix(
    basis: MilnorBasis, tables: Tables, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int,
    wanted: Flags,
) -> Bytes:  # fmt: skip
    """Return f's matrix between the decomposables of degree t, with only the wanted columns."""
    height, width = dimension(quotient.dims, f.counts, t, t), len(wanted)
    matrix = np.zeros((height, padded(width) + padded(height)), np.uint8)
    if height == 0:
        return matrix
    row_starts, rows = np.empty(t + 1, np.int64), np.empty(height, np.int64)
    _number_rows(quotient, f.counts, t, row_starts, rows)
    offsets, cursors = np.zeros(t + 1, np.int64), np.empty(t + 1, np.int64)
    terms, first = np.empty((1, 5), np.int64), 0
    for target_degree in range(t):
        count, n = target[target_degree], t - target_degree
        if count == 0:
            continue
        advance_cursors(basis, f, t, target_degree, count, offsets, cursors)
        columns, dim = np.zeros((count, height), np.int64), quotient.dims[n]
        for place in range(dim):
            are_wanted = wanted[first + place : first + count * dim : dim]
            if not are_wanted.any():
                continue
            tail = quotient.tails[quotient.starts[n] + place]
            size = _coproduct_size(basis, tail, n)
            if size > len(terms):
                terms = np.empty((2 * size, 5), np.int64)
            found = terms[: _coproduct(basis, tail, n, tables.products, terms)]
            _add_terms(basis, quotient, f, found, t, target_degree, cursors, row_starts, columns)
            for h in range(count):
                for at in range(height):
                    if columns[h, at]:
                        entry = columns[h, at] % basis.prime * are_wanted[h]
                        matrix[rows[at], first + h * dim + place] = entry
                        columns[h, at] = 0
        first += count * dim
    return matrix


@kernel
def generator_rows(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int, columns: int
) -> Bytes:
    """Return the rows that the generators of degree t add to that matrix."""
    rows = np.zeros((f.counts[t], padded(columns)), np.uint8)
    for generator in range(len(rows)):
        column, offset = 0, f.starts[t] + generator * f.lengths[t]
        for degree in range(t):
            n = t - degree
            for _ in range(target[degree]):
                for tail in quotient.tails[quotient.starts[n] : quotient.starts[n + 1]]:
                    rows[generator, column] = f.planes[offset + tail - basis.firsts[n]]
                    column += 1
                offset += basis.dims[n]
    return rows
