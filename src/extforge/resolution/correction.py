"""This module turns cycles of the quotient into cycles of the resolution, a piece at a time."""

from collections import defaultdict, deque
from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from extforge.algebra.free import Coefficients
from extforge.algebra.profiles import Profile
from extforge.arrays import Ints, Rows, Words
from extforge.linalg.echelon import QuasiInverse
from extforge.resolution.generators import BatchState, Generators, blank_generators
from extforge.resolution.lifting import EarlyRounds, NoPreimage, Rounds
from extforge.resolution.partial import PartialResolution


class Slice(NamedTuple):
    """A slice is a part of a round of filtration s, which can run beside the other parts.

    It is d of the round's coefficients on the target's generators of these degrees, or, with no
    drop, the Milnor form of x on its own generators of these degrees.
    """

    s: int
    rounds: Rounds
    drop: int | None
    coefficients: Coefficients
    degrees: range


def run_slice(work: Slice) -> None:
    """Compute a slice, and add it to its batch."""
    if work.drop is None:
        work.rounds.convert(work.degrees)
    else:
        work.rounds.add_image(work.coefficients, work.degrees)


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


def _changing_arrays(rounds: Rounds) -> list[Words]:
    early = [rounds.boundary] if isinstance(rounds, EarlyRounds) else []
    return [_as_words(array) for array in (rounds.x.words, rounds.y, *early)]


def _fill(arrays: list[Words], words: Words) -> None:
    for array in arrays:
        array[:], words = words[: len(array)], words[len(array) :]


class BatchCorrection:
    """This corrects one batch of cycles, which are given by degree, into differentials of F_s.

    Call `advance`, and run each slice that it gives, until it gives none. It can begin when F_(s−1)
    is known below its band. It then ends only after `catch_up`.
    """

    def __init__(
        self, resolution: PartialResolution, s: int, profile: Profile, cycles: dict[int, Rows],
        quasi_inverse: Callable[[int], QuasiInverse],
    ) -> None:  # fmt: skip
        self._resolution, self._s, self._profile, self._cycles = resolution, s, profile, cycles
        self._quasi_inverse, self.t = quasi_inverse, max(cycles)
        self._end_degree = self.t + resolution.has_units
        """Its terms are on the generators below this degree."""
        self._rounds: Rounds | None = None
        self._is_converted, self._repeats_through = False, -1
        self.new: dict[int, Generators] = {}
        """These are its generators by degree, once it is done."""

    @property
    def is_begun(self) -> bool:
        """This is true once it has rounds under way, or is done."""
        return self._rounds is not None or bool(self.new)

    @property
    def unknown_degrees(self) -> range:
        """It has gone without the generators of F_(s−1) in these degrees so far."""
        return range(self.t if self._rounds is None else self._rounds.below, self.t)

    def begin(self, below: int, early_inverse: Callable[[int], QuasiInverse]) -> Rounds:
        """Begin afresh, with the generators of F_(s−1) below a degree.

        From there on, `early_inverse` gives the quasi-inverses without the generators' own rows.
        """
        t, below, usual = self.t, min(below, self._end_degree), self._quasi_inverse
        sizes = tuple(len(self._cycles.get(u, ())) for u in range(t, min(self._cycles) - 1, -1))
        self._rounds = (Rounds if below >= t else EarlyRounds)(
            self._resolution, self._s - 1, t, below, self._profile, sizes,
            lambda u: usual(u) if u < below else early_inverse(u),
        )  # fmt: skip
        self._rounds.cycles = {t - u: rows for u, rows in self._cycles.items()}
        self._is_converted = False
        return self._rounds

    def catch_up(self) -> None:
        """Take in the generators that it began without, which were found with the same B."""
        assert isinstance(self._rounds, EarlyRounds)
        # A state holds neither the rounds that are repeated nor what is converted.
        self._repeats_through = self.t if self._is_converted else self._rounds.drop
        self._rounds = self._rounds.caught_up(self._quasi_inverse, self._is_converted)
        self._is_converted = False

    def advance(self, parts: int) -> list[Slice]:
        """Solve the next round, and return its work in at most this many slices."""
        if self.new:
            return []
        rounds = self._rounds or self.begin(self._end_degree, self._quasi_inverse)
        if self._is_converted:
            if not self.unknown_degrees:
                self._end(rounds)
            return []
        if (correction := rounds.solve()) is not None:
            drop, coefficients, counts = rounds.drop, correction, rounds.target[: self._end_degree]
        else:
            drop, coefficients, counts = None, rounds.x, rounds.d.counts[: self._end_degree]
            self._is_converted = True
        runs = _cut(rounds.batch.rows, counts, self.t, parts)
        return [Slice(self._s, rounds, drop, coefficients, degrees) for degrees in runs]

    def _blank_generators(self) -> dict[int, Generators]:
        resolution, prime = self._resolution, self._resolution.field.prime
        return {
            t: blank_generators(prime, len(rows), resolution.length(self._s, t))
            for t, rows in self._cycles.items()
        }

    def _end(self, rounds: Rounds) -> None:
        try:
            x, new = rounds.result(), self._blank_generators()
        except NoPreimage:
            raise ArithmeticError(
                f"d d is not zero near (s, t) = ({self._s}, {self.t}), with B = {self._profile}"
            ) from None
        counts, has_units = rounds.d.counts, self._resolution.has_units
        for t, generators in new.items():
            rounds.batch.to_file_order(counts, self.t, x, self.t - t, generators.vectors, has_units)
        self.new, self._rounds = new, None

    def state(self) -> BatchState | None:
        """Return a copy to go on from, or None if an earlier one must do. No slice may be out."""
        if self.new:
            vectors = [generators.vectors.ravel() for generators in self.new.values()]
            return BatchState(self.t, None, np.concatenate(vectors))
        rounds = self._rounds
        if rounds is None or self._is_converted or rounds.drop <= self._repeats_through:
            return None
        return BatchState(rounds.below, rounds.drop, np.concatenate(_changing_arrays(rounds)))

    def restore(self, state: BatchState, early_inverse: Callable[[int], QuasiInverse]) -> None:
        """Go on from a state that was taken with the same cycles."""
        if (last := state.drop) is None:
            self.new = self._blank_generators()
            _fill([generators.vectors.ravel() for generators in self.new.values()], state.words)
            return
        rounds = self.begin(state.below, early_inverse)
        _fill(_changing_arrays(rounds), state.words)
        rounds.drop, rounds.drops = last, deque(drop for drop in rounds.drops if drop > last)
        rounds.cycles = {drop: rows for drop, rows in rounds.cycles.items() if drop > last}


