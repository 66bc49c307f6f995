"""This module says what every type of module offers. Degrees are the true ones, with any shift."""

import re
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from extforge.algebra.formula import Element, letter_element
from extforge.algebra.profiles import Letter, Profile, top_degree
from extforge.arrays import Bytes
from extforge.degrees import Bidegree

_MOST_STEMS_AT_TWO = 380


class GradedBasis(ABC):
    """This is a basis of a module in each degree. A matrix has a row for each class it acts on."""

    @abstractmethod
    def dimension(self, degree: int) -> int:
        """Count the classes of a degree."""

    @abstractmethod
    def operation(self, element: Element, degree: int) -> Bytes:
        """Return the matrix on one degree of a Q_k, or of a P(R) with one exponent at most."""

    @abstractmethod
    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Name basis class number `place` of a degree that has this dimension."""

    def letter_matrix(self, letter: Letter, degree: int) -> Bytes:
        """Return the matrix of a letter, P^s_t or Q_k, on the classes of a degree."""
        return self.operation(letter_element(letter), degree)

    def elimination_bytes(self, degree: int) -> int:
        """Return the memory that it takes to know the basis in a degree."""
        return 0


class Cofiber(NamedTuple):
    """A cone is attached along class `idx` of Ext^(s, t), with t counted from the bottom class."""

    s: int
    t: int
    idx: int


class SteenrodModule(ABC):
    """A module is bounded below, of finite type, and over a sub-Hopf algebra of A."""

    profile: Profile
    """This is the algebra that it is resolved over."""
    bottom: int
    top: int | None
    """The top degree is None if the module may go on for ever."""
    cofiber: Cofiber | None = None
    """If there is one, Ext is that of its cone."""
    is_unstable = False
    """This says that it is resolved by free unstable modules."""
    weights: list[int] | None = None
    """A motivic module has one for each class."""
    is_mod_tau = False
    """This says that its Ext is that of its smash product with Cτ."""

    @property
    def is_motivic(self) -> bool:
        """Tell whether it is resolved over the C-motivic Steenrod algebra."""
        return self.weights is not None

    @property
    def prime(self) -> int:
        """Return the prime of its algebra."""
        return self.profile.prime

    @property
    def own_profile(self) -> Profile:
        """This is the algebra whose tables it takes to find a basis."""
        return self.profile

    @property
    def last_degree(self) -> int | None:
        """It is zero above this degree, if that is known, though perhaps also below."""
        return self.top

    def depends(self, later: Bidegree, earlier: Bidegree) -> bool:
        """Tell whether the generators of one bidegree may be computed from those of another."""
        is_after = later.t >= earlier.t if self.is_motivic else later.n >= earlier.n
        return is_after and later.s >= earlier.s

    def identity(self) -> list[Any]:
        """Return its structure without its labels, for telling modules apart."""
        algebra = [] if self.profile.is_whole else [list(self.profile[1:])]
        return [
            *self._structure(),
            *algebra,
            *([["cofiber", *self.cofiber]] if self.cofiber else []),
            *["unstable"] * self.is_unstable,
            *[["motivic", self.weights, self.is_mod_tau]] * self.is_motivic,
        ]

    @abstractmethod
    def _structure(self) -> list[Any]: ...

    @abstractmethod
    def cells(self, span: int) -> list[int]:
        """List the degrees, less the bottom one, where it may be nonzero, at least up to `span`."""

    def spheres(self, span: int) -> list[int]:
        """List the cells of a wedge of spheres whose resolution costs about as much."""
        return self.cells(span)

    @abstractmethod
    def class_name(self, degree: int, place: int, dimension: int) -> str:
        """Name basis class number `place` of a degree that has this dimension."""

    @abstractmethod
    def named_classes(self, text: str) -> dict[str, int]:
        """Return the degrees of its classes; of infinitely many, those that a text may name."""

    @abstractmethod
    def describe(self) -> str:
        """Say in a few words what type of module it is, and in which degrees."""


def numbered_classes(text: str) -> dict[str, int]:
    """Return the degree t of each name m_t_i in a text."""
    return {f"m_{t}_{i}": int(t) for t, i in re.findall(r"[mM]_(-?\d{1,9})_(\d{1,9})", text)}


def max_stem_span(module: SteenrodModule) -> int:
    """Return the most stems that are allowed, by the size of the tables or of the range."""
    algebra = module.own_profile
    if algebra.prime > 2:
        return min(500 * (algebra.prime - 1), 20_000)
    is_small = algebra.is_finite and top_degree(algebra) <= _MOST_STEMS_AT_TWO
    return 2000 if is_small else _MOST_STEMS_AT_TWO
