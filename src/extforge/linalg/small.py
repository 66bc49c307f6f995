"""This module has matrices over F_p in plain NumPy, for modules.

They need no kernels, so they start at once.
"""

import numpy as np

from extforge.arrays import Bytes, Ints


def product(prime: int, left: Bytes, right: Bytes) -> Bytes:
    """Return the product of two matrices."""
    # Floats are exact in this range, and only they are multiplied by BLAS.
    exact = np.float32 if left.shape[-1] * prime**2 < 1 << 24 else np.float64
    total: Ints = (left.astype(exact) @ right.astype(exact)).astype(np.int64)
    return (total % prime).astype(np.uint8)


def inverses_modulo(prime: int) -> Ints:
    """Return a table of the inverse of each residue but 0."""
    return np.array([pow(residue, prime - 2, prime) for residue in range(prime)])


def add_multiple(prime: int, matrix: Bytes, coefficient: int, other: Bytes) -> Bytes:
    """Return matrix + coefficient·other."""
    return ((matrix + coefficient % prime * other.astype(np.uint16)) % prime).astype(np.uint8)


def row_reduce(prime: int, matrix: Bytes, columns: int) -> tuple[Bytes, list[int]]:
    """Return the reduced echelon form in the first `columns`, pivot rows first, and its pivots."""
    rows, pivots = matrix.astype(np.uint16), list[int]()
    for column in range(columns):
        rank, nonzero = len(pivots), np.flatnonzero(rows[:, column])
        if len(nonzero) and nonzero[-1] >= rank:
            chosen = nonzero[np.searchsorted(nonzero, rank)]
            pivot_row = rows[chosen] * pow(int(rows[chosen, column]), -1, prime) % prime
            others: Ints = nonzero[nonzero != chosen]
            factors = prime - rows[others, column, np.newaxis]
            rows[others, column:] = (rows[others, column:] + factors * pivot_row[column:]) % prime
            rows[chosen], rows[rank] = rows[rank], pivot_row
            pivots.append(column)
    return rows.astype(np.uint8), pivots
