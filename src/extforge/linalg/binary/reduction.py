"""This module chooses how to reduce a sparse matrix, by its size and by whether it is cleared."""

from collections.abc import Callable

from extforge.arrays import Ints, Words
from extforge.linalg.binary.columns import columns_at_a_time, reduce_cleared
from extforge.linalg.binary.sketch import reduce_by_sketches
from extforge.linalg.binary.sparse import SparseEchelon, sparse_echelon


def echelon_of_columns(
    make: Callable[[Ints], Words], numbers: Ints, height: int, width: int, is_cleared: bool
) -> SparseEchelon:
    """Reduce the columns with these increasing numbers, of which `make` gives any.

    The matrix `is_cleared` if few of them depend on others.
    """
    if len(numbers) <= columns_at_a_time(height):
        return sparse_echelon(make(numbers), numbers, height, width)
    return (reduce_cleared if is_cleared else reduce_by_sketches)(make, numbers, height, width)
