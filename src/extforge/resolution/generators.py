"""This module has the result of one bidegree, and the state of unfinished work."""

from typing import NamedTuple

import numpy as np

from extforge.arrays import Words
from extforge.linalg.packing import packed_words


class Generators(NamedTuple):
    """These are the generators of one bidegree (s, t), given by their images.

    These are packed vectors in sseq's order: in the module at s = 0, and otherwise in F_(s−1)
    without its generators of degree t.
    """

    length: int
    vectors: Words


def blank_generators(prime: int, count: int, length: int) -> Generators:
    """Return generators whose images are still zero."""
    return Generators(length, np.zeros((count, packed_words(prime, length)), np.uint64))


class CorrectionState(NamedTuple):
    """This is a correction between two rounds: the finished differentials, and one batch."""

    last_degree: int
    done: int
    batch_size: int
    rounds_done: int
    finished: Words
    x: Words
    y: Words
