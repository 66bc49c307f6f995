"""This module has the part of a resolution that one process knows, and the steps that extend it.

Degrees count from the module's bottom class. With Q the quotient by the bidegree's subalgebra, the
generators of (s, t) are the homology of Q at (s − 1, t). Finding them needs
  * `reduce(s, t)`, only for the pivots of the image;
  * `reduce(s − 1, t)`, for the cycles;
  * the quasi-inverses of filtration s − 1 in the degrees just below t.
A motivic resolution takes the same steps, with the eliminations of `resolution.motivic`.
"""

from copy import copy

import numpy as np

from extforge.algebra.free import FreeMap, decomposable_dimension
from extforge.algebra.orbits import Classes
from extforge.algebra.profiles import Profile, letters_of, profile_of
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Flags, Ints, Rows
from extforge.errors import DamageError
from extforge.linalg.binary.columns import columns_at_a_time
from extforge.linalg.binary.sketch import SKETCHED_AT_A_TIME
from extforge.linalg.binary.sparse import SparseEchelon
from extforge.linalg.echelon import DenseEchelon, Echelon, QuasiInverse
from extforge.modules.base import SteenrodModule
from extforge.modules.bases import basis_through
from extforge.modules.presentation import Presentation
from extforge.modules.presented import PresentedModule
from extforge.resolution.augmentation import Augmentation, PresentedAugmentation
from extforge.resolution.free_module import FreeModule
from extforge.resolution.generators import Generators, blank_generators
from extforge.resolution.rules import RULES_VERSION, Rules

_SPARSE_ROW_BYTES = 600
"""A row or a column has about a hundred entries, which are held up to three times."""
_SPARSITY = 32
"""In a large matrix its bytes are at most this many times fewer than the rows."""


def _augmentation(module: SteenrodModule, algebra: SteenrodAlgebra) -> Augmentation:
    if isinstance(module, PresentedModule) and module.own_profile == algebra.profile:
        return PresentedAugmentation(algebra, Presentation(module, algebra), module.bottom)
    return Augmentation(algebra, basis_through(module, module.bottom + algebra.top), module.bottom)


class _FreeModules(dict[int, FreeModule]):
    """These are the F_s by s, each made at first use. Threads that race get the same one."""

    def __init__(self, algebra: SteenrodAlgebra, max_degree: int) -> None:
        self._algebra, self._max_degree = algebra, max_degree

    def __missing__(self, s: int) -> FreeModule:
        return self.setdefault(s, FreeModule(self._algebra, self._max_degree))


