"""This module has the cohomology of Hom(C, N), for a free complex C and a finite module N.

A cochain at (s, t) takes each generator g of C_s to an element of N in degree |g| − t. Its
coordinates go by the part of C, then by the class of N, and then by the generator. A class of Ext
is a cocycle modulo coboundaries. The basis is the reduced basis of the cocycles, without the
vectors that begin where a coboundary does.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from extforge.algebra.action_terms import ActionTerms, trivial_action
from extforge.algebra.formula import letter_element
from extforge.algebra.milnor import MilnorBasis, key_of, milnor_basis
from extforge.arrays import Bytes, Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import ExtClass
from extforge.ext.groups import Ext, ExtMap, hopf_letters
from extforge.linalg.small import product
from extforge.linalg.subspaces import kernel, rank, span, times
from extforge.maps.base import D_SHIFT, Map, MapKind, ResolutionView
from extforge.maps.complexes import FreeComplex
from extforge.resolution.regions import Region

UNIT_ACTION = trivial_action(np.zeros(1, np.int64))


class Layout:
    """A layout says where the coordinates of the cochains on one resolution lie."""

    def __init__(self, resolution: ResolutionView, degrees: Ints) -> None:
        self._resolution, self.degrees = resolution, degrees
        self._first = resolution.bottom - int(degrees[-1])
        self._table = cache(self._offsets)

    def _offsets(self, s: int) -> Ints:
        counts, below = self._resolution.counts(s), self.degrees[-1] - self.degrees
        padded = np.pad(counts, int(below[0]))
        sizes = padded[np.arange(len(counts) + below[0])[:, np.newaxis] + below[0] - below]
        return np.pad(np.cumsum(sizes, axis=1), ((0, 0), (1, 0)))

    def starts(self, s: int, t: int) -> Ints:
        """Return where the coordinates on each class of N begin, and where the last end."""
        table = self._table(s)
        row: Ints = table[t - self._first] if 0 <= t - self._first < len(table) else 0 * table[0]
        return row

    def places(self, s: int, degrees: Ints, classes: Ints, generators: Ints) -> tuple[Ints, Ints]:
        """Return the t and the coordinate of some values on generators of these degrees."""
        t = degrees - self.degrees[classes]
        return t, self._table(s)[t - self._first, classes] + generators


class _Operations(NamedTuple):
    """These are the elements of one degree that act, with their entries on pairs of classes."""

    places: Ints
    pairs: Ints
    entries: Bytes


def _by_degree(action: ActionTerms) -> dict[int, _Operations]:
    found = {}
    for n in np.unique(action.rows[:, 2]).tolist():
        rows = action.rows[action.rows[:, 2] == n]
        places, i = np.unique(rows[:, 3], return_inverse=True)
        pairs, j = np.unique(rows[:, :2], axis=0, return_inverse=True)
        found[n] = _Operations(places, pairs, np.zeros((len(places), len(pairs)), np.uint8))
        found[n].entries[i, j.ravel()] = rows[:, 4]
    return found


class Pullback:
    """This is φ ↦ φ∘f on cochains, for a map f that is known in a region.

    Only the coefficients that act on N are read, which lie at the end of f's values.
    """

    def __init__(
        self,
        f: Map,
        region: Region,
        action: ActionTerms,
        layouts: Callable[[ResolutionView], Layout],
    ) -> None:
        self._f, self._region, self._operations = f, region, _by_degree(action)
        if f.kind is MapKind.DIFFERENTIAL:
            self._operations.pop(0, None)
        self._source, self._target, self._row = (
            layouts(f.source),
            layouts(f.target),
            cache(self._read),
        )

    def _terms(self, s: int, t: int) -> list[Ints]:
        """List g and h, each with its degree and class of N, and c, for the terms c·a·h of f(g)."""
        f, (row, end), found = self._f, self._f.image(s, t), list[Ints]()
        counts = {n: count for n in self._operations if (count := f.target.count(row, end - n))}
        if not (counts and f.is_stored(s, t)):
            return found
        degrees, firsts = f.target.blocks(row, end)
        starts = firsts[np.searchsorted(degrees, end - np.array(list(counts)))]
        lowest = int(starts.min())
        tails = f.source.tails(f, s, t, f.target.dimension(row, end) - lowest)
        for (n, count), start in zip(counts.items(), (starts - lowest).tolist(), strict=True):
            places, pairs, entries = self._operations[n]
            block = tails[:, start : start + count * f.target.dims[n]].reshape(
                len(tails), count, -1
            )
            if (block := block[:, :, places]).any():
                values = product(f.source.prime, block, entries)
                g, h, pair = np.nonzero(values)
                own, other = np.full(len(g), t), np.full(len(g), end - n)
                terms = g, own, pairs[pair, 1], h, other, pairs[pair, 0], values[g, h, pair]
                found.append(np.array(terms))
        return found

    def _read(self, s: int) -> tuple[Ints, Ints]:
        """Return the entries into filtration s, sorted by their t."""
        degrees = range(self._region.bottom + s, self._region.last_stem(s) + s + 1)
        parts = [part for t in degrees if self._f.source.count(s, t) for part in self._terms(s, t)]
        g, own, later, h, other, earlier, c = np.hstack([np.zeros((7, 0), np.int64), *parts])
        t, columns = self._source.places(s, own, later, g)
        _, rows = self._target.places(s - self._f.shift.s, other, earlier, h)
        order = np.argsort(t)
        return t[order], np.array([rows, columns, c])[:, order]

    def fill(self, matrix: Ints, s: int, t: int, sign: int = 1) -> None:
        """Write the matrix into the cochains at (s, t) of f's source."""
        if matrix.size and self._operations:
            degrees, entries = self._row(s)
            rows, columns, c = entries[:, slice(*np.searchsorted(degrees, [t, t + 1]))]
            matrix[rows, columns] = sign * c % self._f.source.prime


