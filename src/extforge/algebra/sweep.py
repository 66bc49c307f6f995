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
    """A stretch is a map d between free modules, with notes of where its cycles end."""

    d: FreeMap
    target: Ints
    notes: Words
    """Row t has a bit for each row of the matrix in degree t, set if a cycle ends there. Its last
    word is nonzero if that is known."""


class Found(NamedTuple):
    """This is what a sweep found, with the packed differentials of all its degrees in turn."""

    lengths: Ints
    """Of the differentials, in each degree that was done."""
    words: Words
    used: int
    """Where the free room in the planes now begins."""


def blank_notes(degrees: int) -> Words:
    """Return notes in which nothing is known."""
    return np.zeros((degrees, _NOTE_WORDS), np.uint64)


@helper
def _write_note(note: Words, pivots: Ints) -> None:
    if len(pivots) <= 64 * (_NOTE_WORDS - 1) and not note[-1]:
        for row in range(len(pivots)):
            if pivots[row] < 0:
                add_bit(note, row, ONE)
        note[-1] = 1


@routine
def _possible_ends(note: Words, count: int) -> Flags:
    """Flag the rows at which cycles end, or all of them if that is not known."""
    ends = np.ones(count, np.bool_)
    for row in range(count if note[-1] else 0):
        ends[row] = bit(note, row)
    return ends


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
    plane: int, pivots_of: Callable[..., Ints], cycles_of: Callable[..., Words],
    to_planes: Callable[..., None],
) -> Callable[..., Found]:  # fmt: skip
    """Return the sweep for a prime's kernels.

    Both `pivots_of` and `cycles_of` take (basis, tables, quotient, f, target, t, wanted columns).
    The first gives `Echelon.pivots`. The second also takes ends, and packs `Echelon.cycles`.
    """

    @routine
    def sweep(
        basis: MilnorBasis, tables: Any, quotient: QuotientBasis, own: Stretch, below: Stretch,
        lowest_notes: Words, first: int, searched: Flags, used: int,
    ) -> Found:  # fmt: skip
        """Add to `own` its generators from degree `first` on, while there is room in its planes.

        Degrees that are not `searched` have none. The planes are zero from `used` on.
        """
        d, lengths = own.d, np.empty(len(searched), np.int64)
        words, written = np.empty(0, np.uint64), 0
        for done in range(len(searched)):
            t = first + done
            length = lengths[done] = dimension(basis.dims, own.target, t, t)
            if not searched[done]:
                continue
            columns = _possible_ends(lowest_notes[t], dimension(basis.dims, below.target, t, t))
            if below.notes[t, -1]:
                ends = _possible_ends(below.notes[t], length)
            else:
                outgoing = pivots_of(basis, tables, quotient, below.d, below.target, t, columns)
                ends = np.empty(length, np.bool_)
                for row in range(length):
                    ends[row] = outgoing[row] < 0
            incoming = pivots_of(basis, tables, quotient, d, own.target, t, ends)
            _write_note(own.notes[t], incoming)
            count = 0
            for pivot in incoming:
                if pivot >= 0:
                    ends[pivot] = False
            for is_new in ends:
                count += is_new
            if count == 0:
                continue
            planes = (count + plane - 1) // plane
            if used + planes * length > len(d.planes):
                return Found(lengths[:done], words[:written], used)
            vectors = cycles_of(basis, tables, quotient, below.d, below.target, t, columns, ends)
            room = d.planes[used : used + planes * length].reshape(planes, length)
            to_planes(basis, own.target, t, vectors, room)
            d.counts[t], d.starts[t], d.lengths[t], used = count, used, length, used + room.size
            words, written = _appended(words, written, vectors), written + vectors.size
        return Found(lengths, words[:written], used)

    return sweep
