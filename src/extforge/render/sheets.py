"""This module turns a page into shapes on sheets of paper, which each format then draws.

Lengths are in pixels, from the top left corner.
"""

import cmath
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from extforge.render.pages import HIDDEN, Dot, Key, Line, Page
from extforge.render.typesetting import label_as_tex, label_as_unicode, printable, text_as_tex

CELL = 24
COLOURS = ["#444444", "#a1309b", "#1565c0", "#d32f2f", "#2e7d32", "#ef6c00", "#6a1b9a"]
"""These are for products, hidden extensions, d₂ to d₅, and all longer differentials."""
GRID, SHADE = "#e4e4e4", "#eeeeee"
_RADIUS, _SPACING, _STUB = 0.1, 0.26, 0.6
"""These are in cells. Dots shrink where they would not fit."""
_LEFT, _TOP, _LEAST_WIDTH, _BARB = 48, 40, 420, 5
_LABEL_SIZE, _TEXT_SIZE, _TITLE_SIZE, _LINE_HEIGHT = 9, 11, 15, 15
_LETTER_WIDTH = 0.6
"""This is generous, as a part of the font's size."""
_LABEL_GAPS = (2, 7, 12, 18)
_MOST_SHAPES, _MOST_STEMS = 6000, 64
"""A sheet of these fits in pdfTeX's memory, and on a page."""

Point = tuple[float, float]
Box = tuple[float, float, float, float]
"""A box is (left, top, right, bottom)."""


class Segment(NamedTuple):
    """A segment is a straight line."""

    start: Point
    end: Point
    colour: str
    kind: str = ""
    is_dotted: bool = False


class Disc(NamedTuple):
    """A disc is a dot on paper."""

    centre: Point
    radius: float
    dot: Dot


class Text(NamedTuple):
    """This is a line of text, whose anchor lies half way up it."""

    place: Point
    plain: str
    tex: str
    size: int = _TEXT_SIZE
    anchor: str = "middle"
    """This is start, middle or end."""


class Sheet(NamedTuple):
    """A sheet has its shapes in the order of drawing."""

    width: float
    height: float
    shades: list[Box]
    segments: list[Segment]
    discs: list[Disc]
    texts: list[Text]


def colour_of(line: Line) -> str:
    """Return a line's colour."""
    return line.colour or COLOURS[min(line.length or line.kind == HIDDEN, len(COLOURS) - 1)]


def stub_of(line: Line) -> Point:
    """Return how far a stub goes across and up, in cells."""
    n, s = line.step
    scale = _STUB / max(abs(n), abs(s))
    return round(scale * n, 3), round(scale * s, 3)


def _arrow(start: Point, end: Point, colour: str, kind: str = "") -> list[Segment]:
    """Return the shaft of an arrow, and the two strokes of its head."""
    back = complex(*start) - complex(*end)
    barbs = (
        complex(*end) + _BARB * back / abs(back) * cmath.exp(1j * turn) for turn in (-0.45, 0.45)
    )
    return [
        Segment(start, end, colour, kind),
        *(Segment(end, (z.real, z.imag), colour) for z in barbs),
    ]


def _words(place: Point, text: str, size: int = _TEXT_SIZE, anchor: str = "middle") -> Text:
    return Text(place, printable(text), text_as_tex(text), size, anchor)


