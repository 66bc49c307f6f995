"""This module reads classes as people type them: x_n_s_i, usual names, h_i-multiples and sums.

`parse_class` needs only the algebra, so bad text is refused before anything is resolved.
"""

import re
from typing import NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile, is_generator, letters_up_to
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.classes import LAMBDA, ExtClass
from extforge.ext.groups import Ext, is_unit
from extforge.modules.base import SteenrodModule
from extforge.modules.spec import quote

# By (n, s), as in the charts of Isaksen, Wang and Xu.
_AT_TWO = {
    "c0": (8, 3), "c1": (19, 3), "c2": (41, 3), "d0": (14, 4), "d1": (32, 4), "e0": (17, 4),
    "e1": (38, 4), "f0": (18, 4), "f1": (40, 4), "g": (20, 4), "g2": (44, 4), "i": (23, 7),
    "j": (26, 7), "k": (29, 7), "l": (32, 7), "m": (35, 7), "n": (31, 5), "p": (33, 4),
    "t": (36, 6), "x": (37, 5), "Ph1": (9, 5), "Ph2": (11, 5), "Pc0": (16, 7), "Pd0": (22, 8),
    "Pe0": (25, 8), "P2h1": (17, 9), "P2h2": (19, 9), "P2c0": (24, 11), "P2d0": (30, 12),
}  # fmt: skip
_COORDINATES = re.compile(r"[xX]_?\(?\s*(-?\d{1,9})\s*[_,]\s*(\d{1,9})\s*[_,]\s*(\d{1,9})\s*\)?")
# A name takes all the letters and digits that there are, so another can follow only after a digit.
_NAME = re.compile(r"(?:P(?:\^?\{?\d+\}?)?\s*)?[^\W\d_]+(?:_?\{?\d+\}?)?")
_POWER = re.compile(r"(?:\^\{?(\d{1,4})\}?)?[\s*·]*")
_SIGN = re.compile(r"\s*([-+−]?)\s*(\d{1,9})?[\s*]*((?:λ|lambda)[\s*]*)?")
_LABEL = re.compile(r"\s*(\S{1,40}?)\s*=")


class TypedClass(NamedTuple):
    """This is a basis class as typed. A usual name has no index, and needs dimension 1."""

    word: str
    bidegree: Bidegree
    number: int | None


class ClassTerm(NamedTuple):
    """A term is a multiple of a basis class by a scalar, by Hopf classes and perhaps by λ."""

    coefficient: int
    has_lambda: bool
    hopf_factors: list[Bidegree]
    base: TypedClass

    @property
    def bidegree(self) -> Bidegree:
        """A multiple of λ lies one filtration below the class that λ multiplies."""
        at = sum(self.hopf_factors, self.base.bidegree)
        return at - LAMBDA if self.has_lambda else at


class ParsedClass(NamedTuple):
    """A parsed class is a sum of terms of one bidegree, with the name of its maps if it has one."""

    bidegree: Bidegree
    terms: list[ClassTerm]
    label: str


def usual_names(profile: Profile) -> dict[str, Bidegree]:
    """Return where the named classes lie. Over a subalgebra only filtration 1 has names."""
    p = profile.prime
    step, powers = 1 if p == 2 else 2 * p - 2, range(10)
    names = {f"h{i}": Bidegree.at(s=1, t=step * p**i) for i in powers}
    if p > 2:
        names["a0"] = Bidegree(n=0, s=1)
    if profile.is_whole and p > 2:
        names |= {f"b{i}": Bidegree.at(s=2, t=step * p ** (i + 1)) for i in powers}
    elif profile.is_whole:
        names |= {name: Bidegree(n=n, s=s) for name, (n, s) in _AT_TWO.items()}
    return names


def _error(text: str, problem: str) -> ExtforgeError:
    return ExtforgeError(f"class {quote(text)}: {problem}")


def _bare(name: str) -> str:
    return re.sub(r"[\s_{}^]", "", name)


