"""This module reads a map's matrix on the quotient from the coproduct, at p = 2."""

from functools import partial

import numpy as np

from extforge.algebra.binary.coproducts import Coproducts, coproduct, room_for_coproducts
from extforge.algebra.binary.planes import PLANE
from extforge.algebra.free import FreeMap, decomposable_dimension
from extforge.algebra.milnor import KEY_BITS, KEY_MASK, MilnorBasis
from extforge.algebra.quotient import QuotientBasis, advance_cursors
from extforge.arrays import Bytes, Flags, Indices, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg import atomic
from extforge.linalg.binary.bits import ONE, add_bit, padded_words, transpose_into
from extforge.linalg.binary.reduction import echelon_of_columns
from extforge.linalg.binary.sparse import SparseEchelon
from extforge.linalg.simd import as_int, count_ones, trailing_zeros

# The columns of a row of `_locate`.
_SOURCE, _FIRST, _DIM, _SUMS, _FIRST_RANK, _PLANES, _SOURCE_STEP, _SUMS_STEP = range(8)


class Matrices:
    """This is `backend.QuotientMatrices` at p = 2. It has a cache of coproducts."""

    def __init__(self, basis: MilnorBasis, cache_bytes: int) -> None:
        self._basis, self.tables = basis, room_for_coproducts(basis, cache_bytes)

    def rows(self, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int) -> Words:
        width, height = (decomposable_dimension(quotient.dims, c, t) for c in (target, f.counts))
        wanted = np.ones(width, np.bool_)
        columns = matrix_columns(self._basis, self.tables, quotient, f, target, t, wanted, height)
        rows = np.zeros((height, padded_words(width)), np.uint64)
        transpose_into(columns, np.arange(height), rows)
        return rows

    def echelon(
        self,
        quotient: QuotientBasis,
        f: FreeMap,
        target: Ints,
        t: int,
        wanted: Flags,
        is_cleared: bool,
    ) -> SparseEchelon:
        height = decomposable_dimension(quotient.dims, f.counts, t)
        make = partial(self.columns, quotient, f, target, t, (height, len(wanted)))
        return echelon_of_columns(make, wanted.nonzero()[0], height, len(wanted), is_cleared)

    def columns(
        self, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int, shape: tuple[int, int],
        numbers: Ints,
    ) -> Words:  # fmt: skip
        """Return the columns with these increasing numbers, of the matrix with this shape."""
        wanted = np.zeros(shape[1], np.bool_)
        wanted[numbers] = True
        return matrix_columns(self._basis, self.tables, quotient, f, target, t, wanted, shape[0])


@kernel
def generator_rows(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int, columns: int
) -> Words:
    """Return the rows that the generators of degree t add to that matrix."""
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


@kernel
def _lay_out(quotient: QuotientBasis, counts: Ints, t: int) -> tuple[Ints, Indices]:
    """Place the bytes in which a column is summed, by (degree, plane, element in tail order).

    Return where each degree's begin, and the row of each of their bits.
    """
    starts = np.zeros(t + 1, np.int64)
    for degree in range(t):
        planes = (counts[degree] + PLANE - 1) // PLANE
        starts[degree + 1] = starts[degree] + (planes * quotient.dims[t - degree] if planes else 0)
    rows, row = np.empty(PLANE * starts[t], np.uint32), 0
    for degree in range(t):
        n = t - degree
        for generator in range(counts[degree] if starts[degree + 1] > starts[degree] else 0):
            first = starts[degree] + generator // PLANE * quotient.dims[n] - quotient.first_ranks[n]
            for tail in quotient.tails[quotient.starts[n] : quotient.starts[n + 1]]:
                rows[(first + quotient.ranks[tail]) * PLANE + generator % PLANE] = row
                row += 1
    return starts, rows


@helper
def _locate(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, t: int, target_degree: int,
    generator: int, cursors: Ints, starts: Ints, places: Ints,
) -> None:  # fmt: skip
    """Note, by the degree of S, where the coefficients of S·h are, and where their sums go.

    h is the target's generator with this degree and number. A degree with none has dimension 0.
    """
    for n in range(min(t - target_degree, basis.reach) + 1):
        place, degree = places[n], target_degree + n
        place[_DIM] = basis.dims[n] if cursors[degree] >= 0 else 0
        if place[_DIM]:
            place[_SOURCE], place[_FIRST] = (
                cursors[degree] + generator * basis.dims[n],
                basis.firsts[n],
            )
            place[_SUMS], place[_FIRST_RANK] = starts[degree], quotient.first_ranks[t - degree]
            place[_PLANES] = (f.counts[degree] + PLANE - 1) // PLANE
            place[_SOURCE_STEP], place[_SUMS_STEP] = f.lengths[degree], quotient.dims[t - degree]


