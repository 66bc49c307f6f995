"""This module turns cycles of the quotient into cycles of the resolution, a piece at a time."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extforge.algebra.free import Coefficients
from extforge.algebra.profiles import Profile
from extforge.algebra.steenrod import BatchSegment
from extforge.arrays import Ints, Rows, Words
from extforge.linalg.echelon import QuasiInverse
from extforge.resolution.generators import CorrectionState, Generators, blank_generators
from extforge.resolution.lifting import NoPreimage, Rounds
from extforge.resolution.partial import PartialResolution


class Slice(NamedTuple):
    """A slice is work for filtration s that needs only F_(s−1) and its d, so any rank can do it.

    It is d of a round's coefficients on the target's generators of these degrees, or, with no
    drop, the Milnor form of x on its own generators of these degrees.
    """

    s: int
    profile: Profile
    drop: int | None
    coefficients: Coefficients
    degrees: range


def run_slice(resolution: PartialResolution, work: Slice) -> BatchSegment:
    """Return the result of a slice, for `Correction.absorb`."""
    x, d = work.coefficients, resolution.differential(work.s - 1, work.coefficients.t)
    batch = resolution.algebra.subalgebra(work.profile).batch(tuple(x.sizes.tolist()))
    if work.drop is None:
        return batch.to_milnor(d.counts, x, work.degrees)
    return batch.image(work.drop, d, resolution.counts(work.s - 2).copy(), x, work.degrees)


def _cut(dims: Ints, counts: Ints, t: int, parts: int) -> list[range]:
    """Cut the generators' degrees into runs of about equal work, which is mostly on the lowest."""
    if parts == 1 or not counts.any():
        return [range(len(counts))]
    degrees = np.flatnonzero(counts)
    work = counts[degrees] * np.cumsum(dims)[t - degrees]
    owners = (np.cumsum(work) - work / 2) * parts // work.sum()
    bounds = [0, *degrees[1:][np.diff(owners) > 0].tolist(), len(counts)]
    return list(map(range, bounds, bounds[1:]))


def _as_words(array: Rows) -> Words:
    return array.reshape(-1).view(np.uint64)


class Correction:
    """A correction finds the generators of filtration s ≥ 1 in some degrees, from their cycles.

    The cycles are taken a batch at a time, from the highest degree down. A round adds to x the
    lifts of the cycles of one degree, and what cancels the layers of y that are copies of the
    quotient there. Call `advance`, and `absorb` the result of each slice that it gives, until it
    gives none. `quasi_inverse(u)` must give that of the quotient of d at (s − 1, u).
    """

    def __init__(
        self,
        resolution: PartialResolution,
        s: int,
        profile: Profile,
        cycles: dict[int, Rows],
        quasi_inverse: Callable[[int], QuasiInverse],
        batch_size: int,
    ) -> None:
        self._resolution, self._s, self._profile, self._cycles = resolution, s, profile, cycles
        self._quasi_inverse, self._batch_size = quasi_inverse, batch_size
        self._rounds: Rounds | None = None
        self._milnor: Rows | None = None
        self._members: list[tuple[int, int]] = []
        self._done = 0
        self._batch_members = self._members[:0]
        self.new: dict[int, Generators] = {}
        for t, rows in cycles.items():
            if profile.is_trivial:
                self.new[t] = resolution.as_generators(s, t, rows)
            else:
                length = resolution.decomposables(s - 1, t)
                self.new[t] = blank_generators(resolution.field.prime, len(rows), length)
                self._members[:0] = [(t, i) for i in range(len(rows))]

    def _finished(self) -> list[Words]:
        return [self.new[t].vectors[i] for t, i in self._members[: self._done]]

    def state(self) -> CorrectionState | None:
        """Return a copy to go on from, if there is progress. Take it only when no slice is out."""
        rounds = self._rounds
        if rounds is None or self._milnor is not None:
            return None
        finished = np.concatenate([np.zeros(0, np.uint64), *self._finished()])
        x, y = (_as_words(array).copy() for array in (rounds.x.words, rounds.y))
        numbers = max(self._cycles), self._done, len(self._batch_members), rounds.done
        return CorrectionState(*numbers, finished, x, y)

    def restore(self, state: CorrectionState) -> None:
        """Go on from a state that was taken with the same cycles."""
        self._done, first = state.done, 0
        for vector in self._finished():
            vector[:], first = state.finished[first : first + len(vector)], first + len(vector)
        rounds = self._begin_batch(state.batch_size)
        _as_words(rounds.x.words)[:], _as_words(rounds.y)[:] = state.x, state.y
        rounds.done, rounds.drop = state.rounds_done, [-1, *rounds.batch.drops][state.rounds_done]

    def _begin_batch(self, size: int) -> Rounds:
        members = self._batch_members = self._members[self._done : self._done + size]
        t, numbers = members[0][0], defaultdict(list)
        for u, i in members:
            numbers[t - u].append(i)
        sizes = tuple(len(numbers.get(shift, ())) for shift in range(max(numbers) + 1))
        self._rounds = Rounds(
            self._resolution, self._s - 1, t, t, self._profile, sizes, self._quasi_inverse
        )
        self._rounds.cycles = {shift: self._cycles[t - shift][i] for shift, i in numbers.items()}
        return self._rounds

    def _end_batch(self, rounds: Rounds, milnor: Rows) -> None:
        # A degree's first member is the last to be entered.
        for t, first in dict(reversed(self._batch_members)).items():
            vectors = self.new[t].vectors[first : first + rounds.batch.sizes[rounds.t - t]]
            rounds.batch.to_file_order(rounds.d.counts, rounds.t, milnor, rounds.t - t, vectors)
        self._done += len(self._batch_members)
        self._rounds = self._milnor = None

    def advance(self, parts: int) -> list[Slice]:
        """Solve the next round, and return its work in at most this many slices."""
        if self._rounds is not None and self._milnor is not None:
            self._end_batch(self._rounds, self._milnor)
        if self._done == len(self._members):
            return []
        rounds = self._rounds or self._begin_batch(self._batch_size)
        s, t = self._s, rounds.t
        try:
            correction = rounds.solve()
        except NoPreimage:
            raise ArithmeticError(
                f"d d is not zero near (s, t) = ({s}, {t}), with B = {self._profile}"
            ) from None
        if correction is not None:
            # x and d are both decomposable, so y has no term on a generator of degree t − 1.
            drop, coefficients, counts = rounds.drop, correction, rounds.target[: t - 1]
        else:
            drop, coefficients, counts = None, rounds.x, rounds.d.counts[:t]
            self._milnor = rounds.batch.zero_values(counts, t)
        runs = _cut(rounds.batch.rows, counts, t, parts)
        return [Slice(s, self._profile, drop, coefficients, degrees) for degrees in runs]

    def complete(self) -> dict[int, Generators]:
        """Do all that is left, here, and return the new generators by degree."""
        while slices := self.advance(1):
            self.absorb(run_slice(self._resolution, slices[0]))
        return self.new

    def absorb(self, part: BatchSegment) -> None:
        """Add the result of one slice."""
        (first, words), algebra = part, self._resolution.algebra
        assert self._rounds is not None
        values = self._rounds.y if self._milnor is None else self._milnor
        algebra.backend.add_batch(algebra.prime, values[first : first + len(words)], words)
