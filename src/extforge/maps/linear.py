"""This module has free modules and their elements, in true degrees."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from extforge.algebra.free import (
    Coefficients,
    dimension_with_generators,
    file_places,
    to_tail_order,
)
from extforge.algebra.profiles import profile_of
from extforge.algebra.steenrod import Batch, SteenrodAlgebra
from extforge.arrays import Bytes, Ints


class Free(NamedTuple):
    """A free module is its number of generators in each degree from `bottom` on."""

    bottom: int
    counts: Ints

    def shifted(self, degrees: int) -> "Free":
        """Return its suspension by some degrees."""
        return Free(self.bottom + degrees, self.counts)

    def from_degree(self, lowest: int) -> "Free":
        """Return the summand on the generators from a degree on, which is at least the bottom."""
        return Free(lowest, self.counts[lowest - self.bottom :])

    def window(self, origin: int, t: int) -> Ints:
        """Return the counts from `origin`, which is at most the bottom one, through t."""
        counts, lead = np.zeros(max(0, t - origin + 1), np.int64), self.bottom - origin
        kept = self.counts[: max(0, len(counts) - lead)]
        counts[lead : lead + len(kept)] = kept
        return counts

    def dimension(self, algebra: SteenrodAlgebra, t: int) -> int:
        """Return its dimension in degree t."""
        return dimension_with_generators(algebra.basis.dims, self.counts, t - self.bottom)

    def places(self, algebra: SteenrodAlgebra, t: int) -> Ints:
        """Return, for each basis element in sseq's order, its position in tail order."""
        basis, degree = algebra.basis, t - self.bottom
        return file_places(basis, basis.dims, self.counts, degree, degree + 1)


@dataclass(eq=False)
class Vectors:
    """These are elements of a free module in one degree, as rows in tail order."""

    free: Free
    t: int
    entries: Bytes
    batches: dict[int, list[tuple[Batch, Coefficients]]] = field(default_factory=dict)
    """These are their `coefficients`, for each origin in use."""

    @staticmethod
    def from_file_order(algebra: SteenrodAlgebra, free: Free, t: int, entries: Bytes) -> "Vectors":
        """Return the elements whose rows are given in sseq's order."""
        return Vectors(free, t, to_tail_order(algebra.basis, free.counts, t - free.bottom, entries))

    def in_file_order(self, algebra: SteenrodAlgebra) -> Bytes:
        """Return the rows in sseq's order."""
        return self.entries.take(self.free.places(algebra, self.t), axis=1)

    @cached_property
    def last_degree(self) -> int | None:
        """No generator of a higher degree occurs. It is None if they are all zero."""
        if not self.entries.any():
            return None
        at = self.t - self.free.bottom
        units = self.free.counts[at] if at < len(self.free.counts) else 0
        return self.t if units and self.entries[:, -units:].any() else self.t - 1

    def coefficients(
        self, algebra: SteenrodAlgebra, origin: int
    ) -> list[tuple[Batch, Coefficients]]:
        """Return the rows in batches for the kernels, with degrees counted from `origin`."""
        if origin not in self.batches:
            trivial, size = algebra.subalgebra(profile_of(algebra.prime)), algebra.backend.batch
            rows = algebra.field.rows(self.in_file_order(algebra))
            counts, found = self.free.window(origin, self.t), []
            for some in (rows[first : first + size] for first in range(0, len(rows), size)):
                batch = trivial.batch((len(some),))
                found.append((batch, batch.coefficients(counts, self.t - origin, some)))
            self.batches[origin] = found
        return self.batches[origin]
