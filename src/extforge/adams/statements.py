"""This module reads the files in which users write what they know, a statement to a line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from extforge.adams.places import INFINITY
from extforge.errors import ExtforgeError
from extforge.modules.files import read_limited
from extforge.modules.spec import quote
from extforge.resolution.regions import MAX_FILTRATION

PUBLISHED = "published"
"""This word stands for the file of the sphere's published differentials."""
_MAX_BYTES = 1 << 22
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
_DIFFERENTIAL = re.compile(r"d\s*_?\{?([0-9₀-₉]{1,9})\}?\s*\(([^=]*)\)\s*=([^=]*)", re.IGNORECASE)
_PERMANENT = re.compile(r"permanent\b:?([^=]*)", re.IGNORECASE)
_HIDDEN = re.compile(r"hidden\b:?([^=*·]*)[*·]([^=]*)=([^=]*)", re.IGNORECASE)
_LIKE_TEXT = re.compile(r"\n|\)\s*=|^\s*(permanent|hidden)\s[^/.]*$", re.IGNORECASE)
_FORMS = '"d3(h0 h4) = h0 d0", "permanent g" or "hidden h1 * h0^3 h4 = Pc0"'


class Statement(NamedTuple):
    """A statement is a line that gives a differential, a permanent cycle or a hidden extension."""

    line: str
    """This is its text and its place, for messages."""
    r: int
    source: str
    target: str | None = None
    factor: str | None = None
    """Only a hidden extension has one."""
    is_published: bool = False
    """Then its names are the standard ones, even if the user's hide them."""


@contextmanager
def about(line: str) -> Iterator[None]:
    """Put a line before the message of a refusal."""
    try:
        yield
    except ExtforgeError as error:
        if type(error) is not ExtforgeError:
            raise
        raise ExtforgeError(f"{line}: {error}") from None


def _statement(line: str, text: str) -> Statement:
    if found := _DIFFERENTIAL.fullmatch(text):
        if not 2 <= (r := int(found[1].translate(_SUBSCRIPTS))) <= MAX_FILTRATION:
            raise ExtforgeError(f"{line}: the differentials are d2 to d{MAX_FILTRATION}")
        return Statement(line, r, found[2], found[3])
    if found := _PERMANENT.fullmatch(text):
        return Statement(line, INFINITY, found[1])
    if found := _HIDDEN.fullmatch(text):
        return Statement(line, INFINITY, found[2], found[3], found[1])
    raise ExtforgeError(f"{line}: expected a line such as {_FORMS}")


def parse_statements(text: str, name: str) -> list[Statement]:
    """Return the statements in the text of the file with this name."""
    lines = (" ".join(line.partition("#")[0].split()) for line in text.splitlines())
    return [
        _statement(f"{quote(line)} ({name}, line {number})", line)
        for number, line in enumerate(lines, 1)
        if line
    ]


def read_statements(source: str | Path) -> list[Statement]:
    """Return the statements of a file, of the word `PUBLISHED`, or of a string that holds them."""
    if source == PUBLISHED:
        text = (files(__package__) / "published.txt").read_text(encoding="utf-8")
        return [each._replace(is_published=True) for each in parse_statements(text, PUBLISHED)]
    if isinstance(source, str) and _LIKE_TEXT.search(source):
        return parse_statements(source, "text")
    data = read_limited(Path(source), _MAX_BYTES, ExtforgeError)
    return parse_statements(data.decode("utf-8-sig", errors="replace"), str(source))
