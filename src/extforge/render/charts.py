"""This module draws a page as SVG, as TikZ, as SeqSee's JSON, or as a web page."""

import html
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from importlib.resources import files

from extforge.ext.spelling import class_as_tex
from extforge.render.pages import DIFFERENTIAL, Line, Page

_RADIUS, _SPACING, _STUB = 0.1, 0.26, 0.6
"""These are in cells. Dots shrink where they would not fit."""
_CELL_PIXELS = 24
_COLOURS = {False: "#444444", True: "#1565c0"}
"""A line's colour says whether it is a differential."""

Point = tuple[float, float]


def _layout(page: Page) -> tuple[list[Point], list[float]]:
    """Return each dot's place in (n, s), and its radius."""
    sizes = Counter((dot.n, dot.s) for dot in page.dots)
    scales = [min(1.0, 0.85 / (_SPACING * sizes[dot.n, dot.s])) for dot in page.dots]
    points = [
        (round(dot.n + dot.offset * _SPACING * scale, 3), float(dot.s))
        for dot, scale in zip(page.dots, scales, strict=True)
    ]
    return points, [round(_RADIUS * scale, 3) for scale in scales]


def _ends(line: Line, points: list[Point]) -> tuple[Point, Point]:
    (x, y), across, up = points[line.source], line.step.n, line.step.s
    stub = round(x + _STUB * across / max(1, across), 3), round(y + _STUB * up / max(1, across), 3)
    return (x, y), stub if line.target is None else points[line.target]


def _extent(page: Page) -> tuple[int, int, int]:
    """Return the first stem, the last stem and the last filtration."""
    return page.region.bottom, page.region.stem, page.region.max_s


def _outside(page: Page) -> Iterator[tuple[int, int]]:
    """Yield, for each filtration that ends early, its first stem outside the range."""
    ends = ((page.region.last_stem(s) + 1, s) for s in range(page.region.max_s + 1))
    return ((n, s) for n, s in ends if n <= page.region.stem)


