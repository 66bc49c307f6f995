"""This module has what elimination gives: echelon forms and quasi-inverses."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from extforge.arrays import Flags, Ints, Rows


class QuasiInverse(ABC):
    """A quasi-inverse lifts v in the image of a linear map to Σ v[c]·rows[pivots[c]]."""

    source_dim: int
    rank: int

    @abstractmethod
    def dense(self) -> "DenseQuasiInverse":
        """Return it as a matrix, which is the form that is saved."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Return the memory that it holds."""


class DenseQuasiInverse(QuasiInverse):
    """This holds the lift of each pivot column.

    `pivots[c]` is −1 where column c is no pivot; the others count up from 0.
    """

    def __init__(self, pivots: Ints, rows: Rows, source_dim: int) -> None:
        self.pivots, self.rows, self.source_dim, self.rank = pivots, rows, source_dim, len(rows)

    def dense(self) -> "DenseQuasiInverse":
        return self

    @property
    def nbytes(self) -> int:
        return self.pivots.nbytes + self.rows.nbytes


@dataclass(eq=False)
class Echelon(ABC):
    """This is a matrix M after elimination, by the rules of `field`."""

    pivots: Ints
    """Each row's pivot column, or −1 if it depends on the rows before it."""
    target_dim: int
    rank: int
    acyclic: tuple[range, range] = field(default=(range(0), range(0)), kw_only=True)
    """The rows and the columns of an acyclic subcomplex that was left out of M, as zeros."""
    sources: Flags | None = field(default=None, kw_only=True)
    """If it is given, only these rows belong to the source. The others are zero, and no cycles."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Return the memory that it holds."""

    @abstractmethod
    def cycles(self, ends: Flags) -> Rows:
        """Return the kernel vector that ends at each of these rows.

        It is zero at the other dependent rows.
        """

    @property
    def cycle_ends(self) -> Flags:
        """Flag the rows at which a kernel vector can end."""
        return self.pivots < 0 if self.sources is None else (self.pivots < 0) & self.sources

    @property
    def image_pivots(self) -> Ints:
        """Return the columns at which a vector of the image can end, and those left out."""
        pivots, columns = self.pivots[self.pivots >= 0], self.acyclic[1]
        return np.append(pivots, np.arange(columns.start, columns.stop)) if columns else pivots

    def homology_ends(self, image_pivots: Ints) -> Flags:
        """Flag the rows at which the vectors of `homology` end."""
        is_new, rows = self.cycle_ends, self.acyclic[0]
        is_new[image_pivots] = is_new[rows.start : rows.stop] = False
        return is_new

    def homology(self, image_pivots: Ints) -> Rows:
        """Return the first kernel vectors that are independent of an image with these pivots.

        The one that ends at a dependent row is zero at all the others. So it is independent of the
        image and of those before it exactly when nothing in the image ends at that row.
        """
        return self.cycles(self.homology_ends(image_pivots))


@dataclass(eq=False)
class DenseEchelon(Echelon):
    """In this form, row i is [x·M | x] for a vector x whose last entry is at i.

    Later rows may have been added to those with a pivot.
    """

    rows: Rows
    split: int
    """Where x begins in a row."""
    columns: Flags | None = None
    """Those that M was cut down to, if it was. The others are zero."""

    @property
    def nbytes(self) -> int:
        return self.pivots.nbytes + self.rows.nbytes

    def cycles(self, ends: Flags) -> Rows:
        return self.rows[ends, self.split :]
