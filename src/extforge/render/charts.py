"""This module writes a page as SVG, as TikZ, or as SeqSee's JSON."""

import json
from collections.abc import Iterator

from extforge.render.pages import HIDDEN, INK, Page
from extforge.render.sheets import SHADE, Point, Sheet, colour_of, sheets, stub_of, whole_sheet
from extforge.render.typesetting import label_as_tex, markup

FORMATS = ("svg", "tex", "pdf", "png", "json", "html")
MARK = "An Adams chart, drawn by extforge"
"""A rerun knows by this that it may replace a file."""
_POINTS_IN_A_PIXEL = 0.7
_LONGEST_TEX_POINTS = 14_000
_TIKZ_ANCHORS = {"start": "west", "middle": "center", "end": "east"}


def as_svg(page: Page) -> str:
    """Return the chart as an SVG image."""
    width, height, shades, segments, discs, texts = whole_sheet(page)
    shade = "".join(f"M{a:g} {b:g}H{c:g}V{d:g}H{a:g}z" for a, b, c, d in shades)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif">',
        f"<!-- {MARK} -->",
        f'<rect width="{width}" height="{height}" fill="white"/><path d="{shade}" fill="{SHADE}"/>',
    ]
    for (a, b), (c, d), colour, kind, is_dotted in segments:
        paint = f'class="{markup(kind)}" ' * bool(kind) + 'stroke-dasharray="1 2" ' * is_dotted
        parts.append(f'<path d="M{a:.1f} {b:.1f}L{c:.1f} {d:.1f}" {paint}stroke="{colour}"/>')
    for (x, y), radius, dot in discs:
        fill = "black" if dot.colour == INK else dot.colour
        paint = 'fill="white" stroke="black"' if dot.is_open else f'fill="{fill}"'
        circle = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}" {paint}>'
        parts.append(f"{circle}<title>{dot.name}</title></circle>")
    for (x, y), plain, _, size, anchor in texts:
        place = f'x="{x:.1f}" y="{y + 0.33 * size:.1f}" text-anchor="{anchor}"'
        parts.append(f'<text {place} font-size="{size}">{markup(plain)}</text>')
    return "\n".join([*parts, "</svg>\n"])


def _picture(sheet: Sheet) -> Iterator[str]:
    """Yield the lines of one TikZ picture. Its coordinates stay below TeX's largest length."""
    scale = min(_POINTS_IN_A_PIXEL, _LONGEST_TEX_POINTS / max(sheet.width, sheet.height))

    def at(point: Point) -> str:
        return f"({scale * point[0]:.2f},{scale * (sheet.height - point[1]):.2f})"

    yield r"\begin{tikzpicture}[x=1pt,y=1pt,inner sep=0pt,line width=0.5pt]"
    colours = [*(x.colour for x in sheet.segments), *(disc.dot.colour for disc in sheet.discs)]
    for colour in dict.fromkeys(colours):
        yield rf"\definecolor{{c{colour[1:]}}}{{HTML}}{{{colour[1:].upper()}}}"
    for a, b, c, d in sheet.shades:
        yield rf"\fill[black!7] {at((a, b))} rectangle {at((c, d))};"
    for start, end, colour, _, is_dotted in sheet.segments:
        yield rf"\draw[c{colour[1:]}{',densely dotted' * is_dotted}] {at(start)} -- {at(end)};"
    for centre, radius, dot in sheet.discs:
        command = r"\draw[fill=white]" if dot.is_open else r"\fill"
        command += f"[c{dot.colour[1:]}]" * (dot.colour != INK)
        yield f"{command} {at(centre)} circle[radius={scale * radius:.2f}];"
    for place, _, tex, size, anchor in sheet.texts:
        style = f"anchor={_TIKZ_ANCHORS[anchor]},scale={scale * size / 10:.2f}"
        yield rf"\node[{style}] at {at(place)} {{{tex}}};"
    yield r"\end{tikzpicture}"


def as_tex(page: Page) -> str:
    """Return the chart as a LaTeX document, in which each picture is a page."""
    lines = [r"\documentclass[tikz,border=4pt]{standalone}", f"% {MARK}", r"\begin{document}"]
    lines += (line for sheet in sheets(page) for line in _picture(sheet))
    return "\n".join([*lines, "\\end{document}\n"])


def as_seqsee(page: Page) -> str:
    """Return the chart as input for SeqSee."""
    (region, first, low), dots = page.window, page.dots
    special = [line for line in page.lines if line.length or line.kind == HIDDEN]
    styles = {line.kind: [{"color": colour_of(line)}] for line in special}
    header = {
        "aliases": {"attributes": {"extforge_open": [{"color": "#aaaaaa"}]} | styles},
        # SeqSee puts these into its page as they are.
        "metadata": {
            "htmltitle": markup(page.title),
            "title": markup(f"{page.title}. {page.caption}"),
        },
        "chart": {
            "width": {"min": first, "max": region.stem + 1},
            "height": {"min": low, "max": region.max_s + 1},
        },
    }
    nodes = {
        dot.name: {
            "x": dot.n,
            "y": dot.s,
            "position": 2 * dot.number - dot.among + 1,
            "label": markup(label_as_tex(dot.label or dot.name)),
        }
        | ({"attributes": ["extforge_open"]} if dot.is_open else {})
        | ({"attributes": [{"color": dot.colour}]} if dot.colour != INK else {})
        for dot in dots
    }
    edges: list[dict[str, object]] = []
    for line in page.lines:
        edge: dict[str, object] = {"source": dots[line.source].name}
        attributes: list[object] = [line.kind] if line.kind in styles else []
        attributes += [{"color": line.colour}] * bool(line.colour)
        if line.target is None:
            edge["offset"] = dict(zip("xy", stub_of(line), strict=True))
            attributes.append({"arrowTip": "simple"} if line.is_arrow else {"pattern": "dotted"})
        else:
            edge["target"] = dots[line.target].name
        edges.append(edge | {"attributes": attributes})
    return json.dumps({"header": header, "nodes": nodes, "edges": edges}, indent=1) + "\n"
