"""This module converts to the basis of admissible monomials.

The monomial β^ε₀ P^s₁ β^ε₁ P^s₂ … is ±Q(ε)·P(R) with r_i = s_i − p·s_(i+1) − ε_i, plus elements
that are smaller when (ε₀, r₁, ε₁, r₂, …) is compared from the right (Milnor, "The Steenrod algebra
and its dual", Lemma 8).
"""

from functools import lru_cache

from extforge.algebra.formula import Element, Sum, Word, collect, expand

_BETA = Element((), 1)


@lru_cache(maxsize=1 << 16)
def _interleaved(element: Element) -> tuple[int, list[int]]:
    length = max(len(element.exponents) + 1, element.bocksteins.bit_length())
    exponents = [0, *element.exponents, *[0] * length]
    entries = [(element.bocksteins >> i & 1, exponents[i]) for i in reversed(range(length))]
    return length, [entry for pair in entries for entry in pair]


def _admissible(prime: int, element: Element) -> Word:
    _, entries = _interleaved(element)
    word: Word = ()
    power = 0
    for bockstein, r in zip(entries[:-2:2], entries[1:-2:2], strict=True):
        power = r + prime * power + bockstein
        word = (Element((power,)), *[_BETA] * bockstein, *word)
    return (_BETA,) * entries[-2] + word


def to_admissible(prime: int, milnor: Sum) -> dict[Word, int]:
    """Write a sum of Milnor elements as a sum of admissible monomials."""
    words: dict[Word, int] = {}
    while milnor:
        leading = max(milnor, key=_interleaved)
        word = _admissible(prime, leading)
        expansion = expand(prime, word)
        words[word] = factor = milnor[leading] * expansion[leading] % prime
        milnor = collect(
            prime, [*milnor.items(), *((a, -factor * c) for a, c in expansion.items())]
        )
    return words


def spell_factor(prime: int, element: Element) -> str:
    """Write an element as `Sq4`, `P3` or `b` if it is one, and otherwise in Milnor's notation."""
    if len(element.exponents) == 1 and not element.bocksteins:
        return f"{'Sq' if prime == 2 else 'P'}{element.exponents[0]}"
    return "b" if element == _BETA else str(element)


def spell_word(prime: int, word: Word) -> str:
    """Write a product of elements as text."""
    return " ".join(spell_factor(prime, factor) for factor in word) or "1"
