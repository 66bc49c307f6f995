"""This module derives the operations on a finite module from Adem's relations, at p = 2.

That needs no basis of the algebra, so its classes can lie far apart. Each square is kept sparsely,
for all classes at once, so the work grows with its nonzero entries.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache, reduce
from operator import xor
from typing import Any

import numpy as np

from extforge.algebra.adem import to_admissible
from extforge.algebra.formula import Element, Word
from extforge.arrays import Bytes
from extforge.errors import ModuleError
from extforge.linalg.small import product
from extforge.modules.finite import Entries, FiniteModule, entries_of

SparseAction = dict[int, int]
"""This has an operation's nonzero values by class. Bit i is class i of the value's degree."""


@lru_cache(maxsize=256)
def _admissible(element: Element) -> list[Word]:
    return list(to_admissible(2, {element: 1}))


def adem_terms(a: int, b: int) -> Iterator[tuple[int, int]]:
    """Yield the admissible (i, j) with Sq^a Sq^b = Σ Sq^i Sq^j, for 0 < a < 2b."""
    for j in range(a // 2 + 1):
        if (b - j - 1) & (a - 2 * j) == a - 2 * j:
            yield a + b - j, j


@cache
def _relations(n: int) -> list[tuple[int, list[int]]]:
    """List, for each inadmissible Sq^a Sq^(n−a), a and the j of its terms Sq^(n−j) Sq^j."""
    return [(a, [j for _, j in adem_terms(a, n - a)]) for a in range(1, (2 * n + 2) // 3)]


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield (lowest := mask & -mask).bit_length() - 1
        mask ^= lowest


def _sum(operations: Iterable[SparseAction]) -> SparseAction:
    total: SparseAction = defaultdict(int)
    for values in operations:
        for source, mask in values.items():
            total[source] ^= mask
    return {source: mask for source, mask in total.items() if mask}


class SquaresModule(FiniteModule):
    """This is a finite module over the whole mod 2 Steenrod algebra, given by its Sq^(2^k)."""

    @cached_property
    def _squares(self) -> dict[int, SparseAction]:
        """Hold the squares that have been derived. The stated ones are there from the start."""
        squares: dict[int, SparseAction] = {0: {}}
        for x, degree in enumerate(self.degrees):
            squares[0][x] = 1 << x - self.classes(degree).start
        for (((a,), _), x), value in self.actions.items():
            first = self.classes(self.degrees[x] + a).start
            if value:
                squares.setdefault(a, {})[x] = sum(1 << y - first for y in value)
        return squares

    @cached_property
    def _terms_of_squares(self) -> dict[int, dict[int, list[int]]]:
        return {}

    @cached_property
    def _matrices(self) -> dict[tuple[int, int], Bytes]:
        return {}

    def _structure(self) -> list[Any]:
        actions = sorted(self.actions.items())
        return [self.degrees, [[*a.exponents, x, sorted(value)] for (a, x), value in actions]]

    def _derive(self, element: Element, degree: int) -> Bytes:
        total = self.zero_matrix(degree, element.degree(2))
        for word in _admissible(element) if self.actions or not element.exponents else ():
            matrix, reached = None, degree
            for (a,), _ in reversed(word):
                step, reached = self.square(a, reached), reached + a
                matrix = step if matrix is None else product(2, matrix, step)
            total ^= self.square(0, degree) if matrix is None else matrix
        return total

    def square(self, a: int, degree: int) -> Bytes:
        """Return the matrix of Sq^a on the classes of a degree."""
        if (a, degree) not in self._matrices:
            matrix = self._matrices[a, degree] = self.zero_matrix(degree, a)
            values = self._square(a) if matrix.size else {}
            for row, x in enumerate(self.classes(degree)):
                if x in values:
                    matrix[row, list(_bits(values[x]))] = 1
        return self._matrices[a, degree]

    def entries(self, element: Element) -> Entries:
        """Return the entries of a Milnor element, with a short cut for Sq^a and Q_k."""
        *lower, last = element.exponents or (0,)
        if not lower:
            terms = self._square_terms(last)
        elif last == 1 and not any(lower):
            terms = self._terms(self._milnor_primitive(len(lower)), element.degree(2))
        else:
            return super().entries(element)
        return entries_of((x, y, 1) for x, targets in terms.items() for y in targets)

    def _milnor_primitive(self, k: int) -> SparseAction:
        """Q_k is the commutator of Sq^(2^k) and Q_(k−1)."""
        q = self._square(1)
        for a in (1 << i for i in range(1, k + 1)):
            after = self._apply(self._square(a), self._terms(q, a - 1))
            q = _sum([after, self._apply(q, self._square_terms(a))])
        return q

    def _terms(self, values: SparseAction, n: int) -> dict[int, list[int]]:
        """List the classes in each value of an operation of degree n."""
        return {
            x: [first + i for i in _bits(mask)]
            for x, mask in values.items()
            for first in [self.classes_by_degree[self.degrees[x] + n].start]
        }

    def _square_terms(self, a: int) -> dict[int, list[int]]:
        if a not in self._terms_of_squares:
            self._terms_of_squares[a] = self._terms(self._square(a), a)
        return self._terms_of_squares[a]

    def _square(self, a: int) -> SparseAction:
        if a not in self._squares:
            terms = []
            if a.bit_count() > 1 and a <= self.top - self.bottom:
                # With b the highest power of 2 in a, the relation for Sq^(a−b) Sq^b has Sq^a first.
                b = 1 << a.bit_length() - 1
                terms = [(a - b, b), *list(adem_terms(a - b, b))[1:]]
            self._squares[a] = _sum(self._composite(i, j) for i, j in terms)
        return self._squares[a]

    @staticmethod
    def _apply(outer: SparseAction, inner: dict[int, list[int]]) -> SparseAction:
        values: SparseAction = {}
        for x, terms in inner.items() if outer else ():
            mask = 0
            for y in terms:
                mask ^= outer.get(y, 0)
            if mask:
                values[x] = mask
        return values

    def _composite(self, i: int, j: int) -> SparseAction:
        """Return Sq^i Sq^j."""
        return self._apply(self._square(i), self._square_terms(j))

    def check_relations(self) -> None:
        """Refuse a module on which an Adem relation fails.

        The relations among the Sq^(2^k) are generated by those of degrees 2^i + 2^j (Wall,
        "Generators and relations for the Steenrod algebra"), so only those degrees are tried.
        """
        span = self.top - self.bottom if self.actions else 0
        for n in range(2, span + 1):
            if n.bit_count() <= 2:
                composites = [self._composite(n - j, j) for j in range(n)]
                packed = [self._packed(values) for values in composites]
                for a, terms in _relations(n):
                    if reduce(xor, (packed[j] for j in terms), packed[n - a]):
                        raise self._failure(a, n, terms, composites)

    def _packed(self, values: SparseAction) -> int:
        """Pack all of an operation's values in one integer, which is quick to add to another."""
        width = (self._widest + 7) // 8
        data = bytearray(width * (max(values, default=0) + 1))
        for x, mask in values.items():
            data[x * width : (x + 1) * width] = mask.to_bytes(width, "little")
        return int.from_bytes(data, "little")

    @cached_property
    def _widest(self) -> int:
        return max(map(len, self.classes_by_degree.values()))

    def _failure(
        self, a: int, n: int, terms: list[int], composites: list[SparseAction]
    ) -> ModuleError:
        left, right = composites[n - a], _sum(composites[j] for j in terms)
        x = min(_sum([left, right]))
        degree = self.degrees[x] + n
        sides = [
            self.spell(np.bincount([*_bits(side.get(x, 0))]).astype(np.uint8), degree)
            if x in side
            else "0"
            for side in (left, right)
        ]
        admissible = " + ".join(f"Sq{n - j} Sq{j}" if j else f"Sq{n}" for j in terms)
        return ModuleError(
            f"the relation Sq{a} Sq{n - a} = {admissible or 0} fails on {self.names[x]}: "
            f"the left side gives {sides[0]} and the right side gives {sides[1]}"
        )
