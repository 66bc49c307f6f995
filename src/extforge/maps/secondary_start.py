"""This module starts the secondary homotopy h of d, which stands for a spectrum with cohomology M.

A *cochain* here is a map F_s → M that lowers degrees by one. In filtration 2, εh is a cochain η,
and η(d g) must equal ε of the rest of Φ(d g). That equation is obstructed by a class of
Ext^(3,1)(M, M), and its solutions differ by Ext^(2,1)(M, M).

Only the generators in a range are used. The solutions then include those of every longer range,
so whatever they all agree on stays true.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate

import numpy as np

from extforge.algebra.orbits import Orbits
from extforge.arrays import Bytes, Rows
from extforge.errors import ExtforgeError
from extforge.linalg.echelon import DenseEchelon
from extforge.linalg.packing import pack
from extforge.linalg.small import product
from extforge.maps.base import Map, ResolutionView, Seeds
from extforge.maps.evaluation import intermediate
from extforge.maps.summands import MODULE, Summand, summands
from extforge.resolution.partial import PartialResolution


def _layout(source: Summand, target: Summand, s: int) -> dict[int, slice]:
    """Return where a cochain on F_s between two summands keeps its values in each degree.

    The highest degree comes first. Elimination prefers early rows, so a solution is as nearly zero
    in low degrees as it can be, and a longer range changes it only if it must.
    """
    degrees = [t for t in reversed(source.degrees(s)) if target.dimension(t - 1)]
    ends = list(accumulate(len(source.places(s, t)) * target.dimension(t - 1) for t in degrees))
    return dict(zip(degrees, map(slice, [0, *ends], ends), strict=False))


def _length(layout: dict[int, slice]) -> int:
    return max((span.stop for span in layout.values()), default=0)


class Realisations:
    """These are the solutions for η on all generators of a resolution through filtration 3.

    `reserve` is called with the bytes that each large step will take, and may raise to end it.
    """

    def __init__(self, resolution: ResolutionView, reserve: Callable[[int], None]) -> None:
        self._resolution, self._reserve = resolution, reserve
        top = max(at.t for at in resolution.occupied()) - resolution.bottom
        partial = PartialResolution(resolution.module, max(0, top - 2), top)
        self._field, self._augmentation = partial.field, partial.augmentation
        self._copies = summands(resolution, partial.augmentation.classes)
        self._algebra, self._orbits = partial.algebra, cache(self._orbits_of)

    def _orbits_of(self, summand: Summand) -> Orbits:
        orbits = Orbits(self._algebra, summand)
        for t in summand.degrees(MODULE):
            orbits.plant(t, np.eye(summand.dimension(t), dtype=np.uint8))
        return orbits

    def _block(self, coefficients: Bytes, target: Summand, t: int, u: int) -> Bytes:
        """Return the matrix from values on generators of degree u to those in degree t."""
        count, lower, operations = coefficients.shape
        dimension = target.dimension(u - 1)
        self._reserve(8 * (operations + count * lower) * dimension * target.dimension(t - 1))
        action = self._orbits(target).rows(u - 1, t - u).reshape(dimension, operations, -1)
        values = product(
            2, coefficients.reshape(-1, operations), action.swapaxes(0, 1).reshape(operations, -1)
        )
        by_unknown = values.reshape(count, lower, dimension, -1).transpose(1, 2, 0, 3)
        return by_unknown.reshape(lower * dimension, -1)

    def _coboundary(
        self, source: Summand, target: Summand, s: int, last_row: Bytes | None = None
    ) -> DenseEchelon:
        """Eliminate the map from cochains on F_(s−1) to those on F_s, and perhaps one more row."""
        rows, columns = (_layout(source, target, row) for row in (s - 1, s))
        height, width = _length(rows) + (last_row is not None), _length(columns)
        self._reserve(height * (height + width) // 4)
        matrix = self._field.blank_matrix(height, width)

        def fill(span: slice, entries: Bytes) -> None:
            packed = self._field.rows(entries)
            matrix[span, : packed.shape[1]] = packed

        for u, span in rows.items():
            self._reserve((span.stop - span.start) * width)
            entries = np.zeros((span.stop - span.start, width), np.uint8)
            for t in (t for t in columns if (s, t, u) in source.coefficients):
                entries[:, columns[t]] = self._block(source.coefficients[s, t, u], target, t, u)
            fill(span, entries)
        if last_row is not None:
            fill(slice(-1, None), last_row[np.newaxis])
        return self._field.echelon(matrix, width)

    def _add(self, seeds: Seeds, source: Summand, target: Summand, cochain: Bytes) -> None:
        for t, span in _layout(source, target, 2).items():
            if cochain[span].any():
                if t not in seeds:
                    dimension = self._augmentation.classes.dimension(t - 1)
                    self._reserve(self._resolution.count(2, t) * dimension)
                    seeds[t] = np.zeros((self._resolution.count(2, t), dimension), np.uint8)
                rows, columns = source.places(2, t), target.places(MODULE, t - 1)
                seeds[t][np.ix_(rows, columns)] = cochain[span].reshape(len(rows), -1)

    def _solution(self, summand: Summand, sides: dict[int, Bytes]) -> Bytes:
        layout = _layout(summand, summand, 3)
        side = np.zeros(_length(layout), np.uint8)
        for t, span in layout.items():
            side[span] = sides[t][np.ix_(summand.places(3, t), summand.places(MODULE, t - 1))].flat
        reduced = self._coboundary(summand, summand, 3, side)
        for t, span in layout.items():
            if span.start <= reduced.pivots[-1] < span.stop:
                raise ExtforgeError(
                    f"d2 is obstructed at (n, s) = ({t - 3}, 3): a secondary operation is not zero "
                    "on the module, so no spectrum has it as its cohomology"
                )
        return self._entries(reduced.rows[-1:, reduced.split :], len(reduced.rows) - 1)[0]  # type: ignore[no-any-return]

    def _entries(self, rows: Rows, length: int) -> Bytes:
        self._reserve(len(rows) * length)
        return self._field.entries(rows, length)

    def start(self, h: Map) -> Seeds:
        """Solve for η. The composite of h must be saved on the generators of F_2."""
        resolution, augmentation = self._resolution, self._augmentation
        degrees = [at.t for at in resolution.occupied() if at.s == 3]
        degrees = [t for t in degrees if augmentation.classes.dimension(t - 1)]
        sides, seeds = {}, Seeds()
        for t in degrees:
            self._reserve(0)
            sides[t] = augmentation.apply(t - 1 - resolution.bottom, pack(2, intermediate(h, 3, t)))
        for copies in self._copies:
            cochain = self._solution(copies[0], sides)
            for summand in copies if cochain.any() else ():
                self._add(seeds, summand, summand, cochain)
        return dict(sorted(seeds.items()))

    def _classes(self, source: Summand) -> Iterator[tuple[Summand, Bytes]]:
        """Yield cocycles for a basis of Ext^(2,1) from a summand into each summand."""
        for targets in self._copies:
            if _layout(source, targets[0], 2):
                boundaries, cycles = (self._coboundary(source, targets[0], s) for s in (2, 3))
                basis = self._entries(cycles.homology(boundaries.image_pivots), len(cycles.rows))
                yield from ((target, cochain) for target in targets for cochain in basis)

    def choices(self) -> list[Seeds]:
        """Return classes of Ext^(2,1)(M, M) that kill only what every such class kills.

        A class that starts from a copy of a summand kills what its twin from the original does, so
        only one of them is needed. And a sum of classes that start from different summands kills
        just what each does, so they can share a chain map.
        """
        sums = defaultdict[int, Seeds](dict)
        for sources in self._copies:
            for number, (target, cochain) in enumerate(self._classes(sources[0])):
                turn, copy = divmod(number, len(sources))
                self._add(sums[turn], sources[copy], target, cochain)
        return list(sums.values())
