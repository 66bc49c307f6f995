"""This module draws a page as PDF or PNG, with Matplotlib."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import style
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.figure import Figure

from extforge.render.pages import Page
from extforge.render.sheets import SHADE, Sheet, sheets, whole_sheet

_PIXELS_IN_AN_INCH = 96
_POINTS_IN_A_PIXEL = 72 / _PIXELS_IN_AN_INCH
_PNG_SCALE, _MOST_PNG_PIXELS, _LONGEST_PNG_SIDE = 3, 80e6, 32_000
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


@contextmanager
def _own_style() -> Iterator[None]:
    """Set aside the user's settings, of which one would hand the title to TeX."""
    with style.context(["default", {"pdf.fonttype": 42}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield


def _figure(sheet: Sheet) -> Figure:
    width, height, shades, segments, discs, texts = sheet
    figure = Figure((width / _PIXELS_IN_AN_INCH, height / _PIXELS_IN_AN_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    corners = [[(a, b), (c, b), (c, d), (a, d)] for a, b, c, d in shades]
    axes.add_collection(PolyCollection(corners, facecolors=SHADE, antialiaseds=False))
    for dashes, is_dotted in ("solid", False), ("dotted", True):
        own = [segment for segment in segments if segment.is_dotted == is_dotted]
        ends, colours = [(x.start, x.end) for x in own], [x.colour for x in own]
        lines = LineCollection(ends, colors=colours, linewidths=0.6, linestyles=dashes)
        axes.add_collection(lines)
    if discs:
        diameters = [2 * disc.radius for disc in discs]
        circles = EllipseCollection(
            diameters, diameters, 0, units="x", offsets=[disc.centre for disc in discs],
            offset_transform=axes.transData, linewidths=0.5, zorder=3,
            edgecolors=[disc.dot.colour for disc in discs],
            facecolors=["white" if disc.dot.is_open else disc.dot.colour for disc in discs],
        )  # fmt: skip
        axes.add_collection(circles)
    for (x, y), plain, _, size, anchor in texts:
        axes.text(
            x, y + 0.33 * size, plain, size=size * _POINTS_IN_A_PIXEL, ha=_ALIGNMENTS[anchor],
            parse_math=False,
        )  # fmt: skip
    return figure


def as_pdf(page: Page) -> bytes:
    """Return the chart as a PDF document, with a page for each sheet."""
    file = io.BytesIO()
    with (
        _own_style(),
        PdfPages(file, metadata={"Creator": "extforge", "CreationDate": None}) as pdf,
    ):
        for sheet in sheets(page):
            pdf.savefig(_figure(sheet))
    return file.getvalue()


def as_png(page: Page) -> bytes:
    """Return the chart as a PNG image."""
    sheet, file = whole_sheet(page), io.BytesIO()
    by_area = (_MOST_PNG_PIXELS / (sheet.width * sheet.height)) ** 0.5
    scale = min(_PNG_SCALE, by_area, _LONGEST_PNG_SIDE / max(sheet.width, sheet.height))
    with _own_style():
        dots_an_inch, about = scale * _PIXELS_IN_AN_INCH, {"Software": "extforge"}
        _figure(sheet).savefig(file, format="png", dpi=dots_an_inch, metadata=about)
    return file.getvalue()
