"""This module has subspaces and partial linear maps that grow by one sparse vector at a time."""

from collections.abc import Iterable, Iterator
from typing import Self

Sparse = dict[int, int]
"""A sparse vector has its nonzero coefficients, by index."""
Pair = tuple[Sparse, Sparse]
"""This is a vector and its image."""


def add_multiple(prime: int, total: Sparse, coefficient: int, other: Sparse) -> None:
    """Add a multiple of a vector to `total`."""
    for index, entry in other.items():
        if value := (total.get(index, 0) + coefficient * entry) % prime:
            total[index] = value
        else:
            total.pop(index, None)


def combination(prime: int, terms: Iterable[tuple[int, Sparse]]) -> Sparse:
    """Return the sum of some multiples of vectors."""
    total = Sparse()
    for coefficient, vector in terms:
        add_multiple(prime, total, coefficient, vector)
    return total


def units(dimension: int) -> list[Sparse]:
    """Return the standard basis."""
    return [{index: 1} for index in range(dimension)]


class Span:
    """A span is a subspace over F_p, in echelon form. A row's pivot is its least index."""

    __slots__ = ("prime", "rows")

    def __init__(self, prime: int, vectors: Iterable[Sparse] = ()) -> None:
        self.prime, self.rows = prime, dict[int, Sparse]()
        for vector in vectors:
            self.add(vector)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Sparse]:
        return iter(self.rows.values())

    def __contains__(self, vector: Sparse) -> bool:
        return not self.reduced(vector)

    def reduced(self, vector: Sparse) -> Sparse:
        """Return the one representative of a vector that is zero at the pivots."""
        rest, rows = dict(vector), self.rows
        while pivots := [index for index in rest if index in rows]:
            pivot = min(pivots)
            add_multiple(self.prime, rest, -rest[pivot], rows[pivot])
        return rest

    def add(self, vector: Sparse) -> bool:
        """Add a vector, and tell whether it is new."""
        if rest := self.reduced(vector):
            if (lead := rest[pivot := min(rest)]) != 1:
                rest = combination(self.prime, [(pow(lead, -1, self.prime), rest)])
            self.rows[pivot] = rest
        return bool(rest)

    def plus(self, vectors: Iterable[Sparse]) -> Self:
        """Return the span with more vectors, which is this very one if none is new."""
        grown = type(self)(self.prime)
        grown.rows |= self.rows
        return grown if sum(map(grown.add, vectors)) else self

    def basis(self) -> list[Sparse]:
        """Return the reduced echelon basis."""
        return [
            {pivot: 1} | self.reduced({i: c for i, c in row.items() if i != pivot})
            for pivot, row in sorted(self.rows.items())
        ]

    def meet(self, other: "Span") -> "Span":
        """Return the intersection."""
        return Span(self.prime, kernel(self.prime, ((row, other.reduced(row)) for row in self)))


def kernel(prime: int, pairs: Iterable[Pair]) -> list[Sparse]:
    """Return a basis of the combinations of the vectors whose images cancel."""
    both = Span(prime, ({~j: c for j, c in image.items()} | x for x, image in pairs))
    return [row for pivot, row in both.rows.items() if pivot >= 0]


class PartialMap:
    """A partial map is linear, and known on a subspace. A pair (0, y) makes it count modulo y."""

    __slots__ = ("_graph", "_width")

    def __init__(self, prime: int, width: int, pairs: Iterable[Pair] = ()) -> None:
        """Its source has the dimension `width`."""
        self._graph, self._width = Span(prime), width
        for pair in pairs:
            self.add(*pair)

    def add(self, x: Sparse, image: Sparse) -> bool:
        """Add a value, and tell whether it is new."""
        return self._graph.add(x | {self._width + j: c for j, c in image.items()})

    def __call__(self, x: Sparse) -> Sparse | None:
        """Return the image of a vector, or None if it is not known."""
        rest, width, prime = self._graph.reduced(x), self._width, self._graph.prime
        if rest and min(rest) < width:
            return None
        return {j - width: prime - c for j, c in rest.items()}

    def pairs(self) -> list[Pair]:
        """Return the reduced basis of its graph."""
        width = self._width
        return [
            (
                {i: c for i, c in row.items() if i < width},
                {j - width: c for j, c in row.items() if j >= width},
            )
            for row in self._graph.basis()
        ]
