"""This module has free modules, maps between them, and batches of their elements.

A free module is its `counts`: the number of generators in each degree, from 0. Its basis in degree
t goes by generator, and for each generator through the algebra in tail order. A *batch* holds
a few elements side by side, with a row for each basis element. They may lie in lower degrees than
the batch's own: a generator then has as many rows as any of them needs.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Ints, Rows
from extforge.jit import helper, kernel


class FreeMap(NamedTuple):
    """This is a map of degree 0 from a free module, given by its values on the generators.

    The values in one degree are *planes*, one after another. A plane has a byte for each basis
    element of the target, with the value of one generator, or at p = 2 of eight in its bits.
    Basis elements past its length have coefficient zero.
    """

    counts: Ints
    starts: Ints
    lengths: Ints
    planes: Bytes


class Coefficients(NamedTuple):
    """This is a batch Σ c_(u,g) u·g, given by its coefficients on monomials u.

    Its first sizes[0] elements have degree t, the next sizes[1] have degree t − 1, and so on. The
    generators of one degree have a row each, from starts[degree] on, with an entry for each lane.
    """

    sizes: Ints
    t: int
    starts: Ints
    words: Rows


@helper
def row_start(x: Coefficients, degree: int, generator: int, count: int) -> int:
    """Return where the row of one of the `count` generators of a degree begins."""
    stride = (x.starts[degree + 1] - x.starts[degree]) // count
    return int(x.starts[degree] + generator * stride)


@helper
def first_element(sizes: Ints, shift: int) -> int:
    """Return where the elements that lie `shift` below a batch's degree begin in a row of it.

    Those of one degree lie within one word of 64.
    """
    first = 0
    for own in range(shift + 1):
        if (first & 63) + sizes[own] > 64:
            first = first + 63 & -64
        first += sizes[own]
    return first - int(sizes[shift])


@helper
def batch_words(sizes: Ints) -> int:
    """Count the words of 64 elements in a row of a batch. An odd prime's has one row of bytes."""
    return max(1, first_element(sizes, len(sizes) - 1) + int(sizes[-1]) + 63 >> 6)


@helper
def dimension(dims: Ints, counts: Ints, t: int, below: int) -> int:
    """Return the dimension in degree t on the generators of degree less than `below`."""
    total = 0
    for degree in range(below):
        if counts[degree]:
            total += counts[degree] * dims[t - degree]
    return total


@kernel
def decomposable_dimension(dims: Ints, counts: Ints, t: int) -> int:
    """Return the dimension in degree t, without the generators of that degree."""
    return dimension(dims, counts, t, t)


@kernel
def dimension_with_generators(dims: Ints, counts: Ints, t: int) -> int:
    """Return the whole dimension in any degree t."""
    return dimension(dims, counts, t, min(t + 1, len(counts)))


@kernel
def file_places(basis: MilnorBasis, rows: Ints, counts: Ints, t: int, below: int) -> Ints:
    """Return, for each element of degree t in sseq's order, its position in tail order.

    Only the generators of degree less than `below` count. One that is n below t has rows[n] rows.
    """
    below = min(below, len(counts))
    places, done, offset = np.empty(dimension(basis.dims, counts, t, below), np.int64), 0, 0
    for degree in range(below):
        for _ in range(counts[degree]):
            first, dim = basis.starts[t - degree], basis.dims[t - degree]
            for place in range(dim):
                places[done + place] = offset + basis.file_order[first + place]
            done, offset = done + dim, offset + rows[t - degree]
    return places


@kernel
def to_tail_order(basis: MilnorBasis, counts: Ints, t: int, entries: Bytes) -> Bytes:
    """Reorder rows over the whole basis of degree t, from sseq's order to tail order."""
    ordered, places = np.empty_like(entries), file_places(basis, basis.dims, counts, t, t + 1)
    for row in range(len(entries)):
        for at in range(len(places)):
            ordered[row, np.uint64(places[at])] = entries[row, at]
    return ordered
