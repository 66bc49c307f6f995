"""This module writes classes by name, in text that the parser reads back, and as TeX."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from extforge.algebra.formula import collect
from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import LAMBDA, Coset, ExtClass, sparse, spell
from extforge.ext.motivic import MotivicClass
from extforge.ext.presentation import Monomial, Named, Polynomial, Presentation
from extforge.ext.syntax import GREEK
from extforge.linalg.spans import Sparse

_COMPOUND = re.compile(r"[PΔM].*[a-z]|.*\^")
"""A power of such a name needs parentheses, as charts write h1·Ph1 as Ph1^2."""
_TEX = [
    (r"[{}]", r"\\\g<0>"),
    (r"x_(-?\d+)_(\d+)_(\d+)", r"x_{\1,\2,\3}"),
    (r"_(?!\{)", r"\\_"),
    (r"\bP(\d+)(?=[^\W\d])", r"P^\1"),
    (r"\^(\d+)", r"^{\1}"),
    (r"(?<=[^\W\d_])(\d+)", r"_{\1}"),
    (r" \* ", r" \\cdot "),
    *((letter, rf"\\{word} ") for word, letter in GREEK.items()),
]


def class_as_tex(text: str) -> str:
    """Return a spelled class as TeX. A name has no sign that could act there."""
    for pattern, replacement in _TEX:
        text = re.sub(pattern, replacement, text)
    return text


def spell_sum(terms: Iterable[tuple[str, int]], prefix: str = "") -> str:
    """Return a sum of multiples of named classes, or nothing if it has no terms."""
    multiples = ((f"{c} " * (c != 1) + prefix, name) for name, c in terms)
    return " + ".join(
        lead.strip() if lead and name == "1" else lead + name for lead, name in multiples
    )


def spell_monomial(presentation: Presentation, monomial: Monomial) -> str:
    """Return a product of generators, such as `h0 h3^2` or `h1 * h1[1]`."""
    text = ""
    for number, run in groupby(monomial):
        name, exponent = presentation.generator(number)[0], len(list(run))
        if exponent > 1:
            name = f"({name})^{exponent}" if _COMPOUND.match(name) else f"{name}^{exponent}"
        # Side by side, a cell would take the factors before it, and d2 would take a parenthesis.
        needs_sign = "[" in name or (text.endswith("d2") and name[0] == "(")
        text += (" * " if needs_sign else " ") * bool(text) + name
    return text or "1"


def spell_polynomial(presentation: Presentation, polynomial: Polynomial) -> str:
    """Return a sum of multiples of monomials."""
    terms = ((m, c % presentation.ext.prime) for m, c in polynomial.items())
    return spell_sum((spell_monomial(presentation, m), c) for m, c in terms) or "0"


class NamedBasis(NamedTuple):
    """This is a basis of a group that has names."""

    names: list[str]
    coordinates: Ints
    """This has a row for each class x_n_s_i."""


class Speller:
    """A speller writes classes in a named basis where `basis` gives one, and else as x_n_s_i."""

    def __init__(
        self,
        prime: int = 2,
        basis: Callable[[Bidegree], NamedBasis | None] | None = None,
        exact: Iterable[Named] = (),
    ) -> None:
        """The `exact` names are used just for their own classes."""
        self._prime, self._find_basis, self._basis = prime, basis, cache(self._sparse_basis)
        # The terms of a motivic class do not tell its weight.
        self._whole = {x: name for name, x in exact if x}
        self._exact = {
            (x.bidegree.n, x.bidegree.s, *sparse(x.vector).items()): name
            for x, name in self._whole.items()
            if x.weight is None
        }

    def _sparse_basis(self, n: int, s: int) -> tuple[list[str], list[Sparse]] | None:
        assert self._find_basis is not None
        basis = self._find_basis(Bidegree(n=n, s=s))
        return basis and (basis.names, [sparse(row) for row in basis.coordinates])

    def terms(self, n: int, s: int, terms: Mapping[int, int], prefix: str = "") -> str:
        """Return the sum of these multiples of basis classes, or nothing if there are none."""
        ordered = sorted(terms.items())
        if self._find_basis and ordered:
            if name := self._exact.get((n, s, *ordered)):
                return prefix + name
            if basis := self._basis(n, s):
                names, rows = basis
                parts = ((j, c * d) for i, c in ordered for j, d in rows[i].items())
                named = sorted(collect(self._prime, parts).items())
                return spell_sum(((names[j], c) for j, c in named), prefix)
        return spell(n, s, ordered, prefix)

    def __call__(self, x: ExtClass) -> str:
        """Return a class as text, which is `0` if it is zero."""
        at, above = x.bidegree, x.bidegree + LAMBDA
        if isinstance(x, MotivicClass):
            return self._whole.get(x) or x.spelled(lambda i: self.terms(at.n, at.s, {i: 1}))
        lambdas = np.zeros(0, np.int64) if x.lambda_part is None else x.lambda_part
        parts = (
            self.terms(at.n, at.s, sparse(x.vector)),
            self.terms(above.n, above.s, sparse(lambdas), "λ "),
        )
        return " + ".join(filter(None, parts)) or "0"


BY_COORDINATES = Speller()


def spell_coset(spell: Speller, coset: Coset) -> str:
    """Return a class, and in braces a basis of its indeterminacy if it has one."""
    others = "; ".join(map(spell, coset.indeterminacy))
    return spell(coset.representative) + f" + {{{others}}}" * bool(others)
