"""This module tabulates every product of two Milnor elements, up to a low degree.

The coefficient of T in a·b is that of a ⊗ b in the coproduct of T's dual. That dual is a generator
ξ_i or τ_k times a shorter monomial, so its coproduct follows from one in a lower degree.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from extforge.algebra.milnor import exponents_in_file_order, milnor_basis
from extforge.algebra.profiles import Profile
from extforge.arrays import Indices, Ints

_COEFFICIENT_BITS = 8


class StructureConstants(NamedTuple):
    """These are the products a·b of Milnor elements, which are *numbered* by degree and place."""

    prime: int
    dims: Ints
    starts: Ints
    """The number of the first element of each degree."""
    spans: Indices
    """The terms of the products a·b of degree n run from [n, a] to [n, a + 1]."""
    terms: Indices
    """A row has the place of b, the place of the term, and its coefficient."""


class _Factor(NamedTuple):
    """A factor is ξ_slot^power, or τ_slot if it has no power. ξ_0 is 1."""

    slot: int
    power: int | None


class _Monomials:
    """These are the monomials of the dual algebra up to a degree, by number."""

    def __init__(self, profile: Profile, top: int) -> None:
        basis = milnor_basis(profile, top)
        self.prime, self.dims, self.starts = profile.prime, basis.dims, basis.starts
        rows = np.concatenate([exponents_in_file_order(basis, n) for n in range(top + 1)])
        self.masks, self._exponents = rows[:, 0], rows[:, 1:]
        self.degrees = np.repeat(np.arange(top + 1), basis.dims)
        self._numbers = {tuple(row): number for number, row in enumerate(rows.tolist())}
        self.times = cache(self._times)

    def _times(self, factor: _Factor) -> tuple[Ints, Ints]:
        """Return the number and the sign of the factor times each monomial, or −1 for zero."""
        rows = np.column_stack([self.masks, self._exponents])
        signs = np.ones(len(rows), np.int64)
        if factor.power is None:
            bit = 1 << factor.slot
            rows[:, 0] = np.where(self.masks & bit, -1, self.masks | bit)
            signs -= 2 * np.array(
                [(mask & bit - 1).bit_count() % 2 for mask in self.masks.tolist()]
            )
        elif factor.slot:
            rows[:, factor.slot] += factor.power
        return np.array([self._numbers.get(tuple(row), -1) for row in rows.tolist()]), signs

    def by_first_factor(self) -> Iterator[tuple[_Factor, Ints]]:
        """Yield each generator, with the monomials that begin with it. The τ come first."""
        is_left = self.degrees > 0
        slots = range(self._exponents.shape[1] + 1)
        factors = [(_Factor(k, None), self.masks >> k & 1) for k in slots]
        factors += [(_Factor(i, 1), self._exponents[:, i - 1]) for i in slots[1:]]
        for factor, exponents in factors:
            if len(found := np.flatnonzero(is_left & (exponents > 0))):
                is_left[found] = False
                yield factor, found


def _coproduct(prime: int, generator: _Factor) -> list[tuple[_Factor, _Factor]]:
    n, power = generator
    terms = [(_Factor(n - j, prime**j), _Factor(j, power)) for j in range(n + 1)]
    return terms + [(generator, _Factor(0, 1))] * (power is None)


def _collected(prime: int, size: int, parts: list[Ints]) -> Ints:
    """Add up terms, which are columns (a, b, T, coefficient), and sort them."""
    a, b, products, coefficients = np.concatenate([np.zeros((4, 0), np.int64), *parts], axis=1)
    words = np.sort(((a * size + b) * size + products) << _COEFFICIENT_BITS | coefficients % prime)
    keys, coefficients = np.divmod(words, 1 << _COEFFICIENT_BITS)
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    sums = np.add.reduceat(coefficients, firsts) % prime
    keys = keys[firsts[sums > 0]]
    return np.stack([*np.unravel_index(keys, (size, size, size)), sums[sums > 0]])


def _coproducts(monomials: _Monomials) -> list[Ints]:
    """Return for each degree the terms (a, b, T, coefficient) of its monomials' coproducts."""
    prime, degrees, size = monomials.prime, monomials.degrees, len(monomials.degrees)
    steps = []
    for generator, own in monomials.by_first_factor():
        longer, _ = monomials.times(generator)
        steps.append((generator, degrees[longer[0]], np.where(np.isin(longer, own), longer, -1)))
    found = [np.array([[0], [0], [0], [1]])]
    for n in range(1, len(monomials.dims)):
        parts = []
        for generator, degree, longer in steps if monomials.dims[n] else ():
            if degree <= n:
                lower = found[n - degree]
                a, b, shorter, coefficients = lower[:, longer[lower[2]] >= 0]
                for left, right in _coproduct(prime, generator):
                    (lefts, left_signs), (rights, right_signs) = map(monomials.times, (left, right))
                    signs = left_signs[a] * right_signs[b]
                    if right.power is None:
                        signs *= 1 - 2 * (degrees[a] % 2)
                    terms = np.stack([lefts[a], rights[b], longer[shorter], signs * coefficients])
                    parts.append(terms[:, (terms[0] >= 0) & (terms[1] >= 0)])
        found.append(_collected(prime, size, parts))
    return found


@lru_cache(maxsize=2)
def structure_constants(profile: Profile, top: int) -> StructureConstants:
    """Return the products of a sub-Hopf algebra that have degree `top` at most."""
    monomials = _Monomials(profile, top)
    coproducts, numbers = _coproducts(monomials), np.arange(len(monomials.degrees) + 1)
    spans, before = np.empty((top + 1, len(numbers)), np.uint32), 0
    for n, (a, *_) in enumerate(coproducts):
        spans[n], before = before + np.searchsorted(a, numbers), before + len(a)
    places = numbers[:-1] - monomials.starts[monomials.degrees]
    _, b, products, coefficients = np.concatenate(coproducts, axis=1)
    terms = np.column_stack([places[b], places[products], coefficients]).astype(np.uint32)
    return StructureConstants(profile.prime, monomials.dims, monomials.starts, spans, terms)
