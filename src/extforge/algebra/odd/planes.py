"""Between packed vectors in sseq's order, and batches and planes in tail order."""

import numpy as np

from extforge.algebra.free import dimension
from extforge.algebra.milnor import MilnorBasis
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import kernel
from extforge.linalg.odd.residues import LANES, add_row
from extforge.linalg.packing import pack, unpack

BATCH = LANES
PLANE = 1


@kernel
def _file_places(basis: MilnorBasis, counts: Ints, t: int) -> Ints:
    """For each decomposable of degree t in sseq's order, its position in tail order."""
    places, offset = np.empty(dimension(basis.dims, counts, t, t), np.int64), 0
    for degree in range(t):
        for _ in range(counts[degree]):
            first, dim = basis.starts[t - degree], basis.dims[t - degree]
            for place in range(dim):
                places[offset + place] = offset + basis.file_order[first + place]
            offset += dim
    return places


def to_file_order(basis: MilnorBasis, counts: Ints, t: int, batch: Bytes, vectors: Words) -> None:
    vectors[:] = pack(basis.prime, batch[_file_places(basis, counts, t), : len(vectors)].T)


def to_planes(basis: MilnorBasis, counts: Ints, t: int, vectors: Words, planes: Bytes) -> None:
    planes[:, _file_places(basis, counts, t)] = unpack(basis.prime, vectors, planes.shape[1])


def zero_batch(dimension: int) -> Bytes:
    return np.zeros((dimension, BATCH), np.uint8)


def add_batch(prime: int, batch: Bytes, other: Bytes) -> None:
    _add(prime, batch.reshape(-1), other.reshape(-1))


@kernel
def _add(prime: int, batch: Bytes, other: Bytes) -> None:
    add_row(batch, other, 1, prime)
