"""This module writes a chart as one web page, with the script in `web/` and the data for it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from extforge.adams.differential import Differential
from extforge.adams.places import INFINITY, Place, page_name, place_of, plus, target_of
from extforge.adams.sequence import Pages
from extforge.degrees import Bidegree
from extforge.ext.classes import ExtClass, sparse
from extforge.ext.motivic import MotivicExt
from extforge.ext.spelling import NamedBasis
from extforge.linalg.spans import Sparse
from extforge.render.motivic_pages import drawn_page
from extforge.render.pages import Chart, Line, Multiplier, Page
from extforge.render.sheets import colour_of
from extforge.render.typesetting import label_as_tex, label_as_unicode, text_as_tex

_SCRIPTS = ("vectors", "classes", "search", "scene", "exports", "panel", "main")
"""Each imports only from those before it."""
_MODULE_WORDS = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)


class Names(NamedTuple):
    """These are what the search and the panel need, to read and write classes by name."""

    spellings: Mapping[str, str]
    """This has each name under its `name_key`."""
    classes: Mapping[str, ExtClass]
    """These are the named classes of this Ext."""
    factors: Sequence[Multiplier]
    """These are the sphere's named classes above filtration 1."""
    last_stem: int
    """Their products are given up to this stem."""
    basis: Callable[[Bidegree], NamedBasis | None]


def _flat(x: Sparse) -> list[int]:
    return [number for term in sorted(x.items()) for number in term]


def _products(pages: Pages, y: Multiplier, last_stem: int) -> dict[str, list[list[int]]]:
    widths = pages.spectrum.widths
    places = (p for p in widths if (end := plus(p, y.shift)) in widths and end[0] <= last_stem)
    return {f"{n},{s}": list(map(_flat, rows)) for n, s in places if any(rows := y.rows((n, s)))}


def _why_unknown(pages: Pages, d: Differential, place: Place) -> str:
    spectrum = pages.spectrum
    if not spectrum.holds(target_of(place, d.r)):
        return "it would end outside the range"
    if d.r == 2 and place in spectrum.computed:
        return "spectra with this cohomology may differ in it"
    return "it does not follow from what is known" if pages.is_whole else "it is not computed"


def _groups(pages: Pages, names: Names) -> dict[str, dict[str, Any]]:
    found = defaultdict[Place, dict[str, Any]](dict)
    for (n, s), width in pages.spectrum.widths.items():
        found[n, s]["width"] = width
        if isinstance(ext := pages.spectrum.ext, MotivicExt):
            weights, orders, *_ = ext.summands(Bidegree(n=n, s=s))
            found[n, s] |= {"weights": weights.tolist(), "orders": orders.tolist()}
        if basis := names.basis(Bidegree(n=n, s=s)):
            rows = [_flat(sparse(row)) for row in basis.coordinates]
            found[n, s] |= {"names": basis.names, "coordinates": rows}
    for d in pages.differentials:
        for place, known in d.known.items():
            if d.page[place].survivors:
                pairs = [[_flat(x), _flat(y)] for x, y in known.pairs()]
                why = "" if d.is_known(place) else _why_unknown(pages, d, place)
                found[place].setdefault("d", []).append([d.r, pairs, why])
        for place, group in pages.page(d.r + 1).items():
            if (
                group.may_be_hit
                and group.possible_boundaries is not d.page[place].possible_boundaries
            ):
                vectors = list(map(_flat, group.possible_boundaries))
                found[place].setdefault("exposed", []).append([d.r, vectors])
    return {f"{n},{s}": group for (n, s), group in found.items()}


def _page(r: int, page: Page) -> dict[str, Any]:
    def kind_of(line: Line) -> tuple[str, str, bool]:
        return line.kind, colour_of(line), line.is_arrow

    kinds = dict.fromkeys(map(kind_of, sorted(page.lines, key=lambda x: x.length)))
    numbers = {kind: number for number, kind in enumerate(kinds)}
    labels = ([label_as_unicode(x.label), label_as_tex(x.label)] * bool(x.label) for x in page.dots)
    return {
        "r": r,
        "name": page_name(r),
        "title": page.title,
        "texTitle": text_as_tex(page.title),
        "caption": page.caption,
        "kinds": [[label_as_unicode(kind), *style] for kind, *style in kinds],
        "legend": page.legend,
        "colours": [dot.colour for dot in page.dots] if page.legend else [],
        "dots": [
            [dot.n, dot.s, dot.number, dot.among, _flat(dot.vector), int(dot.is_open), *label]
            for dot, label in zip(page.dots, labels, strict=True)
        ],
        "lines": [
            [numbers[kind_of(x)], x.source, *(x.step if x.target is None else [x.target])]
            for x in page.lines
        ],
    }


def _page_numbers(chart: Chart, first: int) -> list[int]:
    """Return the pages to offer: those after a known differential, and the first to be shown."""
    if not chart.has_differentials:
        return [2]
    after = (
        d.r + 1
        for d in chart.pages.differentials
        if any(x and y for known in d.known.values() for x, y in known.pairs())
    )
    return sorted({2, first, *after, INFINITY if chart.pages.is_whole else 3})


def as_html(chart: Chart, r: int, names: Names) -> str:
    """Return the chart as an interactive web page, which opens on E_r."""
    pages, (region, min_stem, min_s) = chart.pages, chart.window
    ext = pages.spectrum.ext
    reaches = [(y, names.last_stem) for y in names.factors]
    reaches += [(y, ext.region.stem) for y in chart.multipliers]
    data = {
        "prime": ext.prime,
        "isRing": ext.is_ring,
        "isWhole": pages.is_whole,
        "range": ext.region._asdict(),
        "window": [min_stem, region.stem, min_s, region.max_s],
        "outside": list(chart.window.outside()),
        "first": r,
        "pages": [_page(number, drawn_page(chart, number)) for number in _page_numbers(chart, r)],
        "groups": _groups(pages, names),
        "spellings": names.spellings,
        "classes": {
            name: [*place_of(x.bidegree), _flat(sparse(x.vector)), x.weight]
            for name, x in names.classes.items()
        },
        "factors": {
            y.name: [*y.shift, last_stem, _products(pages, y, last_stem), y.weight]
            for y, last_stem in reaches
        },
        "listed": {y.name: y.last_page for y in chart.multipliers},
        "extensions": [
            [factor, *source, _flat(x), *target, _flat(y)]
            for _, factor, source, x, target, y in chart.extensions
        ],
    }
    folder = files(__package__) / "web"

    def read(name: str) -> str:
        return (folder / name).read_text(encoding="utf-8")

    parts = {
        "STYLE": read("style.css"),
        "SCRIPT": "\n".join(_MODULE_WORDS.sub("", read(f"{name}.js")) for name in _SCRIPTS),
        "DATA": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return re.sub(r"/\* (STYLE|SCRIPT|DATA) \*/", lambda found: parts[found[1]], read("page.html"))
