"""Morton order goes through a grid so that cells that are close mostly stay close."""

from collections.abc import Sequence

import numpy as np

from extforge.arrays import Ints


def morton_code(cell: Sequence[int]) -> int:
    """Return the cell's coordinates with their bits interleaved, the first coordinate's lowest."""
    code = 0
    for axis, coordinate in enumerate(cell):
        for place in range(coordinate.bit_length()):
            code |= (coordinate >> place & 1) << place * len(cell) + axis
    return code


def morton_order(shape: Sequence[int]) -> Ints:
    """Return every cell of a grid of this shape, one a row, in Morton order, which is zarr's too.

    Only the grid's own cells are made, not those of the enclosing cube.

    Example:
        morton_order((2, 2)).tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]
    """
    codes = np.zeros((), np.int64)
    widths = [max(size - 1, 0).bit_length() for size in shape]
    # Bits that are zero throughout an axis are left out, which keeps the order and fits a word.
    bits = sorted((place, axis) for axis, width in enumerate(widths) for place in range(width))
    for axis, size in enumerate(shape):
        values = np.array([1 << at for at, bit in enumerate(bits) if bit[1] == axis], np.int64)
        spread = (np.arange(size)[:, np.newaxis] >> np.arange(widths[axis]) & 1) @ values
        codes = np.add.outer(codes, spread)
    cells = np.indices(shape, np.int64).reshape(len(shape), codes.size)
    return np.take(cells, np.argsort(codes, axis=None), axis=1).T
