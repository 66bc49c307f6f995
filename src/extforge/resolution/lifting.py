"""This module finds preimages under d, a round at a time. Degrees count from the bottom class."""

from collections.abc import Callable

import numpy as np

from extforge.algebra.free import Coefficients, file_places
from extforge.algebra.profiles import Profile
from extforge.arrays import Bytes, Rows
from extforge.linalg.echelon import QuasiInverse
from extforge.resolution.partial import PartialResolution


class NoPreimage(ArithmeticError):
    """A vector that was to be lifted is no boundary."""


class Rounds:
    """This is the loop that clears a batch y of F_(s−1), by adding to a batch x of F_s.

    x starts at zero, on the generators of degree less than `below`. Whoever calls `solve` adds d of
    its result to y. `quasi_inverse(u)` must give that of the quotient of d at (s, u).
    """

    def __init__(
        self, resolution: PartialResolution, s: int, t: int, below: int, profile: Profile,
        sizes: tuple[int, ...], quasi_inverse: Callable[[int], QuasiInverse],
    ) -> None:  # fmt: skip
        self.batch, self.t = resolution.algebra.subalgebra(profile).batch(sizes), t
        self.d, self.target = resolution.differential(s, below), resolution.counts(s - 1).copy()
        self._quasi_inverse, self._lowest = quasi_inverse, int((self.d.counts > 0).argmax())
        self.x = self.batch.zero(None, self.d.counts, t)
        self.y = self.batch.zero_values(self.target[: below - 1], t)
        self.cycles: dict[int, Rows] = {}
        """By drop, these cycles of the quotient are lifted and added to x too."""
        self.done, self.drop = 0, -1
        """These are the number of rounds so far, and the drop of the last."""

    def preimages(self, is_cleared: bool = False) -> Rows:
        """Begin the next round, and return what it adds, as a row of the quotient for each lane."""
        batch, t = self.batch, self.t
        if self.done == len(batch.drops) or t - batch.drops[self.done] < self._lowest:
            raise NoPreimage
        self.drop, self.done = batch.drops[self.done], self.done + 1
        z = batch.zero_preimages(self.drop, self.d.counts, t)
        if not is_cleared:
            batch.solve(self.drop, self.target, t, self.y, self._quasi_inverse(t - self.drop), z)
        if (cycles := self.cycles.get(self.drop)) is not None:
            z[: len(cycles), : cycles.shape[1]] = cycles
        return z

    def solve(self) -> Coefficients | None:
        """Do rounds until one adds something to x, and return that, or None once y is cleared."""
        while not (is_cleared := not self.y.any()) or self.drop < max(self.cycles, default=-1):
            if (z := self.preimages(is_cleared)).any():
                return self.batch.add_lifts(self.drop, self.d.counts, z, self.x)
        return None


def lift(
    resolution: PartialResolution,
    s: int,
    t: int,
    profile: Profile,
    boundaries: Bytes,
    quasi_inverse: Callable[[int], QuasiInverse],
) -> Bytes:
    """Return elements of F_(s,t) in sseq's order, from their boundaries in tail order, for s ≥ 1.

    Modulo the trivial subalgebra there is one round. Nothing then notices a vector that is no
    boundary, except in filtration 1, which is the only place where there can be one.
    """
    algebra, kernels, prime = resolution.algebra, resolution.algebra.backend, resolution.field.prime
    width, size = resolution.decomposables(s - 1, t), kernels.batch
    if boundaries[:, width:].any():
        raise NoPreimage
    lifts = np.zeros(
        (len(boundaries), resolution.decomposables(s, t) + resolution.count(s, t)), np.uint8
    )
    nonzero = np.flatnonzero(boundaries.any(axis=1))
    if len(nonzero) and not lifts.size:
        raise NoPreimage
    for chosen in (nonzero[first : first + size] for first in range(0, len(nonzero), size)):
        rounds = Rounds(resolution, s, t, t + 1, profile, (len(chosen),), quasi_inverse)
        batch, d = rounds.batch, rounds.d
        rounds.y = kernels.batch_of((prime - boundaries[chosen, :width]) % prime)
        if profile.is_trivial and s > 1:
            lifts[chosen] = resolution.field.entries(rounds.preimages(), lifts.shape[1])
            continue
        while (part := rounds.solve()) is not None:
            _, image = batch.image(rounds.drop, d, rounds.target, part, range(t))
            kernels.add_batch(prime, rounds.y, image)
        _, x = batch.to_milnor(d.counts, rounds.x, range(t + 1))
        places = file_places(algebra.basis, algebra.basis.dims, d.counts, t, t + 1)
        entries = np.zeros((len(chosen), len(places)), np.uint8)
        kernels.add_entries(prime, entries, 1, x[places])
        lifts[chosen] = entries
    return lifts
