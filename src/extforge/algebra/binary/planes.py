"""This module converts between packed vectors, and batches and planes in tail order, at p = 2."""

import numpy as np

from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import kernel
from extforge.linalg.binary.bits import ONE, add_bit, bit

BATCH = 64
WIDEST_BATCH = 4 * BATCH
PLANE = 8


@kernel
def to_file_order(
    basis: MilnorBasis, rows: Ints, counts: Ints, t: int, below: int, batch: Words, first: int,
    vectors: Words,
) -> None:  # fmt: skip
    """Write elements, from `first` on, into zeroed vectors in sseq's order.

    Those have entries for the generators of degree less than `below`.
    """
    for i in range(len(vectors)):
        vector, element, done, offset = vectors[i], np.uint64(first + i), 0, 0
        for degree in range(below):
            for _ in range(counts[degree]):
                order = basis.file_order[basis.starts[t - degree] : basis.starts[t - degree + 1]]
                for place in range(len(order)):
                    entry = batch[np.uint64(offset + order[place])] >> element & ONE
                    add_bit(vector, done + place, entry)
                done, offset = done + len(order), offset + rows[t - degree]


@kernel
def to_planes(basis: MilnorBasis, counts: Ints, t: int, vectors: Words, planes: Bytes) -> None:
    """Write packed vectors in sseq's order into zeroed planes, one a row, as far as those go."""
    for i in range(len(vectors)):
        vector, plane, offset = vectors[i], planes[i // PLANE], 0
        for degree in range(t + 1):
            for _ in range(counts[degree] if offset < len(plane) else 0):
                order = basis.file_order[basis.starts[t - degree] : basis.starts[t - degree + 1]]
                for place in range(len(order)):
                    entry = bit(vector, offset + place) << np.uint64(i % PLANE)
                    plane[np.uint64(offset + order[place])] |= entry
                offset += len(order)


def zero_batch(dimension: int) -> Words:
    """Return a batch of zero vectors."""
    return np.zeros(dimension, np.uint64)


def add_batch(_: int, batch: Words, other: Words) -> None:
    """Add one batch to another."""
    batch ^= other


def planes_of(entries: Bytes) -> Bytes:
    """Return the planes of rows in tail order."""
    return entries if len(entries) == 1 else np.packbits(entries, axis=0, bitorder="little")


@kernel
def batch_of(entries: Bytes) -> Words:
    """Return the batch of rows in tail order."""
    batch = np.zeros(entries.shape[1], np.uint64)
    for i in range(len(entries)):
        for at in range(len(batch)):
            batch[at] |= np.uint64(entries[i, at]) << np.uint64(i)
    return batch


@kernel
def add_entries(_prime: int, entries: Bytes, _factor: int, batch: Words) -> None:
    """Add a batch to rows."""
    for i in range(len(entries)):
        for at in range(len(batch)):
            entries[i, at] ^= np.uint8(batch[at] >> np.uint64(i) & np.uint64(1))
