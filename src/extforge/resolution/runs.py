"""This module finds the generators of several light degrees of a filtration s ≥ 2 in one kernel."""

from collections import Counter, defaultdict
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from extforge.algebra.free import FreeMap
from extforge.algebra.profiles import Profile, top_degree
from extforge.algebra.sweep import Stretch, blank_notes
from extforge.arrays import Words
from extforge.linalg.packing import packed_words
from extforge.resolution.generators import Generators
from extforge.resolution.partial import PartialResolution

if TYPE_CHECKING:
    from extforge.algebra.odd.block import KeptInverses

_MOST_INVERSES = 64


class Run(NamedTuple):
    """A run is the generators of some consecutive degrees."""

    counts: list[int]
    lengths: list[int]
    words: Words
    """The packed differentials, one after another."""


class Runs:
    """This adds runs of degrees to a resolution, and notes where each filtration's cycles end.

    The notes spare the next two filtrations an elimination and some columns, if they are done here.
    """

    def __init__(self, resolution: PartialResolution) -> None:
        self._resolution, self._degrees = resolution, len(resolution.counts(0))
        self._notes: dict[int, Words] = defaultdict(partial(blank_notes, self._degrees))
        self._no_notes = blank_notes(self._degrees)
        self._marks: dict[Profile, int] = {}
        self._inverses: dict[int, tuple[Profile, KeptInverses]] = {}

    def _stretch(self, s: int, profile: Profile, d: FreeMap) -> Stretch:
        resolution, algebra, notes = self._resolution, self._resolution.algebra, self._notes
        return Stretch(
            algebra.basis, algebra.matrices.tables, algebra.subalgebra(profile).quotient,
            self._marks.setdefault(profile, len(self._marks) + 1),
            d, resolution.free_module(s - 1).d, resolution.counts(s - 2),
            notes[s], notes.get(s - 1, self._no_notes), notes.get(s - 2, self._no_notes),
        )  # fmt: skip

    def trivial(self, s: int, first: int, searched: list[bool], longest: int) -> Run:
        """Add the generators of F_s, with the trivial B, in one or more degrees from `first` on.

        Those that are not `searched` have none. The others need the generators of F_(s−1) and the
        counts of F_(s−2) in lower degrees. No differential is longer than `longest`.
        """
        resolution, kernels = self._resolution, self._resolution.algebra.backend
        module = resolution.free_module(s)
        d, used = module.draft(longest * -(-longest // kernels.plane))
        stretch = self._stretch(s, resolution.trivial, d)
        lengths, words, used = kernels.sweep(stretch, first, np.array(searched), used)
        module.adopt(d, used)
        return Run(d.counts[first : first + len(lengths)].tolist(), lengths.tolist(), words)

    def odd_block(self, s: int, profile: Profile, degrees: list[int]) -> dict[int, Generators]:
        """Return the generators of F_s in those degrees of a block that have any, for an odd p."""
        from extforge.algebra.odd.block import SubalgebraTables, resolve_block

        resolution, algebra = self._resolution, self._resolution.algebra
        b, lowest = algebra.subalgebra(profile), int((resolution.counts(s - 1) > 0).argmax())
        tables = SubalgebraTables(
            b.letters, b.outer_letters.counts, len(b.inner), b.signatures,
            b.expansions(degrees[-1] - lowest), algebra.tables,
        )  # fmt: skip
        stretch = self._stretch(s, profile, resolution.free_module(s).d)
        lengths = {t: resolution.decomposables(s - 1, t) for t in degrees}
        kept, longest = self._kept_inverses(s - 1, profile, degrees), max(lengths.values())
        found, vectors = resolve_block(stretch, tables, kept, np.array(degrees), longest)
        new, vectors = {}, vectors[::-1]
        for t, count in Counter(found[::-1].tolist()).items():
            own = vectors[:count, : packed_words(algebra.prime, lengths[t])]
            new[t], vectors = Generators(lengths[t], own.copy()), vectors[count:]
        return new

    def _kept_inverses(self, s: int, profile: Profile, degrees: list[int]) -> "KeptInverses":
        """Return the quasi-inverses of d on F_s, with room for those that a block can need."""
        from extforge.algebra.odd.block import room_for_inverses

        rows = max(self._resolution.quotient_dimension(s, t, profile) for t in degrees) + 32
        size = min(top_degree(profile) + len(degrees), _MOST_INVERSES) * rows * rows
        kept_for, kept = self._inverses.get(s, (None, None))
        if kept is None or kept_for != profile or len(kept.room) < size // 2:
            self._inverses[s] = profile, (kept := room_for_inverses(self._degrees, 2 * size))
        return kept

    def forget(self, s: int) -> None:
        """Drop what is kept of a filtration. That costs only time."""
        self._notes.pop(s, None)
        self._inverses.pop(s, None)

    def evict(self) -> None:
        """Drop all quasi-inverses."""
        self._inverses.clear()
