"""This module is `algebra.sweep` at an odd prime."""

from typing import NamedTuple

import numpy as np

from extforge.algebra.free import FreeMap
from extforge.algebra.odd.matrix import augmented_matrix
from extforge.algebra.odd.planes import PLANE, pack_into, packed_length, to_planes
from extforge.algebra.sweep import Found, Stretch, homology_with, lower_columns, sweep_with
from extforge.arrays import Bytes, Flags, Ints, Words
from extforge.jit import kernel, routine
from extforge.linalg.odd.elimination import eliminate, row_pivots
from extforge.linalg.odd.residues import padded
from extforge.linalg.simd import as_int


class Reduced(NamedTuple):
    """This is a matrix after `eliminate`, with the columns that it was cut down to."""

    rows: Bytes
    pivots: Ints
    split: int
    columns: Flags


@routine
def _pivots(stretch: Stretch, f: FreeMap, target: Ints, t: int, wanted: Flags) -> Ints:
    rows = augmented_matrix(stretch.basis, stretch.tables, stretch.quotient, f, target, t, wanted)
    return row_pivots(rows, len(wanted), stretch.tables.inverses)


@routine
def lower_matrix(stretch: Stretch, t: int) -> Reduced:
    """Eliminate the matrix out of F_(s−1) in a degree."""
    f, target, wanted = stretch.lower_d, stretch.lowest_counts, lower_columns(stretch, t)
    rows = augmented_matrix(stretch.basis, stretch.tables, stretch.quotient, f, target, t, wanted)
    split = padded(len(wanted))
    return Reduced(
        rows, eliminate(rows, split, as_int(0), stretch.tables.inverses)[0], split, wanted
    )


@routine
def _packed_cycles(stretch: Stretch, t: int, ends: Ints) -> Words:
    prime, (rows, _, split, _) = stretch.basis.prime, lower_matrix(stretch, t)
    cycles = np.zeros((len(ends), packed_length(prime, len(rows))), np.uint64)
    for i in range(len(ends)):
        pack_into(prime, rows[ends[i], split : split + len(rows)], cycles[i])
    return cycles


homology_ends = homology_with(_pivots)
_sweep = sweep_with(PLANE, homology_ends, _packed_cycles, to_planes)


@kernel
def sweep(stretch: Stretch, first: int, searched: Flags, used: int) -> Found:
    """Do what `sweep_with` describes."""
    return _sweep(stretch, first, searched, used)
