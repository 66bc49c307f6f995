"""This module finds the generators in a run of degrees whose B is trivial, in one kernel."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from extforge.algebra.sweep import Stretch, blank_notes
from extforge.arrays import Words
from extforge.resolution.partial import PartialResolution

LAST_STEM_AT_TWO = 119
"""Over the whole algebra at p = 2, later stems have rules that only `Correction` follows."""


class Run(NamedTuple):
    """A run is the generators of some consecutive degrees."""

    counts: list[int]
    lengths: list[int]
    words: Words
    """The packed differentials, one after another."""


class PlainRuns:
    """This adds runs to a resolution, and notes for each filtration where its cycles end.

    The notes spare the next two filtrations an elimination and some columns, if they are done here.
    """

    def __init__(self, resolution: PartialResolution) -> None:
        self._resolution = resolution
        blank = partial(blank_notes, len(resolution.counts(0)))
        self._notes: dict[int, Words] = defaultdict(blank)
        self._no_notes = blank()

    def _notes_of(self, s: int) -> Words:
        return self._notes.get(s, self._no_notes)

    def find(self, s: int, first: int, searched: list[bool], longest: int) -> Run:
        """Add the generators of F_s, for s ≥ 2, in at least one of the degrees from `first` on.

        Those that are not `searched` have none. The others need the generators of F_(s−1) and the
        counts of F_(s−2) in lower degrees. No differential is longer than `longest`.
        """
        resolution, algebra = self._resolution, self._resolution.algebra
        module, lower = resolution.free_module(s), resolution.free_module(s - 1)
        d, used = module.draft(longest * -(-longest // algebra.backend.plane))
        own = Stretch(d, lower.counts, self._notes[s])
        below = Stretch(lower.d, resolution.counts(s - 2), self._notes_of(s - 1))
        lengths, words, used = algebra.backend.sweep(
            algebra.basis, algebra.matrices.tables, algebra.subalgebra(resolution.trivial).quotient,
            own, below, self._notes_of(s - 2), first, np.array(searched), used,
        )  # fmt: skip
        module.adopt(d, used)
        return Run(d.counts[first : first + len(lengths)].tolist(), lengths.tolist(), words)

    def forget(self, s: int) -> None:
        """Drop the notes of a filtration."""
        self._notes.pop(s, None)
