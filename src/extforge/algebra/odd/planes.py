"""This module converts between packed vectors, and batches and planes in tail order, at odd p."""

import numpy as np

from extforge.algebra.free import file_places
from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import kernel
from extforge.linalg.odd.residues import LANES, add_row
from extforge.linalg.packing import pack, unpack
from extforge.linalg.small import add_multiple

BATCH = LANES
PLANE = 1


def to_file_order(
    basis: MilnorBasis, rows: Ints, counts: Ints, t: int, batch: Bytes, first: int, vectors: Words
) -> None:
    """Write decomposable elements, from `first` on, into vectors in sseq's order."""
    places = file_places(basis, rows, counts, t, t)
    vectors[:] = pack(basis.prime, batch[places, first : first + len(vectors)].T)


def to_planes(basis: MilnorBasis, counts: Ints, t: int, vectors: Words, planes: Bytes) -> None:
    """Write packed decomposable vectors in sseq's order into planes, one a row."""
    places = file_places(basis, basis.dims, counts, t, t)
    planes[:, places] = unpack(basis.prime, vectors, planes.shape[1])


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
