"""This module has single Milnor elements and Milnor's product formula, in plain Python.

This serves the descriptions of modules, which are small and must be read without any kernel.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from math import comb
from typing import NamedTuple, TypeVar

from extforge.algebra.profiles import BOCKSTEIN, Letter, Profile, letters_up_to, slot_degree

Key = TypeVar("Key")


class Element(NamedTuple):
    """This is Q_(k₁) Q_(k₂) … P(r₁, r₂, …), where k₁ < k₂ < … are the bits of `bocksteins`."""

    exponents: tuple[int, ...] = ()
    """With no zero at the end."""
    bocksteins: int = 0

    def degree(self, prime: int) -> int:
        """Return the element's degree."""
        exterior = sum(slot_degree(prime, k) + 1 for k in self.indices)
        return exterior + sum(r * slot_degree(prime, i) for i, r in enumerate(self.exponents, 1))

    @property
    def weight(self) -> int:
        """Return its motivic weight, at p = 2."""
        return (self.degree(2) - sum(r & 1 for r in self.exponents)) // 2

    @property
    def indices(self) -> list[int]:
        """Return the k of its Q_k, in order."""
        return [k for k in range(self.bocksteins.bit_length()) if self.bocksteins >> k & 1]

    def is_in(self, profile: Profile) -> bool:
        """Say whether it lies in a sub-Hopf algebra."""
        return not self.bocksteins & ~profile.bocksteins and all(
            r < profile.prime ** profile.bound(slot) for slot, r in enumerate(self.exponents, 1)
        )

    def __str__(self) -> str:
        power = [f"P({', '.join(map(str, self.exponents))})"] * bool(self.exponents)
        return " ".join([f"Q_{k}" for k in self.indices] + power) or "1"


Sum = dict[Element, int]
UNIT = Element()


def element_of(exponents: Iterable[int], bocksteins: int = 0) -> Element:
    """Return the element with these exponents, which may end in zeros."""
    trimmed = list(exponents)
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return Element(tuple(trimmed), bocksteins)


def in_slot(slot: int, exponent: int) -> Element:
    """Return the element that has a single exponent."""
    return element_of([0] * (slot - 1) + [exponent])


def letter_element(letter: Letter) -> Element:
    """Return a letter as a Milnor element."""
    if letter.power == BOCKSTEIN:
        return Element((), 1 << letter.slot - 1)
    return in_slot(letter.slot, letter.prime**letter.power)


def collect(prime: int, terms: Iterable[tuple[Key, int]]) -> dict[Key, int]:
    """Add up terms to a linear combination, without its zero terms."""
    total: dict[Key, int] = defaultdict(int)
    for key, coefficient in terms:
        total[key] += coefficient
    return {key: coefficient % prime for key, coefficient in total.items() if coefficient % prime}


@lru_cache(maxsize=1024)
def elements(profile: Profile, n: int) -> list[Element]:
    """Return the basis in degree n, in sseq's order."""
    prime = profile.prime
    slots = max((letter.slot for letter in letters_up_to(profile, max(n, 0))), default=1)

    def powers(slot: int, degree: int) -> Iterator[tuple[int, ...]]:
        most = min(degree // slot_degree(prime, slot), prime ** profile.bound(slot) - 1)
        if slot == 1:
            yield from [(most,)] * (most * slot_degree(prime, 1) == degree >= 0)
            return
        for r in range(most + 1):
            yield from (
                (*rest, r) for rest in powers(slot - 1, degree - r * slot_degree(prime, slot))
            )

    return [
        element_of(exponents, mask)
        for mask in range(1 << slots)
        if not mask & ~profile.bocksteins
        for exponents in powers(slots, n - Element((), mask).degree(prime))
    ]


@cache
def _binomial(prime: int, total: int, part: int) -> int:
    return comb(total, part) % prime


def _multiply_powers(
    prime: int, left: tuple[int, ...], right: tuple[int, ...]
) -> list[tuple[tuple[int, ...], int]]:
    """Return a term for each matrix with Σ_j p^j x_ij = r_i and Σ_i x_ij = s_j.

    The entries are chosen one by one, and the multinomial of each diagonal is built up with them.
    """
    terms, unused, diagonals = [], [0, *right], [0] * (len(left) + len(right) + 1)

    def choose(i: int, j: int, rest: int, coefficient: int) -> None:
        if i == j == 0:
            terms.append((tuple(diagonals[1:]), coefficient))
            return
        choices: Iterable[int] = [rest] if j == 0 else [unused[j]]
        if i and j:
            choices = range(min(unused[j], rest // prime**j) + 1)
        for x in choices:
            if factor := _binomial(prime, diagonals[i + j] + x, x):
                diagonals[i + j] += x
                unused[j] -= x
                if j:
                    choose(i, j - 1, rest - x * prime**j, coefficient * factor)
                else:
                    choose(i - 1, len(right), rows[i - 1], coefficient * factor)
                diagonals[i + j] -= x
                unused[j] += x

    rows = [0, *left]
    choose(len(left), len(right), rows[-1], 1)
    return terms


def _times_bockstein(prime: int, left: Element, k: int) -> Iterator[tuple[Element, int]]:
    """P(R)·Q_k = Q_k·P(R) + Σ_i Q_(k+i)·P(R − p^k e_i)."""
    for i in range(len(left.exponents) + 1):
        lowered = [r - prime**k * (slot == i) for slot, r in enumerate(left.exponents, 1)]
        if min(lowered, default=0) >= 0 and not left.bocksteins >> k + i & 1:
            sign = (-1) ** (left.bocksteins >> k + i).bit_count()
            yield element_of(lowered, left.bocksteins | 1 << k + i), sign


def multiply(prime: int, left: Element, right: Element) -> Sum:
    """Return the product of two Milnor elements."""
    partial = [(left, 1)]
    for k in right.indices:
        partial = [(b, c * sign) for a, c in partial for b, sign in _times_bockstein(prime, a, k)]
    terms = (
        (element_of(exponents, a.bocksteins), c * factor)
        for a, c in partial
        for exponents, factor in _multiply_powers(prime, a.exponents, right.exponents)
    )
    return collect(prime, terms)


def multiply_sum(prime: int, left: Element, right: Sum) -> Sum:
    """Return the product of a Milnor element and a sum of them."""
    products = ((multiply(prime, left, b), c) for b, c in right.items())
    return collect(prime, ((a, c * d) for terms, c in products for a, d in terms.items()))


Word = tuple[Element, ...]
"""A product of Milnor elements, not multiplied out."""


@lru_cache(maxsize=1 << 15)
def expand(prime: int, word: Word) -> Sum:
    """Multiply a word out."""
    return multiply_sum(prime, word[0], expand(prime, word[1:])) if word else {UNIT: 1}
