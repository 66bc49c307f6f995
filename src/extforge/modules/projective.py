"""This module holds the cohomology of stunted real projective spaces."""

from typing import Any

import numpy as np

from extforge.algebra.profiles import Letter, Profile, named_algebra
from extforge.arrays import Bytes
from extforge.modules.base import SteenrodModule
from extforge.modules.spec import ModuleSpec

_CLEARED = (1, 2, 3, 5, 9)
"""Above x^m for m ≡ 7 mod 8, these classes span a submodule over A(2)."""


class ProjectiveSpace(SteenrodModule):
    """A stunted projective space has a class x^j for each j in a range, which may have no end."""

    def __init__(self, spec: ModuleSpec, profile: Profile) -> None:
        if profile.prime != 2:
            raise spec.error(f"a real projective space needs p = 2, not p = {profile.prime}")
        self.profile, self.shift, fields = profile, spec.shift, spec.fields
        self.bottom = spec.degree('"min"', spec.required("min"))
        self.top = spec.degree('"max"', fields["max"]) if "max" in fields else None
        self._is_cleared = spec.flag('"clear_bottom"', fields.get("clear_bottom", False))
        if self._is_cleared:
            if not profile.lies_in(named_algebra(2, "A", 2)):
                hint = "; try --over 'A(2)'" * named_algebra(2, "A", 2).lies_in(profile)
                raise spec.error(
                    f'"clear_bottom" gives a module over A(2), but not over {profile}{hint}'
                )
            self.bottom += (7 - self.bottom + self.shift) % 8
        if self.top is not None and self.top < self.bottom:
            raise spec.error(
                f'"max" is {self.top - self.shift}, below the bottom class, '
                f"{self.bottom - self.shift}"
            )

    def dimension(self, degree: int) -> int:
        """Count the classes of a degree, which are one or none."""
        is_inside = self.bottom <= degree and (self.top is None or degree <= self.top)
        return int(is_inside and not (self._is_cleared and degree - self.bottom in _CLEARED))

    def letter_matrix(self, letter: Letter, degree: int) -> Bytes:
        """Return the matrix of P^s_t on x^j. Its entry is C(j, 2^s), also for j < 0."""
        shape = self.dimension(degree), self.dimension(degree + letter.degree)
        return np.full(shape, degree - self.shift >> letter.power & 1, np.uint8)

    def _structure(self) -> list[Any]:
        return ["projective", self.bottom, self.top, self.shift, self._is_cleared]

    def cells(self, span: int) -> list[int]:
        """List the degrees that have a class, less the bottom one, up to `span`."""
        return [n for n in range(span + 1) if self.dimension(self.bottom + n)]

    def spheres(self, span: int) -> list[int]:
        """List a few cells, as Ext is near the sphere's, a filtration higher (Kahn and Priddy)."""
        return [n for n in self.cells(span) if (n + 1).bit_count() == 1]

    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Name the class x^j as `xj`, with j its degree before any shift."""
        return f"x{degree - self.shift}"

    def describe(self) -> str:
        """Give its bottom and top degrees, in words."""
        end = "upwards" if self.top is None else f"to {self.top}"
        return f"a real projective space, from degree {self.bottom} {end}"