def _ticks(first: int, last: int) -> range:
    step = 2 if last - first <= 40 else 4
    return range(-(-first // step) * step, last + 1, step)


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]


class _Room:
    """This knows which parts of a frame the dots and the labels have taken."""

    def __init__(self, frame: Box) -> None:
        self._frame, self._taken = frame, defaultdict[tuple[int, int], list[Box]](list)

    def _squares(self, box: Box) -> Iterator[list[Box]]:
        left, top, right, bottom = (int(edge // CELL) for edge in box)
        return (self._taken[key] for key in product(range(left, right + 1), range(top, bottom + 1)))

    def take(self, box: Box) -> None:
        for boxes in self._squares(box):
            boxes.append(box)

    def is_free(self, box: Box) -> bool:
        left, top, right, bottom = self._frame
        is_inside = left <= box[0] and top <= box[1] and box[2] <= right and box[3] <= bottom
        return is_inside and not any(_overlap(box, b) for own in self._squares(box) for b in own)


def label_box(text: Text) -> Box:
    """Return the room that a label takes at most."""
    (x, y), across = text.place, _LETTER_WIDTH * text.size * len(text.plain) / 2
    return x - across, y - text.size / 2, x + across, y + text.size / 2


class _Layout:
    """This lays out the stems from `first` to `last`."""

    def __init__(self, page: Page, first: int, last: int) -> None:
        self._page, self._first, self._last = page, first, last
        self._low, self._high = page.window.min_s, page.window.region.max_s
        self._right, self._bottom = self._point(last + 0.5, self._low - 0.5)
        self.sheet = Sheet(max(_LEAST_WIDTH, self._right + CELL), 0, [], [], [], [])
        self.sheet.texts.append(_words((_LEFT, _TOP / 2), page.title, _TITLE_SIZE, "start"))
        self._add_axes()
        self.sheet.discs.extend(self._disc(dot) for dot in page.dots if first <= dot.n <= last)
        for line in page.lines:
            self._add_line(line)
        self._add_labels()
        height = self._add_caption(self._add_legend(self._bottom + 3.5 * _LINE_HEIGHT))
        width = max(self.sheet.width, _LEFT + _LETTER_WIDTH * _TITLE_SIZE * len(page.title))
        self.sheet = self.sheet._replace(width=round(width), height=round(height))

    def _point(self, n: float, s: float) -> Point:
        return _LEFT + CELL * (n - self._first + 0.5), _TOP + CELL * (self._high - s + 0.5)

    def _disc(self, dot: Dot) -> Disc:
        scale = min(1.0, 0.85 / (_SPACING * dot.among))
        n = dot.n + (dot.number - (dot.among - 1) / 2) * _SPACING * scale
        return Disc(self._point(n, dot.s), CELL * _RADIUS * scale, dot)

    def _add_axes(self) -> None:
        (_, _, shades, segments, _, texts), right, bottom = self.sheet, self._right, self._bottom
        for n, s in self._page.window.outside():
            if n <= self._last:
                left, top = self._point(max(n, self._first) - 0.5, s + 0.5)
                shades.append((left, top, right, top + CELL))
        for n in _ticks(self._first, self._last):
            x, _ = self._point(n, 0)
            segments.append(Segment((x, _TOP), (x, bottom), GRID))
            texts.append(_words((x, bottom + _LINE_HEIGHT), str(n)))
        for s in _ticks(self._low, self._high):
            _, y = self._point(0, s)
            segments.append(Segment((_LEFT, y), (right, y), GRID))
            texts.append(_words((_LEFT - 8, y), str(s), anchor="end"))
        texts.append(Text(((_LEFT + right) / 2, bottom + 2 * _LINE_HEIGHT), "stem n", "stem $n$"))
        texts.append(Text((10, (_TOP + bottom) / 2), "s", "$s$"))

    def _add_line(self, line: Line) -> None:
        dots = self._page.dots
        source, target = dots[line.source], None if line.target is None else dots[line.target]
        shown = [dot for dot in (source, target) if dot and self._first <= dot.n <= self._last]
        if not shown:
            return
        x, y = start = self._disc(shown[0]).centre
        (across, up), sign = stub_of(line), 1 if shown[0] is source else -1
        end = x + sign * CELL * across, y - sign * CELL * up
        if line.is_arrow:
            self.sheet.segments.extend(_arrow(start, end, colour_of(line), f"{line.kind} tower"))
            return
        if len(shown) == 2:
            end = self._disc(shown[1]).centre
        self.sheet.segments.append(Segment(start, end, colour_of(line), line.kind, len(shown) < 2))

    def _add_labels(self) -> None:
        """Put each label in the nearest free place, with a thin line to it if that is not near."""
        room = _Room((_LEFT - 6, _TOP - 10, self._right + CELL, self._bottom + 9))
        for (x, y), radius, _ in self.sheet.discs:
            room.take((x - radius, y - radius, x + radius, y + radius))
        for (x, y), radius, dot in (disc for disc in self.sheet.discs if disc.dot.label):
            text = Text((0, 0), label_as_unicode(dot.label), label_as_tex(dot.label), _LABEL_SIZE)
            *_, across, down = label_box(text)
            sides = (0, 1), (1, 1), (-1, 0), (1, 0), (-1, 1), (-1, -1), (0, -1), (1, -1)
            for gap, (i, j) in product(_LABEL_GAPS, sides):
                reach = (radius + gap) * (0.7 if i and j else 1)
                placed = text._replace(place=(x + i * (reach + across), y + j * (reach + down)))
                if room.is_free(box := label_box(placed)):
                    room.take(box)
                    self.sheet.texts.append(placed)
                    if gap > _LABEL_GAPS[0]:
                        end = x + i * reach, y + j * reach
                        self.sheet.segments.append(Segment((x, y), end, "#aaaaaa"))
                    break

    def _keys(self) -> Iterator[tuple[Key, str]]:
        """Yield the legend, with each text as TeX."""
        if self._page.legend:
            yield from ((key, text_as_tex(key.text)) for key in self._page.legend)
            return
        lines = sorted(self._page.lines, key=lambda line: (line.length, abs(line.step[0])))
        kinds = defaultdict[str, dict[str, None]](dict)
        for line in lines:
            kinds[colour_of(line)][line.kind] = None
        for colour, names in kinds.items():
            tex = ", ".join(name if name == HIDDEN else label_as_tex(name) for name in names)
            yield Key(colour, ", ".join(map(label_as_unicode, names)), "line"), tex

    def _add_legend(self, y: float) -> float:
        x: float = _LEFT
        for (colour, plain, shape), tex in self._keys():
            if x + (width := 34 + _LETTER_WIDTH * _TEXT_SIZE * len(plain)) > self.sheet.width:
                x, y = _LEFT, y + _LINE_HEIGHT
            if shape == "dot":
                sample = Dot(0, 0, 0, 1, {}, "", False, colour)
                self.sheet.discs.append(Disc((x + 12, y), CELL * _RADIUS, sample))
            else:
                strokes = _arrow((x, y), (x + 16, y), colour)
                self.sheet.segments.extend(strokes if shape == "arrow" else strokes[:1])
            self.sheet.texts.append(Text((x + 20, y), plain, tex, anchor="start"))
            x += width
        return y + _LINE_HEIGHT

    def _add_caption(self, y: float) -> float:
        letters = int((self.sheet.width - _LEFT) / (_LETTER_WIDTH * _TEXT_SIZE))
        for line in textwrap.wrap(self._page.caption, letters):
            self.sheet.texts.append(_words((_LEFT, y), line, anchor="start"))
            y += _LINE_HEIGHT
        return y


def whole_sheet(page: Page) -> Sheet:
    """Return a page on one sheet."""
    return _Layout(page, page.window.min_stem, page.window.region.stem).sheet


def sheets(page: Page) -> Iterator[Sheet]:
    """Yield a page on as many sheets as it needs, each with a run of stems."""
    shapes = Counter(dot.n for dot in page.dots)
    shapes.update(page.dots[line.source].n for line in page.lines)
    first, last, total = page.window.min_stem, page.window.region.stem, 0
    most_stems = _MOST_STEMS if last - first > 1.5 * _MOST_STEMS else last - first + 1
    for n in range(first, last + 1):
        total += shapes[n]
        if n == last or total + shapes[n + 1] > _MOST_SHAPES or n + 1 - first == most_stems:
            yield _Layout(page, first, n).sheet
            first, total = n + 1, 0
