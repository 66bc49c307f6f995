"""This module finds preimages under d, a round at a time. Degrees count from the bottom class."""

from collections import deque
from collections.abc import Callable

import numpy as np

from extforge.algebra.free import Coefficients, file_places
from extforge.algebra.profiles import Profile
from extforge.algebra.steenrod import BatchSegment
from extforge.arrays import Bytes, Rows
from extforge.linalg.echelon import QuasiInverse
from extforge.resolution.partial import PartialResolution


class NoPreimage(ArithmeticError):
    """A vector that was to be lifted is no boundary."""


class Rounds:
    """This is the loop that clears a batch y of F_(s−1), by adding to a batch x of F_s.

    x starts at zero, on the generators of degree less than `below`. Give each result of `solve` to
    `add_image`, then `convert`, and take the `result`. Calls of either for different degrees may
    run at once. `quasi_inverse(u)` must give that of the quotient of d at (s, u).
    """

    def __init__(
        self, resolution: PartialResolution, s: int, t: int, below: int, profile: Profile,
        sizes: tuple[int, ...], quasi_inverse: Callable[[int], QuasiInverse],
    ) -> None:  # fmt: skip
        self._resolution, self._s, self._profile = resolution, s, profile
        self.batch, self.t = resolution.algebra.subalgebra(profile).batch(sizes), t
        self.below, self._quasi_inverse = below, quasi_inverse
        self.d = resolution.differential(s, below)
        self.target = resolution.differential(s - 1, below - 1 + resolution.has_units).counts
        self.x = self.batch.zero(None, self.d.counts, t)
        self.y = self.batch.zero_values(self.target, t)
        self.milnor = self.batch.zero_values(self.d.counts, t)
        """This is x in the Milnor basis, once it is converted."""
        self.cycles: dict[int, Rows] = {}
        """By drop, these cycles of the quotient are still to be lifted and added to x."""
        lowest = int((self.d.counts > 0).argmax())
        self.drops = deque(drop for drop in self.batch.drops if t - drop >= lowest)
        """These are the drops of the rounds to come, and `drop` is that of the last."""
        self.drop = -1
        self._skips_tower = resolution.skips_tower(s, t, profile)

    def preimages(self, is_cleared: bool = False) -> Rows:
        """Begin the next round, and return what it adds, as a row of the quotient for each lane."""
        batch, t, self.drop = self.batch, self.t, self.drops.popleft()
        z = batch.zero_preimages(self.drop, self.d.counts, t)
        if not is_cleared:
            batch.solve(self.drop, self.target, t, self.y, self._quasi_inverse(t - self.drop), z)
        if (cycles := self.cycles.pop(self.drop, None)) is not None:
            z[: len(cycles), : cycles.shape[1]] = cycles
        self._leave_out_tower(self._s, z)
        return z

    def _leave_out_tower(self, s: int, z: Rows) -> None:
        if self._skips_tower:
            rows = self._resolution.acyclic_rows(s, self.t - self.drop, self._profile)
            flags = np.arange(rows.stop) >= rows.start
            skipped = self._resolution.field.rows(flags[np.newaxis].view(np.uint8))
            z[:, : skipped.shape[1]] &= ~skipped

    def solve(self) -> Coefficients | None:
        """Do rounds until one adds something to x, and return that, or None after the last."""
        while self.drops and (not (is_cleared := not self.y.any()) or self.cycles):
            if (z := self.preimages(is_cleared)).any():
                return self.batch.add_lifts(self.drop, self.d.counts, z, self.x)
        return None

    def _add(self, values: Rows, segment: BatchSegment) -> Rows:
        (first, words), algebra = segment, self._resolution.algebra
        changed = values[first : first + len(words)]
        algebra.backend.add_batch(algebra.prime, changed, words)
        return changed

    def add_image(self, part: Coefficients, degrees: range) -> None:
        """Add d of a round's part of x to y, on the target's generators of these degrees."""
        self._add(self.y, self.batch.image(self.drop, self.d, self.target, part, degrees))

    def convert(self, degrees: range) -> None:
        """Convert x to the Milnor basis, on its generators of these degrees."""
        self._add(self.milnor, self.batch.to_milnor(None, self.d.counts, self.x, degrees))

    def result(self, is_exact: bool = True) -> Rows:
        """Return x in the Milnor basis. If it `is_exact`, raise NoPreimage unless it clears y."""
        if self._skips_tower:
            self.batch.divide_by_sq1(self.t - self._s, self.y, self.milnor)
        if is_exact and self.y.any():
            raise NoPreimage
        return self.milnor


