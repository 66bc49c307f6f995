"""This module has the one type for a place in Ext, outside the kernels."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True, order=True)
class Bidegree:
    """A bidegree is a stem n and a filtration s, in true degrees. It sorts by n and then s.

    It is no tuple, so that (n, s) and (s, t) cannot be taken for each other.
    """

    n: int
    s: int

    @staticmethod
    def at(*, s: int, t: int) -> "Bidegree":
        """Return the bidegree with filtration s and internal degree t."""
        return Bidegree(n=t - s, s=s)

    @property
    def t(self) -> int:
        """The internal degree is n + s."""
        return self.n + self.s

    def __add__(self, other: "Bidegree") -> "Bidegree":
        return Bidegree(n=self.n + other.n, s=self.s + other.s)

    def __sub__(self, other: "Bidegree") -> "Bidegree":
        return Bidegree(n=self.n - other.n, s=self.s - other.s)

    def __str__(self) -> str:
        return f"(n, s) = ({self.n}, {self.s})"


ORIGIN = Bidegree(n=0, s=0)
"""This is the place of the unit, and the shift of a map that keeps bidegrees."""
