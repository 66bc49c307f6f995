"""This module reads the text of an `hDiff` file, a token at a time."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from extforge.errors import FormatError
from extforge.exchange.inputs import reading

MAX_TERM_BYTES = 1 << 24
_BLOCK_BYTES = 1 << 14
_MOST_SLOTS = 12
_NUMBER = re.compile(rb"\s*([-+]?\d{1,9})(?!\d)")
_OLD_HEADER = re.compile(rb"\s*s\s*=\s*\d{1,9}\s+n\s*=", re.IGNORECASE)
_OLD_INDEX = re.compile(rb"\s*\d{1,9}\s*:")
_ELEMENTS = re.compile(rb"(?:\(\d{1,9}(?:,\d{1,9}){0,%d}+\))++" % _MOST_SLOTS)
_SPACES = b" \t\r\n\f\v"


class Position(NamedTuple):
    """A position in a file is a byte offset, with the number of its line."""

    offset: int
    line: int


class DiffTerm(NamedTuple):
    """A term is a sum of Milnor elements of one degree, times a generator of F_(s−1)."""

    line: int
    generator: int
    degree: int
    dimension: int
    elements: list[bytes]


class DiffParser:
    """The parser reads a file from a position on, and holds the text to the next full stop."""

    def __init__(self, path: Path, file: BinaryIO, start: Position) -> None:
        self._path, self._file = path, file
        self._text, self._at, self._stop = b"", 0, -1
        self._offset, self._line = start
        file.seek(start.offset)

    @property
    def position(self) -> Position:
        """The position is that of the first byte not yet parsed."""
        return Position(self._offset, self._line)

    def error(self, cause: str, line: int | None = None) -> FormatError:
        """Return the error that names the file, the line and the cause."""
        return FormatError(self._path, f"line {line or self._line}", cause)

    def _fill(self) -> None:
        while self._stop < self._at:
            if (stop := self._text.find(b".", self._at)) >= 0:
                self._stop = stop
            elif (held := len(self._text) - self._at) > MAX_TERM_BYTES:
                raise self.error(f"no full stop ends a term within {MAX_TERM_BYTES} bytes")
            elif block := self._file.read(max(_BLOCK_BYTES, held)):
                self._text, self._at, self._stop = self._text[self._at :] + block, 0, -1
            else:
                self._stop = len(self._text)

    def _move(self, to: int) -> None:
        self._line += self._text.count(b"\n", self._at, to)
        self._offset, self._at = self._offset + to - self._at, to

    def _match(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        self._fill()
        if match := pattern.match(self._text, self._at, self._stop):
            self._move(match.end())
        return match

    def _rest(self) -> bytes:
        """Return the text after any spaces, up to the full stop and with it."""
        self._fill()
        rest = self._text[self._at : self._stop + 1].lstrip()
        self._move(min(self._stop + 1, len(self._text)) - len(rest))
        return rest

    def _unexpected(self, what: str) -> FormatError:
        if not (rest := self._rest()):
            return self.error(f"the file ends where {what} should be")
        if b"\0" in rest[:4]:
            return self.error("this is not ASCII or UTF-8 text")
        return self.error(f"expected {what}, but found {rest[:30].decode(errors='replace')!r}")

    def number(self, what: str, least: int | None = None) -> int:
        """Read an integer, which a message calls `what`."""
        if (match := self._match(_NUMBER)) is None:
            raise self._unexpected(what)
        if least is not None and int(match[1]) < least:
            raise self.error(f"{what} is {int(match[1])}, but must be at least {least}")
        return int(match[1])

    def header(self) -> tuple[int, int | None]:
        """Read the number of generators, and the largest t, which an older variant omits."""
        self._match(re.compile(BOM_UTF8))
        is_old, count = self._match(_OLD_HEADER), self.number("the number of generators", 0)
        return count, None if is_old else self.number("the largest degree")

    def degree(self) -> int:
        """Read the degree with which a generator begins."""
        self._match(_OLD_INDEX)
        return self.number("the degree of a generator")

    def terms(self) -> Iterator[DiffTerm]:
        """Read the terms of a generator's differential."""
        for _ in range(self.number("the number of terms", 1)):
            generator, line = self.number("the generator of a term", 0), self._line
            sizes = [self.number(f"the {what} of a term", 0) for what in ("degree", "dimension")]
            rest = self._rest()
            if rest[:1].lower() != b"i":
                raise self._unexpected("the letter i, the only encoding that extforge reads")
            if not rest.endswith(b"."):
                raise self.error("the file ends within a term")
            if not _ELEMENTS.fullmatch(text := rest[1:-1].translate(None, _SPACES)):
                raise self._unexpected("Milnor elements such as i(8)(2,2).")
            self._move(self._stop + 1)
            yield DiffTerm(line, generator, sizes[0], sizes[1], text[1:-1].split(b")("))

    def exponents(self, term: DiffTerm, element: bytes) -> list[int]:
        """Return the exponents of one of a term's elements, which must have the term's degree."""
        exponents = list(map(int, element.split(b",")))
        degree = sum(r * ((1 << slot) - 1) for slot, r in enumerate(exponents, 1))
        if degree != term.degree:
            cause = f"Sq({element.decode()}) has degree {degree}, not {term.degree}"
            raise self.error(cause, term.line)
        return exponents

    def end(self, count: int) -> None:
        """Raise unless the file ends here, after its `count` generators."""
        # Editors of DOS end a file with Ctrl-Z.
        if self._rest().strip(_SPACES + b"\x1a"):
            raise self._unexpected(f"the end of the file, after the header's {count} generator(s)")


@contextmanager
def parsing(path: Path, start: Position) -> Iterator[DiffParser]:
    """Open a regular file, and give a parser at `start`."""
    with reading(path):
        if not path.is_file():
            raise FormatError(path, None, "it is not a regular file")
        with path.open("rb") as file:
            yield DiffParser(path, file, start)
