"""This module has the groups of the Adams E₃ page, where an unknown d₂ counts as zero."""

from typing import NamedTuple

import numpy as np

from extforge.arrays import Bytes, Ints
from extforge.degrees import Bidegree
from extforge.ext.d2 import D2
from extforge.linalg.subspaces import modulo, span, times
from extforge.maps.base import D2_SHIFT


class E3Group(NamedTuple):
    """A group of E₃ is a subquotient of Ext in one bidegree."""

    basis: Bytes
    """These classes of Ext are in reduced echelon form, and reduced by the boundaries."""
    boundaries: Bytes

    def coordinates(self, vectors: Ints) -> Ints:
        """Return classes in this basis. A class that does not reach the page gets zero."""
        reduced = modulo(2, vectors, self.boundaries.astype(np.int64))
        found = reduced[:, self.basis.argmax(axis=1)]
        is_cycle = (times(2, found, self.basis) == reduced).all(axis=1)
        return np.where(is_cycle[:, np.newaxis], found, 0)


def e3_group(d2: D2, at: Bidegree) -> E3Group | None:
    """Return a group of E₃, or None if no computed d₂ enters or leaves it."""
    source = at - D2_SHIFT
    if not any(d2.is_computed(p) and d2.matrix(p).any() for p in (at, source)):
        return None
    boundaries = np.zeros((0, d2.ext.dimension(at)), np.int64)
    if len(domain := d2.domain(source)):
        boundaries = span(2, times(2, domain, d2.matrix(source)))[0]
    basis = span(2, modulo(2, np.concatenate(d2.possible_cycles(at)), boundaries))[0]
    return E3Group(basis.astype(np.uint8), boundaries.astype(np.uint8))
