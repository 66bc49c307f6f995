"""This module has what elimination gives: echelon forms and quasi-inverses."""

from typing import NamedTuple

from extforge.arrays import Flags, Ints, Rows


class QuasiInverse(NamedTuple):
    """A quasi-inverse lifts v in the image of a linear map to Σ v[c]·rows[pivots[c]].

    `pivots[c]` is −1 where column c is no pivot; the others count up from 0.
    """

    pivots: Ints
    rows: Rows
    source_dim: int

    @property
    def nbytes(self) -> int:
        """Return the memory that it holds."""
        return self.pivots.nbytes + self.rows.nbytes


class Echelon(NamedTuple):
    """This is a reduced matrix: row i is [x·M | x] for a vector x whose last entry is at i.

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
    def nbytes(self) -> int:
        """Return the memory that it holds."""
        return self.pivots.nbytes + self.rows.nbytes

    @property
    def cycle_ends(self) -> Flags:
        """Flag the rows at which a kernel vector can end."""
        return self.pivots < 0

    @property
    def image_pivots(self) -> Ints:
        """Return the columns at which a vector of the image can end."""
        return self.pivots[self.pivots >= 0]

    def homology_ends(self, image_pivots: Ints) -> Flags:
        """Flag the rows at which the vectors of `homology` end."""
        is_new = self.cycle_ends
        is_new[image_pivots] = False
        return is_new

    def homology(self, image_pivots: Ints) -> Rows:
        """Return the first kernel vectors that are independent of an image with these pivots.

        The one that ends at a dependent row is zero at all the others. So it is independent of the
        image and of those before it exactly when nothing in the image ends at that row.
        """
        return self.rows[self.homology_ends(image_pivots), self.split :]