class _Parser:
    """This reads the terms of one typed class."""

    def __init__(self, text: str, profile: Profile, is_ring: bool) -> None:
        self._text, self._profile, self._is_ring = text, profile, is_ring
        self._names = usual_names(profile)

    def _named(self, typed: str) -> TypedClass:
        word, profile = _bare(typed), self._profile
        if word not in self._names or not (self._is_ring or self._names[word].s == 1):
            known = ", ".join(name for name in self._names if name[0] not in "hb" or name[1] < "2")
            hint = f", or one of {known}" if self._is_ring else " for a class of a module"
            raise _error(self._text, f"{quote(typed)} is no name; write x_n_s_i{hint}")
        at = self._names[word]
        letters = letters_up_to(profile, at.t)
        if at.s == 1 and not any(a.degree == at.t and is_generator(profile, a) for a in letters):
            raise _error(self._text, f"{profile} has no generator in degree {at.t}")
        return TypedClass(word, at, None)

    def _product(self, start: int) -> tuple[list[Bidegree], TypedClass, int]:
        """Return the bidegrees of the Hopf factors, the other factor, and where their text ends."""
        degrees, base, text, at = [], None, self._text, start
        while match := _COORDINATES.match(text, at) or _NAME.match(text, at):
            power = _POWER.match(text, match.end())
            assert power is not None
            at, count = power.end(), int(power[1] or 1)
            if match.re is _COORDINATES:
                n, s, index = map(int, match.groups())
                factor = TypedClass(match[0], Bidegree(n=n, s=s), index)
            elif (factor := self._named(match[0])).bidegree.s == 1:
                degrees += [factor.bidegree] * count
                continue
            if base is not None or count != 1:
                raise _error(text, "only factors such as h0 can be multiplied here")
            base = factor
        if at == start:
            raise _error(text, f"expected a class such as x_14_4_0 at {quote(text[at:])}")
        if base is None and not self._is_ring:
            raise _error(text, "the h_i are classes of the sphere; write x_n_s_i for the module's")
        return degrees, base or TypedClass("1", Bidegree(n=0, s=0), 0), at

    def terms(self, at: int) -> list[ClassTerm]:
        terms, text = list[ClassTerm](), self._text
        while at < len(text.rstrip()) or not terms:
            sign = _SIGN.match(text, at)
            assert sign is not None
            if terms and not sign[1]:
                raise _error(text, f"expected + before {quote(text[at:])}")
            degrees, base, at = self._product(sign.end())
            coefficient = int(sign[2] or 1) * (1 if sign[1] in "+" else -1)
            terms.append(ClassTerm(coefficient, bool(sign[3]), degrees, base))
        return terms


def parse_class(text: str, profile: Profile, is_ring: bool, allows_lambda: bool) -> ParsedClass:
    """Read a class of F_p if `is_ring`, and otherwise one of another module over the profile.

    `NAME=CLASS` names its maps. So does a usual name, and otherwise they go by coordinates.
    """
    names, label = usual_names(profile), _LABEL.match(text)
    terms = _Parser(text, profile, is_ring).terms(label.end() if label else 0)
    if len({term.bidegree for term in terms}) > 1:
        raise _error(text, "its terms lie in different bidegrees")
    if not allows_lambda and any(term.has_lambda for term in terms):
        raise _error(text, "a multiple of λ needs --secondary")
    if label is None:
        name = _bare(text) if _bare(text) in names and "^" not in text[1:] else ""
    elif (name := label[1]) in names or re.match(r"\d*λ?x_|cofiber$|.*@top$", name):
        raise _error(text, f"the name {quote(name)} has a meaning of its own; choose another")
    return ParsedClass(terms[0].bidegree, terms, name)


def check_class_text(
    text: str, module: SteenrodModule, is_secondary: bool = False, *, of_sphere: bool = True
) -> ParsedClass:
    """Refuse, without a resolution, text that can be no class of the sphere, or of the module."""
    return parse_class(text, module.profile, of_sphere or is_unit(module), is_secondary)


def _value(ext: Ext, text: str, term: ClassTerm) -> ExtClass:
    word, at, index = term.base
    ext.require(at, f"the class {word}")
    dimension = ext.dimension(at)
    there = f"Ext has dimension {dimension} at {at}"
    if index is None and dimension > 1:
        raise _error(text, f"{word} is ambiguous, as {there}; write it with x_{at.n}_{at.s}_i")
    if (index or 0) >= dimension:
        raise _error(text, f"there is no {word}: {there}, and classes count from 0")
    x = term.coefficient * ext.basis_class(at, index or 0)
    for h in term.hopf_factors:
        ext.require(x.bidegree + h, f"the class {text}")
        x = ext.element(x.bidegree + h, x.vector @ ext.hopf_matrix(h, x.bidegree))
    return x


def read_class(ext: Ext, text: str, allows_lambda: bool = False) -> ExtClass:
    """Find the class that the text stands for."""
    at, terms, label = parse_class(text, ext.resolution.module.profile, ext.is_ring, allows_lambda)
    parts = [_value(ext, text, term) for term in terms]
    zero = ext.element(at, np.zeros(ext.dimension(at), np.int64))
    vector = sum((x for x in parts if x.bidegree == at), zero).vector
    lambdas = [x for x in parts if x.bidegree != at]
    lambda_part = sum(lambdas[1:], lambdas[0]).vector if lambdas else None
    return ExtClass(ext.prime, at, vector, lambda_part, label)
