"""Computing with a batch modulo a subalgebra B, for one choice of its elements' degrees."""

from typing import TYPE_CHECKING

import numpy as np

from extforge.algebra.free import Coefficients, FreeMap, dimension_with_generators
from extforge.algebra.layers import layers_of_round
from extforge.algebra.words import (
    Alphabet,
    Plan,
    counts_of_round,
    for_batch,
    make_plan,
    plan_of_degree,
)
from extforge.arrays import Ints, Rows, Words
from extforge.linalg.echelon import QuasiInverse

if TYPE_CHECKING:
    from extforge.algebra.steenrod import Subalgebra

Part = tuple[int, Rows]
"""A run of a batch in the Milnor basis, and where it begins."""

_ROW_PADDING_BYTES = 16


class Batch:
    """sizes[δ] of its elements lie δ below the highest.

    A round's coefficients are on the lanes of one drop (see `layers`), and *whole* ones on all.
    """

    def __init__(self, b: "Subalgebra", sizes: tuple[int, ...]) -> None:
        self._b, self._algebra, self._kernels = b, b.algebra, b.algebra.arithmetic
        self.sizes, dims = np.array(sizes, np.int64), b.algebra.basis.dims
        self.rows = np.zeros_like(dims)
        """For a generator that is n below the batch's degree."""
        for shift in np.flatnonzero(self.sizes).tolist():
            self.rows[shift:] = np.maximum(self.rows[shift:], dims[: len(dims) - shift])
        self._whole = for_batch(b.letters, self.sizes)
        self._lanes = self._whole.counts[len(b.inner)]
        self.drops: list[int] = np.flatnonzero(self._lanes).tolist()
        """Of its rounds, in order."""
        self._last_round = (-1, -1), self._whole

    def _letters(self, drop: int | None, t: int) -> Alphabet:
        if drop is None or self.drops == [0]:
            return self._whole
        if self._last_round[0] != (drop, t):
            outer, top = self._b.outer_letters.counts, min(t, self._algebra.top)
            counts = counts_of_round(self._whole.counts, outer, drop, top)
            self._last_round = (drop, t), self._whole._replace(counts=counts)
        return self._last_round[1]

    def zero(self, drop: int | None, counts: Ints, t: int) -> Coefficients:
        """The coefficients of a round, or with None whole ones."""
        lanes = self._letters(drop, t).counts[-1]
        return self._kernels.zero_coefficients(lanes, counts, t, self.sizes)

    def zero_values(self, counts: Ints, t: int) -> Rows:
        return self._kernels.zero_batch(dimension_with_generators(self.rows, counts, t))

    def zero_preimages(self, drop: int, counts: Ints, t: int) -> Rows:
        """A row of the quotient for each lane of a round. Those of the monomial 1 come first."""
        dimension = dimension_with_generators(self._b.quotient.dims, counts, t - drop)
        return self._algebra.field.zero_rows(int(self._lanes[drop]), dimension)

    def solve(
        self, drop: int, target: Ints, t: int, y: Rows, inverse: QuasiInverse, preimages: Rows
    ) -> None:
        """Add the z whose b·z̃ cancel the layers of y in one round.

        The quasi-inverse must be that of the map on the quotient in degree t − drop.
        """
        layers = layers_of_round(self._b.signatures, self.sizes, self._whole, drop)
        self._kernels.solve_layers(
            self._algebra.basis, self._b.quotient, layers, drop, self.sizes, self.rows, target, t,
            y, inverse.pivots, inverse.rows, preimages,
        )  # fmt: skip

    def add_lifts(
        self, drop: int, counts: Ints, preimages: Rows, total: Coefficients
    ) -> Coefficients:
        """Add the elements b·z̃ of a round to whole coefficients, and return them as the round's."""
        b, part = self._b, self.zero(drop, counts, total.t)
        expansions = b.expansions(total.t - int((counts > 0).argmax()))
        self._kernels.add_lifts(
            self._algebra.prime, b.quotient, expansions, self._whole, len(b.inner), drop, counts,
            preimages, part, total,
        )  # fmt: skip
        return part

    def coefficients(self, counts: Ints, t: int, rows: Rows) -> Coefficients:
        """Modulo the trivial subalgebra, those of rows in sseq's order."""
        return self.add_lifts(0, counts, rows, self.zero(None, counts, t))

    def image(
        self, drop: int | None, f: FreeMap, target: Ints, x: Coefficients, degrees: range
    ) -> Part:
        """f(x) on the target's generators of these degrees."""
        algebra = self._algebra
        return self._kernels.image(
            algebra.prime, algebra.basis.dims, self.rows, algebra.tables, self._letters(drop, x.t),
            f, target, x, degrees.start, degrees.stop,
        )  # fmt: skip

    def to_milnor(self, counts: Ints, x: Coefficients, degrees: range) -> Part:
        """Whole coefficients, on their generators of these degrees."""
        algebra = self._algebra
        return self._kernels.to_milnor(
            algebra.prime, algebra.basis.dims, self.rows, algebra.tables, self._whole, counts, x,
            degrees.start, degrees.stop,
        )  # fmt: skip

    def to_file_order(self, counts: Ints, t: int, values: Rows, shift: int, vectors: Words) -> None:
        """Write the decomposable elements of degree t − shift into zeroed packed vectors."""
        first, basis = int(self.sizes[:shift].sum()), self._algebra.basis
        rows = self.rows[shift:]
        self._kernels.to_file_order(basis, rows, counts, t - shift, values, first, vectors)

    def product_bytes(self, degree: int) -> int:
        """The most memory of a round's image or of the Milnor form, for values of this degree."""
        fullest = self._letters(int(self._lanes.argmax()), degree)
        image = make_plan(fullest, np.ones(degree + 1, np.bool_), np.False_)
        plans = image, plan_of_degree(self._whole, degree, np.False_)
        return max(self._bytes(plan, degree) for plan in plans)

    def _bytes(self, plan: Plan, degree: int) -> int:
        row_bytes = plan.nodes[:, 1] * self._algebra.field.entry_bytes + _ROW_PADDING_BYTES
        return int(self._algebra.basis.dims[degree - plan.nodes[:, 0]] @ row_bytes)
