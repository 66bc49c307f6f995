"""Classes as people type them: x_n_s_i, the usual names, their multiples by the h_i, and sums."""

import re

import numpy as np

from extforge.errors import ExtforgeError
from extforge.ext.chains import Bidegree
from extforge.ext.groups import Ext, ExtClass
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
_FACTOR = re.compile(r"(?:P\^?\d?\s*)?[A-Za-z]_?\{?\d{0,2}\}?")
_POWER = re.compile(r"(?:\^\{?(\d{1,4})\}?)?[\s*·]*")
_SIGN = re.compile(r"\s*([-+−]?)\s*(\d{1,9})?[\s*]*((?:λ|lambda)[\s*]*)?")
_LABEL = re.compile(r"\s*(\S{1,40}?)\s*=")


def usual_names(ext: Ext) -> dict[str, Bidegree]:
    """Those of the algebra's classes, by (s, t). Only filtration 1 is named over a profile."""
    p, profile = ext.prime, ext.chain.module.profile
    step, powers = 1 if p == 2 else 2 * p - 2, range(10)
    names = {f"h{i}": (1, step * p**i) for i in powers} | ({"a0": (1, 1)} if p > 2 else {})
    if profile.is_whole and p > 2:
        names |= {f"b{i}": (2, step * p ** (i + 1)) for i in powers}
    elif profile.is_whole:
        names |= {name: (s, n + s) for name, (n, s) in _AT_TWO.items()}
    return names


class _Reader:
    def __init__(self, ext: Ext, text: str) -> None:
        self._ext, self._text, self._names = ext, text, usual_names(ext)

    def error(self, problem: str) -> ExtforgeError:
        return ExtforgeError(f"class {quote(self._text)}: {problem}")

    def _basis_class(self, s: int, t: int, index: int | None, word: str) -> ExtClass:
        self._ext.require(s, t, f"the class {word}")
        basis = list(self._ext.basis(s, t))
        there = f"Ext has dimension {len(basis)} at (n, s) = ({t - s}, {s})"
        if index is None and len(basis) > 1:
            raise self.error(f"{word} is ambiguous, as {there}; write it with x_{t - s}_{s}_i")
        if (index or 0) >= len(basis):
            raise self.error(f"there is no {word}: {there}, and classes count from 0")
        return basis[index or 0]

    def _factors(self, at: int) -> tuple[list[int], ExtClass | None, int]:
        """The degrees of the factors in filtration 1, the other factor, and where they end."""
        degrees, other, text = [], None, self._text
        while match := _COORDINATES.match(text, at) or _FACTOR.match(text, at):
            word, power = re.sub(r"[\s_{}^]", "", match[0]), _POWER.match(text, match.end())
            assert power is not None
            at, count = power.end(), int(power[1] or 1)
            if match.re is _COORDINATES:
                n, s, index = map(int, match.groups())
                found = self._basis_class(s, n + s, index, match[0])
            elif word not in self._names or not (self._ext.is_ring or self._names[word][0] == 1):
                known = ", ".join(
                    name for name in self._names if name[0] not in "hb" or name[1] < "2"
                )
                hint = f", or one of {known}" if self._ext.is_ring else " for a class of a module"
                raise self.error(f"{quote(match[0])} is no name; write x_n_s_i{hint}")
            elif self._names[word][0] == 1:
                degrees += [self._names[word][1]] * count
                continue
            else:
                found = self._basis_class(*self._names[word], None, word)
            if other is not None or count != 1:
                raise self.error("only factors such as h0 can be multiplied here")
            other = found
        return degrees, other, at

    def _term(self, at: int) -> tuple[ExtClass, int]:
        degrees, x, end = self._factors(at)
        if end == at:
            raise self.error(f"expected a class such as x_14_4_0 at {quote(self._text[at:])}")
        if x is None and not self._ext.is_ring:
            raise self.error("the h_i are classes of the sphere; write x_n_s_i for the module's")
        x = x or self._basis_class(0, 0, 0, "1")
        for degree in degrees:
            self._ext.require(x.s + 1, x.t + degree, f"the class {self._text}")
            if degree not in self._ext.hopf_places:
                raise self.error(
                    f"{self._ext.chain.module.profile} has no generator in degree {degree}"
                )
            vector = x.vector @ self._ext.hopf_matrix(degree, x.s, x.t)
            x = ExtClass(x.s + 1, x.t + degree, vector % self._ext.prime)
        return x, end

    def read(self, at: int) -> ExtClass:
        parts: dict[bool, list[ExtClass]] = {False: [], True: []}
        while at < len(self._text.rstrip()) or not any(parts.values()):
            sign = _SIGN.match(self._text, at)
            assert sign is not None
            if any(parts.values()) and not sign[1]:
                raise self.error(f"expected + before {quote(self._text[at:])}")
            x, at = self._term(sign.end())
            factor = int(sign[2] or 1) * (1 if sign[1] in "+" else -1)
            parts[bool(sign[3])].append(x._replace(vector=factor * x.vector))
        places = {(x.s - lifted, x.t - lifted) for lifted, terms in parts.items() for x in terms}
        if len(places) > 1:
            raise self.error("its terms lie in different bidegrees")
        (s, t), prime = places.pop(), self._ext.prime
        zero = np.zeros(self._ext.dimension(s, t), np.int64)
        vector = sum((x.vector for x in parts[False]), zero) % prime
        lambdas = np.sum([x.vector for x in parts[True]], axis=0) % prime if parts[True] else None
        return ExtClass(s, t, vector, lambdas)


def read_class(ext: Ext, text: str, allows_lambda: bool = False) -> ExtClass:
    """`NAME=CLASS` names its maps. So does a usual name, and otherwise they go by coordinates."""
    reader, label = _Reader(ext, text), _LABEL.match(text)
    x = reader.read(label.end() if label else 0)
    if x.lambda_part is not None and not allows_lambda:
        raise reader.error("a multiple of λ needs --secondary")
    if label is None:
        word = re.sub(r"[\s_{}^]", "", text)
        return x._replace(label=word) if word in usual_names(ext) and "^" not in text[1:] else x
    if label[1] in usual_names(ext) or re.match(r"\d*λ?x_|cofiber$|.*@top$", label[1]):
        raise reader.error(f"the name {quote(label[1])} has a meaning of its own; choose another")
    return x._replace(label=label[1])
