"""The Steenrod algebra up to a degree, with the tables of each sub-Hopf algebra in use."""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from extforge.algebra.horner import state_words
from extforge.algebra.layers import Layers
from extforge.algebra.letters import left_tables
from extforge.algebra.milnor import milnor_basis
from extforge.algebra.monomials import Expansions, expand_to, no_expansions
from extforge.algebra.profiles import Letter, Profile, letters_of, letters_up_to
from extforge.algebra.quotient import quotient_basis
from extforge.algebra.words import Alphabet, Plan, alphabet, plan

_EXPANSION_STEP = 8


class SteenrodAlgebra:
    def __init__(self, top: int) -> None:
        self.top = top
        self.basis = milnor_basis(top)
        # This order decides how the quotient is lifted, so it is one of the canonical rules. The
        # rightmost letters act most often, and those of low power have the fewest terms.
        self.letters = sorted(letters_up_to(top), reverse=True)
        self.tables = left_tables(self.basis, self.letters)
        self._subalgebras: dict[Profile, Subalgebra] = {}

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
        self.weighted = self._alphabet(self.inner + self._outer, weighted=True)
        self.unweighted = self._alphabet(self.inner + self._outer, weighted=False)
        self._expansions = no_expansions()
        self._product_bytes: dict[tuple[int, int], int] = {}

    def _alphabet(self, letters: list[Letter], weighted: bool) -> Alphabet:
        return alphabet(
            [self.algebra.letters.index(letter) for letter in letters],
            [letter.degree for letter in letters],
            [letter.slot if weighted and letter in self.inner else 0 for letter in letters],
            self.algebra.top,
        )

    def expansions(self, degree: int) -> Expansions:
        """Made only as far as asked: a small B is used in low stems, and is dear in high ones."""
        if degree >= len(self._expansions.starts) - 1:
            self._expansions = expand_to(
                self._expansions,
                self.algebra.basis,
                self.quotient,
                self._alphabet(self._outer, weighted=False),
                np.array(self._outer, np.int64).reshape(-1, 2),
                min(self.algebra.top, degree + _EXPANSION_STEP),
            )
        return self._expansions

    def expansion_bytes(self, degree: int) -> int:
        """The memory that `expansions(degree)` would newly take."""
        if degree < len(self._expansions.starts) - 1:
            return 0
        dims = self.quotient.dims[: degree + _EXPANSION_STEP + 1]
        return int(dims @ (dims // 8 + 32))

    def product_bytes(self, size: int, degree: int) -> int:
        """The most memory of Horner's rule, for a batch with values of this degree."""
        if (size, degree) not in self._product_bytes:
            plans, dims = (
                [self.whole_plan, *(plan for plan, _ in self.rounds)],
                self.algebra.basis.dims,
            )
            self._product_bytes[size, degree] = 8 * max(
                state_words(dims, p, size, degree) for p in plans
            )
        return self._product_bytes[size, degree]

    @cached_property
    def whole_plan(self) -> Plan:
        return plan(self.unweighted, 0)

    @cached_property
    def rounds(self) -> list[tuple[Plan, list[Layers]]]:
        """For each weight, from 0, its plan and its layers."""
        signatures = [(0, 0, 0)]
        for letter in self.inner:
            key = int(self.algebra.basis.strides[letter.slot]) << letter.power
            signatures += [(w + letter.slot, n + letter.degree, k + key) for w, n, k in signatures]
        members: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        lanes: Counter[int] = Counter()
        for weight, degree, key in signatures:
            if degree <= self.algebra.top:
                members[weight, degree].append((key, lanes[degree]))
                lanes[degree] += 1
        rounds: dict[int, list[Layers]] = defaultdict(list)
        for (weight, degree), group in sorted(members.items()):
            keys, unweighted_lanes = np.array(group, np.int64).T.copy()
            rounds[weight].append(Layers(weight, degree, keys, unweighted_lanes))
        return [(plan(self.weighted, weight), layers) for weight, layers in rounds.items()]
