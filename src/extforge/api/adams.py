"""This module has the Adams spectral sequence as Python programs see it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from extforge.adams.differential import Contradiction
from extforge.adams.fates import End, fate, in_words
from extforge.adams.places import INFINITY, Place, page_name, place_of, target_of
from extforge.adams.sequence import Pages, all_pages, least_inputs
from extforge.adams.spectra import Input
from extforge.adams.statements import Statement, read_statements
from extforge.api.calculator import Calculator
from extforge.api.classes import ExtClass, bidegree, value_in
from extforge.errors import ExtforgeError
from extforge.ext.classes import sparse
from extforge.ext.spelling import BY_COORDINATES
from extforge.linalg.spans import Sparse
from extforge.operations.adams import Problem
from extforge.render.page_tables import differentials_table, page_table
from extforge.render.table import Table
from extforge.resolution.regions import Region

PageNumber = int | float | str
Source = str | os.PathLike[str]
Known = Source | Sequence[Source] | None


def page_number(page: PageNumber) -> int:
    """Read the number of a page, such as 3, "E3" or "inf"."""
    word = re.sub(r"^e_?", "", str(page).strip().lower())
    if word in ("inf", "infty", "infinity", "∞"):
        return INFINITY
    if not re.fullmatch(r"[0-9]{1,9}", word) or int(word) < 2:
        raise ExtforgeError(f"a page is a number from 2 upwards, or inf, and not {page!r}")
    return int(word)


def statements_of(known: Known) -> list[Statement]:
    """Read all the statements that `known` names."""
    sources = [known] if isinstance(known, str | os.PathLike) else known or []
    return [
        statement
        for source in sources
        for statement in read_statements(source if isinstance(source, str) else Path(source))
    ]


class SpectralSequence:
    """This is an Adams spectral sequence, as far as it follows from what is known.

    Get one from `Resolution.adams`. A page r is a number from 2 upwards, or "inf". A class x is an
    `ExtClass` or text. All its methods work on the calling rank.

    >>> ss = extforge.resolve("S_2", stem=18).adams(known="d3(h0 h4) = h0 d0\\n")
    >>> ss.d(3, "h0^2 h4"), ss.fate("h4")
    (h0^2 d0, 'd2(h4) = h0 h3^2')
    """

    def __init__(
        self, calculator: Calculator, problem: Problem, shown: Region, by_name: bool
    ) -> None:
        self._calculator, self._problem, self._shown = calculator, problem, shown
        self._spectrum, self._pages = problem.spectrum, problem.solution[problem.spectrum]
        self._spell = self._spectrum.speller if by_name else None

    def page(self, r: PageNumber) -> Table:
        """Return E_r, in rows (n, s, dim, open).

        `dim` is what is left after the known differentials, and `open` is 1 where an unknown one
        could make it smaller.

        >>> ("3", "1", "1", "0") in extforge.resolve("S_2", stem=8).adams().page("inf")
        True
        """
        unused = self._problem.left_out
        return page_table(self._pages, page_number(r), self._shown, self._spell, unused)

    def differentials(self, r: PageNumber = "inf") -> Table:
        """Return d2 to d_r without the zeros, in rows (r, n, s, source, target, status).

        The status is given, computed, deduced or unknown.

        >>> extforge.resolve("S_2", stem=15).adams().differentials(2)[0]
        ('2', '15', '1', 'x_15_1_0', 'x_14_3_0', 'computed')
        """
        problem, spell = self._problem, self._spell or BY_COORDINATES
        return differentials_table(
            self._pages, page_number(r), self._shown, spell, problem.inputs, problem.left_out
        )

    def _class(self, place: Place, x: Sparse) -> ExtClass:
        return ExtClass(self._calculator, self._spectrum.element(place, x))

    def basis(self, r: PageNumber, n: int, s: int) -> list[ExtClass]:
        """Return classes of Ext that represent what is left on E_r at (n, s).

        >>> extforge.resolve("S_2", stem=16).adams().basis(3, 15, 1)
        []
        """
        self._spectrum.ext.require(at := bidegree(n, s), "the page")
        group = self._pages.page(page_number(r)).get(place := place_of(at))
        return [self._class(place, x) for x in group.basis] if group else []

    def _read(self, x: ExtClass | str) -> tuple[Place, Sparse]:
        value = self._calculator.ask(lambda own: value_in(self._calculator, x, own))
        self._spectrum.ext.require(value.bidegree, "the class")
        return place_of(value.bidegree), sparse(value.vector)

    def fate(self, x: ExtClass | str) -> str:
        """Say what a nonzero class x supports, what hits it, that it survives, or why that is open.

        >>> extforge.resolve("S_2", stem=9).adams().fate("c0")
        'c0 survives'
        """
        place, vector = self._read(x)
        if not vector:
            raise ExtforgeError("zero has no fate")
        return in_words(self._pages, place, vector)

    @staticmethod
    def _value(pages: Pages, r: int, place: Place, x: Sparse) -> Sparse:
        if not x:
            return {}
        found = fate(pages, place, x)
        if found.dies_before(r):
            lost = f"{pages.spectrum.spell(place, x)} does not live to {page_name(r)}"
            raise ExtforgeError(f"{lost}, as {in_words(pages, place, x)}")
        if found.end is End.UNKNOWN and found.r <= r:
            raise ExtforgeError(in_words(pages, place, x))
        return found.other if found.end is End.SUPPORTS and found.r == r else {}

    def d(self, r: int, x: ExtClass | str) -> ExtClass:
        """Return d_r of a class x, reduced by the known boundaries.

        ExtforgeError is raised if the value is unknown, or if x does not live to E_r.

        >>> extforge.resolve("S_2", stem=15).adams().d(2, "h4")
        h0 h3^2
        """
        r, (place, vector) = page_number(r), self._read(x)
        return self._class(target_of(place, r), self._value(self._pages, r, place, vector))

    def why(self, r: int, x: ExtClass | str) -> list[str]:
        """List inputs that force the value of d_r on a class x, of which none can be spared.

        An input is a line of a file, a map, or the computed d2. The list is empty if the value
        follows from degrees and products alone. This raises as `d` does.

        >>> extforge.resolve("S_2", stem=15).adams().why(2, "h4")
        ['the computed d2']
        """
        r, (place, vector) = page_number(r), self._read(x)
        value, end = self._value(self._pages, r, place, vector), target_of(place, r)

        def force(inputs: list[Input]) -> bool:
            with suppress(ExtforgeError, Contradiction):
                pages = all_pages(self._problem.spectra, inputs)[self._spectrum]
                found = self._value(pages, r, place, vector)
                return (found and self._pages.page(r)[end].boundaries.reduced(found)) == value
            return False

        return [each.text for each in least_inputs(self._problem.inputs, force)]

    def __repr__(self) -> str:
        return f"The Adams spectral sequence of {self._calculator.name}, for {self._shown}"
