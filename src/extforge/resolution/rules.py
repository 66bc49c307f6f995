"""This module says which bidegrees need work, and which B a module's degrees alone allow.

Degrees count from the module's bottom class. These rules, `subalgebra_choice`, the order of the
letters and the pivot rule decide the generators, so `RULES_VERSION` must change with any of them.
"""

import sys
from bisect import bisect_right
from math import prod
from typing import NamedTuple

from extforge.algebra.profiles import (
    BOCKSTEIN,
    Profile,
    letters_of,
    profile_of,
    slot_degree,
    top_degree,
)
from extforge.modules.base import SteenrodModule

RULES_VERSION = 2
LAST_COMMON_STEM = 120
"""All versions of the rules give the same generators through this stem."""
_FIRST_STEM_WITHOUT_TOWER = {1: sys.maxsize, 2: LAST_COMMON_STEM + 2}
"""By version. It is the stem of a differential, which is one more than that of its generator."""

_AT_TWO = [
    (1,), (1, 1), (2, 1), (2, 1, 1), (2, 2, 1), (3, 2, 1),
    (3, 2, 1, 1), (3, 2, 2, 1), (3, 3, 2, 1), (4, 3, 2, 1),
]  # fmt: skip
_FIRST_STEMS = {1: (170, 200, 230, 260), 2: (210, 260, 320, 340)}
"""By version, the stems from which the last four pay: they shrink matrices, but add rounds."""
_PASSED_OVER = {1: (), 2: ((1, 1), (2, 1, 1), (2, 2, 1))}
"""By version, these are not used past the common stems. The next is valid so few degrees later
that they save less than their first quasi-inverses cost."""
_AT_ODD_PRIMES: list[tuple[tuple[int, ...], int]] = [
    # Each with its number of Q_k.
    ((), 1),
    ((), 2),
    ((1,), 2),
    ((1,), 3),
    ((1, 1), 3),
    ((2, 1), 3),
    ((2, 1), 4),
    ((2, 1, 1), 4),
]


class Candidate(NamedTuple):
    """A candidate is a subalgebra B, with what decides where it is used."""

    profile: Profile
    first_stem: int
    slope: int
    """Tor over it, of F_p, ends in filtration i by degree i·slope."""
    top: int
    order: int


def _candidate(profile: Profile, first_stem: int) -> Candidate:
    letters = letters_of(profile)
    # By May's spectral sequence: a letter of height h gives classes in degree h·|P|/2 a filtration.
    slopes = (a.degree if a.power == BOCKSTEIN else a.height * a.degree // 2 for a in letters)
    order = prod(letter.height for letter in letters)
    return Candidate(profile, first_stem, max(slopes, default=0), top_degree(profile), order)


def _candidates(algebra: Profile, version: int) -> list[Candidate]:
    """List the candidates from the trivial one up, each inside the next."""
    prime = algebra.prime
    stems = (0,) * (len(_AT_TWO) - 4) + _FIRST_STEMS[version]
    chain = [(profile_of(2, powers), stem) for powers, stem in zip(_AT_TWO, stems, strict=True)]
    if prime > 2:
        chain = [(profile_of(prime, powers, (1 << k) - 1), 0) for powers, k in _AT_ODD_PRIMES]
    first_stems = {profile_of(prime): 0}
    for profile, stem in chain:
        first_stems.setdefault(profile & algebra, stem)
    return [_candidate(profile, stem) for profile, stem in first_stems.items()]


class Rules:
    """These are the rules for one module, up to a stem."""

    def __init__(self, module: SteenrodModule, max_stem: int, version: int = RULES_VERSION) -> None:
        # A free unstable module is not free over B, and Adams's line is for stable Ext.
        self.candidates = _candidates(module.profile, version)[: 1 if module.is_unstable else None]
        self.first_stem_without_tower = _FIRST_STEM_WITHOUT_TOWER[version]
        self._passed_over = [profile_of(2, powers) for powers in _PASSED_OVER[version]]
        self.module_top = None if module.top is None else module.top - module.bottom
        self._cells = module.cells(max_stem + 2)
        self._is_whole = module.profile.is_whole and not module.is_unstable
        self._slope, self._slack = (
            (2, 3) if module.prime == 2 else (slot_degree(module.prime, 1), 2)
        )
        if module.is_motivic:
            self._slope, self._slack = 1, 0

    def first_bounded(self, candidate: Candidate, s: int) -> int:
        """Return the least t from which degrees alone allow this subalgebra in a filtration s ≥ 1.

        The quotient's homology is Tor^B(F_p, M), which in filtration i ends by degree
        module_top + i·slope. It must vanish in filtrations below s, from degree t − top(B) on
        (Nassau, arXiv:1910.04063). With any other B, classes are lost and nothing notices.
        """
        if candidate.top == 0:
            return 0
        if self.module_top is None:
            return sys.maxsize
        return self.module_top + candidate.slope * (s - 1) + candidate.top + 1

    def is_bounded(self, candidate: Candidate, s: int, t: int) -> bool:
        """Say whether degrees alone allow this subalgebra at (s, t)."""
        return t >= self.first_bounded(candidate, s)

    def largest_bounded(self, s: int, t: int) -> Candidate:
        """Return the largest candidate that degrees allow at (s, t), and that pays there."""
        chosen = self.candidates[0]
        for candidate in self.candidates[1:]:
            if t - s < candidate.first_stem or not self.is_bounded(candidate, s, t):
                break
            if t - s <= self.last_stem(candidate):
                chosen = candidate
        return chosen

    def last_stem(self, candidate: Candidate) -> int:
        """Return the last stem in which `largest_bounded` can give a candidate."""
        is_passed_over = self._is_whole and candidate.profile in self._passed_over
        return LAST_COMMON_STEM if is_passed_over else sys.maxsize

    def alternatives(self, s: int, t: int, used: Profile) -> list[Profile]:
        """List other B that (s, t) could be found with: the next smaller, then the next larger."""
        valid = [
            c.profile for c in self.candidates if c.profile == used or self.is_bounded(c, s, t)
        ]
        at = valid.index(used)
        return valid[:at][-1:] + valid[at + 1 :][:1]

    def first_stem(self, s: int) -> int:
        """Return the stem below which `must_vanish` holds wherever the module has no class."""
        return self._slope * s - self._slack if self._is_whole else 0

    def must_vanish(self, s: int, t: int) -> bool:
        """Say whether Ext is zero at (s, t) for every module with classes in the same degrees.

        Ext(M) is a subquotient of a copy of F_p's for each class. That is zero in negative stems,
        and in positive stems at s = 0. Over the whole algebra it is also zero for 0 < n < 2s − 3
        (Adams, "A periodicity theorem in homological algebra"), and at odd primes for
        0 < n < (2p − 2)s − 2 (Liulevicius, "Zeroes of the cohomology of the Steenrod algebra").
        Motivically no power of h₁ is zero, and the bound is only 0 < n < s.
        """
        n = t - s
        reached = bisect_right(self._cells, n)
        if reached == 0:
            return True
        return self._cells[reached - 1] != n and (s == 0 or n < self.first_stem(s))
