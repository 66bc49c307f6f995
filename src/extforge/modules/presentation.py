"""This module finds a basis of a finitely presented module, and the projection onto it.

The basis is that of the free module on the generators, in sseq's order, without the elements at
which something in the span of the relations ends.
"""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from extforge.algebra.formula import UNIT, Element, letter_element
from extforge.algebra.free import FreeMap, decomposable_dimension
from extforge.algebra.milnor import file_place
from extforge.algebra.multiplication_tables import letter_pairs, room_for_moves
from extforge.algebra.profiles import BOCKSTEIN, profile_of
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes, Indices, Ints, Rows
from extforge.linalg.small import product
from extforge.modules.base import GradedBasis
from extforge.modules.presented import PresentedModule, Relation

_ROWS_AT_A_TIME = 1024
_DEGREES_KEPT = 32


class _Basis(NamedTuple):
    """This is the module in one degree."""

    kept: Ints
    """The basis, as places in the free module."""
    projection: Rows


class Presentation(GradedBasis):
    """This is a presented module, as far as `algebra`, the presentation's own, reaches."""

    def __init__(self, module: PresentedModule, algebra: SteenrodAlgebra) -> None:
        self.algebra, self._module, self._bottom = algebra, module, module.bottom
        self._degrees = [degree - module.bottom for degree in module.degrees]
        self.counts = np.bincount(self._degrees, minlength=algebra.top + 1)[
            : algebra.top + 1
        ].copy()
        self._relations = self._map_of_relations()
        self._dimensions: dict[int, int] = {}
        self._degree = lru_cache(maxsize=_DEGREES_KEPT)(self._eliminate)
        self._kept = lru_cache(maxsize=512)(self._operation)
        self._letters = {letter_element(a): number for number, a in enumerate(algebra.letters)}

    def _map_of_relations(self) -> FreeMap:
        """Return the map from the free module on the relations."""
        module, algebra, by_degree = self._module, self.algebra, defaultdict(list)
        for relation in module.relations:
            by_degree[module.relation_degree(relation) - module.bottom].append(relation)
        counts, starts, lengths = np.zeros((3, algebra.top + 1), np.int64)
        planes = np.zeros(0, np.uint8)
        for t in by_degree.keys() & range(algebra.top + 1):
            entries = np.stack([self._entries(t, relation) for relation in by_degree[t]])
            (counts[t], lengths[t]), starts[t] = entries.shape, len(planes)
            planes = np.append(planes, algebra.backend.planes_of(entries))
        return FreeMap(counts, starts, lengths, planes)

    def _offsets(self, t: int) -> Ints:
        """Return where each generator's part of the free module begins, and where the last ends."""
        dims = [self.algebra.basis.dims[t - degree] for degree in self._degrees if degree <= t]
        return np.cumsum([0, *dims])

    def _entries(self, t: int, relation: Relation) -> Bytes:
        """Return a relation in tail order."""
        basis, offsets = self.algebra.basis, self._offsets(t)
        entries = np.zeros(decomposable_dimension(basis.dims, self.counts, t), np.uint8)
        for (generator, element), coefficient in relation.items():
            first = basis.starts[element.degree(basis.prime)]
            place = basis.file_order[first + file_place(basis, element)]
            entries[offsets[generator] + place] = coefficient
        return entries

    def elimination_bytes(self, degree: int) -> int:
        """Return the memory that finding the basis in a true degree takes."""
        dims, t = self.algebra.basis.dims, max(0, degree - self._bottom)
        rows, columns = (
            decomposable_dimension(dims, counts, t)
            for counts in (self._relations.counts, self.counts)
        )
        return int(rows * (rows + 3 * columns) * self.algebra.field.entry_bytes + columns**2)

    def _eliminate(self, t: int) -> _Basis:
        algebra, field = self.algebra, self.algebra.field
        quotient = algebra.subalgebra(profile_of(algebra.prime)).quotient
        sides = algebra.basis, quotient, self._relations, self.counts, t
        columns = decomposable_dimension(quotient.dims, self.counts, t)
        products = algebra.matrices.rows(*sides[1:])
        own = algebra.backend.generator_rows(*sides, columns)
        matrix = field.blank_matrix(len(products) + len(own), columns)
        matrix[:, : own.shape[1]] = np.concatenate([products, own])
        reduced = field.echelon(matrix, columns)
        total = columns + self.counts[t]
        kept = np.setdiff1d(np.arange(total), reduced.pivots)
        projection = np.zeros((total, len(kept)), np.uint8)
        projection[kept, np.arange(len(kept))] = 1
        pivot_rows, decomposable = np.flatnonzero(reduced.pivots >= 0), kept[kept < columns]
        for first in range(0, len(pivot_rows), _ROWS_AT_A_TIME):
            rows = pivot_rows[first : first + _ROWS_AT_A_TIME]
            entries = field.entries(reduced.rows[rows, : reduced.split], columns)[:, decomposable]
            projection[reduced.pivots[rows], : len(decomposable)] = (
                field.prime - entries
            ) % field.prime
        return _Basis(kept, field.rows(projection))

    def dimension(self, degree: int) -> int:
        """Return the dimension in a true degree."""
        if degree not in self._dimensions:
            t = degree - self._bottom
            self._dimensions[degree] = len(self._degree(t).kept) if t >= 0 else 0
        return self._dimensions[degree]

    def projection(self, degree: int) -> Bytes:
        """Return the map from the free module. Generators of this degree are last on both sides."""
        kept, rows = self._degree(degree - self._bottom)
        return self.algebra.field.entries(rows, len(kept))

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Name a class as its module does."""
        return self._module.class_name(degree, place, dimension)

    def operation(self, element: Element, degree: int) -> Bytes:
        """Return the matrix of an operation with one exponent, or of a Q_k."""
        return self._kept(element, degree)

    def _pairs(self, element: Element, n: int) -> Indices:
        """Return the table of left multiplication into degree n."""
        basis, tables = self.algebra.basis, self.algebra.tables
        if element in self._letters:
            return tables.pairs[slice(*tables.spans[self._letters[element], n])]
        tails = np.arange(basis.firsts[n], basis.firsts[n] + basis.dims[n], dtype=np.uint32)
        below, slot = n - element.degree(basis.prime), len(element.exponents)
        return letter_pairs(basis, tails, n, below, BOCKSTEIN + 1, slot, True, room_for_moves())

    def _operation(self, element: Element, degree: int) -> Bytes:
        algebra, basis, t = self.algebra, self.algebra.basis, degree - self._bottom
        if element == UNIT:
            return np.eye(self.dimension(degree), dtype=np.uint8)
        step = element.degree(algebra.prime)
        kept = self._degree(t).kept
        sources = self._offsets(t)
        targets = self._offsets(t + step)
        row_of_place = np.full(sources[-1], -1)
        row_of_place[kept] = np.arange(len(kept))
        products = np.zeros((len(kept), targets[-1]), np.uint8)
        for generator in range(len(sources) - 1):
            n = t + step - self._degrees[generator]
            if not (basis.dims[n] and basis.dims[n - step]):
                continue
            pairs = self._pairs(element, n)
            outputs, inputs = (
                np.argsort(basis.file_order[basis.starts[k] : basis.starts[k + 1]])[column]
                for k, column in ((n, pairs[:, 0]), (n - step, pairs[:, 1]))
            )
            rows = row_of_place[sources[generator] + inputs]
            values = pairs[rows >= 0, 2] if algebra.prime > 2 else 1
            products[rows[rows >= 0], targets[generator] + outputs[rows >= 0]] = values
        return product(algebra.prime, products, self.projection(degree + step))
