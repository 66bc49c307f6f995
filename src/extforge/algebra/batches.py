"""Computing with a batch modulo a subalgebra B, for one choice of its elements' degrees."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from extforge.algebra.free import Coefficients, FreeMap, dimension_with_generators
from extforge.algebra.layers import COUNT, DROP, ROW, list_layers
from extforge.algebra.words import Alphabet, Plan, for_batch, make_plan, plan_of_degree
from extforge.arrays import Ints, Rows, Words
from extforge.linalg.field import QuasiInverse

if TYPE_CHECKING:
    from extforge.algebra.steenrod import Subalgebra

Part = tuple[int, Rows]
"""A run of a batch in the Milnor basis, and where it begins."""

_ROW_PADDING_BYTES = 16


class Batch:
    """sizes[δ] of its elements lie δ below the highest.

    A *round's* coefficients are those on the monomials of one weight, and *whole* ones are on all.
    """

    def __init__(self, b: "Subalgebra", sizes: tuple[int, ...]) -> None:
        self._b, self._algebra, self._kernels = b, b.algebra, b.algebra.arithmetic
        self.sizes, dims = np.array(sizes, np.int64), b.algebra.basis.dims
        self.rows = np.zeros_like(dims)
        """For a generator that is n below the batch's degree."""
        for shift in np.flatnonzero(self.sizes).tolist():
            self.rows[shift:] = np.maximum(self.rows[shift:], dims[: len(dims) - shift])
        self._unweighted = for_batch(b.unweighted, self.sizes)
        self._layers: dict[int, tuple[Ints, dict[int, Ints]]] = {}

    @cached_property
    def _weighted(self) -> Alphabet:
        return for_batch(self._b.weighted, self.sizes)

    def _letters(self, number: int | None) -> tuple[Alphabet, int]:
        if number is None:
            return self._unweighted, 0
        return self._weighted, self._b.rounds[number].weight

    def _layers_of(self, number: int) -> tuple[Ints, dict[int, Ints]]:
        """Those of a round, and the same by their DROP."""
        if number not in self._layers:
            layers = list_layers(
                self._b.rounds[number], self.sizes, self._weighted, self._unweighted
            )
            ends = {drop: end for end, drop in enumerate(layers[:, DROP].tolist(), 1)}
            runs = zip(ends.items(), [0, *ends.values()], strict=False)
            self._layers[number] = layers, {drop: layers[first:end] for (drop, end), first in runs}
        return self._layers[number]

    def zero(self, number: int | None, counts: Ints, t: int) -> Coefficients:
        """The coefficients of a round, or with None whole ones."""
        letters, weight = self._letters(number)
        return self._kernels.zero_coefficients(letters.counts[-1, weight], counts, t, self.sizes)

    def zero_values(self, counts: Ints, t: int) -> Rows:
        return self._kernels.zero_batch(dimension_with_generators(self.rows, counts, t))

    def add_lifts(
        self, number: int, counts: Ints, preimages: Rows, total: Coefficients
    ) -> Coefficients:
        """Add the elements b·z̃ of a round to whole coefficients, and return them as the round's."""
        b, part = self._b, self.zero(number, counts, total.t)
        expansions = b.expansions(total.t - _lowest_degree(counts))
        self._kernels.add_lifts(
            self._algebra.prime, b.quotient, expansions, self._weighted, self._unweighted,
            len(b.inner), b.rounds[number].weight, self._layers_of(number)[0], counts, preimages,
            part, total,
        )  # fmt: skip
        return part

    def coefficients(self, counts: Ints, t: int, rows: Rows) -> Coefficients:
        """The lifts of rows of the quotient. Modulo the trivial subalgebra, each is its own."""
        x = self.zero(None, counts, t)
        self.add_lifts(0, counts, rows, x)
        return x

    def solve(
        self, number: int, counts: Ints, target: Ints, t: int, y: Rows,
        quasi_inverse: Callable[[int], QuasiInverse],
    ) -> Rows:  # fmt: skip
        """The z of the quotient whose b·z̃ cancel the layers of y in one round.

        `quasi_inverse(u)` must give that of the map on the quotient in degree u.
        """
        (layers, by_drop), top = self._layers_of(number), t - _lowest_degree(counts)
        inverses = {drop: quasi_inverse(t - drop) for drop in by_drop if drop <= top}
        preimages = self._algebra.field.zero_rows(
            int(layers[-1, ROW] + layers[-1, COUNT]),
            max((inverse.source_dim for inverse in inverses.values()), default=0),
        )
        for drop, (pivots, section, _) in inverses.items():
            self._kernels.solve_layers(
                self._algebra.basis, self._b.quotient, by_drop[drop], self.rows, target, t, y,
                pivots, section, preimages,
            )  # fmt: skip
        return preimages

    def image(
        self, number: int | None, f: FreeMap, target: Ints, x: Coefficients, degrees: range
    ) -> Part:
        """f(x) on the target's generators of these degrees."""
        algebra = self._algebra
        return self._kernels.image(
            algebra.prime, algebra.basis.dims, self.rows, algebra.tables, *self._letters(number),
            f, target, x, degrees.start, degrees.stop,
        )  # fmt: skip

    def to_milnor(self, counts: Ints, x: Coefficients, degrees: range) -> Part:
        """Whole coefficients, on their generators of these degrees."""
        algebra = self._algebra
        return self._kernels.to_milnor(
            algebra.prime, algebra.basis.dims, self.rows, algebra.tables, self._unweighted, counts,
            x, degrees.start, degrees.stop,
        )  # fmt: skip

    def to_file_order(self, counts: Ints, t: int, values: Rows, shift: int, vectors: Words) -> None:
        """Write the decomposable elements of degree t − shift into zeroed packed vectors."""
        first, basis = int(self.sizes[:shift].sum()), self._algebra.basis
        rows = self.rows[shift:]
        self._kernels.to_file_order(basis, rows, counts, t - shift, values, first, vectors)

    def image_bytes(self, number: int | None, degree: int) -> int:
        """The most memory of `image`, for values of this degree."""
        return self._bytes(
            make_plan(*self._letters(number), np.ones(degree + 1, np.bool_), np.False_), degree
        )

    def search_bytes(self, degree: int) -> int:
        """That of any round's image, and of the Milnor form."""
        milnor = self._bytes(plan_of_degree(self._unweighted, 0, degree, np.False_), degree)
        return max(milnor, *(self.image_bytes(i, degree) for i in range(len(self._b.rounds))))

    def _bytes(self, plan: Plan, degree: int) -> int:
        row_bytes = plan.nodes[:, 1] * self._algebra.field.entry_bytes + _ROW_PADDING_BYTES
        return int(self._algebra.basis.dims[degree - plan.nodes[:, 0]] @ row_bytes)


def _lowest_degree(counts: Ints) -> int:
    return int((counts > 0).argmax())
