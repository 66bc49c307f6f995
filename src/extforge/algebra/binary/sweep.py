"""This module is `algebra.sweep` at p = 2."""

import numpy as np

from extforge.algebra.binary.coproducts import Coproducts
from extforge.algebra.binary.matrix import matrix_columns
from extforge.algebra.binary.planes import PLANE, to_planes
from extforge.algebra.free import FreeMap, dimension
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.quotient import QuotientBasis
from extforge.algebra.sweep import Found, Stretch, sweep_with
from extforge.arrays import Flags, Ints, Words
from extforge.jit import kernel, routine
from extforge.linalg.binary.bits import ONE, add_bit
from extforge.linalg.binary.sparse import reduce_columns
from extforge.linalg.simd import count_ones


@routine
def _pivots(
    basis: MilnorBasis, tables: Coproducts, quotient: QuotientBasis, f: FreeMap, target: Ints,
    t: int, wanted: Flags,
) -> Ints:  # fmt: skip
    height = dimension(quotient.dims, f.counts, t, t)
    columns = matrix_columns(basis, tables, quotient, f, target, t, wanted, height)
    pivots, numbers = reduce_columns(columns, height)[0], np.nonzero(wanted)[0]
    for row in range(height):
        if pivots[row] >= 0:
            pivots[row] = numbers[pivots[row]]
    return pivots


@routine
def _cycles(
    basis: MilnorBasis, tables: Coproducts, quotient: QuotientBasis, f: FreeMap, target: Ints,
    t: int, wanted: Flags, ends: Flags,
) -> Words:  # fmt: skip
    """A cycle is orthogonal to each reduced column, which decides its entry at that one's pivot."""
    columns = matrix_columns(basis, tables, quotient, f, target, t, wanted, len(ends))
    owners, rows = reduce_columns(columns, len(ends))[0], np.nonzero(ends)[0]
    cycles = np.zeros((len(rows), (len(ends) + 63) // 64), np.uint64)
    for i in range(len(rows)):
        cycle = cycles[i]
        add_bit(cycle, rows[i], ONE)
        for row in range(rows[i] - 1, -1, -1):
            if owners[row] >= 0:
                common = np.uint64(0)
                for word in range(row >> 6, len(cycle)):
                    common ^= cycle[word] & columns[owners[row], word]
                add_bit(cycle, row, np.uint64(count_ones(common) & 1))
    return cycles


_sweep = sweep_with(PLANE, _pivots, _cycles, to_planes)


@kernel
def sweep(
    basis: MilnorBasis, tables: Coproducts, quotient: QuotientBasis, own: Stretch, below: Stretch,
    lowest_notes: Words, first: int, searched: Flags, used: int,
) -> Found:  # fmt: skip
    """Do what `sweep_with` describes."""
    return _sweep(basis, tables, quotient, own, below, lowest_notes, first, searched, used)
