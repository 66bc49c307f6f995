"""This module tells an unstable resolution in the Milnor basis from a stable one.

They have the same magic. But unstable free modules lack the operations whose excess is above the
generator's degree, and list the others by excess. So either F_0 is too small, or in the stable
range d d = 0 only in that order.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count, islice, takewhile

import numpy as np

from extforge.algebra.formula import Element, collect, elements, multiply
from extforge.algebra.profiles import Profile, dimensions, slot_degree
from extforge.linalg.packing import unpack
from extforge.resolution.generators import Generators

_LOW_DEGREES = 16
"""d d is worked out, in plain Python, up to this many times the degree of ξ₁."""
_LOW_BIDEGREES = 6
_MOST_DEGREES = 4096

_BasisTerm = tuple[tuple[int, int], Element, int]
"""A term is a generator as (degree, index), an operation on it, and a coefficient."""


def _excess(prime: int, element: Element) -> int:
    return sum(element.exponents) * (1 if prime == 2 else 2) + element.bocksteins.bit_count()


class LowFiltrations:
    """The low filtrations are a save's F_0 to F_2. `read(s, t)` gives None where it has nothing."""

    def __init__(
        self, profile: Profile, bottom: int, read: Callable[[int, int], Generators | None]
    ) -> None:
        self._profile, self._bottom, self._read = profile, bottom, read
        self._count = cache(self._read_count)

    def _read_count(self, s: int, t: int) -> int:
        found = self._read(s, t) if t >= self._bottom + s else None
        return 0 if found is None else len(found.vectors)

    def _row(self, s: int, span: int) -> Iterator[tuple[int, Generators]]:
        """Yield a filtration's degrees, as far as it and those below are saved without a gap."""
        for t in takewhile(lambda t: t <= self._bottom + span, count(self._bottom + s)):
            *below, found = (self._read(row, t - s + row) for row in range(s + 1))
            if found is None or any(other is None for other in below):
                return
            yield t, found

    def short_degree(self) -> int | None:
        """Return the first t in which F_0 is smaller than a free module on its generators."""
        dims = dimensions(self._profile, _MOST_DEGREES)
        counts: list[int] = []
        for t, found in self._row(1, _MOST_DEGREES):
            counts.append(self._count(0, t - 1))
            if found.length < np.dot(counts, dims[len(counts) : 0 : -1]):
                return t
        return None

    def _terms(self, s: int, t: int, index: int, by_excess: bool) -> list[_BasisTerm]:
        """Return the terms of d on a generator."""
        prime, found = self._profile.prime, self._read(s, t)
        assert found is not None
        entries = unpack(prime, found.vectors[index : index + 1], found.length)[0].tolist()
        basis = (
            ((u, i), a)
            for u in range(self._bottom, t)
            for i in range(self._count(s - 1, u))
            for a in sorted(
                elements(self._profile, t - u), key=lambda a: by_excess and _excess(prime, a)
            )
        )
        return [(*element, c) for element, c in zip(basis, entries, strict=False) if c]

    def _is_cycle(self, t: int, by_excess: bool) -> bool:
        """Tell whether d of the first generator of F_2 in this degree is a cycle."""
        prime = self._profile.prime
        terms = (
            ((generator, product), c * d * e)
            for middle, a, c in self._terms(2, t, 0, by_excess)
            for generator, b, d in self._terms(1, *middle, by_excess)
            for product, e in multiply(prime, a, b).items()
        )
        return not collect(prime, terms)

    def reordered_degree(self) -> int | None:
        """Return the first t where d d ≠ 0 on F_2, if d d = 0 throughout in the order by excess."""
        span = _LOW_DEGREES * slot_degree(self._profile.prime, 1)
        occupied = (t for t, found in self._row(2, span) if len(found.vectors))
        degrees = list(islice(occupied, _LOW_BIDEGREES))
        wrong = next((t for t in degrees if not self._is_cycle(t, by_excess=False)), None)
        if wrong is not None and all(self._is_cycle(t, by_excess=True) for t in degrees):
            return wrong
        return None
