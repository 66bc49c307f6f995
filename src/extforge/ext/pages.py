"""A page of the Adams spectral sequence, as the dots and lines of a chart."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from extforge.arrays import Bytes, Flags, Ints
from extforge.ext.d2 import D2
from extforge.ext.groups import UNKNOWN, Ext, ExtClass, added, class_name
from extforge.ext.names import usual_names
from extforge.linalg.subspaces import modulo, span, times
from extforge.maps.base import Bidegree
from extforge.resolution.regions import Region

DIFFERENTIAL = "d2"


class Dot(NamedTuple):
    n: int
    s: int
    offset: float
    """From the middle of its bidegree's dots, in dots."""
    name: str
    label: str
    """Its usual name, if it has one."""
    is_open: bool
    """Whether a d₂ from or to it is unknown."""
    facts: dict[str, str]
    """Its nonzero or unknown products by filtration one, and its d₂."""


class Line(NamedTuple):
    source: int
    target: int | None
    """None for a product that leaves the range."""
    kind: str
    step: tuple[int, int]
    """In (n, s)."""


class Page(NamedTuple):
    title: str
    caption: str
    region: Region
    dots: list[Dot]
    lines: list[Line]


class _Group(NamedTuple):
    """A group on the third page, where an unknown d₂ counts as zero and leaves its ends open."""

    basis: Bytes
    """Classes of the second page, in reduced echelon form and reduced by the boundaries."""
    boundaries: Bytes

    def coordinates(self, vectors: Ints) -> Ints:
        """Return classes in this basis. A class that does not reach the page gets zero."""
        reduced = modulo(2, vectors, self.boundaries.astype(np.int64))
        found = reduced[:, self.basis.argmax(axis=1)]
        is_cycle = (times(2, found, self.basis) == reduced).all(axis=1)
        return np.where(is_cycle[:, np.newaxis], found, 0)


def _third_page_group(ext: Ext, d2: D2, s: int, t: int) -> _Group | None:
    """Return None for a group that no known d₂ enters or leaves."""
    if not any(d2.is_computed(*p) and d2.matrix(*p).any() for p in ((s, t), (s - 2, t - 1))):
        return None
    dimension = ext.dimension(s, t)
    boundaries = np.zeros((0, dimension), np.int64)
    if len(sources := d2.domain(s - 2, t - 1)):
        boundaries = span(2, times(2, sources, d2.matrix(s - 2, t - 1)))[0]
    basis = span(2, modulo(2, np.concatenate(d2.possible_cycles(s, t)), boundaries))[0]
    return _Group(basis.astype(np.uint8), boundaries.astype(np.uint8))


class _Drawing:
    """The dots and lines of a page, which are added a bidegree at a time."""

    def __init__(self, ext: Ext, d2: D2 | None, number: int) -> None:
        self._ext, self._d2, self._number = ext, d2, number
        self._names = {place: name for name, place in usual_names(ext).items()}
        self._groups: dict[Bidegree, _Group] = {}
        for place in ext.occupied() if number == 3 else ():
            if d2 and (group := _third_page_group(ext, d2, *place)):
                self._groups[place] = group
        sizes = {place: self._size(place) for place in ext.occupied() if self._size(place)}
        self._firsts = dict(zip(sizes, accumulate([0, *sizes.values()]), strict=False))
        self._hopf = {self._names.get((1, t), class_name(1, t, 0)): t for t in ext.hopf_places}
        self._drawn = [*list(self._hopf)[: 3 if ext.prime == 2 else 2], DIFFERENTIAL]
        self.dots, self.lines = list[Dot](), list[Line]()
        for place in sizes:
            self._add_bidegree(*place)

    def _size(self, place: Bidegree) -> int:
        group = self._groups.get(place)
        return len(group.basis) if group else self._ext.dimension(*place)

    def _open(self, s: int, t: int) -> Flags:
        """Flag the dots that may support or be hit by a d₂ that is not known."""
        d2, size = self._d2, self._size((s, t))
        if d2 is None or not d2.is_known(s - 2, t - 1):
            return np.full(size, d2 is not None)
        if (s, t) in self._groups:
            unknown_parts = modulo(2, self._groups[s, t].basis, d2.domain(s, t))
            return np.asarray(unknown_parts.any(axis=1))
        return d2.undetermined(s, t)

    def _add_bidegree(self, s: int, t: int) -> None:
        ext, d2, size = self._ext, self._d2, self._size((s, t))
        label = self._names.get((s, t), "") if ext.is_ring and ext.dimension(s, t) == 1 else ""
        for index, is_open in enumerate(self._open(s, t).tolist()):
            name = class_name(s, t, index)
            if (s, t) in self._groups:
                name = str(ExtClass(s, t, self._groups[s, t].basis[index].astype(np.int64)))
            self.dots.append(Dot(t - s, s, index - (size - 1) / 2, name, label, is_open, {}))
        for kind, degree in self._hopf.items():
            is_unknown = np.full(size, not ext.holds(s + 1, t + degree))
            self._add_map(kind, (s, t), (1, degree), is_unknown, partial(ext.hopf_matrix, degree))
        if d2 and self._number == 2:
            self._add_map(DIFFERENTIAL, (s, t), (2, 1), d2.undetermined(s, t), d2.matrix)

    def _add_map(
        self,
        kind: str,
        source: Bidegree,
        shift: Bidegree,
        is_unknown: Flags,
        matrix: Callable[[int, int], Ints],
    ) -> None:
        first, end = self._firsts[source], added(source, shift)
        step = shift[1] - shift[0], shift[0]
        for dot in (first + np.flatnonzero(is_unknown)).tolist():
            self.dots[dot].facts[kind] = UNKNOWN
            self.lines += [Line(dot, None, kind, step)] * (kind == self._drawn[0])
        if is_unknown.all() or end not in self._firsts:
            return
        images = values = matrix(*source)
        if source in self._groups:
            images = values = times(2, self._groups[source].basis, images)
        if end in self._groups:
            images = self._groups[end].coordinates(images)
            values = times(2, images, self._groups[end].basis)
        for index in np.flatnonzero(images.any(axis=1) & ~is_unknown).tolist():
            self.dots[first + index].facts[kind] = str(ExtClass(*end, values[index]))
            targets = (
                self._firsts[end] + np.flatnonzero(images[index]) if kind in self._drawn else ()
            )
            self.lines += [Line(first + index, int(target), kind, step) for target in targets]


def page_of(ext: Ext, name: str, d2: D2 | None, number: int) -> Page:
    drawing = _Drawing(ext, d2, number)
    caption = f"Complete for {ext.region}. A dotted stub is a product that leaves that range."
    if d2:
        caption += " An open dot may support or be hit by a d2 that is not known."
    title = f"{name}: the Adams E{number} page at p = {ext.prime}"
    lines = sorted(drawing.lines, key=lambda line: line.source)
    return Page(title, caption, ext.region, drawing.dots, lines)
