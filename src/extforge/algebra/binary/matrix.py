"""This module reads a map's matrix on the quotient from the coproduct, at p = 2."""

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
from extforge.linalg.binary.sparse import SparseEchelon, sparse_echelon
from extforge.linalg.simd import as_int, count_ones, trailing_zeros

_SHORTEST_SKIP = 6
"""Fewer degrees without generators than this are not worth leaving a loop for."""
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
        self, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int, wanted: Flags
    ) -> SparseEchelon:
        height = decomposable_dimension(quotient.dims, f.counts, t)
        columns = matrix_columns(self._basis, self.tables, quotient, f, target, t, wanted, height)
        return sparse_echelon(columns, wanted.nonzero()[0], height, len(wanted))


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
def _occupied_runs(places: Ints, runs: Ints) -> int:
    """List the ranges of degrees outside which `places` has nothing, and return their number."""
    count = 0
    for n in range(len(places)):
        if places[n, _DIM]:
            if count == 0 or n - runs[count - 1, 1] >= _SHORTEST_SKIP:
                runs[count, 0], count = n, count + 1
            runs[count - 1, 1] = n + 1
    return count


@helper
def _add_column(
    listed: Ints, weight: int, r: int, places: Ints, runs: Ints, ranks: Indices, planes: Bytes,
    sums: Bytes,
) -> None:  # fmt: skip
    """Sum the column Sq(T)·h, where T has r₁ = r, and a tail with this coproduct and weight."""
    # Δξ_1^r has a term for each subset of r's bits, which is moved to the right.
    moved = r
    for _ in range(1 << count_ones(r)):
        for run in range(len(runs)):
            low, high = max(runs[run, 0] - moved, 0), min(runs[run, 1] - moved, weight + 1)
            if low < high:
                _add_terms(listed[listed[low] : listed[high]], places[moved:], ranks, planes, sums)
        moved = moved - 1 & r


@helper
def _add_terms(terms: Ints, places: Ints, ranks: Indices, planes: Bytes, sums: Bytes) -> None:
    """Add some terms ξ^V ⊗ ξ^S of T's coproduct to the column Sq(T)·h.

    The entry in row Sq(V)·g is the sum, over all terms, of Sq(S)·h's coefficient in f(g).
    """
    for term in terms:
        n, left = np.uint64(term >> 2 * KEY_BITS), np.uint64(term >> KEY_BITS & KEY_MASK)
        right = np.uint64((term & KEY_MASK) - places[n, _FIRST])
        # In a sub-Hopf algebra, either factor may lie outside it.
        if right >= np.uint64(places[n, _DIM]) or left >= np.uint64(len(ranks)):
            continue
        rank = ranks[left] - places[n, _FIRST_RANK]
        if rank >= 0:
            at, to = np.uint64(places[n, _SOURCE]) + right, np.uint64(places[n, _SUMS] + rank)
            sums[to] ^= planes[at]
            for _ in range(1, places[n, _PLANES]):
                at += np.uint64(places[n, _SOURCE_STEP])
                to += np.uint64(places[n, _SUMS_STEP])
                sums[to] ^= planes[at]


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
    places, room = np.zeros((span, 8), np.int64), np.empty((span, 2), np.int64)
    number = done = 0
    # Over a finite algebra, no generator with a row has a value on lower ones.
    for target_degree in range(max(0, t - 2 * basis.reach), t):
        count, n = target[target_degree], t - target_degree
        if count == 0:
            continue
        advance_cursors(basis, f, t, target_degree, count, offsets, cursors)
        for generator in range(count if quotient.dims[n] else 0):
            _locate(basis, quotient, f, t, target_degree, generator, cursors, starts, places)
            runs = room[: _occupied_runs(places[: n + 1], room)]
            for tail in quotient.tails[quotient.starts[n] : quotient.starts[n + 1]]:
                number += 1
                if not wanted[number - 1]:
                    continue
                start = atomic.read(kept.starts, tail)
                listed = kept.terms[start:] if start >= 0 else coproduct(basis, kept, as_int(tail))
                weight = basis.weights[tail]
                _add_column(
                    listed, weight, n - weight, places, runs, quotient.ranks, f.planes, sums
                )
                _move_sums(words, starts[target_degree] // 8, rows, columns[done])
                done += 1
    return columns
