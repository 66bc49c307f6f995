"""This module has the steps in which a C-motivic resolution differs from a classical one.

At τ = 1 it is a classical free resolution, so every product is the classical one. It is minimal
only modulo τ: d of a generator may have *units*, which are terms on generators of the same degree
and a lower weight. Ranks are taken modulo τ, a weight at a time, and no preimage raises a weight.
So the rounds that correct a cycle modulo τ also lift it. Degrees count from the module's bottom
class.
"""

from functools import partial

import numpy as np

from extforge.algebra.binary.matrix import Matrices
from extforge.algebra.formula import letter_element
from extforge.algebra.free import FreeMap
from extforge.algebra.profiles import Letter, Profile
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes, Flags, Ints, Rows
from extforge.linalg.binary.filtered import FilteredEchelon
from extforge.linalg.echelon import Echelon, QuasiInverse
from extforge.modules.base import SteenrodModule
from extforge.modules.finite import FiniteModule
from extforge.resolution.augmentation import Augmentation
from extforge.resolution.generators import Generators
from extforge.resolution.partial import PartialResolution


class MotivicAugmentation(Augmentation):
    """This is the augmentation from the F_0 that is minimal modulo τ."""

    def __init__(self, algebra: SteenrodAlgebra, module: FiniteModule) -> None:
        super().__init__(algebra, module, module.bottom)
        self._module, self._weights = module, np.array(module.weights, np.int64)

    def weights(self, t: int) -> Ints:
        """Return the weights of the module's classes in degree t."""
        classes = self._module.classes(self._bottom + t)
        return self._weights[classes.start : classes.stop]

    def _decomposables(self, letter: Letter, t: int) -> Bytes:
        own = self.weights(t - letter.degree)[:, np.newaxis] + letter_element(letter).weight
        modulo_tau: Bytes = super()._decomposables(letter, t) * (own == self.weights(t))
        return modulo_tau

    def generator_weights(self, t: int) -> Ints:
        """Return the weights of the generators of F_0 in degree t: those of their classes."""
        return self.images(t) @ self.weights(t) if self.dimension(t) else self.weights(t)

    def generators(self, t: int) -> Generators:
        """Return the generators of F_0 in degree t, with their weights."""
        return super().generators(t)._replace(weights=self.generator_weights(t))


class MotivicResolution(PartialResolution):
    """This is a `PartialResolution` whose generators have weights."""

    has_units = True
    augmentation: MotivicAugmentation

    def __init__(self, module: SteenrodModule, max_stem: int, max_degree: int) -> None:
        super().__init__(module, max_stem, max_degree)
        assert isinstance(module, FiniteModule)
        self.augmentation = MotivicAugmentation(self.algebra, module)
        # Sq(1) of the bottom class may be zero only modulo τ.
        self._may_have_tower &= not self.augmentation.dimension(1)

    def basis_weights(self, s: int, t: int, profile: Profile, has_generators: bool = False) -> Ints:
        """Return the weights of the quotient's basis at (s, t), or of just its decomposables."""
        b, counts = self.algebra.subalgebra(profile), self.counts(s)[: t + has_generators].copy()
        return self.free_module(s).basis_weights(b, counts, t)

    def cycle_weights(self, s: int, t: int, profile: Profile, cycles: Rows) -> Ints:
        """Return the weight of each vector of the quotient at (s, t): the highest of its terms."""
        if not len(cycles):
            return np.zeros(0, np.int64)
        weights = self.basis_weights(s, t, profile, has_generators=True)
        entries = (self.field.entries(row[np.newaxis], len(weights))[0] for row in cycles)
        return np.array([weights[row.view(np.bool_)].max() for row in entries])

    def reduce_bytes(self, s: int, t: int, profile: Profile, is_cleared: bool = False) -> int:
        """Return the memory of `reduce` and `quasi_inverse`, which also keep the entries."""
        return 2 * super().reduce_bytes(s, t, profile, is_cleared)

    def _echelon(
        self, s: int, t: int, profile: Profile, d: FreeMap, below: Ints, wanted: Flags,
        is_cleared: bool,
    ) -> Echelon:  # fmt: skip
        b, matrices = self.algebra.subalgebra(profile), self.algebra.matrices
        assert isinstance(matrices, Matrices)
        rows = self.free_module(s).basis_weights(b, d.counts[:t], t)
        columns = self.free_module(s - 1).basis_weights(b, below[:t], t)
        make = partial(matrices.columns, b.quotient, d, below, t, (len(rows), len(columns)))
        return FilteredEchelon(make, wanted, rows, columns, is_cleared)

    def _echelon_of_augmentation(self, t: int, profile: Profile) -> Echelon:
        rows, columns = self.basis_weights(0, t, profile), self.augmentation.weights(t)
        # Any other subalgebra is used here only above the module.
        if profile.is_trivial and len(columns):
            matrix = self.augmentation.matrix(t)
        else:
            matrix, columns = np.zeros((len(rows), 0), np.uint8), columns[:0]
        make, wanted = self.field.rows(matrix.T).__getitem__, np.ones(len(columns), np.bool_)
        return FilteredEchelon(make, wanted, rows, columns, is_cleared=False)

    def _completed(self, s: int, t: int, profile: Profile, reduced: Echelon) -> FilteredEchelon:
        """Give an elimination the rows of the generators of its own degree."""

        def further() -> tuple[Rows, Ints]:
            if not self.count(s, t):
                return self.field.zero_rows(0, reduced.target_dim), np.zeros(0, np.int64)
            if s == 0:
                rows = self.field.rows(self.augmentation.images(t))
            else:
                rows = self._generator_rows(s, t, profile, t + 1, reduced.target_dim)
            return rows, self.free_module(s).weights[t]

        assert isinstance(reduced, FilteredEchelon)
        reduced.complete(further)
        return reduced

    def cycles(self, s: int, t: int, profile: Profile, reduced: Echelon, pivots: Ints) -> Rows:
        """Return the lifts of the homology modulo τ. They need the generators of (s, t) itself."""
        if reduced.homology_ends(pivots).any():
            self._completed(s, t, profile, reduced)
        return reduced.homology(pivots)

    def rank(self, s: int, t: int, profile: Profile, reduced: Echelon) -> int:
        """Return the rank modulo τ, with the generators of degree t."""
        return self._completed(s, t, profile, reduced).completed_rank

    def quasi_inverse(
        self, s: int, t: int, profile: Profile, reduced: Echelon, is_early: bool = False
    ) -> QuasiInverse:
        """Complete `reduce(s, t, profile)` by the generators of degree t. No block begins early."""
        assert not is_early
        return self._completed(s, t, profile, reduced).quasi_inverse()
