"""This module converts between packed vectors, and batches and planes in tail order, at odd p."""

import numpy as np

from extforge.algebra.free import file_places
from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import helper, kernel
from extforge.linalg.odd.residues import LANES, add_row
from extforge.linalg.simd import leading_zeros
from extforge.linalg.small import add_multiple

BATCH = WIDEST_BATCH = LANES
PLANE = 1


@helper
def _entry_bits(prime: int) -> int:
    """Return what `packing.entry_bits` does."""
    return 64 - leading_zeros(np.uint64(prime * (prime - 1)))


@helper
def packed_length(prime: int, length: int) -> int:
    """Return the number of words that a vector takes."""
    return -(-length // (64 // _entry_bits(prime)))


@helper
def pack_into(prime: int, entries: Bytes, vector: Words) -> None:
    """Write entries into a zeroed packed vector."""
    bits = _entry_bits(prime)
    for word in range(len(vector)):
        run = entries[word * (64 // bits) : (word + 1) * (64 // bits)]
        for i in range(len(run)):
            vector[word] |= np.uint64(run[i]) << np.uint64(i * bits)


@kernel
def to_file_order(
    basis: MilnorBasis, rows: Ints, counts: Ints, t: int, below: int, batch: Bytes, first: int,
    vectors: Words,
) -> None:  # fmt: skip
    """Write elements, from `first` on, into zeroed vectors in sseq's order.

    Those have entries for the generators of degree less than `below`.
    """
    places = file_places(basis, rows, counts, t, below)
    entries = np.empty(len(places), np.uint8)
    for i in range(len(vectors)):
        for at in range(len(places)):
            entries[at] = batch[places[at], first + i]
        pack_into(basis.prime, entries, vectors[i])


@kernel
def to_planes(basis: MilnorBasis, counts: Ints, t: int, vectors: Words, planes: Bytes) -> None:
    """Write packed decomposable vectors in sseq's order into planes, one a row."""
    places, bits = file_places(basis, basis.dims, counts, t, t), _entry_bits(basis.prime)
    mask, per_word = np.uint64((1 << bits) - 1), 64 // bits
    for i in range(len(vectors)):
        for word in range(vectors.shape[1]):
            for at in range(min(per_word, len(places) - word * per_word)):
                entry = vectors[i, word] >> np.uint64(at * bits) & mask
                planes[i, places[word * per_word + at]] = entry


def zero_batch(dimension: int) -> Bytes:
    """Return a batch of zero vectors."""
    return np.zeros((dimension, BATCH), np.uint8)


def planes_of(entries: Bytes) -> Bytes:
    """Return the planes of rows in tail order."""
    return entries


def batch_of(entries: Bytes) -> Bytes:
    """Return the batch of rows in tail order."""
    batch = zero_batch(entries.shape[1])
    batch[:, : len(entries)] = entries.T
    return batch


def add_entries(prime: int, entries: Bytes, factor: int, batch: Bytes) -> None:
    """Add a multiple of a batch to rows."""
    entries[:] = add_multiple(prime, entries, factor, batch[:, : len(entries)].T)


def add_batch(prime: int, batch: Bytes, other: Bytes) -> None:
    """Add one batch to another."""
    _add(prime, batch.reshape(-1), other.reshape(-1))


@kernel
def _add(prime: int, batch: Bytes, other: Bytes) -> None:
    add_row(batch, other, 1, prime)
