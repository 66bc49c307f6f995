"""The result of one bidegree."""

from typing import NamedTuple

import numpy as np

from extforge.arrays import Words
from extforge.linalg.packing import packed_words


class Generators(NamedTuple):
    """The generators of one bidegree (s, t), by their images.

    These are packed vectors in sseq's order: in the module at s = 0, and otherwise in F_(s−1)
    without its generators of degree t.
    """

    length: int
    vectors: Words


def blank_generators(prime: int, count: int, length: int) -> Generators:
    return Generators(length, np.zeros((count, packed_words(prime, length)), np.uint64))


class CorrectionState(NamedTuple):
    """A search between two rounds: the differentials that are finished, and the batch in hand."""

    last_degree: int
    done: int
    batch_size: int
    rounds_done: int
    finished: Words
    x: Words
    y: Words
