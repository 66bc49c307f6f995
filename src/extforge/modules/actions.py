"""This module has the algebra's action on any module, in degrees that no resolution need reach."""

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from extforge.algebra.formula import Element, letter_element
from extforge.algebra.milnor import file_place
from extforge.algebra.orbits import Orbits
from extforge.algebra.profiles import Letter, Profile, dimensions, letters_up_to, reach
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes
from extforge.errors import ExtforgeError
from extforge.linalg.small import add_multiple, product
from extforge.modules.base import GradedBasis, SteenrodModule, max_stem_span
from extforge.modules.finite import FiniteModule, spell_sum
from extforge.modules.presented import PresentedModule
from extforge.modules.projective import ProjectiveSpace

MAX_OPERATIONS = 20_000
"""The check of a map takes at most this many in one degree of the algebra."""
_DEGREES_AT_A_TIME = 16


class NoMap(ExtforgeError):
    """What was given is no map, or cannot be checked."""


@lru_cache(maxsize=4)
def _algebra(profile: Profile, top: int) -> SteenrodAlgebra:
    return SteenrodAlgebra(profile, top)


class Action:
    """This is a module in its resolution's basis, with the matrices of operations on it."""

    def __init__(self, module: SteenrodModule, through: Callable[[int], GradedBasis]) -> None:
        self.module, self.prime, self.top = module, module.prime, module.last_degree
        self._through, self._basis = through, dict[int, GradedBasis]()
        self._redundant: dict[str, Bytes] = {}
        self._numbers = {name: i for i, name in enumerate(getattr(module, "names", []))}

    def _rounded(self, profile: Profile, n: int) -> int:
        if n > max_stem_span(self.module) + 2 or dimensions(profile, n).max() > MAX_OPERATIONS:
            raise NoMap(f"checking it needs all operations of degree {n}, which is past the limit")
        return n + -n % _DEGREES_AT_A_TIME

    def _algebra_up_to(self, profile: Profile, n: int) -> SteenrodAlgebra:
        return _algebra(profile, self._rounded(profile, n))

    def _classes(self, degree: int) -> GradedBasis:
        module = self.module
        if isinstance(module, GradedBasis):
            return module
        if max(self._basis, default=degree - 1) < degree:
            last = module.bottom + self._rounded(module.own_profile, max(degree - module.bottom, 1))
            self._basis = {last: self._through(last)}
        return next(iter(self._basis.values()))

    def dimension(self, degree: int) -> int:
        """Return the module's dimension in a degree."""
        if degree < self.module.bottom or (self.top is not None and degree > self.top):
            return 0
        return self._classes(degree).dimension(degree)

    def letter_matrix(self, letter: Letter, degree: int) -> Bytes:
        """Return the matrix of one P^s_t or Q_k on the classes of a degree."""
        shape = self.dimension(degree), self.dimension(degree + letter.degree)
        if 0 in shape:
            return np.zeros(shape, np.uint8)
        return self._classes(degree + letter.degree).letter_matrix(letter, degree)

    def multiples(self, profile: Profile, n: int, degree: int, vectors: Bytes) -> Bytes:
        """Return, for each vector of a degree, its products with the basis in degree n."""
        orbits = Orbits(self._algebra_up_to(profile, n), self)
        orbits.plant(degree, vectors)
        return orbits.rows(degree, n)

    def apply(self, profile: Profile, element: Element, degree: int, vector: Bytes) -> Bytes:
        """Return the product of a Milnor element of the profile and a vector of a degree."""
        if (n := element.degree(self.prime)) == 0:
            return vector
        if not (dimension := self.dimension(degree + n)) or not vector.any():
            return np.zeros(dimension, np.uint8)
        for letter in letters_up_to(profile, reach(profile, n)):
            if letter_element(letter) == element:
                return product(self.prime, vector, self.letter_matrix(letter, degree))
        place = file_place(self._algebra_up_to(profile, n).basis, element)
        value: Bytes = self.multiples(profile, n, degree, vector[np.newaxis])[place]
        return value

    def place(self, name: str, degree: int) -> int | None:
        """Return a named class's index, or None for a generator that others determine."""
        module = self.module
        if isinstance(module, FiniteModule):
            return self._numbers[name] - module.classes(degree).start
        if isinstance(module, ProjectiveSpace):
            return 0
        first = self.dimension(degree)
        if isinstance(module, PresentedModule):
            if name in module.redundant:
                return None
            generators = module.names_by_degree.get(degree, [])
            first -= len(generators)
            if name in self._numbers:
                return first + self._numbers[name] - self._numbers[generators[0]]
        if (place := int(name.rpartition("_")[2])) >= first:
            raise NoMap(f"there is no {name}: {first} classes of degree {degree} have such names")
        return place

    def vector(self, degree: int, terms: Mapping[str, int]) -> Bytes:
        """Return the coordinates of a sum of named classes."""
        total = np.zeros(self.dimension(degree), np.uint8)
        for name, coefficient in terms.items():
            if (place := self.place(name, degree)) is None:
                total = add_multiple(self.prime, total, coefficient, self._redundant_vector(name))
            else:
                total[place] = (int(total[place]) + coefficient) % self.prime
        return total

    def _redundant_vector(self, name: str) -> Bytes:
        module = self.module
        assert isinstance(module, PresentedModule)
        # Each is a sum of those removed after it, so in this order nothing recurses.
        for other, (degree, terms) in reversed(module.redundant.items()):
            if name in self._redundant:
                break
            if other not in self._redundant and degree <= module.redundant[name][0]:
                total = np.zeros(self.dimension(degree), np.uint8)
                for generator, element, c in terms:
                    own = degree - element.degree(self.prime)
                    vector = self.vector(own, {generator: 1})
                    value = self.apply(module.own_profile, element, own, vector)
                    total = add_multiple(self.prime, total, c, value)
                self._redundant[other] = total
        return self._redundant[name]

    def spell(self, degree: int, vector: Bytes) -> str:
        """Return a vector as a sum of named classes, for a message."""
        places = np.flatnonzero(vector).tolist()
        return spell_sum(
            {self.module.class_name(degree, i, len(vector)): vector[i] for i in places}
        )
