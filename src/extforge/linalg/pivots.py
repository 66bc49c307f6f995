"""This module has the part of a quasi-inverse that is the same over every field."""

from extforge.arrays import Ints
from extforge.jit import helper


@helper
def number_pivots(old: Ints, new: Ints, row_of_column: Ints) -> int:
    """Count the pivot columns up from 0, in an array that begins as −1, and return the rank."""
    for pivots in (old, new):
        for pivot in pivots:
            if pivot >= 0:
                row_of_column[pivot] = 0
    rank = 0
    for column in range(len(row_of_column)):
        if row_of_column[column] == 0:
            row_of_column[column] = rank
            rank += 1
    return rank
