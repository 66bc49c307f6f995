"""This module has minimal resolutions as the structure of Ext sees them, and maps between them.

A map is known by its values on the generators, and f(a·g) = a·f(g), with no sign. It subtracts its
*shift* from their bidegrees. Degrees are true ones. Methods that run for every record of every map
take s and t as plain integers.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from itertools import combinations, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from extforge.algebra.profiles import dimensions
from extforge.arrays import Bytes, Ints, Words
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.modules.base import SteenrodModule
from extforge.resolution.regions import Region

D_SHIFT, D2_SHIFT = Bidegree.at(s=1, t=0), Bidegree.at(s=2, t=1)
"""These are the shifts of a resolution's d, and of the Adams differential d₂."""

Names = tuple[str, ...]
"""A map is named by no class for d and d₂, by one, or by the two of a null-homotopy."""
Seeds = dict[int, Bytes]
"""Seeds are the images in a module of the generators of one filtration, by degree."""
CompositePart = tuple[int, int] | None
"""A part of a composite 2W + Σ Y_(k,l)·Y^(k,l) is None for W, or (k, l)."""


class MapKind(StrEnum):
    """These are the kinds of map, by their names in a store."""

    DIFFERENTIAL = "differential"
    CHAIN_MAP = "chain_map"
    CHAIN_HOMOTOPY = "chain_homotopy"
    COMPOSITE = "secondary_composite"
    SECONDARY = "secondary_homotopy"


class TooSmall(ExtforgeError):
    """A resolution does not reach far enough for what was asked."""


class Term(NamedTuple):
    """A term is sign·outer(inner(g)). With `is_phi`, outer is Φ of that secondary homotopy."""

    sign: int
    outer: "Map"
    inner: "Map"
    is_phi: bool = False


class PairingRow(NamedTuple):
    """These are the coefficients of one filtration's generators, in the values of a batch of maps.

    Those in degree t begin at starts[t]. At p = 2 each map has one bit of every word.
    """

    starts: Ints
    words: Words


class Unsaved(NamedTuple):
    """This is what is kept of a map that was computed in memory: its `pairing`, in some regions."""

    regions: list[Region]
    rows: list[PairingRow]
    lane: int
    """This is the map's place in its batch."""

    def covers(self, region: Region) -> bool:
        """Tell whether it has a region of the map's source."""
        return any(own.covers(region) for own in self.regions)

    def entries(self, prime: int, s: int, t: int) -> Ints | None:
        """Return the coefficients of the generators at (s, t), if it has them."""
        if s >= len(self.rows) or t + 1 >= len(self.rows[s].starts):
            return None
        starts, words = self.rows[s]
        entries = words[starts[t] : starts[t + 1]].view(np.int64)
        return entries >> self.lane & 1 if prime == 2 else entries.copy()


@dataclass(eq=False)
class Map:
    """A map between resolutions is defined by recursion on the filtration.

    Into filtration 0 it lifts its *seeds*. Higher up, d of its value is the sum of its terms.
    A composite is that sum itself, taken in the secondary algebra.
    """

    kind: MapKind
    names: Names
    source: "ResolutionView"
    target: "ResolutionView"
    shift: Bidegree
    definition: Any = None
    """This is what its name stands for, as JSON."""
    seeds: Seeds = field(default_factory=dict)
    terms: list[Term] = field(default_factory=list)
    composite: "Map | None" = None
    """Only a secondary homotopy has one."""
    obstruction: str = "it does not exist"
    """This says what it means if the first lift fails."""
    unsaved: Unsaved | None = None

    def image(self, s: int, t: int) -> tuple[int, int]:
        """Return the s and t of its values on the generators at (s, t)."""
        return s - self.shift.s, t - self.shift.t

    def is_stored(self, s: int, t: int) -> bool:
        """Tell whether (s, t) has a record. One that may be obstructed has, to show it is not."""
        row, degree = self.image(s, t)
        if row < 0 or not self.source.count(s, t):
            return False
        if self.kind is MapKind.COMPOSITE:
            return self.target.counts(row)[: max(0, degree - self.target.bottom + 1)].any().item()
        return bool(
            self.target.dimension(row, degree) or (row == 1 and self.target.dimension(0, degree))
        )

    def extent(self, s: int, t: int) -> tuple[Bidegree, Bidegree]:
        """Return how far the source and the target must be resolved, to fix a record's layout."""
        row, degree = self.image(s, t)
        degree -= self.kind is MapKind.COMPOSITE and len(self.names) < 2
        return Bidegree.at(s=s, t=t), Bidegree.at(s=row, t=degree)

    def pairing(self, at: Bidegree) -> Ints:
        """Return at [g, e] the coefficient of the generator e in f(g), for g in this bidegree."""
        s, t = at.s, at.t
        shape = self.source.count(s, t), self.target.count(*self.image(s, t))
        if 0 in shape:
            return np.zeros(shape, np.int64)
        entries = self.unsaved and self.unsaved.entries(self.source.prime, *self.image(s, t))
        if entries is not None:
            return entries.reshape(shape)
        return self.source.tails(self, s, t, shape[1]).astype(np.int64)

    def induced(self, at: Bidegree) -> Ints:
        """Return the matrix that it induces on Ext, with a row for each class of the target."""
        return self.pairing(at + self.shift).T


