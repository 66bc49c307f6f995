"""This module resolves a run of degrees of one filtration s ≥ 2 in one call, for the trivial B.

With that B the cycles that are no boundaries are the new differentials as they stand. Such matrices
are mostly so small that calling a kernel for each takes several times as long as eliminating it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.free import FreeMap, dimension
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Flags, Ints, Words
from extforge.jit import helper, routine
from extforge.linalg.binary.bits import ONE, add_bit, bit

_NOTE_WORDS = 16


class Stretch(NamedTuple):
    """A stretch is F_s → F_(s−1) → F_(s−2), modulo one B, with notes of where its cycles end.

    Row t of a filtration's notes has a bit for each row of its matrix in degree t, which is set if
    a cycle ends there. The last word is the `mark` of the B that it holds for, or else zero.
    """

    basis: MilnorBasis
    tables: Any
    """Those of `backend.QuotientMatrices`."""
    quotient: QuotientBasis
    mark: int
    d: FreeMap
    lower_d: FreeMap
    lowest_counts: Ints
    notes: Words
    lower_notes: Words
    lowest_notes: Words


class Found(NamedTuple):
    """This is what was found in a run, with the packed differentials of all its degrees in turn."""

    lengths: Ints
    """Of the differentials, in each degree that was done."""
    words: Words
    used: int
    """Where the free room in the planes now begins."""


def blank_notes(degrees: int) -> Words:
    """Return notes in which nothing is known."""
    return np.zeros((degrees, _NOTE_WORDS), np.uint64)


@helper
def _write_note(note: Words, mark: int, pivots: Ints) -> None:
    if len(pivots) <= 64 * (_NOTE_WORDS - 1) and not note[-1]:
        for row in range(len(pivots)):
            if pivots[row] < 0:
                add_bit(note, row, ONE)
        note[-1] = mark


@routine
def _possible_ends(note: Words, mark: int, count: int) -> Flags:
    """Flag the rows at which cycles end, or all of them if that is not known."""
    ends = np.ones(count, np.bool_)
    for row in range(count if note[-1] == mark else 0):
        ends[row] = bit(note, row)
    return ends


@routine
def lower_columns(stretch: Stretch, t: int) -> Flags:
    """Flag the columns that the matrix out of F_(s−1) needs in a degree."""
    count = dimension(stretch.quotient.dims, stretch.lowest_counts, t, t)
    return _possible_ends(stretch.lowest_notes[t], stretch.mark, count)


def homology_with(pivots_of: Callable[..., Ints]) -> Callable[[Stretch, int], Ints]:
    """Return a routine that lists the rows at which the vectors of `Echelon.homology` end.

    `pivots_of(stretch, f, target, t, wanted columns)` must give `Echelon.pivots`.
    """

    @routine
    def homology_ends(stretch: Stretch, t: int) -> Ints:
        below, note = stretch.lower_d, stretch.lower_notes[t]
        ends = _possible_ends(
            note, stretch.mark, dimension(stretch.quotient.dims, below.counts, t, t)
        )
        if note[-1] != stretch.mark:
            outgoing = pivots_of(
                stretch, below, stretch.lowest_counts, t, lower_columns(stretch, t)
            )
            for row in range(len(ends)):
                ends[row] = outgoing[row] < 0
        incoming = pivots_of(stretch, stretch.d, below.counts, t, ends)
        _write_note(stretch.notes[t], stretch.mark, incoming)
        for pivot in incoming:
            if pivot >= 0:
                ends[pivot] = False
        return np.nonzero(ends)[0]

    return homology_ends


@routine
def _appended(words: Words, used: int, vectors: Words) -> Words:
    """Write vectors after the words that are used, in a longer array if need be."""
    if used + vectors.size > len(words):
        old, words = words, np.empty(2 * (used + vectors.size), np.uint64)
        for at in range(used):
            words[at] = old[at]
    for i in range(len(vectors)):
        for at in range(vectors.shape[1]):
            words[used + i * vectors.shape[1] + at] = vectors[i, at]
    return words


def sweep_with(
    plane: int, homology_ends: Callable[[Stretch, int], Ints],
    packed_cycles: Callable[[Stretch, int, Ints], Words], to_planes: Callable[..., None],
) -> Callable[..., Found]:  # fmt: skip
    """Return the sweep for a prime's kernels. `packed_cycles` gives those that end at some rows."""

    @routine
    def sweep(stretch: Stretch, first: int, searched: Flags, used: int) -> Found:
        """Add to d the generators from degree `first` on, while there is room in its planes.

        Degrees that are not `searched` have none. The planes are zero from `used` on.
        """
        d, target, lengths = stretch.d, stretch.lower_d.counts, np.empty(len(searched), np.int64)
        words, written = np.empty(0, np.uint64), 0
        for done in range(len(searched)):
            t = first + done
            length = lengths[done] = dimension(stretch.basis.dims, target, t, t)
            if not searched[done]:
                continue
            ends = homology_ends(stretch, t)
            if len(ends) == 0:
                continue
            planes = (len(ends) + plane - 1) // plane
            if used + planes * length > len(d.planes):
                return Found(lengths[:done], words[:written], used)
            vectors = packed_cycles(stretch, t, ends)
            room = d.planes[used : used + planes * length].reshape(planes, length)
            to_planes(stretch.basis, target, t, vectors, room)
            d.counts[t], d.starts[t], d.lengths[t], used = len(ends), used, length, used + room.size
            words, written = _appended(words, written, vectors), written + vectors.size
        return Found(lengths, words[:written], used)

    return sweep
