"""This module reduces a large matrix that is not cleared, by first finding its dependent columns.

A column that reduces to zero takes thousands of additions. But it lies in the span of those before
it just if every functional that vanishes on that span vanishes on it. Its *sketch* is its values
under some random such functionals. Columns with independent sketches are independent, and the
converse fails with a chance of 2^−64 at most. A cycle that came of that would not be one, and its
correction would notice.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from extforge.arrays import Ints, Words
from extforge.jit import kernel
from extforge.linalg.binary.bits import ONE, add_row, padded_words, transpose_into
from extforge.linalg.binary.columns import ColumnReduction, reduce_cleared
from extforge.linalg.binary.sparse import SparseEchelon, SparseQuasiInverse, reduce_columns
from extforge.linalg.binary.substitution import substitute
from extforge.linalg.simd import trailing_zeros

SKETCHED_AT_A_TIME = 2048
_FUNCTIONALS = 512
_SPARE = 64
"""Sketches are trusted until their rank is this close to the number of functionals."""


@kernel
def _evaluate(columns: Words, functionals: Words) -> Words:
    """Return the values on each column of some functionals, which are the bits of each row."""
    values = np.zeros((len(columns), functionals.shape[1]), np.uint64)
    for i in range(len(columns)):
        for word in range(columns.shape[1]):
            entries = columns[i, word]
            while entries:
                add_row(values[i], functionals[64 * word + trailing_zeros(entries)])
                entries &= entries - ONE
    return values


def _independent(sketches: Words) -> Ints:
    """Return, in order, the places of the sketches that do not depend on later ones."""
    owners, _ = reduce_columns(sketches, 64 * sketches.shape[1])
    return np.sort(owners[owners >= 0])


@dataclass(eq=False)
class SketchedEchelon(SparseEchelon):
    """This lacks the dependent columns, some of which further rows can make independent."""

    make: Callable[[Ints], Words]
    skipped: Ints

    def quasi_inverse(self, more_rows: Words) -> SparseQuasiInverse:
        inverse = super().quasi_inverse(more_rows[:0])
        if not len(more_rows):
            return inverse
        entries = np.zeros((self.target_dim, padded_words(len(more_rows))), np.uint64)
        transpose_into(more_rows, np.arange(self.target_dim), entries)
        # Less the rows of M that match it in the pivot columns, each is left only in the others.
        lifts = np.zeros((inverse.source_dim + 1, entries.shape[1]), np.uint64)
        lifts[inverse.places] = entries
        substitute(inverse.steps, lifts)
        left = entries[self.skipped]
        for first in range(0, len(left), SKETCHED_AT_A_TIME):
            some = slice(first, first + SKETCHED_AT_A_TIME)
            left[some] ^= _evaluate(self.make(self.skipped[some]), lifts)
        numbers = np.union1d(self.numbers, self.skipped[_independent(left)])
        reduced = reduce_cleared(self.make, numbers, len(self.pivots), self.target_dim)
        return reduced.quasi_inverse(more_rows)


def reduce_by_sketches(
    make: Callable[[Ints], Words], numbers: Ints, height: int, width: int
) -> SketchedEchelon:
    """Reduce the columns with these increasing numbers, of which `make` gives any."""
    reduction, chance = ColumnReduction(len(numbers), height, width), np.random.default_rng(0)
    shape = height, _FUNCTIONALS // 64
    for end in range(len(numbers), 0, -SKETCHED_AT_A_TIME):
        some = numbers[max(0, end - SKETCHED_AT_A_TIME) : end]
        columns = make(some)
        while len(some):
            functionals = chance.integers(1 << 64, size=shape, dtype=np.uint64)
            reduction.annihilate(functionals)
            new = _independent(_evaluate(columns, functionals))[_SPARE - _FUNCTIONALS :]
            reduction.add(columns[new], some[new])
            rest = new[0] if len(new) == _FUNCTIONALS - _SPARE else 0
            some, columns = some[:rest], columns[:rest]
    found = reduction.echelon()
    return SketchedEchelon(
        found.pivots, width, found.rank, found.numbers, found.additions, found.solution, make,
        np.setdiff1d(numbers, found.numbers),
    )  # fmt: skip
