"""This module chooses a bidegree's subalgebra B, from the module and (s, t) alone."""

import threading
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from extforge.algebra.free import decomposable_dimension
from extforge.algebra.profiles import Profile
from extforge.linalg.echelon import Echelon
from extforge.modules.finite import FiniteModule
from extforge.modules.finite_adem import SquaresModule
from extforge.resolution.generators import Generators
from extforge.resolution.partial import PartialResolution

_SMALL_QUOTIENT = {True: 256, False: 96}
"""At p = 2 and at odd primes: below this dimension a larger B costs more rounds than it saves."""
_SMALL_FOR_A_LIFT = {True: 512, False: 256}


class QuotientHomology:
    """This is the homology of F_p ⊗_B F, which is Tor^B(F_p, M), as far as it is asked for.

    Its dimensions are those of the generators of M's minimal resolution over B. That is far smaller
    than the quotient, and needs nothing from other ranks.
    """

    def __init__(
        self, resolution: PartialResolution, profile: Profile, pause: Callable[[], None]
    ) -> None:
        self._over_b, self._pause = resolution.over(profile), pause
        self._shifts = np.flatnonzero(self._over_b.algebra.basis.dims)[1:]
        self._stems_done: dict[int, int] = defaultdict(int)
        self._reduced: dict[tuple[int, int], Echelon] = {}

    def allows(self, s: int, t: int) -> bool:
        """Say whether it vanishes in filtrations s − 1 and s − 2 in every layer but the lowest."""
        degrees = t - self._shifts[self._shifts <= t]
        self._extend(s - 2, t - s + 1)
        if self._over_b.counts(s - 2)[degrees].any():
            return False
        self._extend(s - 1, t - s)
        return not self._over_b.counts(s - 1)[degrees].any()

    def _extend(self, last: int, stem: int) -> None:
        for s in range(last + 1) if self._stems_done[last] <= stem else ():
            for n in range(self._stems_done[s], stem + 1):
                self._pause()
                self._over_b.add_generators(s, n + s, self._generators(s, n + s))
                self._stems_done[s] = n + 1

    def _generators(self, s: int, t: int) -> Generators:
        resolution, trivial = self._over_b, self._over_b.trivial
        if s == 0:
            return resolution.augmentation.generators(t)
        outgoing = self._reduced.pop((s - 1, t), None)
        if resolution.decomposables(s - 1, t) == 0:
            return resolution.no_generators(s, t)
        outgoing = outgoing or resolution.reduce(s - 1, t, trivial)
        incoming = self._reduced[s, t] = resolution.reduce(s, t, trivial)
        return resolution.as_generators(s, t, outgoing.homology(incoming.image_pivots))


class SubalgebraChoice:
    """This chooses B, given the numbers of generators of F_(s−1) below degree t."""

    def __init__(
        self, resolution: PartialResolution, pause: Callable[[], None] = lambda: None
    ) -> None:
        self._resolution, self._pause = resolution, pause
        self._homologies: dict[Profile, QuotientHomology] = {}
        self._lock = threading.RLock()
        # Dimensions rise and fall with the degree modulo 2p − 2, and B should not.
        basis = resolution.algebra.basis
        window = np.ones(basis.step, np.int64)
        self._summed_dims = np.convolve(basis.dims, window)[: len(basis.dims)].copy()
        self._small = _SMALL_QUOTIENT[basis.prime == 2] * basis.step

    def subalgebra(self, s: int, t: int) -> Profile:
        """Return the B with which the generators of (s, t) are found, for s ≥ 1."""
        resolution, rules = self._resolution, self._resolution.rules
        if isinstance(resolution.module, SquaresModule):
            return rules.largest_bounded(s, t).profile
        size = decomposable_dimension(self._summed_dims, resolution.counts(s - 1), t)
        chosen = rules.candidates[0]
        for candidate in rules.candidates[1:]:
            if size <= self._small * chosen.order or t - s < candidate.first_stem:
                break
            if not (rules.is_bounded(candidate, s, t) or self._is_exact(candidate.profile, s, t)):
                break
            chosen = candidate
        return chosen.profile

    def for_lift(self, s: int, t: int) -> Profile:
        """Return the B for preimages in F_s: at most that of (s + 1, t), which may be saved."""
        resolution, largest = self._resolution, self.subalgebra(s + 1, t)
        size = decomposable_dimension(self._summed_dims, resolution.counts(s), t)
        small = _SMALL_FOR_A_LIFT[resolution.field.prime == 2] * resolution.algebra.basis.step
        candidates = resolution.rules.candidates
        return next(
            c.profile for c in candidates if c.profile == largest or size <= small * c.order
        )

    def _is_exact(self, profile: Profile, s: int, t: int) -> bool:
        """Say whether B's homology allows it, where the bound by degrees is weak or absent."""
        if s < 2 or isinstance(self._resolution.module, FiniteModule):
            return False
        with self._lock:
            if profile not in self._homologies:
                self._homologies[profile] = QuotientHomology(self._resolution, profile, self._pause)
            return self._homologies[profile].allows(s, t)
