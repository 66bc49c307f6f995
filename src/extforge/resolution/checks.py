"""Checking that given generators are those of a minimal resolution."""

import numpy as np

from extforge.algebra.free import decomposable_dimension
from extforge.algebra.profiles import Profile
from extforge.linalg.bits import unpack
from extforge.resolution.complex import Complex
from extforge.resolution.generators import Generators
from extforge.resolution.rules import must_vanish, other_subalgebras, subalgebra_for

_AFFORDABLE_DIMENSION = 8000


def shape_fault(known: Complex, s: int, t: int, new: Generators) -> str | None:
    """Needs only the counts. A differential of this length has no unit in it, so it is minimal."""
    length = known.decomposables(s - 1, t) if s else known.augmentation.generators(t).length
    if new.length != length:
        return f"its vectors have length {new.length}, not {length}"
    if unpack(new.vectors, 64 * new.vectors.shape[1])[:, length:].any():
        return "a vector has entries past its length"
    return None


def checking_subalgebra(known: Complex, s: int, t: int) -> Profile:
    """Another B than the run's, unless each is too dear. A wrong B would agree with itself."""
    used = subalgebra_for(s, t, known.module_top)
    for profile in other_subalgebras(s, t, known.module_top):
        dims = known.algebra.subalgebra(profile).quotient.dims
        size = decomposable_dimension(dims, known.counts(s - 1), t)
        if sum(profile) > sum(used) or size <= _AFFORDABLE_DIMENSION:
            return profile
    return used


def fault(known: Complex, s: int, t: int, new: Generators, profile: Profile) -> str | None:
    """What is wrong with the generators of (s, t), if anything. Needs d on F_s and F_(s−1)."""
    if s == 0:
        is_right = np.array_equal(new.vectors, known.augmentation.generators(t).vectors)
        return None if is_right else "they are not the generators of the module"
    if must_vanish(s, t, known.cells):
        return "there are generators above the vanishing line" if len(new.vectors) else None
    if len(new.vectors):
        below = known.augmentation.apply if s == 1 else lambda t, x: known.apply(s - 1, t, x)
        if below(t, new.vectors).any():
            return "d d is not zero"
    incoming = known.reduce(s, t, profile)
    rank = len(known.quasi_inverse(s, t, profile, incoming).rows)
    if rank != len(incoming.image_pivots) + len(new.vectors):
        return "the resolution is not minimal: a generator is redundant"
    if rank != (known.reduce(s - 1, t, profile).pivots < 0).sum():
        return "the resolution is not exact: a generator is missing"
    return None
