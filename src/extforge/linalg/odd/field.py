"""This module has F_p as a `Field`, for an odd p."""

import numpy as np

from extforge.arrays import Bytes, Words
from extforge.linalg.echelon import DenseEchelon, DenseQuasiInverse
from extforge.linalg.odd.elimination import eliminate, section
from extforge.linalg.odd.residues import padded
from extforge.linalg.packing import pack, unpack
from extforge.linalg.small import inverses_modulo


class OddField:
    """This is F_p for an odd p. `Field` says what each method does."""

    entry_bytes = 1.0

    def __init__(self, prime: int) -> None:
        self.prime = prime
        self._inverses = inverses_modulo(prime)

    def zero_rows(self, count: int, length: int) -> Bytes:
        return np.zeros((count, padded(length)), np.uint8)

    def rows(self, entries: Bytes) -> Bytes:
        rows = self.zero_rows(*entries.shape)
        rows[:, : entries.shape[1]] = entries
        return rows

    def entries(self, rows: Bytes, length: int) -> Bytes:
        return rows[:, :length]

    def from_packed(self, vectors: Words, length: int) -> Bytes:
        return self.rows(unpack(self.prime, vectors, length))

    def to_packed(self, rows: Bytes, length: int) -> Words:
        return pack(self.prime, rows[:, :length])

    def identity(self, dimension: int) -> DenseQuasiInverse:
        rows = self.zero_rows(dimension, dimension)
        np.fill_diagonal(rows, 1)
        return DenseQuasiInverse(np.arange(dimension), rows, dimension)

    def blank_matrix(self, source_dim: int, target_dim: int) -> Bytes:
        return np.zeros((source_dim, padded(target_dim) + padded(source_dim)), np.uint8)

    def echelon(self, matrix: Bytes, target_dim: int) -> DenseEchelon:
        split = padded(target_dim)
        pivots, rank = eliminate(matrix, split, 0, self._inverses)
        return DenseEchelon(pivots, target_dim, rank, matrix, split)

    def quasi_inverse(self, reduced: DenseEchelon, more_rows: Bytes) -> DenseQuasiInverse:
        rows, pivots, target_dim, split = (
            reduced.rows,
            reduced.pivots,
            reduced.target_dim,
            reduced.split,
        )
        source_dim = len(rows) + len(more_rows)
        added = np.zeros((len(more_rows), split + padded(source_dim)), np.uint8)
        added[:, :split] = more_rows
        return DenseQuasiInverse(
            *section(rows, pivots, added, split, target_dim, self._inverses), source_dim
        )
