"""This module finds how every Milnor element acts on some classes, from how the letters do.

If the letter P is a digit of T, and S is T without it, then P·S is a nonzero multiple of T plus
elements that come later in sseq's order. So T·x can be solved for, from the last T back.
"""

from typing import NamedTuple, Protocol

import numpy as np

from extforge.algebra.formula import letter_element
from extforge.algebra.milnor import exponents_in_file_order, key_of
from extforge.algebra.profiles import BOCKSTEIN, Letter
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes, Ints
from extforge.jit import kernel
from extforge.linalg.odd.residues import add_row, padded
from extforge.linalg.small import inverses_modulo, product


class Classes(Protocol):
    """This is a module, given by a basis in each true degree."""

    def dimension(self, degree: int) -> int:
        """Return the dimension in a degree."""

    def letter_matrix(self, letter: Letter, degree: int) -> Bytes:
        """Return the matrix of a letter's action on a degree."""


class _Recipe(NamedTuple):
    """A recipe gives the action of one degree of the algebra, by places in tail order."""

    products: list[tuple[Letter, Ints, Ints]]
    """A letter P, the T that it is used for, and their S."""
    steps: Ints
    """Rows (target, source, factor) that turn each P·S·x into T·x."""


def _recipe(algebra: SteenrodAlgebra, n: int) -> _Recipe:
    basis, tables, prime = algebra.basis, algebra.tables, algebra.prime
    places = basis.file_order[basis.starts[n] : basis.starts[n + 1]].astype(np.int64)
    exponents, is_open = exponents_in_file_order(basis, n), np.ones(len(places), np.bool_)
    products, terms = [], []
    for number, letter in reversed(list(enumerate(algebra.letters))):
        if letter.power == BOCKSTEIN:
            digits = exponents[:, 0] >> letter.slot - 1 & 1
        else:
            digits = exponents[:, letter.slot] // prime**letter.power % prime
        wholes, below = places[is_open & (digits > 0)], n - letter.degree
        is_open &= digits == 0
        if len(wholes):
            keys = basis.keys[basis.firsts[n] + wholes] - key_of(basis, letter_element(letter))
            rests = basis.tail_of_key[keys] - basis.firsts[below]
            whole_of_rest = np.full(basis.dims[below], -1)
            whole_of_rest[rests] = wholes
            pairs = tables.pairs[slice(*tables.spans[number, n])]
            pairs = pairs[whole_of_rest[pairs[:, 1]] >= 0]
            factors = pairs[:, 2] if prime > 2 else np.ones(len(pairs), np.int64)
            terms.append(np.stack([whole_of_rest[pairs[:, 1]], pairs[:, 0], factors], axis=1))
            products.append((letter, wholes, rests))
    targets, sources, factors = np.concatenate(terms).T
    inverses = inverses_modulo(prime)
    is_own = targets == sources
    steps = np.stack([targets, sources, np.where(is_own, inverses[factors] - 1, prime - factors)])
    return _Recipe(products, steps.T[np.lexsort([~is_own, -np.argsort(places)[sources]])].copy())


@kernel
def _take_steps(prime: int, rows: Bytes, steps: Ints) -> None:
    for i in range(len(steps)):
        add_row(rows[steps[i, 0]], rows[steps[i, 1]], steps[i, 2], prime)


class Orbits:
    """The orbit of a vector is its products with the Milnor basis, made as far as asked."""

    def __init__(self, algebra: SteenrodAlgebra, classes: Classes) -> None:
        self._algebra, self._classes = algebra, classes
        self._recipes: dict[int, _Recipe] = {}
        self._orbits: dict[int, list[Bytes]] = {}

    def plant(self, degree: int, vectors: Bytes) -> None:
        """Begin the orbits of some vectors of one degree."""
        self._orbits[degree] = [vectors[np.newaxis]]

    def forget(self, degree: int) -> None:
        """Drop the orbits that begin in one degree."""
        del self._orbits[degree]

    def rows(self, degree: int, n: int) -> Bytes:
        """Return each planted vector's products with the algebra's degree n, in sseq's order."""
        basis, orbit = self._algebra.basis, self._orbits[degree]
        while len(orbit) <= n:
            orbit.append(self._next(degree, orbit))
        ordered = orbit[n][basis.file_order[basis.starts[n] : basis.starts[n + 1]]]
        return ordered.swapaxes(0, 1).reshape(len(ordered) * ordered.shape[1], ordered.shape[2])

    def _next(self, degree: int, orbit: list[Bytes]) -> Bytes:
        n, prime = len(orbit), self._algebra.prime
        shape = self._algebra.basis.dims[n], orbit[0].shape[1], self._classes.dimension(degree + n)
        if 0 in shape:
            return np.zeros(shape, np.uint8)
        if n not in self._recipes:
            self._recipes[n] = _recipe(self._algebra, n)
        width = shape[1] * shape[2]
        rows = np.zeros((shape[0], padded(width)), np.uint8)
        for letter, wholes, rests in self._recipes[n].products:
            if (lower := orbit[n - letter.degree]).size:
                matrix = self._classes.letter_matrix(letter, degree + n - letter.degree)
                values = product(prime, lower[rests].reshape(-1, len(matrix)), matrix)
                rows[wholes, :width] = values.reshape(-1, width)
        _take_steps(prime, rows, self._recipes[n].steps)
        return rows[:, :width].reshape(shape).copy()
