"""Turning cycles of the quotient into cycles of the resolution, a bounded piece at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from extforge.algebra.free import Coefficients
from extforge.algebra.profiles import Profile
from extforge.arrays import Ints, Rows, Words
from extforge.linalg.field import QuasiInverse
from extforge.resolution.complex import Complex
from extforge.resolution.generators import Generators, SearchState, blank_generators

_TO_MILNOR = -1


class Slice(NamedTuple):
    """Work for (s, t) that needs only F_(s−1) and its d, and so can be done on another rank.

    It is d of a round's coefficients on the target's generators of these degrees, or, at the end,
    the Milnor form of x on its own generators of these degrees.
    """

    s: int
    profile: Profile
    round: int
    coefficients: Coefficients
    degrees: range


Part = tuple[int, Rows]
"""A slice's result: a run of a batch, and where it begins."""


def run_slice(known: Complex, work: Slice) -> Part:
    algebra, x, degrees = known.algebra, work.coefficients, work.degrees
    b, d = algebra.subalgebra(work.profile), known.differential(work.s - 1, x.t)
    kernels, common = algebra.arithmetic, (algebra.prime, algebra.basis.dims, algebra.tables)
    if work.round == _TO_MILNOR:
        return kernels.to_milnor(*common, b.whole_plan, d.counts, x, degrees.start, degrees.stop)
    plan, _ = b.rounds[work.round]
    return kernels.image(*common, plan, d, known.counts(work.s - 2), x, degrees.start, degrees.stop)


def _cut(dims: Ints, counts: Ints, t: int, parts: int) -> list[range]:
    """Runs of generator degrees with about equal work, which is mostly on the lowest generators."""
    if parts == 1 or not counts[:t].any():
        return [range(t)]
    degrees = np.flatnonzero(counts[:t])
    work = counts[degrees] * np.cumsum(dims)[t - degrees]
    owners = (np.cumsum(work) - work / 2) * parts // work.sum()
    bounds = [0, *degrees[1:][np.diff(owners) > 0].tolist(), t]
    return list(map(range, bounds, bounds[1:]))


def _as_words(array: Rows) -> Words:
    return array.reshape(-1).view(np.uint64)


class Search:
    """The generators of (s, t), for s ≥ 1, part of the way.

    The cycles are taken a batch at a time. A batch is x in F_(s−1), with y = d x. Round 0 sets x
    to the cycles' lifts, and each later round adds what cancels y's layers of one weight. Call
    `advance`, and `absorb` the result of each slice that it gives, until it gives none.
    `quasi_inverse(u)` must give that of the quotient of d at (s − 1, u).
    """

    def __init__(
        self,
        known: Complex,
        s: int,
        t: int,
        profile: Profile,
        cycles: Rows,
        quasi_inverse: Callable[[int], QuasiInverse],
        batch_size: int,
    ) -> None:
        self._known, self._s, self._t, self._cycles = known, s, t, cycles
        self._b, self._quasi_inverse = known.algebra.subalgebra(profile), quasi_inverse
        self._counts, self._batch_size = known.differential(s - 1, t).counts, batch_size
        self._kernels = known.algebra.arithmetic
        self.new = blank_generators(known.field.prime, len(cycles), known.decomposables(s - 1, t))
        self._done = self._round = 0
        if profile.is_trivial:
            self.new, self._done = known.as_generators(s, t, cycles), len(cycles)
        self._x: Coefficients | None = None
        self._y = self._kernels.zero_batch(0)
        self._milnor: Rows | None = None

    def state(self) -> SearchState | None:
        """A copy to go on from, if there is progress. Take it only when no slice is out."""
        if self._x is None or self._milnor is not None:
            return None
        finished = self.new.vectors[: self._done].flatten()
        x, y = (_as_words(array).copy() for array in (self._x.words, self._y))
        return SearchState(self._x.size, self._round, finished, x, y)

    def restore(self, state: SearchState) -> None:
        self._done = len(state.finished) // self.new.vectors.shape[1]
        self.new.vectors.reshape(-1)[: len(state.finished)] = state.finished
        x = self._begin_batch(state.batch_size)
        _as_words(x.words)[:], _as_words(self._y)[:] = state.x, state.y
        self._round = state.rounds_done

    def _begin_batch(self, size: int) -> Coefficients:
        self._x = self._kernels.zero_coefficients(self._b.whole_plan, self._counts, self._t, size)
        self._y = self._kernels.zero_batch(self._known.decomposables(self._s - 2, self._t))
        self._round = 0
        return self._x

    def advance(self, parts: int) -> list[Slice]:
        """Solve the next round, and return its work in at most this many slices."""
        basis, s, t = self._known.algebra.basis, self._s, self._t
        if self._x is not None and self._milnor is not None:
            first, self._done = self._done, self._done + self._x.size
            self._kernels.to_file_order(
                basis, self._counts, t, self._milnor, self.new.vectors[first : self._done]
            )
            self._x = self._milnor = None
        if self._done == len(self._cycles):
            return []
        x = self._x or self._begin_batch(min(self._batch_size, len(self._cycles) - self._done))
        if self._round == 0 or self._y.any():
            while (correction := self._solve(x)) is None:
                pass
            number, coefficients, counts = self._round - 1, correction, self._known.counts(s - 2)
        else:
            number, coefficients, counts = _TO_MILNOR, x, self._counts
            self._milnor = self._kernels.zero_batch(self.new.length)
        runs = _cut(basis.dims, counts, t, parts)
        return [Slice(s, self._b.profile, number, coefficients, degrees) for degrees in runs]

    def complete(self) -> Generators:
        """Do all that is left, here."""
        while slices := self.advance(1):
            self.absorb(run_slice(self._known, slices[0]))
        return self.new

    def absorb(self, part: Part) -> None:
        first, words = part
        batch = self._y if self._milnor is None else self._milnor
        self._kernels.add_batch(self._known.field.prime, batch[first : first + len(words)], words)

    def _solve(self, x: Coefficients) -> Coefficients | None:
        """Add the next round's correction to x, and return the correction unless it is zero."""
        b, number, s, t = self._b, self._round, self._s, self._t
        if number == len(b.rounds):
            raise ArithmeticError(f"d d is not zero at (s, t) = ({s}, {t}), with B = {b.profile}")
        self._round += 1
        if number:
            target = self._known.counts(s - 2)
            return b.correct(number, self._counts, target, self._y, x, self._quasi_inverse)
        plan, (layers,) = b.rounds[0]
        part = self._kernels.zero_coefficients(plan, self._counts, t, x.size)
        b.add_lifts(layers, self._counts, self._cycles[self._done : self._done + x.size], part, x)
        return part
