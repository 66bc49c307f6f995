"""Free modules, maps between them, and batches of their elements.

A free module is its `counts`: the number of generators in each degree, from 0. Its basis in degree
t goes by generator, and for each generator through the algebra in tail order. A *batch* holds up to
64 elements, as one word for each basis element, with element i in bit i.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.bits import add_bit, bit

BATCH = 64
PLANE = 8


class FreeMap(NamedTuple):
    """A map of degree 0 from a free module, by its values on the generators.

    The values in one degree are *planes*, one after another. A plane has a byte for each basis
    element of the target, with the values of eight generators in its bits. Basis elements past
    its length have coefficient zero.
    """

    counts: Ints
    starts: Ints
    lengths: Ints
    planes: Bytes


@helper
def dimension(dims: Ints, counts: Ints, t: int, below: int) -> int:
    """The dimension in degree t of the span of the generators of degree less than `below`."""
    total = 0
    for degree in range(below):
        if counts[degree]:
            total += counts[degree] * dims[t - degree]
    return total


@kernel
def decomposable_dimension(dims: Ints, counts: Ints, t: int) -> int:
    """The dimension in degree t, without the generators of that degree."""
    return dimension(dims, counts, t, t)


@kernel
def to_file_order(basis: MilnorBasis, counts: Ints, t: int, batch: Words, vectors: Words) -> None:
    """Write a batch of decomposable elements into zeroed packed vectors in sseq's order."""
    for i in range(len(vectors)):
        vector, offset = vectors[i], 0
        for degree in range(t):
            for _ in range(counts[degree]):
                order = basis.file_order[basis.starts[t - degree] : basis.starts[t - degree + 1]]
                for place in range(len(order)):
                    entry = batch[np.uint64(offset + order[place])] >> np.uint64(i) & np.uint64(1)
                    add_bit(vector, offset + place, entry)
                offset += len(order)


@kernel
def to_planes(basis: MilnorBasis, counts: Ints, t: int, vectors: Words, planes: Bytes) -> None:
    """Write packed decomposable vectors in sseq's order into zeroed planes, one a row."""
    for i in range(len(vectors)):
        vector, plane, offset = vectors[i], planes[i // PLANE], 0
        for degree in range(t):
            for _ in range(counts[degree]):
                order = basis.file_order[basis.starts[t - degree] : basis.starts[t - degree + 1]]
                for place in range(len(order)):
                    entry = bit(vector, offset + place) << np.uint64(i % PLANE)
                    plane[np.uint64(offset + order[place])] |= entry
                offset += len(order)
