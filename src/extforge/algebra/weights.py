"""This module has the motivic weights of the Milnor basis at p = 2, and of free modules.

The C-motivic Steenrod algebra is the classical one with a weight on each Sq(r₁, r₂, …), which is
half of its degree less the number of odd r_i. No term of a product has a higher weight than the
factors together, and one that falls short by k stands for τ^k times itself. So no τ is ever stored.
"""

from functools import lru_cache

import numpy as np

from extforge.algebra.formula import elements
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.profiles import Profile
from extforge.algebra.quotient import QuotientBasis
from extforge.arrays import Ints
from extforge.jit import kernel


@lru_cache(maxsize=1024)
def element_weights(profile: Profile, n: int) -> Ints:
    """Return the weights of an algebra's basis in a low degree, in sseq's order."""
    return np.array([element.weight for element in elements(profile, n)], np.int64)


def quotient_weights(basis: MilnorBasis, quotient: QuotientBasis) -> Ints:
    """Return the motivic weight of each of the quotient's `tails`."""
    degrees = np.repeat(np.arange(len(quotient.dims)), quotient.dims)
    odd = (basis.exponents & 1).sum(axis=1)[quotient.tails]
    # r₁ is odd exactly if the degree less the other odd r_i is.
    weights: Ints = (degrees - odd) // 2
    return weights


@kernel
def free_weights(starts: Ints, own: Ints, counts: Ints, generators: Ints, t: int) -> Ints:
    """Return the weights of a free module's basis in degree t, on the generators that are counted.

    The algebra's are `own`, from starts[n] on in degree n.
    """
    size = 0
    for degree in range(len(counts)):
        if counts[degree]:
            size += counts[degree] * (starts[t - degree + 1] - starts[t - degree])
    weights, done, number = np.empty(size, np.int64), 0, 0
    for degree in range(len(counts)):
        for _ in range(counts[degree]):
            for at in range(starts[t - degree], starts[t - degree + 1]):
                weights[done], done = generators[number] + own[at], done + 1
            number += 1
    return weights
