"""This module lays a page of the Adams spectral sequence out as the dots and lines of a chart."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from extforge.arrays import Flags, Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import ExtClass, sparse, spell
from extforge.ext.d2 import D2
from extforge.ext.e3 import E3Group, e3_group
from extforge.ext.groups import Ext
from extforge.ext.spelling import spell_sum
from extforge.ext.standard_names import standard_names
from extforge.linalg.subspaces import modulo, times
from extforge.maps.base import D2_SHIFT
from extforge.render.dimensions import UNKNOWN
from extforge.resolution.regions import Region

DIFFERENTIAL = "d2"
Labeller = Callable[[ExtClass], str]


class Dot(NamedTuple):
    """A dot is one basis class of a page."""

    n: int
    s: int
    offset: float
    """It lies this many dots from the middle of its bidegree's."""
    name: str
    label: str
    """This is the class by name, or empty."""
    is_open: bool
    """A dot is open if a d₂ from or to it is unknown."""
    facts: dict[str, str]
    """These are its nonzero or unknown products by filtration one, and its d₂."""


class Line(NamedTuple):
    """A line is a product by a Hopf class, or a d₂, between two dots that are given by number."""

    source: int
    target: int | None
    """A product that leaves the range has none."""
    kind: str
    step: Bidegree


class Page(NamedTuple):
    """A page is all that a chart shows, in any format."""

    title: str
    caption: str
    region: Region
    dots: list[Dot]
    lines: list[Line]


class _Drawing:
    """A drawing collects the dots and lines of a page, a bidegree at a time."""

    def __init__(self, ext: Ext, d2: D2 | None, number: int, label: Labeller) -> None:
        self._ext, self._d2, self._number, self._label = ext, d2, number, label
        names = {rule.at: k for k, rule in standard_names(ext.resolution.module.profile).items()}
        self._groups: dict[Bidegree, E3Group] = {}
        for at in ext.occupied() if number == 3 else ():
            if d2 and (group := e3_group(d2, at)):
                self._groups[at] = group
        sizes = {at: self._size(at) for at in ext.occupied() if self._size(at)}
        self._firsts = dict(zip(sizes, accumulate([0, *sizes.values()]), strict=False))
        self._hopf = {names.get(h, spell(h.n, h.s, [(0, 1)])): h for h in ext.hopf_bidegrees}
        self._drawn = [*list(self._hopf)[: 3 if ext.prime == 2 else 2], DIFFERENTIAL]
        self.dots, self.lines = list[Dot](), list[Line]()
        for at in sizes:
            self._add_bidegree(at)

    def _size(self, at: Bidegree) -> int:
        group = self._groups.get(at)
        return len(group.basis) if group else self._ext.dimension(at)

    def _open(self, at: Bidegree) -> Flags:
        """Flag the dots that may support or be hit by a d₂ that is not known."""
        d2, size = self._d2, self._size(at)
        if d2 is None or not d2.is_known(at - D2_SHIFT):
            return np.full(size, d2 is not None)
        if at in self._groups:
            unknown_parts = modulo(2, self._groups[at].basis, d2.domain(at))
            return np.asarray(unknown_parts.any(axis=1))
        return d2.undetermined(at)

    def _add_bidegree(self, at: Bidegree) -> None:
        ext, d2, size = self._ext, self._d2, self._size(at)
        group = self._groups.get(at)
        for index, is_open in enumerate(self._open(at).tolist()):
            x = (
                ext.element(at, group.basis[index].astype(np.int64))
                if group
                else ext.basis_class(at, index)
            )
            name, offset = str(x), index - (size - 1) / 2
            label = self._label(x)
            self.dots.append(Dot(at.n, at.s, offset, name, label * (label != name), is_open, {}))
        for kind, h in self._hopf.items():
            is_unknown = np.full(size, not ext.holds(at + h))
            self._add_map(kind, at, h, is_unknown, partial(ext.hopf_matrix, h))
        if d2 and self._number == 2:
            self._add_map(DIFFERENTIAL, at, D2_SHIFT, d2.undetermined(at), d2.matrix)

    def _add_map(
        self,
        kind: str,
        source: Bidegree,
        shift: Bidegree,
        is_unknown: Flags,
        matrix: Callable[[Bidegree], Ints],
    ) -> None:
        first, end = self._firsts[source], source + shift
        for dot in (first + np.flatnonzero(is_unknown)).tolist():
            self.dots[dot].facts[kind] = UNKNOWN
            self.lines += [Line(dot, None, kind, shift)] * (kind == self._drawn[0])
        if is_unknown.all() or end not in self._firsts:
            return
        images = values = matrix(source)
        if source in self._groups:
            images = values = times(2, self._groups[source].basis, images)
        if end in self._groups:
            images = self._groups[end].coordinates(images)
            values = times(2, images, self._groups[end].basis)
        for index in np.flatnonzero(images.any(axis=1) & ~is_unknown).tolist():
            self.dots[first + index].facts[kind] = str(self._ext.element(end, values[index]))
            targets = (
                self._firsts[end] + np.flatnonzero(images[index]) if kind in self._drawn else ()
            )
            self.lines += [Line(first + index, int(target), kind, shift) for target in targets]


def labels_from(names: Mapping[str, ExtClass]) -> Labeller:
    """Label just the classes that have names. A named sum labels its last term, by the others."""
    labels = {}
    for name, x in reversed([(name, x) for name, x in names.items() if x]):
        *_, (last, coefficient) = sparse(x.vector).items()
        term, inverse = np.eye(1, len(x.vector), last, np.int64)[0], pow(coefficient, -1, x.prime)
        rest = replace(x, vector=(term - inverse * x.vector) % x.prime)
        labels[replace(x, vector=term)] = spell_sum([(name, inverse)]) + f" + {rest}" * bool(rest)
    labels |= {x: name for name, x in reversed(list(names.items()))}
    return lambda x: labels.get(x, "")


def page_of(ext: Ext, name: str, d2: D2 | None, number: int, label: Labeller) -> Page:
    """Return the E₂ or E₃ page of the module with this name."""
    drawing = _Drawing(ext, d2, number, label)
    caption = f"Complete for {ext.region}. A dotted stub is a product that leaves that range."
    if d2:
        caption += " An open dot may support or be hit by a d2 that is not known."
    title = f"{name}: the Adams E{number} page at p = {ext.prime}"
    lines = sorted(drawing.lines, key=lambda line: line.source)
    return Page(title, caption, ext.region, drawing.dots, lines)
