"""This module reads a map's matrix on the quotient from the coproduct, at an odd prime."""

import numpy as np

from extforge.algebra.free import FreeMap, decomposable_dimension, dimension
from extforge.algebra.milnor import KEY_BITS, KEY_MASK, MilnorBasis
from extforge.algebra.odd.coproducts import Tables, coproduct, tables_for
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Bytes, Flags, Indices, Ints
from extforge.jit import helper, kernel
from extforge.linalg import atomic
from extforge.linalg.echelon import DenseEchelon
from extforge.linalg.field import field_of
from extforge.linalg.odd.residues import padded
from extforge.linalg.simd import as_int

# The columns of a row of `_locate`.
_DEGREE, _SOURCE, _FIRST, _DIM, _SUMS, _FIRST_RANK, _COUNT, _SOURCE_STEP = range(8)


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
def _locate(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, t: int, target_degree: int, count: int,
    sources: Ints, offsets: Ints, row_starts: Ints, places: Ints,
) -> int:  # fmt: skip
    """List the degrees of the S for which S·h can be in a value of f, and return their number.

    Each has where those coefficients are, for the first of the `count` generators h of one degree,
    and where their sums go. `sources` are the degrees that have rows, from that one on. `offsets`
    begins at zero, and passes the target's generators in order.
    """
    found = 0
    for degree in sources:
        place, n = places[found], degree - target_degree
        if n > basis.reach:
            break
        if basis.dims[n] and offsets[degree] < f.lengths[degree]:
            place[_DEGREE], place[_FIRST], place[_DIM] = n, basis.firsts[n], basis.dims[n]
            place[_SOURCE] = f.starts[degree] + offsets[degree]
            place[_SUMS], place[_FIRST_RANK] = row_starts[degree], quotient.first_ranks[t - degree]
            place[_COUNT], place[_SOURCE_STEP] = f.counts[degree], f.lengths[degree]
            found, offsets[degree] = found + 1, offsets[degree] + count * basis.dims[n]
    return found


@helper
def _add_column(
    basis: MilnorBasis, listed: Ints, weight: int, r: int, h: int, places: Ints, ranks: Indices,
    planes: Bytes, sums: Ints,
) -> None:  # fmt: skip
    """Sum the column T·h, where T has r₁ = r, and a tail with this coproduct and weight."""
    low = 0
    # Δξ_1^r has a term for each power that is moved to the right.
    for moved in range(r + 1):
        factor, shift = as_int(basis.binomials[r, moved]), moved * basis.step
        if factor == 0:
            continue
        while low < len(places) and places[low, _DEGREE] < shift:
            low += 1
        for i in range(low, len(places)):
            n = places[i, _DEGREE] - shift
            if n > weight:
                break
            terms = listed[listed[np.uint64(n)] : listed[np.uint64(n + 1)]]
            _add_terms(terms, factor, h, places[i], ranks, planes, sums)


@helper
def _add_terms(
    terms: Ints, factor: int, h: int, place: Ints, ranks: Indices, planes: Bytes, sums: Ints
) -> None:
    """Add a multiple of some terms c·V ⊗ S of T's coproduct to the column T·h.

    The entry in row V·g is the sum, over all terms, of c times S·h's coefficient in f(g).
    """
    for term in terms:
        left = np.uint64(term >> KEY_BITS & KEY_MASK)
        right = np.uint64((term & KEY_MASK) - place[_FIRST])
        # In a sub-Hopf algebra, either factor may lie outside it.
        if right >= np.uint64(place[_DIM]) or left >= np.uint64(len(ranks)):
            continue
        rank, coefficient = ranks[left] - place[_FIRST_RANK], factor * (term >> 2 * KEY_BITS)
        if rank >= 0:
            at = np.uint64(place[_SOURCE] + h * place[_DIM]) + right
            to = np.uint64(place[_SUMS] + rank * place[_COUNT])
            sums[to] += coefficient * planes[at]
            for g in range(1, place[_COUNT]):
                at += np.uint64(place[_SOURCE_STEP])
                sums[to + np.uint64(g)] += coefficient * planes[at]


@helper
def _move_sums(prime: int, sums: Ints, first: int, rows: Ints, matrix: Bytes, column: int) -> None:
    """Move the sums, from this one on, to their rows of a column."""
    for at in range(first, len(sums)):
        total, sums[np.uint64(at)] = np.uint64(sums[np.uint64(at)]), 0
        if total:
            matrix[np.uint64(rows[np.uint64(at)]), np.uint64(column)] = total % np.uint64(prime)


class Matrices:
    """This is `backend.QuotientMatrices` at an odd prime."""

    def __init__(self, basis: MilnorBasis, cache_bytes: int) -> None:
        self._basis, self.tables = basis, tables_for(basis, cache_bytes)

    def rows(self, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int) -> Bytes:
        wanted = np.ones(decomposable_dimension(quotient.dims, target, t), np.bool_)
        matrix = augmented_matrix(self._basis, self.tables, quotient, f, target, t, wanted)
        return matrix[:, : padded(len(wanted))]

    def echelon(
        self,
        quotient: QuotientBasis,
        f: FreeMap,
        target: Ints,
        t: int,
        wanted: Flags,
        _is_cleared: bool,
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
    sources, offsets = np.nonzero(row_starts[1:] > row_starts[:-1])[0], np.zeros(t, np.int64)
    places, sums = np.empty((len(sources) + 1, 8), np.int64), np.zeros(height, np.int64)
    column, lowest = -1, 0
    for degree in range(sources[-1] + 1):
        count, n = target[degree], t - degree
        if count == 0:
            continue
        while sources[lowest] < degree:
            lowest += 1
        found = _locate(
            basis, quotient, f, t, degree, count, sources[lowest:], offsets, row_starts, places
        )
        for h in range(count):
            for at in range(quotient.starts[n], quotient.starts[n + 1]):
                tail, column = as_int(quotient.tails[at]), column + 1
                if not wanted[column] or found == 0:
                    continue
                start, weight = atomic.read(tables.starts, tail), basis.weights[tail]
                listed = tables.terms[start:] if start >= 0 else coproduct(basis, tables, tail)
                r = (n - weight) // basis.step
                _add_column(
                    basis, listed, weight, r, h, places[:found], quotient.ranks, f.planes, sums
                )
                _move_sums(basis.prime, sums, places[0, _SUMS], rows, matrix, column)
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
