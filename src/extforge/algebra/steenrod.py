"""A sub-Hopf algebra of the Steenrod algebra up to a degree, with the tables of each B in use."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial

import numpy as np

from extforge.algebra.arithmetic import arithmetic_of
from extforge.algebra.batches import Batch
from extforge.algebra.free import FreeMap
from extforge.algebra.layers import signatures_in_monomials
from extforge.algebra.letters import LeftTables, left_tables, room_for_moves
from extforge.algebra.milnor import milnor_basis
from extforge.algebra.monomials import Expansions, expansion_steps, make_room, no_expansions
from extforge.algebra.profiles import Letter, Profile, letters_of, letters_up_to
from extforge.algebra.quotient import QuotientBasis, quotient_basis
from extforge.algebra.words import Alphabet, alphabet
from extforge.arrays import Flags, Ints, Rows
from extforge.linalg.field import field_of

_EXPANSION_STEP = 8
_BATCHES_KEPT = 24


class SteenrodAlgebra:
    def __init__(self, profile: Profile, top: int) -> None:
        self.profile, self.prime, self.top = profile, profile.prime, top
        self.field, self.arithmetic = field_of(self.prime), arithmetic_of(self.prime)
        self.basis = milnor_basis(profile, top)
        # This order decides how the quotient is lifted, so it is one of the canonical rules. The
        # rightmost letters act most often, and those of low power have the fewest terms.
        self.letters = letters_up_to(profile, top)[::-1]
        self.cache_bytes = 1 << 29
        """The most that `quotient_matrix` keeps for itself. Lower it before the first use."""
        self._subalgebras: dict[Profile, Subalgebra] = {}

    @cached_property
    def tables(self) -> LeftTables:
        return left_tables(self.profile, self.basis, self.letters)

    @cached_property
    def quotient_matrix(self) -> Callable[[QuotientBasis, FreeMap, Ints, int, Flags], Rows]:
        """Of a map into a free module, in a degree. Columns that are not flagged stay zero."""
        return self.arithmetic.matrix_maker(self.basis, self.cache_bytes)

    def subalgebra(self, profile: Profile) -> "Subalgebra":
        if profile not in self._subalgebras:
            self._subalgebras[profile] = Subalgebra(self, profile)
        return self._subalgebras[profile]


class Subalgebra:
    """What working modulo B needs. Monomials have B's *inner* letters left of the *outer* ones."""

    def __init__(self, algebra: SteenrodAlgebra, profile: Profile) -> None:
        self.algebra = algebra
        self.profile = profile
        self.quotient = quotient_basis(algebra.basis, profile)
        self.inner = [letter for letter in letters_of(profile) if letter in algebra.letters]
        self._outer = [letter for letter in algebra.letters if letter not in self.inner]
        self.letters = self._alphabet(self.inner + self._outer)
        self.outer_letters = self._alphabet(self._outer)
        self._expansions = no_expansions(algebra.field.zero_rows(0, 0).ravel())
        self._product_bytes: dict[tuple[int, int], int] = {}
        self.batch = lru_cache(_BATCHES_KEPT)(partial(Batch, self))

    def _alphabet(self, letters: list[Letter]) -> Alphabet:
        numbers = [self.algebra.letters.index(letter) for letter in letters]
        return alphabet(self.algebra.prime, letters, numbers, self.algebra.top)

    def _strides(self, degree: int) -> Ints:
        """Of the expansions, which are made a little further than they are asked for."""
        top = degree + _EXPANSION_STEP * self.algebra.basis.step
        return self.algebra.arithmetic.expansion_strides(self.quotient.dims[: top + 1])

    def expansions(self, degree: int) -> Expansions:
        """Made only as far as asked: a small B is used in low stems, and is dear in high ones."""
        algebra, known = self.algebra, len(self._expansions.layout.strides)
        if degree >= known:
            grown = make_room(self._expansions, self.quotient, self._strides(degree))
            outer, moves = self.outer_letters, room_for_moves()
            letters = np.array([letter[:2] for letter in self._outer], np.int64).reshape(-1, 2)
            for n in filter(
                self.quotient.dims.__getitem__, range(known, len(grown.layout.strides))
            ):
                steps = expansion_steps(
                    grown.layout, algebra.basis, self.quotient, outer, letters, n, moves
                )
                algebra.arithmetic.take_steps(algebra.prime, grown.words, steps)
            self._expansions = grown
        return self._expansions

    def expansion_bytes(self, degree: int) -> int:
        """The memory that `expansions(degree)` would newly take."""
        if degree < len(self._expansions.layout.strides):
            return 0
        strides = self._strides(degree)
        row_bytes = strides * self._expansions.words.itemsize + 16
        return int(self.quotient.dims[: len(strides)] @ row_bytes)

    def product_bytes(self, size: int, degree: int) -> int:
        """The most memory of a search's products, for a batch with values of this degree."""
        if (size, degree) not in self._product_bytes:
            self._product_bytes[size, degree] = self.batch((size,)).product_bytes(degree)
        return self._product_bytes[size, degree]

    @cached_property
    def signatures(self) -> Ints:
        return signatures_in_monomials(self.algebra.basis, self.inner, self.letters.width)
