"""This module solves for the operations on a finite module, a degree at a time.

The products of a generator and a lower Milnor element span each degree, and their actions are
known. Eliminating them gives the action of the Milnor basis, and every relation as a zero row.
"""

from collections.abc import Collection
from functools import cached_property
from itertools import accumulate

import numpy as np

from extforge.algebra.adem import spell_factor
from extforge.algebra.formula import UNIT, Element, elements, multiply
from extforge.algebra.profiles import Profile, dimensions, letters_up_to, reach
from extforge.arrays import Bytes
from extforge.errors import ModuleError
from extforge.linalg.small import product, row_reduce
from extforge.modules.finite import FiniteModule, generators_up_to, spell_sum

MAX_OPERATIONS = 500
"""This limits the algebra's dimension in each degree by which two classes differ."""

MilnorActions = dict[int, Bytes]
"""This holds the matrices of all Milnor elements of one degree, by source degree."""


def checked_gaps(profile: Profile, cells: Collection[int]) -> list[int]:
    """List the differences of these degrees where the algebra has an operation or relation."""
    bottom = min(cells, default=0)
    span = max(cells, default=0) - bottom
    highest = max((letter.degree for letter in letters_up_to(profile, span)), default=0)
    last = min(span, reach(profile, span) + highest)
    occupied = sum(1 << degree - bottom for degree in set(cells))
    gaps = [n for n in range(1, last + 1) if occupied & occupied >> n]
    dims = dimensions(profile, last)
    for n in gaps:
        if dims[n] > MAX_OPERATIONS:
            raise ModuleError(
                f"it has classes {n} degrees apart, where the algebra has dimension "
                f"{dims[n]:.0f}, past the limit of {MAX_OPERATIONS}"
            )
    return gaps


class DerivedModule(FiniteModule):
    """This is a finite module over any sub-Hopf algebra, given by the algebra's generators."""

    @cached_property
    def _generators(self) -> list[Element]:
        return generators_up_to(self.profile, self.top - self.bottom)

    @cached_property
    def _tables(self) -> dict[int, MilnorActions]:
        tables: dict[int, MilnorActions] = {}
        for n in checked_gaps(self.profile, self.classes_by_degree):
            if self.actions:
                tables[n] = self._solve(n, tables)
        return tables

    def check_relations(self) -> None:
        """Solve for the operations, which meets every relation and raises if one fails."""
        _ = self._tables

    def _derive(self, element: Element, degree: int) -> Bytes:
        if (n := element.degree(self.prime)) == 0:
            return np.eye(self.dimension(degree), dtype=np.uint8)
        if not self.actions:
            return self.zero_matrix(degree, n)
        matrix: Bytes = self._tables[n][degree][elements(self.profile, n).index(element)]
        return matrix

    @cached_property
    def _stated(self) -> dict[tuple[Element, int], Bytes]:
        return {(a, t): self.stated(a, t) for a in self._generators for t in self.classes_by_degree}

    def _values(self, n: int, degree: int, tables: dict[int, MilnorActions]) -> Bytes:
        """Return the matrix of each product of degree n, flattened to a row."""
        blocks, size = [], self.zero_matrix(degree, n).size
        for generator in self._generators:
            rest = n - generator.degree(self.prime)
            block = np.zeros((len(elements(self.profile, rest)), size), np.uint8)
            if len(block) and self.dimension(degree + rest):
                last = self._stated[generator, degree + rest]
                values = product(self.prime, tables[rest][degree], last) if rest else last
                block = values.reshape(block.shape)
            blocks.append(block)
        return np.concatenate(blocks)

    def _solve(self, n: int, tables: dict[int, MilnorActions]) -> MilnorActions:
        prime, places = self.prime, {a: i for i, a in enumerate(elements(self.profile, n))}
        pairs = [
            (generator, rest)
            for generator in self._generators
            for rest in elements(self.profile, n - generator.degree(prime))
        ]
        products = np.zeros((len(pairs), len(places)), np.uint8)
        for row, pair in zip(products, pairs, strict=True):
            for element, coefficient in multiply(prime, *pair).items():
                row[places[element]] = coefficient
        sources = [degree for degree in self.classes_by_degree if self.dimension(degree + n)]
        values = [self._values(n, degree, tables) for degree in sources]
        reduced, _ = row_reduce(prime, np.hstack([products, *values]), len(places))
        table, ends = {}, list(accumulate([len(places), *(block.shape[1] for block in values)]))
        for degree, given, start, end in zip(sources, values, ends, ends[1:], strict=False):
            if reduced[len(places) :, start:end].any():
                raise self._failure(n, degree, pairs, products, given)
            shape = len(places), *self.zero_matrix(degree, n).shape
            table[degree] = reduced[: len(places), start:end].reshape(shape).copy()
        return table

    def _failure(
        self,
        n: int,
        degree: int,
        pairs: list[tuple[Element, Element]],
        products: Bytes,
        given: Bytes,
    ) -> ModuleError:
        """Return an error that names the shortest relation that fails."""
        count, dim = products.shape
        tracked = np.hstack([products, np.eye(count, dtype=np.uint8)])
        relations = row_reduce(self.prime, tracked, dim)[0][dim:, dim:]
        results = product(self.prime, relations, given)
        chosen = min(np.flatnonzero(results.any(axis=1)), key=lambda i: (relations[i] > 0).sum())
        matrix = results[chosen].reshape(self.dimension(degree), -1)
        row = np.flatnonzero(matrix.any(axis=1))[0]
        terms = {
            " ".join(spell_factor(self.prime, a) for a in pairs[i] if a != UNIT): relations[
                chosen, i
            ]
            for i in np.flatnonzero(relations[chosen])
        }
        return ModuleError(
            f"the relation {spell_sum(terms)} = 0 fails on {self.class_name(degree, row, 0)}: "
            f"the left side gives {self.spell(matrix[row], degree + n)}"
        )
