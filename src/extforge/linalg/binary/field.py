"""This module has F_2 as a `Field`. Rows are packed as in a store, and padded to whole vectors."""

import numpy as np

from extforge.arrays import Bytes, Words
from extforge.linalg.binary.bits import padded_words
from extforge.linalg.binary.elimination import eliminate, reduce_by, section
from extforge.linalg.binary.sparse import SparseQuasiInverse
from extforge.linalg.binary.substitution import Steps
from extforge.linalg.echelon import DenseEchelon, DenseQuasiInverse
from extforge.linalg.packing import packed_words, unpack


class BinaryField:
    """This is F_2. `Field` says what each method does."""

    prime = 2
    entry_bytes = 1 / 8

    def zero_rows(self, count: int, length: int) -> Words:
        return np.zeros((count, padded_words(length)), np.uint64)

    def rows(self, entries: Bytes) -> Words:
        rows, octets = self.zero_rows(*entries.shape), np.packbits(entries, 1, bitorder="little")
        rows.view(np.uint8)[:, : octets.shape[1]] = octets
        return rows

    def entries(self, rows: Words, length: int) -> Bytes:
        return unpack(2, rows, length)

    def from_packed(self, vectors: Words, length: int) -> Words:
        rows = self.zero_rows(len(vectors), length)
        rows[:, : vectors.shape[1]] = vectors
        return rows

    def to_packed(self, rows: Words, length: int) -> Words:
        return np.ascontiguousarray(rows[:, : packed_words(2, length)])

    def identity(self, dimension: int) -> SparseQuasiInverse:
        no_steps = Steps(np.empty((0, 2), np.uint32), np.empty(0, np.uint16))
        return SparseQuasiInverse(np.arange(dimension, dtype=np.uint32), no_steps, dimension)

    def blank_matrix(self, source_dim: int, target_dim: int) -> Words:
        width = padded_words(target_dim) + padded_words(source_dim)
        return np.zeros((source_dim, width), np.uint64)

    def echelon(self, matrix: Words, target_dim: int) -> DenseEchelon:
        split = padded_words(target_dim)
        pivots, rank = eliminate(matrix, split, 0)
        return DenseEchelon(pivots, target_dim, rank, matrix, split)

    def quasi_inverse(self, reduced: DenseEchelon, more_rows: Words) -> DenseQuasiInverse:
        rows, pivots, target_dim, split = (
            reduced.rows,
            reduced.pivots,
            reduced.target_dim,
            reduced.split,
        )
        source_dim = len(rows) + len(more_rows)
        added = np.zeros((len(more_rows), split + padded_words(source_dim)), np.uint64)
        added[:, :split] = more_rows
        reduce_by(added, rows, pivots)
        added_pivots, _ = eliminate(added, split, len(rows))
        return DenseQuasiInverse(
            *section(rows, pivots, added, added_pivots, split, target_dim), source_dim
        )
