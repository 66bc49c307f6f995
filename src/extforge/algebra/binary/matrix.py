"""This module reads a map's matrix on the quotient from the coproduct, at p = 2."""

from collections.abc import Callable
from functools import partial

import numpy as np

from extforge.algebra.binary.coproducts import Coproducts, coproduct, room_for_coproducts
from extforge.algebra.binary.planes import PLANE
from extforge.algebra.free import FreeMap, dimension
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.quotient import QuotientBasis, advance_cursors, number_rows
from extforge.arrays import Bytes, Flags, Indices, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg import atomic
from extforge.linalg.binary.bits import add_bit, add_field, padded_words, transpose_into
from extforge.linalg.simd import count_ones


def matrix_maker(basis: MilnorBasis, cache_bytes: int) -> Callable[..., Words]:
    """Return the kernel that makes matrices, with its own cache of coproducts."""
    return partial(_matrix, basis, room_for_coproducts(basis, cache_bytes))


@kernel
def _matrix(
    basis: MilnorBasis, kept: Coproducts, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int,
    wanted: Flags,
) -> Words:  # fmt: skip
    """Return f's matrix between the decomposables of degree t, with only the wanted columns."""
    columns, row_of_bit = _columns(basis, kept, quotient, f, target, t, wanted)
    matrix = np.zeros(
        (len(row_of_bit), padded_words(len(columns)) + padded_words(len(row_of_bit))), np.uint64
    )
    transpose_into(columns, row_of_bit, matrix)
    return matrix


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


@helper
def _add_group(
    pairs: Indices, ranks: Indices, first_rank: int, values: Bytes, first: int, dim: int,
    column: Words, row: int, count: int,
) -> None:  # fmt: skip
    """For each V ⊗ S, add the plane's entry for S to the rows of V, which are `count` apart."""
    for i in range(len(pairs)):
        place = np.uint64(pairs[i, 1] - first)
        # In a sub-Hopf algebra, either factor may lie outside it.
        if place < np.uint64(dim) and pairs[i, 0] < len(ranks) and ranks[pairs[i, 0]] >= first_rank:
            at = row + (ranks[pairs[i, 0]] - first_rank) * count
            add_field(column, at, np.uint64(values[place]))


@helper
def _add_terms(
    basis: MilnorBasis, quotient: QuotientBasis, f: FreeMap, pairs: Indices, moved: int, t: int,
    target_degree: int, generator: int, cursors: Ints, row_starts: Ints, column: Words,
) -> None:  # fmt: skip
    """Add to the column Sq(T)·h, for the generator h with this degree and number.

    The entry in row Sq(V)·g is the sum, over the terms ξ^V ⊗ ξ^S, of Sq(S)·h's coefficient in f(g).
    These are the terms of T's tail, with `moved` of T's factors ξ_1 on the right.
    """
    end = 0
    while pairs[end, 1]:
        n, group = pairs[end, 0] + moved, pairs[end + 1 : end + 1 + pairs[end, 1]]
        degree, end = target_degree + n, end + 1 + len(group)
        if cursors[degree] < 0:
            continue
        count, dim, first_rank = f.counts[degree], basis.dims[n], quotient.first_ranks[t - degree]
        for plane in range((count + PLANE - 1) // PLANE):
            values = f.planes[cursors[degree] + plane * f.lengths[degree] + generator * dim :]
            row = row_starts[degree] + plane * PLANE
            _add_group(
                group, quotient.ranks, first_rank, values, basis.firsts[n], dim, column, row, count
            )


@kernel
def _columns(
    basis: MilnorBasis, kept: Coproducts, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int,
    wanted: Flags,
) -> tuple[Words, Ints]:  # fmt: skip
    """Return the matrix by columns, with the row that each of their bits belongs to."""
    row_starts = np.zeros(t + 1, np.int64)
    row_of_bit = np.empty(dimension(quotient.dims, f.counts, t, t), np.int64)
    number_rows(quotient, f.counts, t, row_starts, row_of_bit)
    width = (len(row_of_bit) >> 6) + 2
    columns = np.zeros((len(wanted), width), np.uint64)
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
        for at in range(count * dim):
            if not wanted[first + at]:
                continue
            tail = quotient.tails[quotient.starts[n] + at % dim]
            start = atomic.read(kept.starts, tail)
            pairs = kept.pairs[start:] if start >= 0 else coproduct(basis, kept, tail)
            # Δξ_1^r has a term for each subset of r's bits.
            moved = r = n - basis.weights[tail]
            for _ in range(1 << count_ones(r)):
                _add_terms(
                    basis, quotient, f, pairs, moved, t, target_degree, at // dim, cursors,
                    row_starts, columns[first + at],
                )  # fmt: skip
                moved = moved - 1 & r
        first += count * dim
    return columns, row_of_bit
