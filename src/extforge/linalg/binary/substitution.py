"""This module has sparse triangular systems over F_2, as lists of steps x[i] += Σ x[j].

Each x[i] is a row of whole vectors, so one pass solves a system for each of its bits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extforge.arrays import Indices, Words
from extforge.jit import helper, kernel
from extforge.linalg.simd import VECTOR_WORDS, as_int, load, store

Gaps = NDArray[np.uint16]
LONGEST_GAP = (1 << 16) - 1


class Steps(NamedTuple):
    """These are steps x[i] += Σ x[j], to be taken in order."""

    heads: Indices
    """A row for each step: its i, and where its gaps end."""
    gaps: Gaps
    """The differences between a step's j, which increase from 0."""

    @property
    def nbytes(self) -> int:
        """Return the memory that they hold."""
        return self.heads.nbytes + self.gaps.nbytes


@helper
def most_fillers(length: int) -> int:
    """Bound the gaps that one step has besides those of its terms, if x has this length."""
    return 2 * (length // LONGEST_GAP)


@helper
def append_gap(gaps: Gaps, used: int, gap: int) -> int:
    """Write a gap after the used ones, and return how many are used then."""
    # A long gap is bridged by terms that are listed twice, and so cancel.
    while gap > LONGEST_GAP:
        gaps[used], gaps[used + 1] = LONGEST_GAP, 0
        gap, used = gap - LONGEST_GAP, used + 2
    gaps[np.uint64(used)] = gap
    return used + 1


@helper
def first_gap(steps: Steps, step: int) -> int:
    """Return where the gaps of a step begin, which is where those of the one before end."""
    return as_int(steps.heads[step - 1, 1]) if step else 0


@kernel
def substitute(steps: Steps, x: Words) -> None:
    """Take the steps, in place."""
    width = x.shape[1]
    for step in range(len(steps.heads)):
        gaps = steps.gaps[first_gap(steps, step) : first_gap(steps, step + 1)]
        to = as_int(steps.heads[step, 0]) * width
        for word in range(0, width, VECTOR_WORDS):
            total, at = load(x, to + word), word
            for gap in gaps:
                at += as_int(gap) * width
                total = total ^ load(x, at)
            store(x, to + word, total)
