"""This module splits a direct sum in its own basis, and merges the resolutions of its summands.

Each matrix of its resolution is block diagonal, with the blocks' rows and columns interleaved.
Elimination keeps the order within a block and never mixes two. So with the whole module's B, a
summand alone has the same generators, and they are merged by the rows at which their cycles end.
Degrees count from the whole module's bottom class.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extforge.algebra.profiles import Profile
from extforge.arrays import Ints
from extforge.linalg.packing import nonzero_entries, pack_entries
from extforge.modules.finite import FiniteModule
from extforge.resolution.generators import Generators, blank_generators
from extforge.resolution.partial import PartialResolution

Owners = NDArray[np.int16]
"""The summand of each of some items."""


def connected_classes(module: FiniteModule, top: int) -> list[list[int]]:
    """Return the classes up to a true degree, in the smallest sets that no action joins."""
    members = {x: [x] for x, degree in enumerate(module.degrees) if degree <= top}
    for (_, x), value in module.actions.items():
        for y in value:
            if y in members and members[x] is not members[y]:
                fewer, more = sorted((members[x], members[y]), key=len)
                more += fewer
                members |= dict.fromkeys(fewer, more)
    return [sorted(joined) for x, joined in members.items() if joined[0] == x]


def submodules(module: FiniteModule, summands: list[list[int]]) -> list[FiniteModule]:
    """Return the summands, given as sorted lists of classes. Other classes are set to zero."""
    owners = {x: (i, at) for i, classes in enumerate(summands) for at, x in enumerate(classes)}
    by_summand = defaultdict(list)
    for (operation, x), value in module.actions.items():
        if kept := {owners[y][1]: c for y, c in value.items() if y in owners}:
            by_summand[owners[x][0]].append(((operation, owners[x][1]), kept))
    return [
        type(module)(
            module.profile,
            [module.names[x] for x in classes],
            [module.degrees[x] for x in classes],
            dict(by_summand[i]),
        )
        for i, classes in enumerate(summands)
    ]


class Share(NamedTuple):
    """A share is one summand's generators in a bidegree, in its own bases."""

    ends: Ints
    """The row of the quotient at which each one's cycle ends; for s = 0, its class."""
    generators: Generators


class Interleaving:
    """This knows the summand of each generator. `whole` is told only their numbers.

    Each filtration's bidegrees come in order, and after those that they depend on.
    """

    def __init__(
        self, whole: PartialResolution, module: FiniteModule, summands: list[list[int]]
    ) -> None:
        self._whole, self._module, self._count = whole, module, len(summands)
        self._of_class = np.zeros(len(module.degrees), np.int16)
        for i, classes in enumerate(summands):
            self._of_class[classes] = i
        self._of_generator: dict[int, dict[int, Owners]] = defaultdict(dict)

    def _owners(self, s: int, t: int, profile: Profile) -> Owners:
        """Return the summand of each basis element of the quotient in which d of (s, t) lies."""
        if s == 0:
            classes = self._module.classes(self._module.bottom + t)
            return self._of_class[classes.start : classes.stop]
        dims = self._whole.algebra.subalgebra(profile).quotient.dims
        below = self._of_generator[s - 1]
        runs = (np.repeat(owners, dims[t - u]) for u, owners in below.items() if u < t)
        return np.concatenate([self._of_class[:0], *runs])

    def _places(self, owners: Owners) -> list[Ints]:
        """Return, for each summand, where its own items lie among all."""
        sizes = np.bincount(owners, minlength=self._count)
        return np.split(np.argsort(owners, kind="stable"), np.cumsum(sizes)[:-1])

    def _enter(self, s: int, t: int, owners: Owners) -> None:
        self._whole.add_count(s, t, len(owners))
        if len(owners):
            self._of_generator[s][t] = owners

    def merge(self, s: int, t: int, profile: Profile, shares: dict[int, Share]) -> Generators:
        """Return the generators at (s, t), from the `shares` of the summands that have some."""
        prime, in_quotient = self._whole.field.prime, self._owners(s, t, profile)
        in_target = self._owners(s, t, self._whole.trivial)
        if not shares:
            return blank_generators(prime, 0, len(in_target))
        rows, columns = self._places(in_quotient), self._places(in_target)
        ends = np.sort(np.concatenate([rows[i][share.ends] for i, share in shares.items()]))
        self._enter(s, t, in_quotient[ends])
        merged = blank_generators(prime, len(ends), len(in_target))
        for i, share in shares.items():
            numbers = np.searchsorted(ends, rows[i][share.ends])
            generator, place, value = nonzero_entries(prime, share.generators.vectors)
            pack_entries(prime, merged.vectors, numbers[generator], columns[i][place], value)
        return merged

    def split(self, s: int, t: int, saved: Generators) -> dict[int, Generators] | None:
        """Return saved generators by summand, or None if one lies in several, as imports may."""
        prime, in_target = self._whole.field.prime, self._owners(s, t, self._whole.trivial)
        generator, place, value = nonzero_entries(prime, saved.vectors)
        if saved.length != len(in_target) or (place >= saved.length).any():
            return None
        owners = np.full(len(saved.vectors), -1, np.int16)
        owners[generator] = in_target[place]
        if (owners < 0).any() or (owners[generator] != in_target[place]).any():
            return None
        self._enter(s, t, owners)
        rows, columns = self._places(owners), self._places(in_target)
        parts = {}
        for i, own in enumerate(self._places(owners[generator])):
            if len(own):
                parts[i] = blank_generators(prime, len(rows[i]), len(columns[i]))
                at = rows[i].searchsorted(generator[own]), columns[i].searchsorted(place[own])
                pack_entries(prime, parts[i].vectors, *at, value[own])
        return parts
