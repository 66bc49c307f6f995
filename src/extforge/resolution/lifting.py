"""Preimages under d, for a batch of vectors. Degrees count from the module's bottom class."""

from collections.abc import Callable
from itertools import takewhile

import numpy as np

from extforge.algebra.free import file_places
from extforge.algebra.profiles import Profile
from extforge.arrays import Bytes
from extforge.linalg.echelon import QuasiInverse
from extforge.resolution.partial import PartialResolution


class NoPreimage(ArithmeticError):
    pass


def lift(
    resolution: PartialResolution,
    s: int,
    t: int,
    profile: Profile,
    boundaries: Bytes,
    quasi_inverse: Callable[[int], QuasiInverse],
) -> Bytes:
    """Elements of F_(s,t) in sseq's order, from their boundaries in tail order, for s ≥ 1.

    This is the loop of `Search`, begun with the layer of signature zero. Modulo the trivial
    subalgebra that is the only layer. Nothing then notices a vector that is no boundary, except
    in filtration 1, which is the only place where there can be one.
    """
    width, size = resolution.decomposables(s - 1, t), resolution.algebra.backend.batch
    if boundaries[:, width:].any():
        raise NoPreimage
    lifts = np.zeros(
        (len(boundaries), resolution.decomposables(s, t) + resolution.count(s, t)), np.uint8
    )
    nonzero = np.flatnonzero(boundaries.any(axis=1))
    if len(nonzero) and not lifts.size:
        raise NoPreimage
    for chosen in (nonzero[first : first + size] for first in range(0, len(nonzero), size)):
        lifts[chosen] = _lift_batch(
            resolution, s, t, profile, boundaries[chosen, :width], quasi_inverse
        )
    return lifts


def _lift_batch(
    resolution: PartialResolution,
    s: int,
    t: int,
    profile: Profile,
    boundaries: Bytes,
    quasi_inverse: Callable[[int], QuasiInverse],
) -> Bytes:
    """Finds x with d x + y = 0, for y the negative of the boundaries."""
    algebra, kernels, prime = resolution.algebra, resolution.algebra.backend, resolution.field.prime
    b, d, target = (
        algebra.subalgebra(profile),
        resolution.differential(s, t + 1),
        resolution.counts(s - 1),
    )
    batch, y = b.batch((len(boundaries),)), kernels.batch_of((prime - boundaries) % prime)
    x = batch.zero(None, d.counts, t)
    for drop in takewhile(lambda drop: d.counts[: max(0, t - drop + 1)].any(), batch.drops):
        preimages, inverse = batch.zero_preimages(drop, d.counts, t), quasi_inverse(t - drop)
        batch.solve(drop, target, t, y, inverse, preimages)
        if profile.is_trivial and s > 1:
            return resolution.field.entries(preimages, inverse.source_dim)
        if preimages.any():
            part = batch.add_lifts(drop, d.counts, preimages, x)
            kernels.add_batch(prime, y, batch.image(drop, d, target, part, range(t))[1])
            if not y.any():
                break
    else:
        raise NoPreimage
    places = file_places(algebra.basis, algebra.basis.dims, d.counts, t, t + 1)
    lifts = np.zeros((len(boundaries), len(places)), np.uint8)
    kernels.add_entries(prime, lifts, 1, batch.to_milnor(d.counts, x, range(t + 1))[1][places])
    return lifts
