"""This module checks that given generators are those of a minimal resolution."""

from functools import partial

import numpy as np

from extforge.algebra.profiles import Profile
from extforge.linalg.packing import pack, unpack
from extforge.resolution.boundaries import boundaries
from extforge.resolution.generators import Generators
from extforge.resolution.motivic import MotivicResolution
from extforge.resolution.partial import PartialResolution

_AFFORDABLE_DIMENSION = 8000


def shape_fault(resolution: PartialResolution, s: int, t: int, new: Generators) -> str | None:
    """Say what is wrong with the vectors' shape, if anything.

    This needs only the counts. A differential of this length has no unit in it, so it is minimal.
    """
    if s == 0:
        length = resolution.augmentation.generators(t).length
    else:
        length = resolution.length(s, t) if len(new.vectors) else resolution.decomposables(s - 1, t)
    if new.length != length:
        return f"its vectors have length {new.length}, not {length}"
    prime = resolution.field.prime
    entries = unpack(prime, new.vectors, length)
    if entries.max(initial=0) >= prime or not np.array_equal(pack(prime, entries), new.vectors):
        return "a vector has entries past its length, or ones that are not reduced"
    if (
        s
        and resolution.module.is_unstable
        and entries[:, ~resolution.unstable_part(s - 1, t)].any()
    ):
        return "a vector has an operation whose excess is above its generator's degree"
    return None


def _weight_fault(resolution: MotivicResolution, s: int, t: int, new: Generators) -> str | None:
    """Say if a differential is not homogeneous, or has a unit that is no multiple of τ."""
    if not len(new.vectors):
        return None
    assert new.weights is not None
    if s == 0:
        is_right = np.array_equal(new.weights, resolution.augmentation.generator_weights(t))
        return None if is_right else "their weights are not those of the module"
    own = resolution.basis_weights(s - 1, t, resolution.trivial, has_generators=True)
    own[resolution.decomposables(s - 1, t) :] += 1
    for vector, weight in zip(new.vectors, new.weights, strict=True):
        if (own[unpack(2, vector[np.newaxis], len(own))[0].view(np.bool_)] > weight).any():
            return "d is not homogeneous, or not minimal modulo τ: a term has too high a weight"
    return None


def checking_subalgebra(resolution: PartialResolution, s: int, t: int, used: Profile) -> Profile:
    """Return another B than the run's, unless each is too dear.

    A wrong B would agree with itself.
    """
    for profile in resolution.rules.alternatives(s, t, used):
        size = resolution.quotient_dimension(s - 1, t, profile)
        if used.lies_in(profile) or size <= _AFFORDABLE_DIMENSION:
            return profile
    return used


def fault(
    resolution: PartialResolution, s: int, t: int, new: Generators, profile: Profile
) -> str | None:
    """Say what is wrong with the generators of (s, t), if anything, given d on F_s and F_(s−1)."""
    if isinstance(resolution, MotivicResolution) and (what := _weight_fault(resolution, s, t, new)):
        return what
    if s == 0:
        is_right = np.array_equal(new.vectors, resolution.augmentation.generators(t).vectors)
        return None if is_right else "they are not the generators of the module"
    if resolution.rules.must_vanish(s, t):
        return "there are generators above the vanishing line" if len(new.vectors) else None
    if len(new.vectors):
        below = resolution.augmentation.apply if s == 1 else partial(boundaries, resolution, s - 1)
        if below(t, new.vectors).any():
            return "d d is not zero"
    cycle_ends = resolution.reduce(s - 1, t, profile).cycle_ends
    # With d d = 0 on every generator so far, these columns have the whole rank.
    incoming = resolution.reduce(s, t, profile, cycle_ends)
    rank = resolution.rank(s, t, profile, incoming)
    if rank != incoming.rank + len(new.vectors):
        return "the resolution is not minimal: a generator is redundant"
    if rank != cycle_ends.sum():
        return "the resolution is not exact: a generator is missing"
    return None
