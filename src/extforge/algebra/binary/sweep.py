"""This module is `algebra.sweep` at p = 2."""

import numpy as np

from extforge.algebra.binary.matrix import matrix_columns
from extforge.algebra.binary.planes import PLANE, to_planes
from extforge.algebra.free import FreeMap, dimension
from extforge.algebra.sweep import Found, Stretch, homology_with, lower_columns, sweep_with
from extforge.arrays import Flags, Ints, Words
from extforge.jit import kernel, routine
from extforge.linalg.binary.bits import ONE, add_bit
from extforge.linalg.binary.sparse import reduce_columns
from extforge.linalg.simd import count_ones


@routine
def _reduced(
    stretch: Stretch, f: FreeMap, target: Ints, t: int, wanted: Flags
) -> tuple[Words, Ints]:
    """Return the wanted columns after elimination, and the one that each row is the pivot of."""
    quotient = stretch.quotient
    height = dimension(quotient.dims, f.counts, t, t)
    columns = matrix_columns(stretch.basis, stretch.tables, quotient, f, target, t, wanted, height)
    return columns, reduce_columns(columns, height)[0]


@routine
def _pivots(stretch: Stretch, f: FreeMap, target: Ints, t: int, wanted: Flags) -> Ints:
    pivots, numbers = _reduced(stretch, f, target, t, wanted)[1], np.nonzero(wanted)[0]
    for row in range(len(pivots)):
        if pivots[row] >= 0:
            pivots[row] = numbers[pivots[row]]
    return pivots


@routine
def _packed_cycles(stretch: Stretch, t: int, ends: Ints) -> Words:
    """A cycle is orthogonal to each reduced column, which decides its entry at that one's pivot."""
    wanted = lower_columns(stretch, t)
    columns, owners = _reduced(stretch, stretch.lower_d, stretch.lowest_counts, t, wanted)
    cycles = np.zeros((len(ends), (len(owners) + 63) // 64), np.uint64)
    for i in range(len(ends)):
        cycle = cycles[i]
        add_bit(cycle, ends[i], ONE)
        for row in range(ends[i] - 1, -1, -1):
            if owners[row] >= 0:
                common = np.uint64(0)
                for word in range(row >> 6, len(cycle)):
                    common ^= cycle[word] & columns[owners[row], word]
                add_bit(cycle, row, np.uint64(count_ones(common) & 1))
    return cycles


homology_ends = homology_with(_pivots)
_sweep = sweep_with(PLANE, homology_ends, _packed_cycles, to_planes)


@kernel
def sweep(stretch: Stretch, first: int, searched: Flags, used: int) -> Found:
    """Do what `sweep_with` describes."""
    return _sweep(stretch, first, searched, used)
