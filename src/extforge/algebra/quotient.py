"""This module has the quotient F_p ⊗_B F of a free module by a finite sub-Hopf algebra B.

The *signature* of Q(E)·P(r₁, r₂, …) is the part of E that lies in B, with the r_i mod p^e_i. The
elements of signature zero are a basis of the quotient, in sseq's order: by generator, then by
Milnor element.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.free import FreeMap
from extforge.algebra.milnor import MilnorBasis
from extforge.algebra.profiles import Profile
from extforge.arrays import Indices, Ints
from extforge.jit import helper


class QuotientBasis(NamedTuple):
    """The quotient's basis is the Milnor elements of signature zero."""

    dims: Ints
    starts: Ints
    tails: Indices
    """From starts[n] on, those of degree n in sseq's order."""
    ranks: Indices
    """For a tail, less first_ranks[n], its position in tail order among those of degree n."""
    first_ranks: Ints


def quotient_basis(basis: MilnorBasis, profile: Profile) -> QuotientBasis:
    """Return the basis of the algebra's quotient by B."""
    top, slots = len(basis.dims) - 1, range(1, len(basis.strides))
    moduli = np.array([profile.prime ** profile.bound(slot) for slot in slots])
    eligible = ~(basis.exponents[:, 1:] % moduli).any(axis=1)
    eligible &= basis.exponents[:, 0] & profile.bocksteins == 0
    # r₁ has signature zero where the degree and the weight agree modulo this.
    period = min(top + 1, basis.step * int(moduli[0]))
    residues = np.where(eligible, basis.weights % period, -1)
    ranks, tails = np.zeros(len(residues), np.uint32), [np.zeros(0, np.uint32)] * (top + 1)
    first_ranks = np.zeros(top + 1, np.int64)
    for residue in np.unique(residues[eligible]).tolist():
        members = np.flatnonzero(residues == residue)
        ranks[members] = np.arange(len(members))
        first_ranks[residue::period] = np.searchsorted(members, basis.firsts[residue::period])
        by_key = members[np.argsort(basis.keys[members])].astype(np.uint32)
        for n in range(residue, top + 1, period):
            tails[n] = by_key[by_key - np.uint32(basis.firsts[n]) < basis.dims[n]]
    dims = np.array([len(run) for run in tails])
    starts = np.concatenate([[0], np.cumsum(dims)])
    return QuotientBasis(dims, starts, np.concatenate(tails), ranks, first_ranks)


@helper
def advance_cursors(
    basis: MilnorBasis,
    f: FreeMap,
    t: int,
    target_degree: int,
    count: int,
    offsets: Ints,
    cursors: Ints,
) -> None:
    """Point to the next `count` target generators in the planes of each degree below t, or to −1.

    `offsets` begins at zero, and passes the target's generators in order.
    """
    for degree in range(target_degree, min(t, target_degree + basis.reach + 1)):
        cursors[degree] = -1
        if f.counts[degree]:
            if offsets[degree] < f.lengths[degree]:
                cursors[degree] = f.starts[degree] + offsets[degree]
            offsets[degree] += count * basis.dims[degree - target_degree]
    cursors[t] = -1
