"""This module lays a page of the Adams spectral sequence out as the dots and lines of a chart."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from extforge.adams.places import Place, page_name, place_of, plus, target_of
from extforge.adams.sequence import Pages
from extforge.adams.spectra import Extension
from extforge.ext.classes import ExtClass, sparse, spell
from extforge.ext.motivic import MotivicExt
from extforge.ext.spelling import spell_sum
from extforge.linalg.spans import Sparse, combination
from extforge.resolution.regions import Region

HIDDEN = "hidden"
INK = "#000000"
Labeller = Callable[[Place, Sparse, bool], str]
"""It gets a class, and whether a line of a product ends at it."""


class Window(NamedTuple):
    """A window is the part of a range that a chart shows."""

    region: Region
    min_stem: int
    min_s: int

    def shows(self, place: Place) -> bool:
        """Tell whether a bidegree is in the window."""
        return place[0] >= self.min_stem and place[1] >= self.min_s and self.region.holds(*place)

    def outside(self) -> Iterator[Place]:
        """Yield, for each filtration that ends early, its first stem outside the range."""
        region = self.region
        ends = ((region.last_stem(s) + 1, s) for s in range(self.min_s, region.max_s + 1))
        return ((max(n, self.min_stem), s) for n, s in ends if n <= region.stem)


class Multiplier(NamedTuple):
    """A multiplier is a class of the sphere whose products a chart can show."""

    name: str
    shift: Place
    rows: Callable[[Place], list[Sparse]]
    """It gives the products with a group's basis, if their group is in the range and not zero."""
    last_page: int
    """It is known to live to this page."""
    is_drawn: bool
    weight: int | None = None


class Chart(NamedTuple):
    """A chart is all that can be drawn of one spectrum, on any page."""

    name: str
    window: Window
    pages: Pages
    has_differentials: bool
    """Without this, not even d₂ was asked for."""
    multipliers: Sequence[Multiplier]
    extensions: Sequence[Extension]
    label: Labeller
    title: str | None = None
    caption: str | None = None


class Dot(NamedTuple):
    """A dot is one basis class of a page."""

    n: int
    s: int
    number: int
    among: int
    """Its bidegree has this many dots."""
    vector: Sparse
    label: str
    is_open: bool
    colour: str = INK

    @property
    def name(self) -> str:
        """This is the class as a sum of x_n_s_i."""
        return spell(self.n, self.s, sorted(self.vector.items()))


class Line(NamedTuple):
    """A line is a product, a differential or a hidden extension, between dots given by number."""

    source: int
    target: int | None
    """It is a stub if its other end is not shown, or not known."""
    kind: str
    step: Place
    length: int = 0
    """This is r for a differential d_r."""
    colour: str = ""
    """By default its kind decides."""
    is_arrow: bool = False
    """An arrow has no target, and stands for a whole tower."""


class Key(NamedTuple):
    """A key explains one colour in a legend."""

    colour: str
    text: str
    shape: str
    """This is dot, line or arrow."""


class Page(NamedTuple):
    """A page is all that a chart shows, in any format."""

    title: str
    caption: str
    window: Window
    dots: list[Dot]
    lines: list[Line]
    legend: Sequence[Key] = ()
    """By default the legend lists the kinds of line."""


