"""What elimination gives, and what it asks of a field.

A field holds a matrix as *rows* in a layout of its own. Rows are taken in order, and a row's pivot
is its last nonzero column. A row that depends on the rows before it is never added to another, so
preimages use only the first independent rows. No block size can change a result.
"""

from functools import cache
from typing import Protocol

from extforge.arrays import Bytes, Rows, Words
from extforge.linalg.echelon import Echelon, QuasiInverse


class Field(Protocol):
    prime: int
    entry_bytes: float

    def zero_rows(self, count: int, length: int) -> Rows: ...
    def rows(self, entries: Bytes) -> Rows: ...
    def entries(self, rows: Rows, length: int) -> Bytes: ...
    def from_packed(self, vectors: Words, length: int) -> Rows: ...
    def to_packed(self, rows: Rows, length: int) -> Words: ...

    def blank_matrix(self, source_dim: int, target_dim: int) -> Rows:
        """A zero matrix, with room on its right for `echelon` to record the row operations."""

    def echelon(self, matrix: Rows, target_dim: int) -> Echelon:
        """Reduce, in place, a matrix that began as `blank_matrix`."""

    def quasi_inverse(self, reduced: Echelon, more_rows: Rows) -> QuasiInverse:
        """The section of the matrix that has `more_rows` below the reduced ones."""


@cache
def field_of(prime: int) -> Field:
    """Only the kernels of the field in use are imported."""
    if prime == 2:
        from extforge.linalg.binary.field import BinaryField

        return BinaryField()
    from extforge.linalg.odd.field import OddField

    return OddField(prime)


def echelon_of(field: Field, entries: Bytes) -> Echelon:
    matrix, rows = field.blank_matrix(*entries.shape), field.rows(entries)
    matrix[:, : rows.shape[1]] = rows
    return field.echelon(matrix, entries.shape[1])
