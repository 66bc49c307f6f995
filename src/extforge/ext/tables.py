"""Answers as rows of text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from extforge.arrays import Ints
from extforge.ext.groups import UNKNOWN, Ext, class_name, spell

Row = tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """Iterating gives its rows. `?` stands for what lies outside the range."""

    header: Row
    coverage: str
    """Where it is complete, in words."""
    _rows: Callable[[], Iterator[Row]]

    def __iter__(self) -> Iterator[Row]:
        return self._rows()

    def lines(self) -> Iterator[str]:
        """No field holds a comma or a quote."""
        yield ",".join(self.header) + "\n"
        yield from (",".join(row) + "\n" for row in self)

    def csv(self) -> str:
        return "".join(self.lines())

    def __repr__(self) -> str:
        return f"{self.csv()}({self.coverage})"


def coverage(what: str, ext: Ext) -> str:
    return (
        f"complete for {what} in {ext.region}, with zeros left out; "
        f"{UNKNOWN} is a target outside that range"
    )


def image_rows(
    source: Ext, shift: tuple[int, int], target: Ext, matrix: Callable[[int, int], Ints]
) -> Iterator[Row]:
    """(class, image) under a linear map, which `matrix` gives on each bidegree."""
    for s, t in source.occupied():
        end = s + shift[0], t + shift[1]
        if not target.holds(*end):
            yield from ((class_name(s, t, i), UNKNOWN) for i in range(source.dimension(s, t)))
        elif target.dimension(*end):
            for index, image in enumerate(matrix(s, t)):
                places = np.flatnonzero(image != 0)
                terms = zip(places.tolist(), (image[places] % target.prime).tolist(), strict=True)
                if names := spell(*end, [(i, c) for i, c in terms if c]):
                    yield class_name(s, t, index), " + ".join(names)