@helper
def _occupied(places: Ints, degrees: Ints) -> int:
    """List the degrees in which `places` has something, and return their number."""
    count = 0
    for n in range(len(places)):
        degrees[count] = n
        count += places[n, _DIM] > 0
    return count


@helper
def _add_column(
    listed: Ints, weight: int, r: int, places: Ints, degrees: Ints, ranks: Indices, planes: Bytes,
    sums: Bytes,
) -> None:  # fmt: skip
    """Sum the column Sq(T)·h, where T has r₁ = r, and a tail with this coproduct and weight."""
    # Δξ_1^r has a term for each subset of r's bits, which is moved to the right.
    moved = r
    for _ in range(1 << count_ones(r)):
        for n in degrees:
            if n - moved > weight:
                break
            if n >= moved:
                low, high = listed[np.uint64(n - moved)], listed[np.uint64(n - moved + 1)]
                if low < high:
                    _add_terms(listed[low:high], places[n], ranks, planes, sums)
        moved = moved - 1 & r


@helper
def _add_terms(terms: Ints, place: Ints, ranks: Indices, planes: Bytes, sums: Bytes) -> None:
    """Add the terms ξ^V ⊗ ξ^S of T's coproduct, with S in one degree, to the column Sq(T)·h.

    The entry in row Sq(V)·g is the sum, over all terms, of Sq(S)·h's coefficient in f(g).
    """
    at, to = place[_SOURCE], place[_SUMS]
    first, dim, first_rank = place[_FIRST], np.uint64(place[_DIM]), place[_FIRST_RANK]
    for _ in range(place[_PLANES]):
        for term in terms:
            left, right = np.uint64(term >> KEY_BITS & KEY_MASK), (term & KEY_MASK) - first
            # In a sub-Hopf algebra, either factor may lie outside it.
            if np.uint64(right) < dim and left < np.uint64(len(ranks)):
                rank = ranks[left] - first_rank
                if rank >= 0:
                    sums[np.uint64(to + rank)] ^= planes[np.uint64(at + right)]
        at, to = at + place[_SOURCE_STEP], to + place[_SUMS_STEP]


@helper
def _move_sums(sums: Words, first: int, rows: Indices, column: Words) -> None:
    """Move the bits of the sums, from this word on, to their rows of a column."""
    for word in range(first, len(sums)):
        entries, sums[np.uint64(word)] = sums[np.uint64(word)], 0
        while entries:
            add_bit(column, as_int(rows[np.uint64(64 * word + trailing_zeros(entries))]), ONE)
            entries &= entries - ONE


@kernel
def matrix_columns(
    basis: MilnorBasis, kept: Coproducts, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int,
    wanted: Flags, height: int,
) -> Words:  # fmt: skip
    """Return the wanted columns of f's matrix between the decomposables of degree t."""
    starts, rows = _lay_out(quotient, f.counts, t)
    columns = np.zeros((np.count_nonzero(wanted), padded_words(height)), np.uint64)
    words = np.zeros(starts[t] // 8 + 1, np.uint64)
    sums = words.view(np.uint8)
    offsets, cursors = np.zeros(t + 1, np.int64), np.empty(t + 1, np.int64)
    span = min(t, basis.reach) + 1
    places, room = np.zeros((span, 8), np.int64), np.empty(span + 1, np.int64)
    number = done = 0
    # Over a finite algebra, no generator with a row has a value on lower ones.
    for target_degree in range(max(0, t - 2 * basis.reach), t):
        count, n = target[target_degree], t - target_degree
        if count == 0:
            continue
        advance_cursors(basis, f, t, target_degree, count, offsets, cursors)
        for generator in range(count if quotient.dims[n] else 0):
            if not wanted[number : number + quotient.dims[n]].any():
                number += quotient.dims[n]
                continue
            _locate(basis, quotient, f, t, target_degree, generator, cursors, starts, places)
            degrees = room[: _occupied(places[: n + 1], room)]
            for tail in quotient.tails[quotient.starts[n] : quotient.starts[n + 1]]:
                number += 1
                if not wanted[number - 1]:
                    continue
                start = atomic.read(kept.starts, tail)
                listed = kept.terms[start:] if start >= 0 else coproduct(basis, kept, as_int(tail))
                weight = basis.weights[tail]
                _add_column(
                    listed, weight, n - weight, places, degrees, quotient.ranks, f.planes, sums
                )
                _move_sums(words, starts[target_degree] // 8, rows, columns[done])
                done += 1
    return columns