class _Drawing:
    """A drawing collects the lines of a page, and then its dots."""

    def __init__(self, chart: Chart, r: int) -> None:
        self._chart, self._r, self._page = chart, r, chart.pages.page(r)
        self._firsts, count = dict[Place, int](), 0
        for place, group in self._page.items():
            if group.basis and chart.window.shows(place):
                self._firsts[place], count = count, count + len(group.basis)
        self.lines = list[Line]()
        drawn = [y for y in chart.multipliers if y.is_drawn and r <= y.last_page]
        for y in drawn:
            self._add_products(y, shows_unknown=y is drawn[0])
        self._multiples = {line.target for line in self.lines}
        for d in chart.pages.differentials[r - 2 :] if chart.has_differentials else ():
            for place, known in d.known.items():
                for x, value in known.pairs():
                    self._connect(place, x, target_of(place, d.r), value, f"d{d.r}", d.r)
        for _, _, source, x, target, value in chart.extensions:
            self._connect(source, x, target, value, HIDDEN)

    def _numbers(self, place: Place, x: Sparse) -> list[int]:
        """Return the places of a class's terms among its group's dots."""
        return sorted(self._page[place].coordinates(x) or ()) if x else []

    def _connect(
        self, source: Place, x: Sparse, target: Place, y: Sparse, kind: str, length: int = 0
    ) -> None:
        """Draw from the first term of x to every term of y."""
        if not ((ends := self._numbers(target, y)) and (starts := self._numbers(source, x))):
            return
        first, last = self._firsts.get(source), self._firsts.get(target)
        n, s = target[0] - source[0], target[1] - source[1]
        if first is not None:
            targets = [None] if last is None else [last + end for end in ends]
            self.lines += (Line(first + starts[0], end, kind, (n, s), length) for end in targets)
        elif last is not None:
            self.lines += (Line(last + end, None, kind, (-n, -s), length) for end in ends)

    def _add_products(self, y: Multiplier, shows_unknown: bool) -> None:
        spectrum = self._chart.pages.spectrum
        for place, group in self._page.items():
            end = plus(place, y.shift)
            if end in self._page and group.basis and (place in self._firsts or end in self._firsts):
                rows = y.rows(place)
                for x in group.basis:
                    image = combination(spectrum.prime, ((c, rows[i]) for i, c in x.items()))
                    self._connect(place, x, end, image, y.name)
            elif shows_unknown and place in self._firsts and not spectrum.holds(end):
                numbers = range(first := self._firsts[place], first + len(group.basis))
                self.lines += (Line(number, None, y.name, y.shift) for number in numbers)

    def _is_open(self, place: Place, x: Sparse) -> bool:
        pages = self._chart.pages
        if self._r > 2:
            return self._page[place].may_be_hit or x in self._page[place].doubtful
        is_unknown = pages.page(3)[place].may_be_hit or pages.differential(2)(place, x) is None
        return is_unknown and self._chart.has_differentials

    def dots(self) -> Iterator[Dot]:
        for place, first in self._firsts.items():
            basis = self._page[place].basis
            for number, x in enumerate(basis):
                label = self._chart.label(place, x, first + number in self._multiples)
                yield Dot(*place, number, len(basis), x, label, self._is_open(place, x))


def labels_from(names: Mapping[str, ExtClass]) -> Labeller:
    """Label just the classes that have names. A named sum labels its last term, by the others."""
    exact, by_last_term = {}, {}
    for name, x in reversed([(name, x) for name, x in names.items() if x]):
        *rest, (last, coefficient) = terms = sparse(x.vector).items()
        place, inverse = place_of(x.bidegree), pow(coefficient, -1, x.prime)
        others = spell(*place, [(i, -inverse * c % x.prime) for i, c in rest])
        exact[place, *terms] = name
        by_last_term[place, (last, 1)] = spell_sum([(name, inverse)]) + f" + {others}" * bool(rest)
    labels = by_last_term | exact
    return lambda place, x, _: labels.get((place, *sorted(x.items())), "")


def page_of(chart: Chart, r: int) -> Page:
    """Return the page E_r."""
    drawing = _Drawing(chart, r)
    caption = f"Complete for {chart.window.region}. A dotted stub is a line that leaves the chart."
    if chart.has_differentials:
        caption += " An open dot may support or be hit by a "
        caption += "d2 that is not known." if r < 4 else "shorter differential that is not known."
    title = f"{chart.name}: the Adams {page_name(r)} page at p = {chart.pages.spectrum.prime}"
    if isinstance(chart.pages.spectrum.ext, MotivicExt):
        title += ", C-motivic"
        caption += (
            " A line has the colour of its target, unless the product is a multiple of τ. An arrow "
            "is a tower of multiples by h1 that τ kills, and that goes on to the edge of the range."
        )
    return Page(
        title if chart.title is None else chart.title,
        caption if chart.caption is None else chart.caption,
        chart.window,
        list(drawing.dots()),
        sorted(drawing.lines, key=lambda line: line.source),
    )
