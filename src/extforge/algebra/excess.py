"""This module says which elements of a free module are left in the free unstable one.

The *excess* of Sq(R) is Σ r_i, and at odd p that of Q(E)P(R) is |E| + 2 Σ r_i. The free unstable
module on a generator of degree m has the Milnor elements of excess at most m. No term of a·b has
less excess than b, so the others span a submodule, and a product is the stable one without them.
"""

from functools import cache

import numpy as np

from extforge.algebra.milnor import MilnorBasis, exponents_in_file_order
from extforge.arrays import Flags, Ints


class Excesses:
    """These are the excesses of an algebra's basis, in sseq's order."""

    def __init__(self, basis: MilnorBasis) -> None:
        self._basis, self.in_degree = basis, cache(self._in_degree)

    def _in_degree(self, n: int) -> Ints:
        rows = exponents_in_file_order(self._basis, n)
        powers: Ints = rows[:, 1:].sum(axis=1)
        return powers if self._basis.prime == 2 else 2 * powers + np.bitwise_count(rows[:, 0])

    def are_kept(self, bottom: int, counts: Ints, t: int) -> Flags:
        """Flag the unstable elements in degree bottom + t, on generators counted from `bottom`."""
        blocks = (
            np.tile(self.in_degree(t - u) <= bottom + u, counts[u])
            for u in np.flatnonzero(counts[: t + 1]).tolist()
        )
        return np.concatenate([np.zeros(0, np.bool_), *blocks])