class PartialResolution:
    """This holds the counts and differentials that are known so far.

    Any number of threads may compute with it, while one adds generators that they do not depend on.
    """

    has_units = False
    """With units, d of a generator can have terms on generators of the same degree."""

    def __init__(
        self,
        module: SteenrodModule,
        max_stem: int,
        max_degree: int,
        restriction: tuple[Profile, Classes] | None = None,
        rules_version: int = RULES_VERSION,
    ) -> None:
        self.module, self._max_degree = module, max_degree
        self.rules = Rules(module, max_stem, rules_version)
        # d d of a generator in stem n has coefficients of degree up to n + 2.
        self.algebra = SteenrodAlgebra(
            restriction[0] if restriction else module.profile, max_stem + 2
        )
        self.field, self._backend = self.algebra.field, self.algebra.backend
        self.trivial = profile_of(module.prime)
        if restriction:
            self.augmentation = Augmentation(self.algebra, restriction[1], module.bottom)
        else:
            self.augmentation = _augmentation(module, self.algebra)
        self._modules = _FreeModules(self.algebra, max_degree)
        self._may_have_tower = (
            module.prime == 2
            and self.algebra.profile.is_whole
            and self.augmentation.dimension(0) == 1
        )

    def over(self, profile: Profile) -> "PartialResolution":
        """Return an empty resolution of the module over a subalgebra, to one more stem."""
        restriction = profile, self.augmentation.classes
        return PartialResolution(self.module, self.algebra.top - 1, self._max_degree, restriction)

    def of_summand(self, classes: Classes) -> "PartialResolution":
        """Return an empty resolution of a summand, with this one's degrees, rules and tables."""
        part = copy(self)
        part.augmentation = Augmentation(self.algebra, classes, self.module.bottom)
        part._modules = _FreeModules(self.algebra, self._max_degree)
        return part

    def free_module(self, s: int) -> FreeModule:
        """Return F_s."""
        return self._modules[s]

    def counts(self, s: int) -> Ints:
        """Return the number of generators of F_s in each degree."""
        return self._modules[s].counts

    def differential(self, s: int, below: int) -> FreeMap:
        """Return d on the generators of degree less than `below`, whatever is learnt later."""
        counts = self.counts(s).copy()
        counts[below:] = 0
        return FreeMap(counts, *self._modules[s].d[1:])

    def count(self, s: int, t: int) -> int:
        """Return the number of generators at (s, t)."""
        return int(self.counts(s)[t]) if s >= 0 else 0

    def add_count(self, s: int, t: int, count: int, weights: Ints | None = None) -> None:
        """Record the number of generators at (s, t), and any weights, without differentials."""
        if weights is not None:
            self._modules[s].weights[t] = weights
        self.counts(s)[t] = count

    def add_generators(self, s: int, t: int, new: Generators) -> None:
        """Record the generators at (s, t). Those of F_(s−1) below t must have been counted."""
        if s > 0 and len(new.vectors) and not self.has_differentials(s, t):
            if new.length != self.length(s, t):
                raise DamageError(f"a differential of filtration {s} has the wrong length")
            self._modules[s].add_differentials(self.counts(s - 1), t, new)
        self.add_count(s, t, len(new.vectors), new.weights)

    def has_differentials(self, s: int, t: int) -> bool:
        """Say whether the differentials at (s, t) are held."""
        return bool(self._modules[s].d.lengths[t])

    def forget_differentials(self, s: int) -> None:
        """Free the memory of d on F_s."""
        self._modules[s].forget_differentials()

    def no_generators(self, s: int, t: int) -> Generators:
        """Return the result of a bidegree where Ext is zero."""
        return blank_generators(self.field.prime, 0, self.decomposables(s - 1, t))

    def as_generators(self, s: int, t: int, cycles: Rows) -> Generators:
        """Return the generators whose differentials are these cycles, for the trivial B."""
        length = self.length(s, t)
        return Generators(length, self.field.to_packed(cycles, length))

    def length(self, s: int, t: int) -> int:
        """Return the number of entries in the differential of a generator at (s, t)."""
        return self.decomposables(s - 1, t) + self.has_units * self.count(s - 1, t)

    def cycle_weights(self, s: int, t: int, profile: Profile, cycles: Rows) -> Ints | None:
        """Return the weights of some `cycles` of the quotient at (s, t), if they have any."""
        return None

    def decomposables(self, s: int, t: int) -> int:
        """Return the dimension of F_(s,t), without its generators of degree t."""
        return decomposable_dimension(self.algebra.basis.dims, self.counts(s), t)

    def quotient_dimension(self, s: int, t: int, profile: Profile) -> int:
        """Return the dimension of the quotient at (s, t), without the generators of degree t."""
        dims = self.algebra.subalgebra(profile).quotient.dims
        return decomposable_dimension(dims, self.counts(s), t)

    def unstable_part(self, s: int, t: int) -> Flags:
        """Flag the decomposables of F_(s,t) that a free unstable module keeps."""
        return self.algebra.excesses.are_kept(self.module.bottom, self.counts(s)[:t], t)

    def skips_tower(self, s: int, t: int, profile: Profile) -> bool:
        """Tell whether the rules leave `acyclic_rows` out of the rounds for elements of F_(s,t).

        The *tower* is the generators in stem 0, if there is one in each filtration and Sq(1) is d.
        """
        return (
            self._may_have_tower
            and t - s >= self.rules.first_stem_without_tower
            and s >= 2
            and self.count(s, s) == 1
            and not profile.is_trivial
        )

    def acyclic_rows(self, s: int, t: int, profile: Profile) -> range:
        """Return the rows of the quotient at (s, t) that span an acyclic subcomplex in the tower.

        If B's profile has k entries, they are the Sq(R) with some r_i ≠ 0 for an i ≥ k.
        """
        quotient, basis = self.algebra.subalgebra(profile).quotient, self.algebra.basis
        tails = quotient.tails[quotient.starts[t - s] : quotient.starts[t - s + 1]]
        k = max(letter.slot for letter in letters_of(profile))
        return range(int(np.searchsorted(basis.keys[tails], basis.strides[k])), len(tails))

    def highest_coefficient(self, s: int, t: int, profile: Profile) -> int:
        """Return the highest degree of a coefficient that rounds are likely to add in F_(s,t)."""
        lowest = s + self.skips_tower(s, t, profile)
        degrees = lowest + np.flatnonzero(self.counts(s)[lowest:t])
        return t - int(degrees.min(initial=t))

    def reduce_bytes(self, s: int, t: int, profile: Profile, is_cleared: bool = False) -> int:
        """Return the memory that `reduce` and then `quasi_inverse` take."""
        rows = self.quotient_dimension(s, t, profile) + 256
        columns = self.quotient_dimension(s - 1, t, profile) + 256
        if s and self.field.prime == 2:
            held = min(
                columns, max(columns_at_a_time(rows), 0 if is_cleared else SKETCHED_AT_A_TIME)
            )
            return rows * held // 4 + max(_SPARSE_ROW_BYTES, rows // _SPARSITY) * (rows + columns)
        needed = int((rows + 1024) * (rows + 2 * columns) * self.field.entry_bytes)
        return needed if s else needed + self.augmentation.elimination_bytes(t)

    def reduce(
        self, s: int, t: int, profile: Profile, columns: Flags | None = None, is_whole: bool = True
    ) -> Echelon:
        """Eliminate the map out of (s, t) on the quotient, without the generators of degree t.

        Boundaries are known by their entries at the `cycle_ends` of (s − 1, t). So only those
        columns, if they are given, are computed, and the pivots, cycles and preimages are the same.
        Unless it `is_whole`, it lacks the tower wherever the rounds do.
        """
        if not self.module.is_unstable:
            return self._reduce(s, t, profile, columns, is_whole)
        if s > 0 and columns is None:
            columns = self.unstable_part(s - 1, t)
        reduced = self._reduce(s, t, profile, columns, is_whole)
        reduced.sources = self.unstable_part(s, t)
        return reduced

    def _reduce(
        self, s: int, t: int, profile: Profile, columns: Flags | None, is_whole: bool
    ) -> Echelon:
        quotient = self.algebra.subalgebra(profile).quotient
        if s > 0:
            d, below, wanted = self.differential(s, t), self.counts(s - 1).copy(), columns
            if wanted is None:
                wanted = np.ones(decomposable_dimension(quotient.dims, below, t), np.bool_)
            acyclic = range(0), range(0)
            if not is_whole and self.skips_tower(s, t, profile):
                acyclic = self.acyclic_rows(s, t, profile), self.acyclic_rows(s - 1, t, profile)
                wanted = wanted.copy()
                wanted[acyclic[1].start : acyclic[1].stop] = False
            reduced = self._echelon(s, t, profile, d, below, wanted, columns is not None)
            reduced.acyclic = acyclic
            return reduced
        return self._echelon_of_augmentation(t, profile)

    def _echelon(
        self, s: int, t: int, profile: Profile, d: FreeMap, below: Ints, wanted: Flags,
        is_cleared: bool,
    ) -> Echelon:  # fmt: skip
        quotient = self.algebra.subalgebra(profile).quotient
        return self.algebra.matrices.echelon(quotient, d, below, t, wanted, is_cleared)

    def _echelon_of_augmentation(self, t: int, profile: Profile) -> Echelon:
        # Any other subalgebra is used here only above the module.
        if profile.is_trivial and self.augmentation.dimension(t):
            return self.augmentation.echelon(t)
        dimension = self.quotient_dimension(0, t, profile)
        return self.field.echelon(self.field.blank_matrix(dimension, 0), 0)

    def cycles(self, s: int, t: int, profile: Profile, reduced: Echelon, pivots: Ints) -> Rows:
        """Return the `homology` of `reduce(s, t, profile)`, given the pivots of the boundaries."""
        return reduced.homology(pivots)

    def rank(self, s: int, t: int, profile: Profile, reduced: Echelon) -> int:
        """Return the rank of `reduce(s, t, profile)` with the generators of degree t."""
        return self.quasi_inverse(s, t, profile, reduced).rank

    def _generator_rows(self, s: int, t: int, profile: Profile, below: int, width: int) -> Rows:
        quotient, basis = self.algebra.subalgebra(profile).quotient, self.algebra.basis
        d, target = self.differential(s, below), self.counts(s - 1).copy()
        return self._backend.generator_rows(basis, quotient, d, target, t, width)

    def quasi_inverse(
        self, s: int, t: int, profile: Profile, reduced: Echelon, is_early: bool = False
    ) -> QuasiInverse:
        """Complete `reduce(s, t, profile)` by the generators of degree t, unless it `is_early`."""
        rows = self._generator_rows(s, t, profile, t + 1 - is_early, reduced.target_dim)
        if isinstance(reduced, SparseEchelon):
            return reduced.quasi_inverse(rows)
        assert isinstance(reduced, DenseEchelon)
        if len(rows) and reduced.columns is not None:
            rows = self.field.rows(self.field.entries(rows, reduced.target_dim) * reduced.columns)
        return self.field.quasi_inverse(reduced, rows)
