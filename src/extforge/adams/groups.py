"""This module has what is known of one group of a page, as subspaces of Ext."""

from dataclasses import dataclass
from functools import cache, cached_property

from extforge.adams.places import Place
from extforge.linalg.spans import PartialMap, Span, Sparse, units


@dataclass(frozen=True)
class Group:
    """The true group is Z/B, of which these are bounds."""

    width: int
    """This is the dimension of Ext."""
    cycles: Span
    """These are known to lie in Z."""
    boundaries: Span
    """These are known to lie in B."""
    possible_boundaries: Span
    """These hold B."""
    dying: tuple[Sparse, ...] = ()
    """These are known to be independent modulo Z."""

    @cached_property
    def survivors(self) -> list[Sparse]:
        """This is a basis of the known cycles modulo the known boundaries."""
        return Span(self.cycles.prime, map(self.boundaries.reduced, self.cycles)).basis()

    @cached_property
    def doubtful(self) -> list[Sparse]:
        """These span what is neither known to live to the page nor known to die."""
        settled = self.cycles.plus([*self.boundaries, *self.dying]).rows
        return [{index: 1} for index in range(self.width) if index not in settled]

    @cached_property
    def basis(self) -> list[Sparse]:
        """This is a basis of what is left after the known differentials."""
        return sorted(self.survivors + self.doubtful, key=min)

    @property
    def may_be_hit(self) -> bool:
        """This is true if an unknown differential may have ended here."""
        return len(self.possible_boundaries) > len(self.boundaries)

    @property
    def is_open(self) -> bool:
        """This is true if an unknown differential could make the group smaller."""
        return bool(self.basis) and (bool(self.doubtful) or self.may_be_hit)

    @cached_property
    def coordinates(self) -> PartialMap:
        """This takes the classes that are left to their coordinates in the `basis`."""
        pairs = zip(self.basis, units(len(self.basis)), strict=True)
        return PartialMap(
            self.cycles.prime, self.width, [*((b, {}) for b in self.boundaries), *pairs]
        )


Page = dict[Place, Group]
"""A page has a group wherever Ext is not zero."""


@cache
def ext_group(prime: int, width: int) -> Group:
    """Return a group of E₂."""
    return Group(width, Span(prime, units(width)), Span(prime), Span(prime))
