"""The quasi-inverses that sseq needs beside a resolution, as it never computes a missing one.

It writes that of (s, t) while it resolves (s + 1, t). So it has them a stem further than the
differentials, where they lack the new generators and say so with the command Fix.
"""

from collections.abc import Iterator
from typing import NamedTuple

from extforge.algebra.profiles import Profile, top_degree
from extforge.degrees import Bidegree
from extforge.linalg.echelon import QuasiInverse
from extforge.records.saved import SavedResolution
from extforge.resolution.full_inverse import full_lifts, signature_numbers
from extforge.resolution.partial import PartialResolution
from extforge.store.streams import Command, Fix, Pivot, Signature, commands_layout


class Inverse(NamedTuple):
    stem: int
    """From the module's bottom degree."""
    s: int
    attributes: dict[str, object]
    commands: Iterator[Command]


class Inverses:
    """`ends` has the number of stems that are exported in each filtration."""

    def __init__(self, saved: SavedResolution, ends: list[int]) -> None:
        self._saved, self._ends, self._bottom = saved, ends, saved.module.bottom
        self._resolution = PartialResolution(
            saved.module, ends[0], max(s + end for s, end in enumerate(ends))
        )
        for at, count in saved.counts.items():
            if at.s < len(ends) and at.n - self._bottom < ends[at.s]:
                self._resolution.add_count(at.s, at.t - self._bottom, count)

    def _stems(self, s: int) -> range:
        return range(self._ends[s] + (self._ends[s + 1 : s + 2] == [self._ends[s]]))

    def sizes(self) -> dict[tuple[int, int], int]:
        """By (stem, s), a measure of the work: the entries of the matrix of d."""
        dimension = self._resolution.decomposables
        return {
            (stem, s): dimension(s, stem + s) * dimension(s - 1, stem + s)
            for s in range(1, len(self._ends))
            for stem in self._stems(s)
        }

    def __iter__(self) -> Iterator[Inverse]:
        """Each must be used up before the next is taken."""
        resolution, saved = self._resolution, self._saved
        for s in range(1, len(self._ends)):
            for stem in range(self._ends[s]):
                generators = saved.generators(Bidegree(n=self._bottom + stem, s=s))
                resolution.add_generators(s, stem + s, generators)
            held: dict[tuple[int, Profile], QuasiInverse] = {}
            for stem in self._stems(s):
                t = stem + s
                profile = resolution.rules.largest_bounded(s, t).profile
                for u, other in list(held):
                    if other != profile or u < t - top_degree(profile):
                        del held[u, other]
                numbers = signature_numbers(
                    resolution.algebra.basis, resolution.counts(s), t, profile
                )
                sizes = resolution.decomposables(s - 1, t), int((numbers == 0).sum())
                attributes = commands_layout(*sizes, profile.key).attributes
                yield Inverse(stem, s, attributes, self._commands(s, t, profile, held))
            resolution.forget_differentials(s)

    def _commands(
        self, s: int, t: int, profile: Profile, held: dict[tuple[int, Profile], QuasiInverse]
    ) -> Iterator[Command]:
        resolution = self._resolution

        def of_quotient(u: int) -> QuasiInverse:
            if (u, profile) not in held:
                held[u, profile] = resolution.quasi_inverse(
                    s, u, profile, resolution.reduce(s, u, profile)
                )
            return held[u, profile]

        signature = (0,) * len(profile.key)
        # It belongs after the pivots of signature zero.
        owed: list[Command] = [Fix()] * (t - s == self._ends[s])
        for lift in full_lifts(resolution, s, t, profile, of_quotient):
            if lift.signature != signature:
                yield from [*owed, Signature(signature := lift.signature)]
                owed = []
            yield Pivot(lift.column, lift.source.tobytes(), lift.image.tobytes())
        yield from owed
