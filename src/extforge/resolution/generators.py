"""This module has the result of one bidegree, and the state of unfinished work."""

from typing import NamedTuple

import numpy as np

from extforge.arrays import Ints, Words
from extforge.linalg.packing import packed_words


class Generators(NamedTuple):
    """These are the generators of one bidegree (s, t), given by their images.

    These are packed vectors in sseq's order: in the module at s = 0, and otherwise in F_(s−1)
    without its generators of degree t. Motivic ones have entries for those too, and weights.
    """

    length: int
    vectors: Words
    weights: Ints | None = None


def blank_generators(prime: int, count: int, length: int) -> Generators:
    """Return generators whose images are still zero."""
    return Generators(length, np.zeros((count, packed_words(prime, length)), np.uint64))


class BatchState(NamedTuple):
    """This is the correction of a batch, between two rounds or at its end."""

    below: int
    """It has used the generators below this degree."""
    drop: int | None
    """This is the drop of the last round, or None if the words are the finished differentials."""
    words: Words


class CorrectionState(NamedTuple):
    """This is the correction of a block, with the state of each batch that has one, by number."""

    last_degree: int
    batch_size: int
    batches: dict[int, BatchState]
