"""Turning cycles of the quotient into cycles of the resolution, a bounded piece at a time."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extforge.algebra.free import Coefficients
from extforge.algebra.profiles import Profile
from extforge.algebra.steenrod import BatchSegment
from extforge.arrays import Ints, Rows, Words
from extforge.linalg.echelon import QuasiInverse
from extforge.resolution.generators import CorrectionState, Generators, blank_generators
from extforge.resolution.partial import PartialResolution


class Slice(NamedTuple):
    """Work for filtration s that needs only F_(s−1) and its d, and so can be done on another rank.

    It is d of a round's coefficients on the target's generators of these degrees, or, with no
    drop, the Milnor form of x on its own generators of these degrees.
    """

    s: int
    profile: Profile
    drop: int | None
    coefficients: Coefficients
    degrees: range


def run_slice(resolution: PartialResolution, work: Slice) -> BatchSegment:
    x, d = work.coefficients, resolution.differential(work.s - 1, work.coefficients.t)
    batch = resolution.algebra.subalgebra(work.profile).batch(tuple(x.sizes.tolist()))
    if work.drop is None:
        return batch.to_milnor(d.counts, x, work.degrees)
    return batch.image(work.drop, d, resolution.counts(work.s - 2), x, work.degrees)


def _cut(dims: Ints, counts: Ints, t: int, parts: int) -> list[range]:
    """Runs of generator degrees with about equal work, which is mostly on the lowest generators."""
    if parts == 1 or not counts.any():
        return [range(len(counts))]
    degrees = np.flatnonzero(counts)
    work = counts[degrees] * np.cumsum(dims)[t - degrees]
    owners = (np.cumsum(work) - work / 2) * parts // work.sum()
    bounds = [0, *degrees[1:][np.diff(owners) > 0].tolist(), len(counts)]
    return list(map(range, bounds, bounds[1:]))


def _as_words(array: Rows) -> Words:
    return array.reshape(-1).view(np.uint64)


class _Batch:
    """A batch of cycles, given by their degrees and numbers, as x in F_(s−1) with y = d x."""

    def __init__(
        self,
        resolution: PartialResolution,
        s: int,
        profile: Profile,
        members: list[tuple[int, int]],
    ) -> None:
        self.members, self.t, self.round = members, members[0][0], 0
        sizes = Counter(self.t - t for t, _ in members)
        self.batch = resolution.algebra.subalgebra(profile).batch(
            tuple(sizes[shift] for shift in range(max(sizes) + 1))
        )
        self.counts = resolution.differential(s - 1, self.t).counts
        self.lowest = int((self.counts > 0).argmax())
        # x and d are both decomposable, so y has no term on a generator of degree t − 1.
        self.target = resolution.counts(s - 2)[: self.t - 1]
        self.x = self.batch.zero(None, self.counts, self.t)
        self.y = self.batch.zero_values(self.target, self.t)
        self.milnor: Rows | None = None

    @property
    def has_cycles_left(self) -> bool:
        return self.round == 0 or self.batch.drops[self.round - 1] < len(self.batch.sizes) - 1


class Correction:
    """The generators of filtration s ≥ 1 in some degrees, part of the way, from the cycles in each.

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
        self._hand: _Batch | None = None
        self._members: list[tuple[int, int]] = []
        self._done = 0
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
        """A copy to go on from, if there is progress. Take it only when no slice is out."""
        hand = self._hand
        if hand is None or hand.milnor is not None:
            return None
        finished = np.concatenate([np.zeros(0, np.uint64), *self._finished()])
        x, y = (_as_words(array).copy() for array in (hand.x.words, hand.y))
        numbers = max(self._cycles), self._done, len(hand.members), hand.round
        return CorrectionState(*numbers, finished, x, y)

    def restore(self, state: CorrectionState) -> None:
        self._done, first = state.done, 0
        for vector in self._finished():
            vector[:], first = state.finished[first : first + len(vector)], first + len(vector)
        hand = self._take(state.batch_size)
        _as_words(hand.x.words)[:], _as_words(hand.y)[:] = state.x, state.y
        hand.round = state.rounds_done

    def _take(self, size: int) -> _Batch:
        members = self._members[self._done : self._done + size]
        self._hand = _Batch(self._resolution, self._s, self._profile, members)
        return self._hand

    def _put_away(self, hand: _Batch, milnor: Rows) -> None:
        # A degree's first member is the last to be entered.
        for t, first in dict(reversed(hand.members)).items():
            vectors = self.new[t].vectors[first : first + hand.batch.sizes[hand.t - t]]
            hand.batch.to_file_order(hand.counts, hand.t, milnor, hand.t - t, vectors)
        self._done, self._hand = self._done + len(hand.members), None

    def advance(self, parts: int) -> list[Slice]:
        """Solve the next round, and return its work in at most this many slices."""
        if self._hand is not None and self._hand.milnor is not None:
            self._put_away(self._hand, self._hand.milnor)
        if self._done == len(self._members):
            return []
        hand = self._hand or self._take(self._batch_size)
        correction = None
        while correction is None and (hand.has_cycles_left or hand.y.any()):
            correction = self._solve(hand)
        if correction is not None:
            drop, coefficients, counts = hand.batch.drops[hand.round - 1], correction, hand.target
        else:
            drop, coefficients, counts = None, hand.x, hand.counts[: hand.t]
            hand.milnor = hand.batch.zero_values(counts, hand.t)
        runs = _cut(hand.batch.rows, counts, hand.t, parts)
        return [Slice(self._s, self._profile, drop, coefficients, degrees) for degrees in runs]

    def complete(self) -> dict[int, Generators]:
        """Do all that is left, here."""
        while slices := self.advance(1):
            self.absorb(run_slice(self._resolution, slices[0]))
        return self.new

    def absorb(self, part: BatchSegment) -> None:
        (first, words), hand, algebra = part, self._hand, self._resolution.algebra
        assert hand is not None
        values = hand.y if hand.milnor is None else hand.milnor
        algebra.backend.add_batch(algebra.prime, values[first : first + len(words)], words)

    def _solve(self, hand: _Batch) -> Coefficients | None:
        """Add the next round's correction to x, and return the correction unless it is zero."""
        batch, s, t = hand.batch, self._s, hand.t
        drop = batch.drops[hand.round] if hand.round < len(batch.drops) else t + 1
        if t - drop < hand.lowest:
            raise ArithmeticError(
                f"d d is not zero near (s, t) = ({s}, {t}), with B = {self._profile}"
            )
        hand.round += 1
        z = batch.zero_preimages(drop, hand.counts, t)
        if drop:
            batch.solve(
                drop, self._resolution.counts(s - 2), t, hand.y, self._quasi_inverse(t - drop), z
            )
        if numbers := [i for u, i in hand.members if u == t - drop]:
            cycles = self._cycles[t - drop][numbers]
            z[: len(cycles), : cycles.shape[1]] = cycles
        return batch.add_lifts(drop, hand.counts, z, hand.x) if z.any() else None
