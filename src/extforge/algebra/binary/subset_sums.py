"""This module sums rows of coefficients at p = 2, eight at a time, by the four Russians' method."""

from typing import NamedTuple

import numpy as np

from extforge.algebra.binary.planes import PLANE
from extforge.algebra.free import Coefficients
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.simd import VECTOR_WORDS, load, store


class SubsetSums(NamedTuple):
    """These are the sums of all subsets of the coefficient rows, for each plane of generators."""

    plane_starts: Ints
    planes: Ints
    """From plane_starts[degree] on, the planes whose rows are not all zero."""
    starts: Ints
    words: Words
    """From starts[degree] on, a table for each of those."""


@kernel
def _planes_met(counts: Ints, x: Coefficients) -> tuple[Ints, Ints]:
    """List by degree the planes of generators on which x is not zero. A wide module's are few."""
    starts = np.zeros(x.t + 2, np.int64)
    planes, found = np.empty(counts[: x.t + 1].sum() // PLANE + x.t + 1, np.int64), 0
    for degree in range(x.t + 1):
        first, end = x.starts[degree], x.starts[degree + 1]
        size = PLANE * (end - first) // max(1, counts[degree])
        for plane in range((counts[degree] + PLANE - 1) // PLANE):
            for at in range(first + plane * size, min(end, first + (plane + 1) * size)):
                if x.words[at]:
                    planes[found], found = plane, found + 1
                    break
        starts[degree + 1] = found
    return starts, planes


@kernel
def subset_sums(counts: Ints, x: Coefficients) -> SubsetSums:
    """Return the sums of x's rows, on these generators."""
    met_starts, met = _planes_met(counts, x)
    starts = np.zeros(x.t + 2, np.int64)
    for degree in range(x.t + 1):
        stride = (x.starts[degree + 1] - x.starts[degree]) // max(1, counts[degree])
        entries = met_starts[degree + 1] - met_starts[degree] << min(PLANE, counts[degree])
        starts[degree + 1] = starts[degree] + (entries * stride + VECTOR_WORDS - 1 & -VECTOR_WORDS)
    sums = np.zeros(starts[-1], np.uint64)
    for degree in range(x.t + 1):
        stride = (x.starts[degree + 1] - x.starts[degree]) // max(1, counts[degree])
        for i, plane in enumerate(met[met_starts[degree] : met_starts[degree + 1]]):
            table = starts[degree] + (i << PLANE) * stride
            for generator in range(min(PLANE, counts[degree] - plane * PLANE)):
                row = x.starts[degree] + (plane * PLANE + generator) * stride
                half = stride << generator
                for entry in range(table, table + half, max(1, stride)):
                    for word in range(stride):
                        sums[entry + half + word] = sums[entry + word] ^ x.words[row + word]
    return SubsetSums(met_starts, met, starts, sums)


@helper
def _look_up(plane: Bytes, table: Words, stride: int, rows: Words, add: bool) -> None:
    """Set row i to the entry plane[i] of the table, or add that entry to it."""
    count = len(rows) // stride
    if stride < VECTOR_WORDS:
        for word in range(stride):
            for i in range(count):
                entry = table[np.uint64(plane[np.uint64(i)] * stride + word)]
                place = np.uint64(i * stride + word)
                rows[place] = rows[place] ^ entry if add else entry
        return
    for i in range(count):
        to, at = i * stride, plane[np.uint64(i)] * stride
        end = at + stride
        while at < end:
            store(rows, to, load(table, at) ^ load(rows, to) if add else load(table, at))
            to, at = to + VECTOR_WORDS, at + VECTOR_WORDS


@helper
def sum_rows(
    sums: SubsetSums, degree: int, choices: Bytes, plane_step: int, rows: Words, stride: int
) -> None:
    """Set each row to a sum of the coefficient rows of one degree, which must not all be zero.

    Row i's choice among those of a plane is the byte plane·plane_step + i.
    """
    planes = sums.planes[sums.plane_starts[degree] : sums.plane_starts[degree + 1]]
    for i, plane in enumerate(planes):
        table = sums.words[sums.starts[degree] + (i << PLANE) * stride :]
        _look_up(choices[plane * plane_step :], table, stride, rows, i > 0)
