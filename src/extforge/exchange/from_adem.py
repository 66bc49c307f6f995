"""This module converts vectors from sseq's Adem basis to the Milnor basis, which a store keeps."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np

from extforge.algebra.profiles import slot_degree
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes, Ints, Words
from extforge.linalg.packing import pack, unpack
from extforge.linalg.small import product
from extforge.maps.linear import Free, Vectors
from extforge.maps.linear_maps import linear_map

Monomial = tuple[int, ...]
"""A monomial lists the degrees of its factors, each a power P^a or Sq^a, or the Bockstein."""


@cache
def _powers(prime: int, total: int) -> list[tuple[int, ...]]:
    """List the admissible exponents with this sum, by decreasing last one, then by the rest."""
    longer = (
        (*before, last)
        for last in range(total // (prime + 1), 0, -1)
        for before in _powers(prime, total - last)
        if before[-1] >= prime * last
    )
    return [(total,), *longer] if total else [()]


def _with_bocksteins(prime: int, powers: tuple[int, ...], count: int) -> list[Monomial]:
    """List the ways to insert Bocksteins, by the bit mask in which bit i precedes power i."""
    step, last = slot_degree(prime, 1), len(powers)
    free = [i for i in range(last + 1) if i in (0, last) or powers[i - 1] > prime * powers[i]]
    degrees = [*(step * a for a in powers), 0]
    return [
        tuple(factor for i, a in enumerate(degrees) for factor in (int(i in places), a) if factor)
        for places in sorted(combinations(free, count), key=lambda places: places[::-1])
    ]


def admissibles(prime: int, n: int) -> list[Monomial]:
    """Return the admissible monomials of degree n, in sseq's order."""
    if prime == 2:
        return _powers(2, n)
    step = slot_degree(prime, 1)
    return [
        monomial
        for count in range(n % step, n + 1, step)
        for powers in reversed(_powers(prime, (n - count) // step))
        for monomial in _with_bocksteins(prime, powers, count)
    ]


class FromAdem:
    """This converter expands each admissible monomial as its first factor times a shorter one."""

    def __init__(self, algebra: SteenrodAlgebra, pause: Callable[[], None]) -> None:
        self._algebra, self._pause, self._prime = algebra, pause, algebra.prime
        self._matrix, self._places = cache(self._expand), cache(self._number)

    def _number(self, n: int) -> dict[Monomial, int]:
        return {monomial: place for place, monomial in enumerate(admissibles(self._prime, n))}

    def _rows(self, n: int, places: Ints | list[int]) -> Bytes:
        return unpack(self._prime, self._matrix(n)[places], int(self._algebra.basis.dims[n]))

    def _times(self, first: int, n: int, rows: Bytes) -> Bytes:
        """Multiply rows of degree n by the first Milnor element of degree `first`, all at once."""
        algebra = self._algebra
        source, target = Free(n, np.array([1])), Free(0, np.array([len(rows)]))
        f = linear_map(algebra, source, target, 0)
        f.add(n, Vectors.from_file_order(algebra, target, n, rows.reshape(1, -1)).entries)
        factor = np.eye(1, algebra.basis.dims[first], dtype=np.uint8)
        total = np.zeros((1, target.dimension(algebra, n + first)), np.uint8)
        f.add_image(Vectors.from_file_order(algebra, source, n + first, factor), 1, total)
        return Vectors(target, n + first, total).in_file_order(algebra).reshape(len(rows), -1)

    def _expand(self, n: int) -> Words:
        """Return the admissible monomials of degree n in the Milnor basis, packed."""
        matrix, batches = np.eye(self._algebra.basis.dims[n], dtype=np.uint8), defaultdict(list)
        for place, monomial in enumerate(admissibles(self._prime, n) if n else ()):
            batches[monomial[0]].append((place, self._places(n - monomial[0])[monomial[1:]]))
        for first, pairs in batches.items():
            self._pause()
            places, rests = map(list, zip(*pairs, strict=True))
            matrix[places] = self._times(first, n - first, self._rows(n - first, rests))
        return pack(self._prime, matrix)

    def convert(self, counts: Ints, t: int, entries: Bytes) -> Bytes:
        """Convert rows of degree t, in a free module with these counts of generators by degree."""
        converted, start = entries.copy(), 0
        for degree in np.flatnonzero(counts[:t]).tolist():
            dimension = int(self._algebra.basis.dims[t - degree])
            span = slice(start, start := start + counts[degree] * dimension)
            if entries[:, span].any():
                block = entries[:, span].reshape(-1, dimension)
                used = np.flatnonzero(block.any(axis=0))
                images = product(self._prime, block[:, used], self._rows(t - degree, used))
                converted[:, span] = images.reshape(len(entries), -1)
        return converted