class Correction:
    """A correction finds the generators of filtration s ≥ 1 in some degrees, from their cycles.

    The cycles are dealt into `batches`, from the highest degree down, which are independent.
    `quasi_inverse(u)` must give that of the quotient of d at (s − 1, u).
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
        self.batches: list[BatchCorrection] = []
        degrees = [] if profile.is_trivial else sorted(cycles, reverse=True)
        for _, alike in groupby(degrees, lambda t: resolution.skips_tower(s - 1, t, profile)):
            members = [(t, i) for t in alike for i in range(len(cycles[t]))]
            for first in range(0, len(members), batch_size):
                numbers = defaultdict(list)
                for t, i in members[first : first + batch_size]:
                    numbers[t].append(i)
                own = {t: cycles[t][chosen[0] : chosen[-1] + 1] for t, chosen in numbers.items()}
                self.batches.append(BatchCorrection(resolution, s, profile, own, quasi_inverse))

    def generators(self, t: int) -> Generators:
        """Return the new generators of one degree, once the batches are done."""
        resolution, s, cycles = self._resolution, self._s, self._cycles[t]
        if not len(cycles):
            return resolution.no_generators(s, t)
        if self._profile.is_trivial:
            new = resolution.as_generators(s, t, cycles)
        else:
            parts = [batch.new[t] for batch in self.batches if t in batch.new]
            new = Generators(parts[0].length, np.concatenate([part.vectors for part in parts]))
        return new._replace(weights=resolution.cycle_weights(s - 1, t, self._profile, cycles))

    def complete(self, run: Callable[[Slice], None] = run_slice) -> dict[int, Generators]:
        """Do all the batches, here, and return the new generators by degree."""
        for batch in self.batches:
            while slices := batch.advance(1):
                run(slices[0])
        return {t: self.generators(t) for t in self._cycles}
