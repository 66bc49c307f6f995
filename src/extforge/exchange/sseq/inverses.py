"""This module computes the quasi-inverses that sseq needs, as it never computes a missing one.

It writes that of (s, t) while it resolves (s + 1, t). So it has them a stem further than the
differentials, where they lack the new generators and say so with the command Fix.
"""

from collections.abc import Iterator
from typing import NamedTuple

from extforge.compute.context import RankContext
from extforge.compute.full_inverses import full_inverse
from extforge.compute.inverse_cache import Streams
from extforge.degrees import Bidegree
from extforge.records.saved import SavedResolution
from extforge.schedule.placement import Coverage
from extforge.store.streams import Command, commands_layout


class Inverse(NamedTuple):
    """An inverse is one `nassau_qi` stream, at a bidegree whose stem counts from the bottom."""

    at: Bidegree
    attributes: dict[str, object]
    commands: Iterator[Command]


class Inverses:
    """These are the quasi-inverses of an export that has `ends[s]` stems in filtration s."""

    def __init__(self, saved: SavedResolution, ends: list[int]) -> None:
        self._ends = ends
        self._context = RankContext(saved, Coverage.of(saved.module, ends, saved.counts), None)
        self._context.streams = Streams()

    def _bidegrees(self, s: int) -> list[Bidegree]:
        stems = self._ends[s] + (self._ends[s + 1 : s + 2] == [self._ends[s]])
        return [Bidegree(n=n, s=s) for n in range(stems)]

    def sizes(self) -> dict[Bidegree, int]:
        """Return a measure of each one's work: the number of entries in the matrix of d."""
        dimension = self._context.resolution.decomposables
        return {
            at: dimension(s, at.t) * dimension(s - 1, at.t)
            for s in range(1, len(self._ends))
            for at in self._bidegrees(s)
        }

    def __iter__(self) -> Iterator[Inverse]:
        """Yield the inverses. The commands of each must be used up before the next is taken."""
        context = self._context
        for s in range(1, len(self._ends)):
            context.load(s)
            for at in self._bidegrees(s):
                profile = context.resolution.rules.largest_bounded(s, at.t).profile
                sizes, commands = full_inverse(context, s, at.t, profile, at.n == self._ends[s])
                yield Inverse(at, commands_layout(*sizes.values()).attributes, commands)
                context.release(s, at.t)
            context.forget(s)