def _times_hopf(basis: MilnorBasis, action: ActionTerms, key: int, t: int) -> ActionTerms:
    """Return the terms of a·(ι ⊗ m) on θι ⊗ N, for the generator θ with this key and degree."""
    source, target, n, place, c = action.rows[action.rows[:, 2] + t < len(basis.dims)].T
    tails = basis.firsts[n] + basis.file_order[basis.starts[n] + place]
    masks, mask = basis.exponents[tails, 0], key // basis.mask_stride if basis.prime > 2 else 0
    signs = np.bitwise_count(masks & mask - 1) * bool(mask) + t * action.degrees[target]
    keys, places = basis.keys[tails] + key, np.full(len(n), -1)
    for end in np.unique(n + t).tolist():
        order = basis.file_order[basis.starts[end] : basis.starts[end + 1]]
        listed, own = basis.keys[basis.firsts[end] + order], (n + t == end) & (masks & mask == 0)
        own &= np.isin(keys, listed)
        places[own] = np.searchsorted(listed, keys[own])
    rows = np.column_stack([source, target, n + t, places, (1 - signs % 2 * 2) * c % basis.prime])
    return ActionTerms(action.degrees, rows[places >= 0])


class CochainExt(Ext):
    """This is the cohomology of Hom(C, N) in a region. `resolution` is C's first part."""

    has_chain_maps = False

    def __init__(
        self, source: FreeComplex, region: Region, kind: str, action: ActionTerms = UNIT_ACTION
    ) -> None:
        super().__init__(source.parts[0].resolution, region)
        self.source, self.action, self.kind, self.is_ring = source, action, kind, False
        self.layout = cache(partial(Layout, degrees=action.degrees))
        self._pullbacks, self._rank = cache(self._new_pullbacks), cache(self._coboundary_rank)
        self._translation = cache(self._translate)

    def part_starts(self, at: Bidegree) -> list[int]:
        """Return where each part's coordinates begin, and where the last end."""
        places = ((self.layout(part), at - shift) for part, shift in self.source.parts)
        return [0, *accumulate(int(layout.starts(own.s, own.t)[-1]) for layout, own in places)]

    @cached_property
    def _basis(self) -> MilnorBasis:
        top = max(part.top for part, _ in self.source.parts)
        return milnor_basis(self.resolution.module.profile, top)

    def _new_pullbacks(self, hopf: int) -> list[Pullback]:
        """Return those of the arrows, for δ or for the Hopf class of a degree."""
        action = self.action
        if hopf:
            theta = letter_element(hopf_letters(self.resolution.module.profile, hopf)[hopf])
            action = _times_hopf(self._basis, action, key_of(self._basis, theta), hopf)
        return [Pullback(a.f, a.region, action, self.layout) for a in self.source.arrows]

    def coboundary(self, at: Bidegree, hopf: int = 0) -> Ints:
        """Return the matrix of δ on the cochains, or that of the Hopf class of a degree."""
        end = at + Bidegree.at(s=1, t=hopf)
        rows, columns = self.part_starts(at), self.part_starts(end)
        matrix = np.zeros((rows[-1], columns[-1]), np.int64)
        for (i, j, sign, *_), pullback in zip(
            self.source.arrows, self._pullbacks(hopf), strict=True
        ):
            own = end - self.source.parts[i].shift
            pullback.fill(
                matrix[rows[j] : rows[j + 1], columns[i] : columns[i + 1]], own.s, own.t, sign
            )
        return matrix

    def _coboundary_rank(self, at: Bidegree) -> int:
        return rank(self.prime, self.coboundary(at)) if self.part_starts(at)[-1] else 0

    def dimension(self, at: Bidegree) -> int:
        """Return the dimension of the cohomology."""
        size = self.part_starts(at)[-1] if self.region.holds(at.n, at.s) else 0
        return size and size - self._rank(at) - self._rank(at - D_SHIFT)

    @cached_property
    def _occupied(self) -> list[Bidegree]:
        return sorted(filter(self.dimension, self.region.bidegrees()))

    def occupied(self) -> list[Bidegree]:
        """Return the bidegrees of the nonzero groups, in order."""
        return list(self._occupied)

    def _translate(self, at: Bidegree) -> tuple[Ints, Ints]:
        """Return the matrices from classes to cocycles, and back."""
        if not self.dimension(at):
            none = np.zeros((0, self.part_starts(at)[-1]), np.int64)
            return none, none.T
        boundaries, pivots = span(self.prime, self.coboundary(at - D_SHIFT))
        cocycles = kernel(self.prime, self.coboundary(at))
        leading = (cocycles != 0).argmax(axis=1)
        cocycles, leading = (a[~np.isin(leading, pivots)] for a in (cocycles, leading))
        classes = np.zeros_like(cocycles.T)
        classes[pivots] = -boundaries[:, leading] % self.prime
        classes[leading, np.arange(len(leading))] = 1
        return cocycles, classes

    def cocycles(self, at: Bidegree) -> Ints:
        """Return a cocycle for each basis class."""
        return self._translation(at)[0]

    def cocycle(self, x: ExtClass) -> Ints:
        """Return the cocycle of a class."""
        return times(self.prime, x.vector, self.cocycles(x.bidegree))

    def classes(self, at: Bidegree, cocycles: Ints) -> Ints:
        """Return the coordinates of the classes of some cocycles."""
        return times(self.prime, cocycles, self._translation(at)[1])

    def hopf_matrix(self, h: Bidegree, source: Bidegree) -> Ints:
        """Return the matrix of multiplication by a Hopf class, from the differential."""
        images = times(self.prime, self.cocycles(source), self.coboundary(source, h.t))
        return self.classes(source + h, images)

    def from_first_part(self, first: Ext) -> ExtMap:
        """Return the map into a cone's Ext from that of the source of its map."""
        shift = self.source.parts[0].shift

        def matrix(at: Bidegree) -> Ints:
            shape = first.dimension(at), self.part_starts(at + shift)[-1]
            return self.classes(at + shift, np.eye(*shape, dtype=np.int64))

        return ExtMap(first, self, shift, matrix)

    def to_second_part(self, second: Ext) -> ExtMap:
        """Return the map from a cone's Ext to that of the target of its map."""
        shift = self.source.parts[1].shift
        back = Bidegree(n=-shift.n, s=-shift.s)
        return ExtMap(
            self, second, back, lambda at: self.cocycles(at)[:, self.part_starts(at)[1] :]
        )
