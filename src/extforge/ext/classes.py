"""This module has the values that Ext is made of: classes, cosets and sparse images."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.linalg.spans import Sparse

LAMBDA = Bidegree(n=0, s=1)
"""The λ part of a class lies this far above it."""
_LONGEST_NAME = 40

BasisKey = tuple[int, int, int]
"""A basis class is (s, t, index) in the loops that visit millions of products."""
Images = Iterator[tuple[BasisKey, Sparse | None]]
"""Basis classes come with their images under a map. None is unknown, and zeros are left out."""


def sparse(vector: Ints) -> Sparse:
    """Return the nonzero entries of a vector."""
    (indices,) = (vector != 0).nonzero()
    return dict(zip(indices.tolist(), vector[indices].tolist(), strict=True))


def spell(n: int, s: int, terms: Iterable[tuple[int, int]], prefix: str = "") -> str:
    """Return the canonical name, such as `x_8_3_0 + 2 x_8_3_1`, of (index, coefficient) terms."""
    return " + ".join([f"{f'{c} ' * (c != 1)}{prefix}x_{n}_{s}_{i}" for i, c in terms])


@dataclass(frozen=True, eq=False)
class ExtClass:
    """A class of Ext is a vector over F_p, in the basis of its bidegree.

    Modulo λ² a class is [x] + λx′. Sums of those carry into the λ part, so `ExtModLambda2.add`
    takes them. Equality ignores the label, and a class does not record whose Ext it lies in.
    """

    prime: int
    bidegree: Bidegree
    vector: Ints
    """Its entries lie in 0, …, p − 1."""
    lambda_part: Ints | None = None
    """This is x′, one filtration higher, or None for a class of Ext itself."""
    label: str = ""
    """The user may have given its maps this name."""
    weight: int | None = None
    """Only a motivic class has one."""

    @cached_property
    def _value(self) -> tuple[object, ...]:
        lambdas = {} if self.lambda_part is None else sparse(self.lambda_part)
        return self.prime, self.bidegree, (*self.vector.tolist(),), *lambdas.items()

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, ExtClass) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def __bool__(self) -> bool:
        return any(part.any() for part in (self.vector, self.lambda_part) if part is not None)

    @property
    def is_zero(self) -> bool:
        """A class is zero if its vector and its λ part are."""
        return not self

    def _in_ext(self) -> Ints:
        if self.lambda_part is not None:
            raise ExtforgeError(f"{self} is a class modulo λ², whose sums depend on products by h0")
        return self.vector

    def __add__(self, other: "ExtClass") -> "ExtClass":
        if not isinstance(other, ExtClass):
            return NotImplemented
        if len({(x.prime, x.bidegree, len(x.vector)) for x in (self, other)}) > 1:
            raise ExtforgeError(
                f"{self} at {self.bidegree} and {other} at {other.bidegree} lie in different groups"
            )
        return ExtClass(self.prime, self.bidegree, (self._in_ext() + other._in_ext()) % self.prime)

    def __mul__(self, scalar: int) -> "ExtClass":
        if not isinstance(scalar, int | np.integer):
            return NotImplemented
        vector = self._in_ext() * int(scalar % self.prime)
        return ExtClass(self.prime, self.bidegree, vector % self.prime)

    __rmul__ = __mul__

    def __neg__(self) -> "ExtClass":
        return self * -1

    def __sub__(self, other: "ExtClass") -> "ExtClass":
        return self + -other

    def __str__(self) -> str:
        n, s = self.bidegree.n, self.bidegree.s
        parts = [spell(n, s, sparse(self.vector).items())]
        if self.lambda_part is not None:
            parts.append(spell(n, s + 1, sparse(self.lambda_part).items(), "λ "))
        return " + ".join(filter(None, parts)) or "0"

    @cached_property
    def name(self) -> str:
        """Its maps are stored under its label, or its spelling, or a hash if that will not do."""
        text, at = str(self).replace(" ", ""), self.bidegree
        if self.is_zero or len(text) > _LONGEST_NAME:
            text = f"x_{at.n}_{at.s}_{hashlib.sha256(text.encode()).hexdigest()[:12]}"
        return self.label or text


class Coset(NamedTuple):
    """A coset is a representative, modulo the subgroup that some classes generate."""

    representative: ExtClass
    indeterminacy: list[ExtClass]


def commutation_sign(first: Bidegree, second: Bidegree) -> int:
    """Return the sign with which two classes of the unit commute."""
    return -1 if (first.s * second.s + first.t * second.t) % 2 else 1
