"""This module brings another program's generators into a store's shape, and keeps their basis.

Degrees count from the module's bottom class, except in a `place`.
"""

from collections.abc import Callable, Collection

import numpy as np

from extforge.arrays import Bytes
from extforge.degrees import Bidegree
from extforge.exchange.base import Source
from extforge.exchange.from_adem import FromAdem
from extforge.linalg.packing import pack, unpack
from extforge.linalg.subspaces import span
from extforge.maps.linear import Free, Vectors
from extforge.maps.linear_maps import linear_map
from extforge.modules.base import SteenrodModule
from extforge.modules.presented import PresentedModule
from extforge.records.ranges import row_width
from extforge.resolution.generators import Generators
from extforge.resolution.partial import PartialResolution
from extforge.resolution.regions import Region


class NotAResolution(Exception):
    """This error says why some generators cannot be those of a minimal resolution of the module."""


def closed_widths(bottom: int, places: Collection[Bidegree]) -> list[int]:
    """Return for each filtration how many stems are saved with all that they depend on."""
    first, second = (row_width(bottom, s, places, len(places)) for s in (1, 2))
    if any(place.s == 0 for place in places):
        widths = [row_width(bottom, 0, places, first + 1 if first else len(places))]
    else:
        # It is rebuilt, and one stem further where the range is bounded by t.
        widths = [first + (first == second + 1)]
    while widths[-1]:
        widths.append(row_width(bottom, len(widths), places, widths[-1]))
    return widths[:-1]


def check_count(saved: Generators) -> None:
    """Raise if there are too many vectors for their length to be independent."""
    if len(saved.vectors) > saved.length:
        raise NotAResolution(
            f"{len(saved.vectors)} vectors of length {saved.length} are not independent"
        )


class GeneratorConverter:
    """A converter turns a source's generators into ours, each bidegree after those it needs."""

    def __init__(
        self, source: Source, module: SteenrodModule, region: Region, pause: Callable[[], None]
    ) -> None:
        self._source, self._module, self._prime = source, module, module.prime
        self._resolution = PartialResolution(
            module, region.stem - region.bottom, region.max_t - region.bottom + 1
        )
        self.algebra, self._free = self._resolution.algebra, Free(0, self._resolution.counts(0))
        self.from_adem = FromAdem(self.algebra, pause) if source.basis == "adem" else None
        # The engine knows only its own F_0, so the source's generators are written in that.
        self._in_own_f0: dict[int, Bytes] = {}
        self.changed_stems: list[int] = []
        """In these stems, F_0's generators had other images in the module than ours."""

    def take(self, place: Bidegree, is_saved: bool) -> Generators:
        """Return a bidegree's generators as a store keeps them. An unsaved F_0 is computed."""
        s, t = place.s, place.t - self._module.bottom
        saved = self._source.generators(place) if is_saved else None
        if s == 0 or saved is None:
            return self._augmentation(t, saved)
        self._resolution.add_count(s, t, len(saved.vectors))
        return self._differentials(s, t, saved)

    def _entries(self, saved: Generators) -> Bytes:
        entries = unpack(self._prime, saved.vectors, saved.length)
        if (entries >= self._prime).any():
            raise NotAResolution(f"a vector has an entry that is not reduced modulo {self._prime}")
        return entries

    def _augmentation(self, t: int, saved: Generators | None) -> Generators:
        """Return our generators of F_0, checked against the source's images, or else its count."""
        own = self._resolution.augmentation.generators(t)
        self._resolution.add_count(0, t, count := len(own.vectors))
        if saved is not None and len(saved.vectors) != count:
            raise NotAResolution(
                f"it has {len(saved.vectors)} generator(s), but the module has {count}"
            )
        if not count:
            return own
        length = self._free.dimension(self.algebra, t)
        values = np.eye(count, length, length - count, dtype=np.uint8)
        # Programs differ in the basis of a presented module. The check of d shows if it mattered.
        if saved is not None and saved.length and not isinstance(self._module, PresentedModule):
            if saved.length != own.length:
                raise NotAResolution(
                    f"its module has dimension {saved.length} there, not {own.length}"
                )
            if not np.array_equal(images := self._entries(saved), self._entries(own)):
                values = self._resolution.augmentation.preimages(t, images)
                if len(span(self._prime, values[:, -count:].astype(np.int64))[1]) < count:
                    raise NotAResolution("the images of its generators do not generate the module")
                self.changed_stems.append(self._module.bottom + t)
        self._in_own_f0[t] = values
        return own

    def _differentials(self, s: int, t: int, saved: Generators) -> Generators:
        if not len(saved.vectors):
            return self._resolution.no_generators(s, t)
        check_count(saved)
        length, entries = self._resolution.decomposables(s - 1, t), self._entries(saved)
        if entries[:, length:].any():
            raise NotAResolution(
                f"it is not minimal: d has a term past the {length} that are multiples of "
                "generators of lower degree"
            )
        check_count(saved._replace(length=length))
        entries = np.pad(entries[:, :length], ((0, 0), (0, max(0, length - saved.length))))
        if self.from_adem:
            entries = self.from_adem.convert(self._resolution.counts(s - 1), t, entries)
        if s == 1 and self.changed_stems:
            entries = self._in_own_basis(t, entries)
        return Generators(length, pack(self._prime, entries))

    def _in_own_basis(self, t: int, entries: Bytes) -> Bytes:
        algebra, free = self.algebra, self._free
        whole = np.pad(entries, ((0, 0), (0, free.dimension(algebra, t) - entries.shape[1])))
        total, change = np.zeros_like(whole), linear_map(algebra, free, free, 0)
        for u, values in self._in_own_f0.items():
            change.add(u, Vectors.from_file_order(algebra, free, u, values).entries)
        change.add_image(Vectors.from_file_order(algebra, free, t, whole), 1, total)
        return Vectors(free, t, total).in_file_order(algebra)[:, : entries.shape[1]]