def _ticks(first: int, last: int) -> range:
    step = 2 if last - first <= 40 else 4
    return range(-(-first // step) * step, last + 1, step)


def as_svg(page: Page) -> str:
    """Return the chart as an SVG image."""
    (first, last, top), (points, radii), cell = _extent(page), _layout(page), _CELL_PIXELS
    width, height = max(760, cell * (last - first + 3)), cell * (top + 6)

    def x(n: float) -> str:
        return f"{cell * (n - first + 2):.1f}"

    def y(s: float) -> str:
        return f"{cell * (top + 2.5 - s):.1f}"

    grid = [f"M{x(n)} {y(-0.5)}V{y(top + 0.5)}" for n in _ticks(first, last)]
    grid += [f"M{x(first - 0.5)} {y(s)}H{x(last + 0.5)}" for s in _ticks(0, top)]
    shade = (
        f"M{x(n - 0.5)} {y(s + 0.5)}H{x(last + 0.5)}v{cell}H{x(n - 0.5)}z"
        for n, s in _outside(page)
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{cell}" y="{cell}" font-size="15">{markup(page.title)}</text>',
        f'<text x="{cell}" y="{y(-2.6)}" fill="#666">{markup(page.caption)}</text>',
        f'<path d="{"".join(shade)}" fill="#eee"/><path d="{"".join(grid)}" stroke="#e4e4e4"/>',
        *(
            f'<text x="{x(n)}" y="{y(-1.3)}" text-anchor="middle">{n}</text>'
            for n in _ticks(first, last)
        ),
        *(
            f'<text x="{x(first - 0.8)}" y="{y(s - 0.15)}" text-anchor="end">{s}</text>'
            for s in _ticks(0, top)
        ),
    ]
    for line in page.lines:
        (a, b), (c, d) = _ends(line, points)
        paint = f'stroke="{_COLOURS[line.kind == DIFFERENTIAL]}"'
        paint += ' stroke-dasharray="1 2"' * (line.target is None)
        parts.append(f'<path class="{line.kind}" d="M{x(a)} {y(b)}L{x(c)} {y(d)}" {paint}/>')
    for dot, (n, s), radius in zip(page.dots, points, radii, strict=True):
        paint = 'fill="white" stroke="black"' if dot.is_open else 'fill="black"'
        circle = f'<circle cx="{x(n)}" cy="{y(s)}" r="{cell * radius:.1f}" {paint}>'
        parts.append(f"{circle}<title>{dot.name}</title></circle>")
        if dot.label:
            place = f'x="{x(n + 0.12)}" y="{y(s - 0.42)}"'
            parts.append(f'<text {place} font-size="9">{markup(dot.label)}</text>')
    return "\n".join([*parts, "</svg>\n"])


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def markup(text: str) -> str:
    """Return text that cannot act in HTML or SVG."""
    return html.escape(_printable(text))


def _tex(text: str) -> str:
    """Return text by character codes, so that nothing in it can act. It needs a typewriter font."""
    ascii_text = _printable(text).encode("ascii", "replace").decode()
    return re.sub(r"[^A-Za-z0-9 .,:=()]", lambda found: rf"\symbol{{{ord(found[0])}}}", ascii_text)


def _tex_label(label: str) -> str:
    """Return a class as a formula. pdfTeX knows no letters past ASCII."""
    return class_as_tex(label).encode("ascii", "replace").decode()


def as_tex(page: Page) -> str:
    """Return the chart as a LaTeX document."""
    (first, last, top), (points, radii) = _extent(page), _layout(page)
    # TeX has no length above about 575 cm.
    unit = round(min(0.6, 400 / (last - first + 5), 400 / (top + 5)), 3)
    parts = [
        r"\documentclass[tikz,border=4pt]{standalone}",
        r"\begin{document}",
        rf"\begin{{tikzpicture}}[x={unit}cm,y={unit}cm,font=\tiny]",
        rf"\node[right,font=\ttfamily\small] at (-1,{top + 1.5}) {{{_tex(page.title)}}};",
        rf"\node[right,font=\ttfamily\tiny] at (-1,-2) {{{_tex(page.caption)}}};",
    ]
    right, ceiling, rule = last - first + 0.5, top + 0.5, r"\draw[black!10]"
    for n, s in _outside(page):
        corners = f"({n - first - 0.5},{s - 0.5}) rectangle ({right},{s + 0.5})"
        parts.append(rf"\fill[black!7] {corners};")
    for n in _ticks(first, last):
        ends = f"({n - first},{ceiling}) -- ({n - first},-0.5)"
        parts.append(f"{rule} {ends} node[below,black] {{${n}$}};")
    for s in _ticks(0, top):
        parts.append(f"{rule} ({right},{s}) -- (-0.5,{s}) node[left,black] {{${s}$}};")
    for line in page.lines:
        (a, b), (c, d) = _ends(line, points)
        style = (
            "[blue]" if line.kind == DIFFERENTIAL else "[densely dotted]" * (line.target is None)
        )
        parts.append(rf"\draw{style} ({a - first:.3f},{b:g}) -- ({c - first:.3f},{d:g});")
    for dot, (x, y), radius in zip(page.dots, points, radii, strict=True):
        command = r"\draw[fill=white]" if dot.is_open else r"\fill"
        label = f" node[below right,inner sep=1pt] {{${_tex_label(dot.label)}$}}" * bool(dot.label)
        parts.append(f"{command} ({x - first:.3f},{y:g}) circle[radius={radius}]{label};")
    return "\n".join([*parts, r"\end{tikzpicture}", "\\end{document}\n"])


def as_seqsee(page: Page) -> str:
    """Return the chart as input for SeqSee."""
    (first, last, top), dots = _extent(page), page.dots
    header = {
        # SeqSee puts these into its page as they are.
        "metadata": {
            "htmltitle": markup(page.title),
            "title": markup(f"{page.title}. {page.caption}"),
        },
        "chart": {"width": {"min": first, "max": last + 1}, "height": {"min": 0, "max": top + 1}},
        "aliases": {
            "attributes": {
                "open": [{"color": "#aaaaaa"}],
                DIFFERENTIAL: [{"color": _COLOURS[True]}],
            }
        },
    }
    nodes = {
        dot.name: {
            "x": dot.n,
            "y": dot.s,
            "position": round(2 * dot.offset),
            "label": markup(dot.label or dot.name),
        }
        | ({"attributes": ["open"]} if dot.is_open else {})
        for dot in dots
    }
    edges: list[dict[str, object]] = []
    for line in page.lines:
        edge: dict[str, object] = {"source": dots[line.source].name}
        if line.target is None:
            _, (across, up) = _ends(line._replace(source=0), [(0, 0)])
            edge |= {"offset": {"x": across, "y": up}, "attributes": [{"pattern": "dotted"}]}
        else:
            edge |= {
                "target": dots[line.target].name,
                "attributes": [line.kind] * (line.kind == DIFFERENTIAL),
            }
        edges.append(edge)
    return json.dumps({"header": header, "nodes": nodes, "edges": edges}, indent=1) + "\n"


def as_html(page: Page) -> str:
    """Return the chart as an interactive web page."""
    (points, radii), styles = _layout(page), {DIFFERENTIAL: "d2"}
    data = {
        "title": page.title,
        "caption": page.caption,
        "extent": _extent(page),
        "outside": list(_outside(page)),
        "dots": [
            [*point, radius, dot.name, dot.label, dot.is_open, dot.facts]
            for dot, point, radius in zip(page.dots, points, radii, strict=True)
        ],
        "lines": [
            [*start, *end, "stub" if line.target is None else styles.get(line.kind, "product")]
            for line in page.lines
            for start, end in [_ends(line, points)]
        ],
    }
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return (files(__package__) / "chart.html").read_text(encoding="utf-8").replace("@DATA@", text)


FORMATS: dict[str, Callable[[Page], str]] = {
    "svg": as_svg,
    "tex": as_tex,
    "json": as_seqsee,
    "html": as_html,
}
