"""This module holds finite dimensional modules, by a basis and the action of the generators."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from extforge.algebra.formula import Element, Sum, letter_element
from extforge.algebra.profiles import Profile, is_generator, letters_up_to
from extforge.arrays import Bytes, Ints
from extforge.linalg.small import add_multiple
from extforge.modules.base import GradedBasis, SteenrodModule

MAX_DIMENSION = 4096

Actions = Mapping[tuple[Element, int], Mapping[int, int]]
"""Actions map (generator, class) to each class's coefficient. Classes count in basis order."""

Entries = Ints
"""Entries are the nonzero ones of a matrix on all classes, as (source, target, coefficient)."""


def entries_of(triples: Iterable[tuple[int, int, int]]) -> Entries:
    """Pack (source, target, coefficient) triples into an array."""
    return np.array(list(triples), np.int64).reshape(-1, 3)


def nonzero_entries(matrix: Bytes, first_source: int = 0, first_target: int = 0) -> Entries:
    """List the entries of a matrix, numbering its rows and columns from these classes."""
    rows, columns = np.nonzero(matrix)
    return np.stack([rows + first_source, columns + first_target, matrix[rows, columns]], axis=1)


def entries_by_degree(
    matrix: Callable[[int], Bytes], firsts: Mapping[int, int], degree: int
) -> Entries:
    """List an operation's entries, from its matrix and the first class in each nonzero degree."""
    blocks = (
        nonzero_entries(matrix(t), first, firsts[t + degree])
        for t, first in firsts.items()
        if t + degree in firsts
    )
    return np.concatenate([entries_of(()), *blocks])


def max_span(prime: int) -> int:
    """Return how far a finite module's top degree may lie above its bottom one."""
    return 512 * (prime - 1)


def generators_up_to(profile: Profile, degree: int) -> list[Element]:
    """List the algebra's indecomposable generators, up to a degree."""
    return [letter_element(a) for a in letters_up_to(profile, degree) if is_generator(profile, a)]


def spell_cone(module: SteenrodModule) -> str:
    """Say where a module is coned off, if it is."""
    return f", coned off at (s, t) = {module.cofiber[:2]}" if module.cofiber else ""


def spell_sum(terms: Mapping[str, int]) -> str:
    """Write a sum of names with these coefficients, such as `x + 2 y`."""
    return " + ".join(name if c == 1 else f"{c} {name}" for name, c in terms.items()) or "0"


class FiniteModule(SteenrodModule, GradedBasis):
    """A finite module has a basis of named classes, sorted by degree.

    A matrix has a row for each class that it acts on.
    """

    top: int

    def __init__(
        self, profile: Profile, names: list[str], degrees: list[int], actions: Actions
    ) -> None:
        self.profile, self.names, self.degrees, self.actions = profile, names, degrees, actions
        self.bottom, self.top = min(degrees, default=0), max(degrees, default=0)
        self.classes_by_degree: dict[int, range] = {}
        for number, degree in enumerate(degrees):
            first = self.classes_by_degree.get(degree, [number])[0]
            self.classes_by_degree[degree] = range(first, number + 1)

    @abstractmethod
    def _derive(self, element: Element, degree: int) -> Bytes:
        """Compute `operation`, between degrees that both have classes."""

    @abstractmethod
    def check_relations(self) -> None:
        """Raise ModuleError unless the actions obey the relations of the algebra."""

    def classes(self, degree: int) -> range:
        """Return the numbers of the classes of a degree."""
        return self.classes_by_degree.get(degree, range(0))

    def dimension(self, degree: int) -> int:
        """Count the classes of a degree."""
        return len(self.classes(degree))

    def zero_matrix(self, degree: int, n: int) -> Bytes:
        """Return the zero map from a degree to the one that is n higher."""
        return np.zeros((self.dimension(degree), self.dimension(degree + n)), np.uint8)

    def operation(self, element: Element, degree: int) -> Bytes:
        """Return the matrix of a Milnor element on the classes of a degree."""
        matrix = self.zero_matrix(degree, element.degree(self.prime))
        return self._derive(element, degree) if matrix.size else matrix

    def entries(self, element: Element) -> Entries:
        """Return the entries of a Milnor element on all classes."""
        n, blocks = element.degree(self.prime), [entries_of([])]
        for degree, rows in self.classes_by_degree.items() if self.actions or not n else ():
            if columns := self.classes(degree + n):
                blocks.append(nonzero_entries(self._derive(element, degree), rows[0], columns[0]))
        return np.concatenate(blocks)

    def sum_of_operations(self, terms: Sum, n: int, degree: int) -> Bytes:
        """Return the matrix, on one degree, of a sum of Milnor elements of degree n."""
        total = self.zero_matrix(degree, n)
        for element, coefficient in terms.items():
            total = add_multiple(self.prime, total, coefficient, self.operation(element, degree))
        return total

    def stated(self, generator: Element, degree: int) -> Bytes:
        """Return the matrix of a generator on one degree, as the description states it."""
        n = generator.degree(self.prime)
        matrix, first = self.zero_matrix(degree, n), self.classes(degree + n).start
        for row, source in enumerate(self.classes(degree)):
            for target, coefficient in self.actions.get((generator, source), {}).items():
                matrix[row, target - first] = coefficient
        return matrix

    def spell(self, vector: Bytes, degree: int) -> str:
        """Write a vector of one degree as a sum of named classes."""
        classes = self.classes(degree)
        return spell_sum({self.names[classes[i]]: vector[i] for i in np.flatnonzero(vector)})

    def _structure(self) -> list[Any]:
        actions = sorted(self.actions.items())
        return [self.degrees, [[*key, sorted(value.items())] for key, value in actions]]

    def cells(self, span: int) -> list[int]:
        """List the degrees that have classes, less the bottom one."""
        return [degree - self.bottom for degree in self.classes_by_degree]

    def spheres(self, span: int) -> list[int]:
        """List the degree of each class, less the bottom one."""
        return [degree - self.bottom for degree in self.degrees]

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Return the name that the description gives to a class."""
        return self.names[self.classes(degree)[place]]

    def named_classes(self, text: str) -> dict[str, int]:
        """Return the degree of each class."""
        return dict(zip(self.names, self.degrees, strict=True))

    def describe(self) -> str:
        """Give its dimension, its degrees and any cone, in words."""
        cone = spell_cone(self)
        return f"of dimension {len(self.degrees)}, in degrees {self.bottom} to {self.top}{cone}"
