"""Which bidegrees need work, and the subalgebra B that each is computed with.

Degrees here count from the module's bottom class. These choices, the order of the letters and the
pivot rule decide the generators, so `RULES_VERSION` must change with any of them.
"""

from bisect import bisect_right
from functools import cache

from extforge.algebra.profiles import Profile, letters_of, top_degree

RULES_VERSION = 1

_PROFILES: list[tuple[Profile, int]] = [
    # Each with the stem from which it pays: a larger B shrinks the matrices, but adds rounds.
    ((1,), 0),
    ((1, 1), 0),
    ((2, 1), 0),
    ((2, 1, 1), 0),
    ((2, 2, 1), 0),
    ((3, 2, 1), 0),
    ((3, 2, 1, 1), 170),
    ((3, 2, 2, 1), 200),
    ((3, 3, 2, 1), 230),
    ((4, 3, 2, 1), 260),
]


@cache
def _slope_and_top(profile: Profile) -> tuple[int, int]:
    return max(letter.degree for letter in letters_of(profile)), top_degree(profile)


def is_valid(profile: Profile, s: int, t: int, module_top: int) -> bool:
    """Whether the generators of (s, t), for s ≥ 1, can be found modulo this subalgebra.

    The quotient's homology is Tor^B(F_2, M), which in filtration i ends by degree
    module_top + i·slope. It must vanish in filtrations below s, from degree t − top(B) on
    (Nassau, arXiv:1910.04063). With any other B, classes are lost and nothing notices.
    """
    if not profile:
        return True
    slope, top = _slope_and_top(profile)
    return t - top > module_top + slope * (s - 1)


def subalgebra_for(s: int, t: int, module_top: int) -> Profile:
    for profile, first_stem in reversed(_PROFILES):
        if t - s >= first_stem and is_valid(profile, s, t, module_top):
            return profile
    return ()


def other_subalgebras(s: int, t: int, module_top: int) -> list[Profile]:
    """Those that (s, t) could also be found with: the next smaller, then the next larger."""
    valid = [(), *(profile for profile, _ in _PROFILES if is_valid(profile, s, t, module_top))]
    used = valid.index(subalgebra_for(s, t, module_top))
    return valid[:used][-1:] + valid[used + 1 :][:1]


def must_vanish(s: int, t: int, cells: list[int]) -> bool:
    """Whether Ext is zero at (s, t) for every module with classes in these sorted degrees.

    Ext(M) is a subquotient of a copy of the sphere's for each class. The sphere's is zero in
    negative stems, in positive stems at s = 0, and for 0 < n < 2s − 3 (Adams, "A periodicity
    theorem in homological algebra").
    """
    n = t - s
    reached = bisect_right(cells, n)
    if reached == 0:
        return True
    return cells[reached - 1] != n and (s == 0 or n - cells[0] < 2 * s - 3)