MapTask = tuple[Map, int, int]
"""One record is the values of a map on the generators at some s and t of its source."""


class ResolutionView(ABC):
    """A view is a resolution in a region, with the maps out of it that have been computed."""

    def __init__(
        self, name: str, module: SteenrodModule, region: Region, counts: dict[Bidegree, int]
    ) -> None:
        self.name, self.module, self.region = name, module, region
        self.prime, self.bottom = module.prime, module.bottom
        self.top = region.stem - region.bottom + 2
        """No coefficient has a higher degree."""
        self._counts = np.zeros((region.max_s + 2, region.max_t - region.bottom + 3), np.int64)
        inside = {p: count for p, count in counts.items() if count and region.holds(p.n, p.s)}
        self._occupied = sorted(inside, key=attrgetter("n", "s"))
        self._nonzero = {(p.s, p.t): count for p, count in inside.items()}
        for (s, t), count in self._nonzero.items():
            self._counts[s, t - self.bottom] = count
        self._dimensions: dict[int, list[int]] = {}
        self.d = Map(MapKind.DIFFERENTIAL, (), self, self, D_SHIFT)
        self.secondary: Map | None = None

    @abstractmethod
    def has(self, f: Map, s: int, t: int) -> bool:
        """Tell whether the record of a map out of this resolution is there."""

    @abstractmethod
    def values(self, f: Map, s: int, t: int) -> Bytes:
        """Return a row for each generator, over the whole basis of the target in sseq's order."""

    @abstractmethod
    def tails(self, f: Map, s: int, t: int, width: int) -> Bytes:
        """Return the last entries of the `values`, which are the coefficients of lowest degree."""

    @abstractmethod
    def differential_entries(self, s: int, t: int, places: Ints) -> Bytes:
        """Return some columns of the `values` of d, of those on generators of lower degree."""

    @abstractmethod
    def composite_values(self, f: Map, s: int, t: int) -> dict[CompositePart, Bytes]:
        """Return the `values` of each part of a composite."""

    @abstractmethod
    def generator_images(self, t: int) -> Bytes:
        """Return the images in the module of the generators of F_0 in degree t."""

    @abstractmethod
    def generator_weights(self, s: int, t: int) -> Ints:
        """Return the weights of the generators at (s, t), of a motivic resolution that has some."""

    @cached_property
    def dims(self) -> Ints:
        """The algebra has these dimensions, by degree."""
        return dimensions(self.module.profile, self.top).astype(np.int64)

    def counts(self, s: int) -> Ints:
        """Return the numbers of generators of F_s by degree from the bottom, in the range."""
        row: Ints = self._counts[s if 0 <= s <= self.region.max_s else -1]
        return row

    def count(self, s: int, t: int) -> int:
        """Return the number of generators of F_s in degree t."""
        return self._nonzero.get((s, t), 0)

    def dimension(self, s: int, t: int) -> int:
        """Return the dimension of F_s in degree t."""
        if s not in self._dimensions:
            self._dimensions[s] = np.convolve(self.counts(s), self.dims).tolist()
        row = self._dimensions[s]
        return row[t - self.bottom] if 0 <= t - self.bottom < len(row) else 0

    def blocks(self, s: int, t: int) -> tuple[Ints, Ints]:
        """Return the degree of each generator of F_s up to t, and where its multiples begin."""
        counts = self.counts(s)[: max(0, t - self.bottom + 1)]
        degrees = self.bottom + np.repeat(np.arange(len(counts)), counts)
        sizes = self.dims[t - degrees]
        return degrees, np.cumsum(sizes) - sizes

    def occupied(self, region: Region | None = None) -> Iterator[Bidegree]:
        """Yield the bidegrees with generators, in order."""
        if region is None:
            return iter(self._occupied)
        near = takewhile(lambda at: at.n <= region.stem, self._occupied)
        return (at for at in near if at.s <= region.max_s and at.t <= region.max_t)

    def require(self, region: Region, purpose: str) -> None:
        """Raise TooSmall unless it covers a region."""
        if not self.region.covers(region):
            whole = self.region.joined(region)
            raise TooSmall(
                f"{self.name} is complete for {self.region}, but {purpose} needs {region}; "
                f"resolve it with --stem {whole.stem} --max-s {whole.max_s}"
            )


def part_drop(part: CompositePart) -> int:
    """Return how much lower than W's the values of a part of a composite lie."""
    return 0 if part is None else (1 << part[0]) + (1 << part[1]) - 1


def composite_parts(top: int) -> list[CompositePart]:
    """Return the parts that can be nonzero where W's coefficients have degree up to `top`."""
    pairs = combinations(range(max(top, 0).bit_length() + 1), 2)
    return [None, *(pair for pair in pairs if part_drop(pair) <= top)]
