"""This module says what elimination asks of a field, and chooses the field.

A field holds a matrix as *rows* in a layout of its own. Rows are taken in order, and a row's pivot
is its last nonzero column. A row that depends on the rows before it is never added to another, so
preimages use only the first independent rows. No block size can change a result.
"""

from functools import cache
from typing import Protocol

from extforge.arrays import Bytes, Rows, Words
from extforge.linalg.echelon import DenseEchelon, DenseQuasiInverse, QuasiInverse


class Field(Protocol):
    """A field makes, converts and eliminates rows, which are vectors in its own layout."""

    prime: int
    entry_bytes: float

    def zero_rows(self, count: int, length: int) -> Rows:
        """Return rows that are zero."""

    def rows(self, entries: Bytes) -> Rows:
        """Return the rows that have these entries."""

    def entries(self, rows: Rows, length: int) -> Bytes:
        """Return the first entries of rows, a byte each."""

    def from_packed(self, vectors: Words, length: int) -> Rows:
        """Return the rows of packed vectors."""

    def to_packed(self, rows: Rows, length: int) -> Words:
        """Return rows as packed vectors."""

    def identity(self, dimension: int) -> QuasiInverse:
        """Return the inverse of the identity map."""

    def blank_matrix(self, source_dim: int, target_dim: int) -> Rows:
        """Return a zero matrix, with room on its right for `echelon` to record row operations."""

    def echelon(self, matrix: Rows, target_dim: int) -> DenseEchelon:
        """Reduce, in place, a matrix that began as `blank_matrix`."""

    def quasi_inverse(self, reduced: DenseEchelon, more_rows: Rows) -> DenseQuasiInverse:
        """Return the quasi-inverse of the matrix that has `more_rows` below the reduced ones."""


@cache
def field_of(prime: int) -> Field:
    """Return F_p, importing only its own kernels."""
    if prime == 2:
        from extforge.linalg.binary.field import BinaryField

        return BinaryField()
    from extforge.linalg.odd.field import OddField

    return OddField(prime)


def echelon_of(field: Field, entries: Bytes) -> DenseEchelon:
    """Return the echelon form of a matrix with a byte for each entry."""
    matrix, rows = field.blank_matrix(*entries.shape), field.rows(entries)
    matrix[:, : rows.shape[1]] = rows
    return field.echelon(matrix, entries.shape[1])
