"""What elimination gives, and what it asks of a field.

A field holds a matrix as *rows* in a layout of its own. Rows are taken in order, and a row's pivot
is its last nonzero column. A row that depends on the rows before it is never added to another, so
preimages use only the first independent rows. No block size can change a result.
"""

from functools import cache
from typing import NamedTuple, Protocol

from extforge.arrays import Bytes, Flags, Ints, Rows, Words


class QuasiInverse(NamedTuple):
    """A section of a linear map: v in the image comes from Σ v[c]·rows[pivots[c]].

    `pivots[c]` is −1 where column c is no pivot; the others count up from 0.
    """

    pivots: Ints
    rows: Rows
    source_dim: int


class Echelon(NamedTuple):
    """A reduced matrix: row i is [x·M | x] for a vector x whose last entry is at i.

    Later rows may have been added to those with a pivot. `pivots[i]` is −1 where x·M = 0.
    """

    rows: Rows
    pivots: Ints
    target_dim: int
    split: int
    """Where x begins in a row."""
    rank: int
    columns: Flags | None = None
    """Those that M was cut down to, if it was. The others are zero."""

    @property
    def cycle_ends(self) -> Flags:
        """The rows at which a kernel vector can end."""
        return self.pivots < 0

    @property
    def image_pivots(self) -> Ints:
        return self.pivots[self.pivots >= 0]

    def homology_ends(self, image_pivots: Ints) -> Flags:
        """The rows at which the vectors of `homology` end."""
        is_new = self.cycle_ends
        is_new[image_pivots] = False
        return is_new

    def homology(self, image_pivots: Ints) -> Rows:
        """The first kernel vectors that are independent of an image with these pivots.

        The one that ends at a dependent row is zero at all the others. So it is independent of the
        image and of those before it exactly when nothing in the image ends at that row.
        """
        return self.rows[self.homology_ends(image_pivots), self.split :]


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
