"""This module holds the cohomology of stunted projective spaces, and of lens spaces.

Each is made of some of the cells of the classifying space of Z/p, with its operations.
"""

import re
from math import comb
from typing import Any

import numpy as np

from extforge.algebra.formula import Element
from extforge.algebra.profiles import Profile, named_algebra
from extforge.arrays import Bytes
from extforge.modules.base import GradedBasis, SteenrodModule
from extforge.modules.spec import COMPLEX, LENS, PROJECTIVE, QUATERNIONIC, ModuleSpec

STEPS = {PROJECTIVE: 1, COMPLEX: 2, QUATERNIONIC: 4, LENS: 1}
"""The cells of each type of space lie so many degrees apart."""
_CLEARED = (1, 2, 3, 5, 9)
"""Above x^m for m ≡ 7 mod 8, these classes span a submodule over A(2)."""


def _binomial(prime: int, total: int, part: int) -> int:
    """Return C(total, part) modulo p by Lucas's theorem, also for a negative total."""
    value = 1
    while part and value:
        (total, above), (part, below) = divmod(total, prime), divmod(part, prime)
        value = value * comb(above, below) % prime
    return value


class ProjectiveSpace(SteenrodModule, GradedBasis):
    """A stunted projective space has a class x_j for each j in a range, which may have no end."""

    def __init__(self, spec: ModuleSpec, profile: Profile) -> None:
        self.profile, self.shift, fields = profile, spec.shift, spec.fields
        self._kind, self.step = spec.kind, STEPS[spec.kind]
        if self._kind == PROJECTIVE and profile.prime != 2:
            raise spec.error(f"a real projective space needs p = 2, not p = {profile.prime}")

        def cell(key: str) -> int:
            return spec.degree(f'"{key}"', spec.required(key), self.step)

        self.bottom, self.top = cell("min"), cell("max") if "max" in fields else None
        self._is_cleared = self._kind == PROJECTIVE and spec.flag(
            '"clear_bottom"', fields.get("clear_bottom", False)
        )
        if self._is_cleared:
            if not profile.lies_in(named_algebra(2, "A", 2)):
                hint = "; try --over 'A(2)'" * named_algebra(2, "A", 2).lies_in(profile)
                raise spec.error(
                    f'"clear_bottom" gives a module over A(2), but not over {profile}{hint}'
                )
            self.bottom += (7 - self.bottom + self.shift) % 8
        if self.top is not None and self.top < self.bottom:
            raise spec.error(
                f'"max" is {self._number(self.top)}, below the bottom class, '
                f"{self._number(self.bottom)}"
            )

    def _number(self, degree: int) -> int:
        return (degree - self.shift) // self.step

    def dimension(self, degree: int) -> int:
        """Count the classes of a degree, which are one or none."""
        is_inside = self.bottom <= degree and (self.top is None or degree <= self.top)
        is_cleared = self._is_cleared and degree - self.bottom in _CLEARED
        return int(is_inside and not is_cleared and (degree - self.shift) % self.step == 0)

    def operation(self, element: Element, degree: int) -> Bytes:
        """Return the matrix of P_t(r) on y^j or x·y^j, whose entry is C(j, r), or that of Q_k."""
        prime, own = self.prime, degree - self.shift
        shape = self.dimension(degree), self.dimension(degree + element.degree(prime))
        power = _binomial(prime, own if prime == 2 else own // 2, sum(element.exponents))
        return np.full(shape, own % 2 if element.bocksteins else power, np.uint8)

    def _structure(self) -> list[Any]:
        steps = [self.step] * (self.step > 1)
        return ["projective", self.bottom, self.top, self.shift, self._is_cleared, *steps]

    def cells(self, span: int) -> list[int]:
        """List the degrees that have a class, less the bottom one, up to `span`."""
        return [n for n in range(span + 1) if self.dimension(self.bottom + n)]

    def spheres(self, span: int) -> list[int]:
        """List a few cells, as Ext is near the sphere's, a filtration higher (Kahn and Priddy)."""
        return [n for n in self.cells(span) if (n // self.step + 1).bit_count() == 1]

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Name the class x_j as `xj`."""
        return f"x{self._number(degree)}"

    def named_classes(self, text: str) -> dict[str, int]:
        """Return the degrees of the bottom class, and of those in a text."""
        typed = (int(j) * self.step + self.shift for j in re.findall(r"[xX](-?\d{1,9})", text))
        return {self.class_name(t, 0, 1): t for t in (self.bottom, *typed) if self.dimension(t)}

    def describe(self) -> str:
        """Give its bottom and top degrees, in words."""
        end = "upwards" if self.top is None else f"to {self.top}"
        return f"a {self._kind}, from degree {self.bottom} {end}"
