"""The part of a minimal resolution that one process knows, and the steps that extend it.

Degrees count from the module's bottom class. With Q the quotient by the bidegree's subalgebra, the
generators of (s, t) are the homology of Q at (s − 1, t). Finding them needs
  * `reduce(s, t)`, only for the pivots of the image;
  * `reduce(s − 1, t)`, for the cycles;
  * the quasi-inverses of filtration s − 1 in the degrees just below t.
"""

from collections import defaultdict

import numpy as np

from extforge.algebra.free import BATCH, FreeMap, decomposable_dimension, to_file_order
from extforge.algebra.horner import image, zero_coefficients
from extforge.algebra.layers import add_lifts
from extforge.algebra.profiles import Profile
from extforge.algebra.quotient import generator_rows, quotient_matrix
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Ints, Words
from extforge.errors import DamageError
from extforge.linalg.elimination import Echelon, QuasiInverse, blank_matrix, echelon
from extforge.modules.finite import FiniteModule
from extforge.resolution.augmentation import Augmentation
from extforge.resolution.generators import Generators, blank_generators
from extforge.resolution.rows import Row


class Complex:
    def __init__(self, module: FiniteModule, max_stem: int, max_degree: int) -> None:
        # d d of a generator in stem n has coefficients of degree up to n + 2.
        self.algebra = SteenrodAlgebra(max_stem + 2)
        self.augmentation = Augmentation(module, self.algebra.basis)
        self.module_top = module.top - module.bottom
        self.cells = [degree - module.bottom for degree in module.cells]
        self._rows: dict[int, Row] = defaultdict(lambda: Row(max_degree))

    def counts(self, s: int) -> Ints:
        return self._rows[s].counts

    def differential(self, s: int, below: int) -> FreeMap:
        """d on the generators of degree less than `below`, whatever is learnt later."""
        row = self._rows[s]
        counts = row.counts.copy()
        counts[below:] = 0
        return FreeMap(counts, *row.d[1:])

    def count(self, s: int, t: int) -> int:
        return int(self._rows[s].counts[t]) if s >= 0 else 0

    def add_count(self, s: int, t: int, count: int) -> None:
        self._rows[s].counts[t] = count

    def add_differentials(self, s: int, t: int, new: Generators) -> None:
        """The generators of F_(s−1) below degree t must have been counted."""
        if s > 0 and len(new.vectors):
            if new.length != self.decomposables(s - 1, t):
                raise DamageError(f"a differential of filtration {s} has the wrong length")
            self._rows[s].add_differentials(self.algebra.basis, self._rows[s - 1].counts, t, new)

    def forget_differentials(self, s: int) -> None:
        self._rows[s].forget_differentials()

    def no_generators(self, s: int, t: int) -> Generators:
        return blank_generators(0, self.decomposables(s - 1, t))

    def decomposables(self, s: int, t: int) -> int:
        return decomposable_dimension(self.algebra.basis.dims, self._rows[s].counts, t)

    def apply(self, s: int, t: int, vectors: Words) -> Words:
        """d of packed vectors of F_(s,t), its own generators included, for s ≥ 1."""
        algebra, d, target = self.algebra, self.differential(s, t + 1), self._rows[s - 1].counts
        images = blank_generators(len(vectors), self.decomposables(s - 1, t)).vectors
        if not d.counts.any():
            return images
        # Modulo the trivial subalgebra a vector is its own lift.
        b = algebra.subalgebra(())
        plan, (layers,) = b.rounds[0]
        expansions = b.expansions(t - int(np.flatnonzero(d.counts)[0]))
        for first in range(0, len(vectors), BATCH):
            batch = np.ascontiguousarray(vectors[first : first + BATCH])
            x, unused = (zero_coefficients(plan, d.counts, t, len(batch)) for _ in range(2))
            add_lifts(
                b.quotient,
                expansions,
                b.weighted,
                b.unweighted,
                0,
                layers,
                d.counts,
                batch,
                x,
                unused,
            )
            _, y = image(algebra.basis.dims, algebra.tables, plan, d, target, x, 0, t)
            to_file_order(algebra.basis, target, t, y, images[first : first + BATCH])
        return images

    def apply_bytes(self, s: int, t: int) -> int:
        """The memory that `apply` would newly take."""
        b, top = self.algebra.subalgebra(()), t - s
        return b.expansion_bytes(top) + b.product_bytes(BATCH, top + 1)

    def reduce_bytes(self, s: int, t: int, profile: Profile) -> int:
        """The memory that `reduce` and then `quasi_inverse` take."""
        dims = self.algebra.subalgebra(profile).quotient.dims
        rows, columns = (
            decomposable_dimension(dims, self.counts(row), t) + 256 for row in (s, s - 1)
        )
        return (rows + 1024) * (rows + 2 * columns) // 8

    def reduce(self, s: int, t: int, profile: Profile) -> Echelon:
        """The map out of (s, t) on the quotient, without the generators of degree t."""
        quotient, row = self.algebra.subalgebra(profile).quotient, self._rows[s]
        if s > 0:
            below = self._rows[s - 1].counts
            return echelon(*quotient_matrix(self.algebra.basis, quotient, row.d, below, t))
        if t <= self.module_top:
            return self.augmentation.echelon(t)
        return echelon(blank_matrix(decomposable_dimension(quotient.dims, row.counts, t), 0), 0)

    def quasi_inverse(self, s: int, t: int, profile: Profile, reduced: Echelon) -> QuasiInverse:
        """Complete `reduce(s, t, profile)` by the generators of degree t, for s ≥ 1."""
        quotient, dims = self.algebra.subalgebra(profile).quotient, self.algebra.basis.dims
        d, below = self._rows[s].d, self._rows[s - 1].counts
        return reduced.quasi_inverse(
            generator_rows(dims, quotient, d, below, t, reduced.target_dim)
        )
