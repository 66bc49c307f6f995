"""This module says what every type of module offers. Degrees are the true ones, with any shift."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from extforge.algebra.profiles import Profile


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

    @property
    def prime(self) -> int:
        """Return the prime of its algebra."""
        return self.profile.prime

    def identity(self) -> list[Any]:
        """Return its structure without its labels, for telling modules apart."""
        algebra = [] if self.profile.is_whole else [list(self.profile[1:])]
        return [
            *self._structure(),
            *algebra,
            *([["cofiber", *self.cofiber]] if self.cofiber else []),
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
    def describe(self) -> str:
        """Say in a few words what type of module it is, and in which degrees."""
