"""Turning cycles of the quotient into cycles of the resolution."""

from collections.abc import Callable

import numpy as np

from extforge.algebra.free import FreeMap, decomposable_dimension
from extforge.algebra.horner import add_image, to_milnor, zero_coefficients
from extforge.algebra.layers import add_lifts, solve_layers
from extforge.algebra.steenrod import Subalgebra
from extforge.arrays import Ints, Words
from extforge.linalg.elimination import QuasiInverse


class Correction:
    """A batch x of degree t in the source of d, and y = d x, part of the way to y = 0.

    A round is a `solve`, which adds to x what cancels y's layers of one weight, and then `apply`
    on slices of the target that together cover it, which bring y up to date. Round 0 takes the
    cycles themselves. `quasi_inverse(u)` must give that of the quotient of d in degree u.
    """

    def __init__(
        self,
        subalgebra: Subalgebra,
        d: FreeMap,
        target: Ints,
        t: int,
        cycles: Words,
        quasi_inverse: Callable[[int], QuasiInverse],
    ) -> None:
        self._subalgebra, self._algebra = subalgebra, subalgebra.algebra
        self._d, self._target, self._t, self._cycles = d, target, t, cycles
        self._quasi_inverse = quasi_inverse
        self._lowest = int(np.flatnonzero(d.counts)[0])
        self.round = -1
        self.x = self._part = zero_coefficients(subalgebra.whole_plan, d.counts, t, len(cycles))
        self.y = np.zeros(decomposable_dimension(self._algebra.basis.dims, target, t), np.uint64)

    def solve(self) -> bool:
        """Begin the next round, or return False if y is zero and x is done."""
        if self.round >= 0 and not self.y.any():
            return False
        self.round += 1
        b, t, size = self._subalgebra, self._t, len(self._cycles)
        if self.round == len(b.rounds):
            raise ArithmeticError(f"d d is not zero in degree {t}, with B = {b.profile}")
        plan, groups = b.rounds[self.round]
        expansions = b.expansions(t - self._lowest)
        self._part = zero_coefficients(plan, self._d.counts, t, size)
        for layers in groups:
            if layers.degree > t - self._lowest:
                break
            preimages = self._cycles
            if layers.degree:
                pivots, section, _ = self._quasi_inverse(t - layers.degree)
                preimages = solve_layers(
                    self._algebra.basis, b.quotient, layers, self._target, t, self.y, size,
                    pivots, section,
                )  # fmt: skip
            add_lifts(
                b.quotient, expansions, b.weighted, b.unweighted, len(b.inner), layers,
                self._d.counts, t, preimages, self._part, self.x,
            )  # fmt: skip
        return True

    def apply(self, degrees: range) -> None:
        """Update y on the target's generators of these degrees."""
        plan, _ = self._subalgebra.rounds[self.round]
        add_image(
            self._algebra.basis.dims, self._algebra.tables, plan, self._d, self._target,
            self._part, degrees.start, degrees.stop, self.y,
        )  # fmt: skip

    def result(self) -> Words:
        """x as a batch in the Milnor basis."""
        algebra, plan = self._algebra, self._subalgebra.whole_plan
        return to_milnor(algebra.basis.dims, algebra.tables, plan, self._d.counts, self.x)
