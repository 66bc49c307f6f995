"""This module draws a page of motivic Ext in the conventions of Isaksen, Wang and Xu's charts."""

from collections import Counter

from extforge.adams.places import bidegree_of
from extforge.ext.motivic import MotivicExt
from extforge.ext.summands import FREE
from extforge.render.pages import INK, Chart, Key, Line, Page, page_of

_TORSION_COLOURS = ["#d32f2f", "#1565c0", "#2e7d32", "#6a1b9a"]
"""These are for the summands that τ, τ² and τ³ kill, and for all higher orders."""
_TIMES_TAU, _TIMES_MORE = "#e000e0", "#ef6c00"
_H1 = (1, 1)
_LEAST_IN_AN_ARROW = 3
"""Near the edge of the range, a shorter tower may well end."""


def _colour(order: int) -> str:
    return INK if order == FREE else _TORSION_COLOURS[min(order, len(_TORSION_COLOURS)) - 1]


def _legend(page: Page) -> list[Key]:
    keys = [Key(INK, "free over τ", "dot")]
    for order, colour in enumerate(_TORSION_COLOURS, 1):
        more = " or more" * (order == len(_TORSION_COLOURS))
        keys.append(Key(colour, f"killed by τ{' ²³⁴'[order - 1].strip()}{more}", "dot"))
    keys += [Key(_TIMES_TAU, "τ times a generator", "line"), Key(_TIMES_MORE, "τ² or more", "line")]
    used = {dot.colour for dot in page.dots} | {line.colour for line in page.lines}
    has_arrow = any(line.is_arrow for line in page.lines)
    arrow = [Key(_TORSION_COLOURS[0], "h1-tower", "arrow")] * has_arrow
    return [key for key in keys if key.colour in used] + arrow


def _with_arrows(page: Page) -> Page:
    """Put an arrow for each tower that τ kills, meets no other line, and reaches the edge."""
    dots, torsion = page.dots, _TORSION_COLOURS[0]
    # A stub only says that the next group is not shown.
    whole = [line for line in page.lines if line.target is not None]
    lines_in, lines_out = Counter(x.target for x in whole), Counter(x.source for x in whole)
    before = {x.target: x.source for x in whole if x.step == _H1 and x.colour == torsion}
    hidden, arrows = set[int](), list[Line]()
    for last, dot in enumerate(dots):
        if lines_out[last] or page.window.shows((dot.n + 1, dot.s + 1)):
            continue
        tower, at = list[int](), last
        while (
            at in before
            and lines_in[at] == 1
            and lines_out[at] == (at != last)
            and not dots[at].label
        ):
            tower, at = [*tower, at], before[at]
        if len(tower) >= _LEAST_IN_AN_ARROW:
            hidden.update(tower)
            arrows.append(Line(at, None, "h1", _H1, colour=torsion, is_arrow=True))
    numbers = {old: new for new, old in enumerate(i for i in range(len(dots)) if i not in hidden)}
    among, taken = Counter((dots[i].n, dots[i].s) for i in numbers), Counter[tuple[int, int]]()
    kept = []
    for dot in (dots[i] for i in numbers):
        kept.append(dot._replace(number=taken[dot.n, dot.s], among=among[dot.n, dot.s]))
        taken[dot.n, dot.s] += 1
    lines = [
        line._replace(
            source=numbers[line.source],
            target=None if line.target is None else numbers[line.target],
        )
        for line in (*page.lines, *arrows)
        if line.source not in hidden and line.target not in hidden
    ]
    return page._replace(dots=kept, lines=sorted(lines, key=lambda line: line.source))


def drawn_page(chart: Chart, r: int) -> Page:
    """Return the page E_r, with the colours and the arrows of a motivic one."""
    page, ext = page_of(chart, r), chart.pages.spectrum.ext
    if not isinstance(ext, MotivicExt):
        return page
    groups = [(ext.summands(bidegree_of((dot.n, dot.s))), min(dot.vector)) for dot in page.dots]
    weights = [int(summands.weights[i]) for summands, i in groups]
    colours = [_colour(summands.orders[i]) for summands, i in groups]
    raises = {y.name: y.weight or 0 for y in chart.multipliers}

    def colour_of(line: Line) -> str:
        if line.target is None:
            return colours[line.source]
        power = weights[line.target] - weights[line.source] - raises[line.kind]
        return [colours[line.target], _TIMES_TAU, _TIMES_MORE][min(power, 2)]

    page = page._replace(
        dots=[dot._replace(colour=colour) for dot, colour in zip(page.dots, colours, strict=True)],
        lines=[line._replace(colour=colour_of(line)) for line in page.lines],
    )
    page = _with_arrows(page)
    return page._replace(legend=_legend(page))