class EarlyRounds(Rounds):
    """These are rounds that begin before the generators of F_s in the batch's band are known.

    Those generators lie from the degree `below` on, and must be found with the same B. Then d of
    their multiples lies in B times the lifts of the columns that are no pivots. So a round clears
    what it leaves of its layers by such lifts, and x gets its right terms on the older generators.
    `quasi_inverse(u)` must have no rows for the unknown generators.
    """

    def __init__(
        self, resolution: PartialResolution, s: int, t: int, below: int, profile: Profile,
        sizes: tuple[int, ...], quasi_inverse: Callable[[int], QuasiInverse],
    ) -> None:  # fmt: skip
        super().__init__(resolution, s, t, below, profile, sizes, quasi_inverse)
        self.boundary = self.y.copy()
        """This is d x, which y is not."""

    def solve(self) -> Coefficients | None:
        """Do the next round even if it adds nothing to x, since it may leave layers to clear."""
        if not self.drops or ((is_cleared := not self.y.any()) and not self.cycles):
            return None
        z = self.preimages(is_cleared)
        return self.batch.add_lifts(self.drop, self.d.counts, z, self.x)

    def add_image(self, part: Coefficients, degrees: range) -> None:
        """Add d of a round's part of x to y, and clear the rest of its layers, in these degrees."""
        batch, drop, t = self.batch, self.drop, self.t
        image = batch.image(drop, self.d, self.target, part, degrees)
        self._add(self.boundary, image)
        y, counts = self._add(self.y, image), np.zeros_like(self.target)
        counts[degrees] = self.target[degrees]
        z = batch.layers(drop, counts, t, y)
        if self._s - 1 in degrees:
            self._leave_out_tower(self._s - 1, z)
        if z.any():
            lifts = batch.add_lifts(drop, counts, z, batch.zero(None, counts, t))
            self._add(y, batch.to_milnor(drop, counts, lifts, degrees))

    def caught_up(self, quasi_inverse: Callable[[int], QuasiInverse], is_converted: bool) -> Rounds:
        """Return the rounds that go on from here, now that all the generators are known.

        They first repeat those of the band's own degrees, to find x on the new generators.
        """
        t, sizes = self.t, tuple(self.batch.sizes.tolist())
        rounds = Rounds(self._resolution, self._s, t, t, self._profile, sizes, quasi_inverse)
        # New generators come last in every basis.
        rounds.y[: len(self.boundary)] = self.boundary
        if is_converted:
            rounds.milnor[: len(self.milnor)] = self.milnor
        else:
            rounds.x.words[: len(self.x.words)] = self.x.words
        rounds.drops = deque(d for d in rounds.drops if t > t - d >= self.below or d in self.drops)
        rounds.cycles = self.cycles
        return rounds


def lift(
    resolution: PartialResolution,
    s: int,
    t: int,
    profile: Profile,
    boundaries: Bytes,
    quasi_inverse: Callable[[int], QuasiInverse],
    is_mod_tau: bool = False,
) -> Bytes:
    """Return elements of F_(s,t) in sseq's order, from their boundaries in tail order, for s ≥ 1.

    Modulo the trivial subalgebra there is one round. Nothing then notices a vector that is no
    boundary, except in a stable filtration 1, which is the only place where there can be one. What
    `is_mod_tau` is a boundary only in its highest weight, and its lift is right only there.
    """
    algebra, kernels, prime = resolution.algebra, resolution.algebra.backend, resolution.field.prime
    width, size = resolution.length(s, t), kernels.batch
    if boundaries[:, width:].any():
        raise NoPreimage
    lifts = np.zeros(
        (len(boundaries), resolution.decomposables(s, t) + resolution.count(s, t)), np.uint8
    )
    nonzero = np.flatnonzero(boundaries.any(axis=1))
    if not lifts.size:
        if len(nonzero) and not is_mod_tau:
            raise NoPreimage
        return lifts
    for chosen in (nonzero[first : first + size] for first in range(0, len(nonzero), size)):
        rounds = Rounds(resolution, s, t, t + 1, profile, (len(chosen),), quasi_inverse)
        rounds.y = kernels.batch_of((prime - boundaries[chosen, :width]) % prime)
        if profile.is_trivial and (s > 1 or resolution.module.is_unstable):
            lifts[chosen] = resolution.field.entries(rounds.preimages(), lifts.shape[1])
            continue
        while (part := rounds.solve()) is not None:
            rounds.add_image(part, range(t + resolution.has_units))
        rounds.convert(range(t + 1))
        places = file_places(algebra.basis, algebra.basis.dims, rounds.d.counts, t, t + 1)
        entries = np.zeros((len(chosen), len(places)), np.uint8)
        kernels.add_entries(prime, entries, 1, rounds.result(not is_mod_tau)[places])
        lifts[chosen] = entries
    return lifts
