"""This module is linear algebra for small spaces, such as Ext groups.

Vectors are rows of integers.
"""

import numpy as np

from extforge.arrays import Bytes, Ints
from extforge.linalg.small import product, row_reduce


def times(prime: int, left: Ints | Bytes, right: Ints | Bytes) -> Ints:
    """Multiply two matrices. NumPy's own product of integers is too slow for a wide module."""
    factors = ((matrix % prime).astype(np.uint8) for matrix in (left, right))
    return product(prime, *factors).astype(np.int64)


def span(prime: int, rows: Ints) -> tuple[Ints, list[int]]:
    """Return a reduced basis of the span of the rows, and its pivots."""
    reduced, pivots = row_reduce(prime, (rows % prime).astype(np.uint8), rows.shape[1])
    return reduced[: len(pivots)].astype(np.int64), pivots


def rank(prime: int, rows: Ints) -> int:
    """Return the dimension of the span of the rows."""
    if prime > 2:
        return len(span(prime, rows[:, rows.any(axis=0)])[1])
    by_length: dict[int, int] = {}
    for octets in np.packbits(rows % 2, axis=1):
        row = int.from_bytes(octets.tobytes())
        while row and (length := row.bit_length()) in by_length:
            row ^= by_length[length]
        by_length[row.bit_length()] = row
    return len(by_length.keys() - {0})


def modulo(prime: int, vectors: Ints | Bytes, rows: Ints) -> Ints:
    """Return the representatives that are zero at the pivots of a span."""
    basis, pivots = span(prime, rows)
    reduced: Ints = (vectors - times(prime, vectors[..., pivots], basis)) % prime
    return reduced


def tracked(prime: int, rows: Ints) -> tuple[Ints, Ints, list[int]]:
    """Return the reduced rows, each as a combination of the given ones, and the pivots."""
    both = np.hstack([rows % prime, np.eye(len(rows), dtype=np.int64)]).astype(np.uint8)
    reduced, pivots = row_reduce(prime, both, rows.shape[1])
    left, right = np.hsplit(reduced.astype(np.int64), [rows.shape[1]])
    return left, right, pivots


def kernel(prime: int, rows: Ints) -> Ints:
    """Return a reduced basis of the combinations of the rows that are zero."""
    _, combinations, pivots = tracked(prime, rows)
    return span(prime, combinations[len(pivots) :])[0]


def solve(prime: int, rows: Ints, vector: Ints) -> Ints | None:
    """Return a combination of the rows that is the vector, if there is one."""
    _, combinations, pivots = tracked(prime, rows)
    found: Ints = vector[pivots] @ combinations[: len(pivots)] % prime
    return None if ((found @ rows - vector) % prime).any() else found


def complement(dimension: int, pivots: list[int]) -> Ints:
    """Return the standard basis vectors that are not at these pivots."""
    return np.delete(np.eye(dimension, dtype=np.int64), pivots, axis=0)
