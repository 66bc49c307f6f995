"""What every type of module offers. Degrees are the true ones."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from extforge.algebra.profiles import Profile


class Cofiber(NamedTuple):
    """A class that sends one generator of the resolution to the bottom class, t degrees lower."""

    s: int
    t: int
    idx: int


class SteenrodModule(ABC):
    profile: Profile
    """The algebra that it is resolved over."""
    bottom: int
    top: int | None
    """None if it may go on for ever."""
    cofiber: Cofiber | None = None
    """If there is one, Ext is that of its cone."""

    @property
    def prime(self) -> int:
        return self.profile.prime

    def identity(self) -> list[Any]:
        """Its mathematics at its prime, without its labels."""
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
        """The degrees, less the bottom one, in which it may be nonzero; at least up to `span`."""

    def spheres(self, span: int) -> list[int]:
        """Likewise those of a wedge of spheres whose resolution is about as dear."""
        return self.cells(span)

    @abstractmethod
    def class_name(self, degree: int, place: int, dimension: int) -> str: ...

    @abstractmethod
    def describe(self) -> str: ...
