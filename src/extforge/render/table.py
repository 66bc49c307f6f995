"""This module has the table in which every answer of many rows comes."""

import html
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, overload

Row = tuple[str, ...]

_ROWS_IN_A_NOTEBOOK = 60


class Table:
    """A table is an answer as rows of text, which are made as they are read.

    Iterating gives each row as a tuple, in the order of `header`; `csv()` and `lines()` give CSV.
    `len` and indexing make all rows once, and keep them. `?` stands for an unknown value, and
    `coverage` says in words where the table is complete.

    >>> table = extforge.resolve("S_2", stem=3).products("h1", in_range=True)
    >>> table.header, table[0], len(table)
    (('left', 'right', 'product'), ('x_1_1_0', 'x_0_0_0', 'x_1_1_0'), 3)
    """

    def __init__(self, header: Row, coverage: str, rows: Callable[[], Iterator[Row]]) -> None:
        self.header, self.coverage, self._rows = header, coverage, rows
        self._kept: list[Row] | None = None

    def __iter__(self) -> Iterator[Row]:
        # A generator, as list() asks for the length after the iterator.
        yield from self._rows() if self._kept is None else self._kept

    def _all(self) -> list[Row]:
        if self._kept is None:
            self._kept = list(self._rows())
        return self._kept

    def __len__(self) -> int:
        return len(self._all())

    @overload
    def __getitem__(self, index: int) -> Row: ...

    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...

    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        return self._all()[index]

    def lines(self) -> Iterator[str]:
        """Yield the lines of its CSV, header first. No field holds a comma or a quote."""
        yield ",".join(self.header) + "\n"
        yield from (",".join(row) + "\n" for row in self)

    def csv(self) -> str:
        """Return the whole table as CSV."""
        return "".join(self.lines())

    def __repr__(self) -> str:
        return f"{self.csv()}({self.coverage})"

    def _first_rows(self) -> tuple[list[Row], str]:
        """Return the rows that a notebook shows, and their caption."""
        rows = list(islice(self, _ROWS_IN_A_NOTEBOOK + 1))
        lead = f"the first {_ROWS_IN_A_NOTEBOOK} rows; " * (len(rows) > _ROWS_IN_A_NOTEBOOK)
        return rows[:_ROWS_IN_A_NOTEBOOK], lead + self.coverage

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        rows, caption = self._first_rows()
        printer.text("\n".join([*map(",".join, [self.header, *rows]), f"({caption})"]))

    def _repr_html_(self) -> str:
        def line(row: Row, tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"

        rows, caption = self._first_rows()
        body = line(self.header, "th") + "".join(line(row, "td") for row in rows)
        return f"<table>{body}</table><p>{html.escape(caption)}</p>"
