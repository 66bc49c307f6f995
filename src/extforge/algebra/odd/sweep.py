"""This module is `algebra.sweep` at an odd prime."""

import numpy as np

from extforge.algebra.free import FreeMap
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.odd.matrix import Tables, augmented_matrix
from extforge.algebra.odd.planes import PLANE, pack_into, packed_length, to_planes
from extforge.algebra.quotient import QuotientBasis
from extforge.algebra.sweep import Found, Stretch, sweep_with
from extforge.arrays import Flags, Ints, Words
from extforge.jit import kernel, routine
from extforge.linalg.odd.elimination import eliminate
from extforge.linalg.odd.residues import padded


@routine
def _pivots(
    basis: MilnorBasis, tables: Tables, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int,
    wanted: Flags,
) -> Ints:  # fmt: skip
    matrix = augmented_matrix(basis, tables, quotient, f, target, t, wanted)
    return eliminate(matrix, padded(len(wanted)), 0, tables.inverses)[0]


@routine
def _cycles(
    basis: MilnorBasis, tables: Tables, quotient: QuotientBasis, f: FreeMap, target: Ints, t: int,
    wanted: Flags, ends: Flags,
) -> Words:  # fmt: skip
    matrix = augmented_matrix(basis, tables, quotient, f, target, t, wanted)
    split, rows = padded(len(wanted)), np.nonzero(ends)[0]
    eliminate(matrix, split, 0, tables.inverses)
    cycles = np.zeros((len(rows), packed_length(basis.prime, len(ends))), np.uint64)
    for i in range(len(rows)):
        pack_into(basis.prime, matrix[rows[i], split : split + len(ends)], cycles[i])
    return cycles


_sweep = sweep_with(PLANE, _pivots, _cycles, to_planes)


@kernel
def sweep(
    basis: MilnorBasis, tables: Tables, quotient: QuotientBasis, own: Stretch, below: Stretch,
    lowest_notes: Words, first: int, searched: Flags, used: int,
) -> Found:  # fmt: skip
    """Do what `sweep_with` describes."""
    return _sweep(basis, tables, quotient, own, below, lowest_notes, first, searched, used)
