"""A page of the Adams spectral sequence, as the dots and lines of a chart."""

from functools import cache
from typing import NamedTuple

import numpy as np

from extforge.arrays import Ints
from extforge.ext.chains import Bidegree
from extforge.ext.differential import Differential
from extforge.ext.groups import UNKNOWN, Ext, ExtClass, class_name
from extforge.ext.names import usual_names
from extforge.ext.vectors import kernel, modulo, solve, span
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


class _Groups:
    """On the third page, a d₂ that is unknown counts as zero, and leaves its ends open."""

    def __init__(self, ext: Ext, d2: Differential | None, number: int) -> None:
        self._ext, self._d2, self._number = ext, d2, number
        self.basis, self._boundaries = cache(self._basis), cache(self._find_boundaries)

    def is_open(self, s: int, t: int) -> bool:
        d2 = self._d2
        return d2 is not None and not (d2.is_known(s, t) and d2.is_known(s - 2, t - 1))

    def _acts(self, s: int, t: int) -> bool:
        return self._number == 3 and self._d2 is not None and self._d2.is_known(s, t)

    def _find_boundaries(self, s: int, t: int) -> Ints:
        if self._d2 and self._acts(s - 2, t - 1):
            return self._d2.matrix(s - 2, t - 1)
        return np.zeros((0, self._ext.dimension(s, t)), np.int64)

    def _basis(self, s: int, t: int) -> Ints:
        cycles = np.eye(self._ext.dimension(s, t), dtype=np.int64)
        if self._d2 and self._acts(s, t):
            cycles = kernel(2, self._d2.matrix(s, t))
        return (
            span(2, modulo(2, cycles, self._boundaries(s, t)))[0] if self._number == 3 else cycles
        )

    def coordinates(self, s: int, t: int, vector: Ints) -> Ints | None:
        """None for a class that does not reach this page."""
        if self._number == 2:
            return vector
        return solve(2, self.basis(s, t), modulo(2, vector, self._boundaries(s, t)))


def page_of(ext: Ext, name: str, d2: Differential | None, number: int) -> Page:
    groups, names = _Groups(ext, d2, number), {v: k for k, v in usual_names(ext).items()}
    places = [place for place in ext.occupied() if len(groups.basis(*place))]
    firsts = dict(
        zip(places, np.cumsum([0, *(len(groups.basis(*p)) for p in places)]).tolist(), strict=False)
    )
    maps: dict[str, Bidegree] = {
        names.get((1, t), class_name(1, t, 0)): (1, t) for t in ext.hopf_places
    }
    drawn = [*list(maps)[: 3 if ext.prime == 2 else 2], DIFFERENTIAL]
    maps |= {DIFFERENTIAL: (2, 1)} if d2 and number == 2 else {}
    dots, lines = list[Dot](), list[Line]()
    for s, t in places:
        basis = groups.basis(s, t)
        for index, vector in enumerate(basis):
            facts = {}
            for kind, (rise, degree) in maps.items():
                end, step = (s + rise, t + degree), (degree - rise, rise)
                if not (d2.is_known(s, t) if d2 and rise == 2 else ext.holds(*end)):
                    facts[kind] = UNKNOWN
                    lines += [Line(len(dots), None, kind, step)] * (kind == drawn[0])
                elif end in firsts:
                    matrix = d2.matrix(s, t) if d2 and rise == 2 else ext.hopf_matrix(degree, s, t)
                    found = groups.coordinates(*end, vector @ matrix % ext.prime)
                    if found is not None and found.any():
                        facts[kind] = str(ExtClass(*end, found @ groups.basis(*end) % ext.prime))
                        targets = firsts[end] + np.flatnonzero(found) if kind in drawn else ()
                        lines += [Line(len(dots), int(target), kind, step) for target in targets]
            label = names.get((s, t), "") if ext.is_ring and ext.dimension(s, t) == 1 else ""
            offset, own = index - (len(basis) - 1) / 2, str(ExtClass(s, t, vector))
            dots.append(Dot(t - s, s, offset, own, label, groups.is_open(s, t), facts))
    caption = f"Complete for {ext.region}. A dotted stub is a product that leaves that range."
    if d2:
        caption += " An open dot may support or be hit by a d2 that is not known."
    return Page(
        f"{name}: the Adams E{number} page at p = {ext.prime}", caption, ext.region, dots, lines
    )
