"""Preimages under d, for a batch of vectors. Degrees count from the module's bottom class."""

from collections.abc import Callable

import numpy as np

from extforge.algebra.free import file_places
from extforge.algebra.profiles import Profile
from extforge.arrays import Bytes
from extforge.linalg.field import QuasiInverse
from extforge.resolution.complex import Complex


class NoPreimage(ArithmeticError):
    pass


def lift(
    known: Complex,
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
    width, size = known.decomposables(s - 1, t), known.algebra.arithmetic.batch
    if boundaries[:, width:].any():
        raise NoPreimage
    lifts = np.zeros((len(boundaries), known.decomposables(s, t) + known.count(s, t)), np.uint8)
    nonzero = np.flatnonzero(boundaries.any(axis=1))
    if len(nonzero) and not lifts.size:
        raise NoPreimage
    for chosen in (nonzero[first : first + size] for first in range(0, len(nonzero), size)):
        lifts[chosen] = _lift_batch(known, s, t, profile, boundaries[chosen, :width], quasi_inverse)
    return lifts


def _lift_batch(
    known: Complex,
    s: int,
    t: int,
    profile: Profile,
    boundaries: Bytes,
    quasi_inverse: Callable[[int], QuasiInverse],
) -> Bytes:
    """Finds x with d x + y = 0, for y the negative of the boundaries."""
    algebra, kernels, prime = known.algebra, known.algebra.arithmetic, known.field.prime
    b, d, target = algebra.subalgebra(profile), known.differential(s, t + 1), known.counts(s - 1)
    size, y = len(boundaries), kernels.batch_of((prime - boundaries) % prime)
    common = prime, algebra.basis.dims, algebra.tables
    if profile.is_trivial and s > 1:
        ((_, (layers,)),), (pivots, section, length) = b.rounds, quasi_inverse(t)
        rows = kernels.solve_layers(
            algebra.basis, b.quotient, layers, target, t, y, size, pivots, section
        )
        return known.field.entries(rows, length)
    x = kernels.zero_coefficients(b.whole_plan, d.counts, t, size)
    for number, (plan, _) in enumerate(b.rounds):
        if part := b.correct(number, d.counts, target, y, x, quasi_inverse):
            kernels.add_batch(prime, y, kernels.image(*common, plan, d, target, part, 0, t)[1])
            if not y.any():
                break
    else:
        raise NoPreimage
    places = file_places(algebra.basis, d.counts, t, t + 1)
    milnor = kernels.to_milnor(*common, b.whole_plan, d.counts, x, 0, t + 1)[1]
    lifts = np.zeros((size, len(places)), np.uint8)
    kernels.add_entries(prime, lifts, 1, milnor[places])
    return lifts
