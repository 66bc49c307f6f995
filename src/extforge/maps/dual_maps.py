"""This module has linear maps over the whole algebra at p = 2, which `dual_products` applies."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from extforge.algebra.binary.dual_products import (
    LANES,
    SPAN,
    Columns,
    add_lanes,
    coefficient_starts,
    last_degree,
    products,
    set_coefficients,
    set_values,
)
from extforge.algebra.free import dimension_with_generators
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes
from extforge.maps.linear import Free, Vectors


class Sum(NamedTuple):
    """This is a sum Σ f(z) of one degree, with the rows in tail order that it is added to."""

    terms: list[tuple["DualMap", Vectors]]
    total: Bytes


class DualMaps:
    """These are maps into one free module. A sum of their images costs little more than one."""

    def __init__(
        self, algebra: SteenrodAlgebra, target: Free, pause: Callable[[], None] = lambda: None
    ) -> None:
        self._algebra, self._pause = algebra, pause
        self._bottom = target.bottom + int(np.append(target.counts > 0, False).argmax())
        self._counts = target.from_degree(self._bottom).window(
            self._bottom, self._bottom + algebra.top
        )
        nothing = np.zeros((0, 2), np.int64)
        self._f, self._used_words = Columns(nothing, nothing, np.zeros(0, np.uint32)), 0
        self._taken, self._numbers = Counter[int](), dict[tuple[int, int], int]()

    def new(self, drop: int) -> "DualMap":
        """Return a further map, which lowers degrees by `drop`."""
        return DualMap(self, drop)

    def _column(self, degree: int) -> int:
        """Return the first column that has no generator of a degree yet."""
        key, f, dims = (degree & -SPAN, self._taken[degree]), self._f, self._algebra.basis.dims
        self._taken[degree] += 1
        if key not in self._numbers:
            self._numbers[key], start = len(f.columns), self._used_words
            self._used_words += dimension_with_generators(
                dims, self._counts, last_degree(dims, key[0])
            )
            if self._used_words > len(f.words):
                f = f._replace(words=np.zeros(self._used_words + start // 2, np.uint32))
                f.words[:start] = self._f.words[:start]
            self._f = f._replace(columns=np.vstack([f.columns, (key[0], start)]))
        return self._numbers[key]

    def keep(self, t: int, values: Bytes) -> range:
        """Keep some values of degree t, and return the numbers of their generators."""
        degree, first = t - self._bottom, len(self._f.generators)
        columns = [self._column(degree) for _ in values]
        f, dims = self._f, self._algebra.basis.dims
        set_values(dims, self._counts, degree, values, f.columns[columns, 1], f.words)
        new = [(degree, column) for column in columns]
        self._f = f._replace(generators=np.concatenate([f.generators, new]))
        return range(first, first + len(values))

    def add_sums(self, sums: list[Sum], sign_mod_4: int = 0) -> None:
        """Add up the sums. With a sign, add that multiple of them by Milnor's formula modulo 4."""
        lanes = [
            (terms[0][1].t - terms[0][0].drop - self._bottom, number, row)
            for number, (terms, total) in enumerate(sums)
            if total.size and any(f.meets(z) for f, z in terms)
            for row in range(len(total))
        ]
        lanes.sort(key=lambda lane: -lane[0])
        for first in range(0, len(lanes), LANES):
            self._pause()
            self._add_batch(sums, lanes[first : first + LANES], sign_mod_4 % 4)

    def _add_batch(self, sums: list[Sum], lanes: list[tuple[int, int, int]], factor: int) -> None:
        """Do some lanes, each of which is the degree and the number of a sum, and a row."""
        algebra, dims, top = self._algebra, self._algebra.basis.dims, lanes[0][0]
        starts, runs = coefficient_starts(dims, self._f.generators, top), list(_runs(lanes))
        coefficients = np.zeros(starts[-1], np.uint8)
        for lane, _, number, rows in runs:
            for f, z in sums[number].terms:
                set_coefficients(
                    dims, z.free.counts, z.free.bottom, z.t, z.entries[rows], f.generators, starts,
                    lane, coefficients,
                )  # fmt: skip
        degrees = np.array([degree for degree, _, _ in lanes])
        _, y = algebra.scratch.run(
            products, algebra.basis, algebra.shears, self._f, self._counts, degrees, starts,
            coefficients, factor > 0,
        )  # fmt: skip
        for lane, degree, number, rows in runs:
            add_lanes(dims, self._counts, top, y, degree, lane, factor, sums[number].total[rows])


def _runs(lanes: list[tuple[int, int, int]]) -> Iterator[tuple[int, int, int, slice]]:
    """Yield the first lane, the degree, the number and the rows of each sum in a batch."""
    first = 0
    for (degree, number), own in groupby(lanes, lambda lane: lane[:2]):
        rows = [row for _, _, row in own]
        yield first, degree, number, slice(rows[0], rows[-1] + 1)
        first += len(rows)


class DualMap:
    """This `LinearMap` is one of some `DualMaps`."""

    def __init__(self, family: DualMaps, drop: int) -> None:
        self._family, self.drop = family, drop
        self.generators = np.zeros((0, 3), np.int64)
        """Those on which it is not zero have a row: degree, number in it, number in the family."""

    @property
    def lowest(self) -> int:
        """It is zero on the generators of lower degrees, but not on all."""
        return int(self.generators[0, 0])

    def meets(self, z: Vectors) -> bool:
        """Tell whether it is not zero on some generator that could occur in z."""
        return len(self.generators) > 0 and self.lowest <= z.t

    def add(self, t: int, values: Bytes) -> None:
        """Set its values on the generators of degree t, which is higher than any before."""
        if rows := [row for row, entries in enumerate(values) if np.count_nonzero(entries)]:
            numbers = self._family.keep(t - self.drop, values[rows])
            new = [(t, row, number) for row, number in zip(rows, numbers, strict=True)]
            self.generators = np.concatenate([self.generators, np.array(new)])

    def add_image(self, z: Vectors, factor: int, total: Bytes) -> None:
        """Add factor·f(z) to rows in tail order."""
        if factor % 2:
            self._family.add_sums([Sum([(self, z)], total)])
