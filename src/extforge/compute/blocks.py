"""This module corrects a heavy block over several tasks, and saves it between two rounds."""

import math
import time
from collections.abc import Callable
from functools import cache, partial

from extforge.algebra.profiles import Profile
from extforge.arrays import Ints
from extforge.compute.context import RankContext
from extforge.linalg.echelon import QuasiInverse
from extforge.records.run_log import Activity
from extforge.resolution.correction import BatchCorrection, Correction, Slice, run_slice
from extforge.resolution.generators import CorrectionState
from extforge.schedule.loop import Scheduler

_ROUNDS_SECONDS = 0.03
"""A task does rounds for this long, and then lets more urgent ones in."""


class HeavyBlock:
    """This is a `Block` with the real kernels, given the pivots of the boundaries by degree.

    Only one that `is_long` pauses between its rounds, and has a `state` to save. `left` is one that
    an earlier run saved.
    """

    def __init__(
        self, context: RankContext, scheduler: Scheduler, s: int, profile: Profile,
        pivots: dict[int, Ints], is_long: bool, left: CorrectionState | None,
    ) -> None:  # fmt: skip
        self._context, self._scheduler, self._s, self._profile = context, scheduler, s, profile
        self.degrees, self._is_long = range(min(pivots), max(pivots) + 1), is_long
        scheduler.watch.switch(Activity.SOLVE, s, self.degrees[0])
        inverses, pause = context.inverses(s - 1), scheduler.pause if is_long else lambda: None
        cycles = {t: inverses.cycles(t, profile, p) for t, p in pivots.items()}

        # These must not refer to the block, or that cycle would outlive it until a collection.
        def inverse(of: Callable[[int, Profile], QuasiInverse], degree: int) -> QuasiInverse:
            pause()
            return of(degree, profile)

        self._early_inverse = cache(partial(inverse, inverses.early_inverse))
        size = self._batch_size(list(map(len, cycles.values())))
        if left is None or left.last_degree != self.degrees[-1] or left.batch_size > size:
            left = CorrectionState(self.degrees[-1], size, {})
        self._state, usual = left, partial(inverse, inverses.quasi_inverse)
        self.correction = Correction(context.resolution, s, profile, cycles, usual, left.batch_size)
        self.batches = len(self.correction.batches)
        for number, state in left.batches.items():
            self.correction.batches[number].restore(state, self._early_inverse)

    def _batch_size(self, counts: list[int]) -> int:
        """Return the size of the batches, which must fit in memory. Each gives the same result."""
        resolution, cap = self._context.resolution, self._context.cap
        s, t, count, backend = self._s, self.degrees[-1], sum(counts), resolution.algebra.backend
        most = backend.widest_batch if max(counts) <= backend.batch else backend.batch
        # Batches of equal size take less time than full ones and a remainder.
        size = math.ceil(count / math.ceil(count / most)) if count else 1
        if not (self._is_long and count):
            return size
        b = resolution.algebra.subalgebra(self._profile)
        degree = resolution.highest_coefficient(s - 1, t, self._profile)
        if needed := b.expansion_bytes(degree):
            cap.require(needed, f"the tables for {self._context.place(s, t)}")
            self._scheduler.interruptible(partial(b.expansions, degree))
        while size > 1 and not cap.make_room(b.product_bytes(size, t - s + 2)):
            size = (size + 1) // 2
        return size

    @property
    def state(self) -> CorrectionState | None:
        """This is a copy to go on from, if there is progress."""
        batches = self._state.batches.copy()
        return self._state._replace(batches=batches) if batches else None

    def _has_same_subalgebra(self, degrees: range) -> bool:
        """Tell whether the generators of F_(s−1) in these degrees are found with the block's B."""
        subalgebra = partial(self._context.choice.subalgebra, self._s - 1)
        return self._s > 1 and all(subalgebra(t) == self._profile for t in degrees)

    def _can_go_on(self, batch: BatchCorrection, below: int) -> bool:
        """Begin a batch or let it catch up, now that F_(s−1) is known below a degree."""
        if not batch.is_begun:
            if below < batch.t and not self._has_same_subalgebra(range(below, batch.t)):
                return False
            batch.begin(below, self._early_inverse)
        elif batch.unknown_degrees and below >= batch.t:
            # B can depend on numbers of generators that were not known before.
            if self._has_same_subalgebra(batch.unknown_degrees):
                batch.catch_up()
            else:
                batch.begin(below, self._early_inverse)
        return True

    def correct(self, number: int, parts: int, known_through: int) -> list[Slice] | None:
        batch, deadline = self.correction.batches[number], time.monotonic() + _ROUNDS_SECONDS
        switch = partial(self._scheduler.watch.switch, Activity.SOLVE, self._s, self.degrees[0])
        switch()
        if not self._can_go_on(batch, known_through + 1):
            return None
        while True:
            self._note_state(number)
            if self._is_long:
                self._scheduler.pause()
                if time.monotonic() > deadline:
                    return []
            if len(slices := batch.advance(parts)) != 1:
                if not slices and self.batches > 1:
                    self._note_state(number)
                return slices or None
            self.run_slice(slices[0])
            switch()

    def _note_state(self, number: int) -> None:
        if self._is_long and (state := self.correction.batches[number].state()):
            self._state.batches[number] = state

    def run_slice(self, work: Slice) -> None:
        s, t = self._s, work.coefficients.t
        self._scheduler.watch.switch(Activity.MULTIPLY, s, self.degrees[0])
        b = self._context.resolution.algebra.subalgebra(self._profile)
        needed = b.product_bytes(int(work.coefficients.sizes.sum()), t - s + 2)
        # Slices add to different generators' rows, so they need no lock.
        place = self._context.place(s, t)
        self._context.cap.run(needed, "products", place, partial(run_slice, work))
