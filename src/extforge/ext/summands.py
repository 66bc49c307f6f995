"""This module splits motivic Ext into cyclic modules over F_2[τ], as persistent homology does.

A cochain of weight w is a sum of the duals of generators of weight at least w, each times the power
of τ that lowers it to w. δ is read from the units of d. A cochain is held as an integer, with a bit
for each generator by falling weight, so that its highest bit is a term of the lowest weight.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from extforge.arrays import Bytes, Ints
from extforge.degrees import Bidegree
from extforge.maps.base import D_SHIFT

FREE = 0
"""This is the order of a summand F_2[τ]."""


class Cochains(NamedTuple):
    """These are the generators of one bidegree."""

    weights: Ints
    units: Bytes
    """At [g, h] this has the coefficient in d g of the generator h, one filtration lower."""


NO_COCHAINS = Cochains(np.zeros(0, np.int64), np.zeros((0, 0), np.uint8))


class Summands(NamedTuple):
    """These are the summands of one bidegree, by rising weight. Their cocycles span all."""

    weights: Ints
    orders: Ints
    """A summand is F_2[τ]/τ^order, or is `FREE`."""
    cocycles: Bytes
    bounding: Bytes
    """For one that is not free, this row is a cochain whose δ is τ^order times its cocycle."""
    last_terms: Ints
    """Each cocycle has a term of its own weight on this generator, which no later one has."""

    def are_alive(self, weight: int) -> Ints:
        """Return 1 for each summand that is not zero in a weight, and 0 for the others."""
        powers = self.weights - weight
        is_alive = (powers >= 0) & ((self.orders == FREE) | (powers < self.orders))
        return np.asarray(is_alive, np.int64)

    def coordinates(self, cocycles: Ints) -> Ints:
        """Write cocycles, given as rows, in this basis."""
        rest, found = cocycles % 2, np.zeros((len(cocycles), len(self.weights)), np.int64)
        for i, term in enumerate(self.last_terms.tolist()):
            if (chosen := rest[:, term] > 0).any():
                found[chosen, i] = 1
                rest[chosen] ^= self.cocycles[i]
        return found


def _by_falling_weight(weights: Ints) -> Ints:
    return np.argsort(-weights, kind="stable")


def _as_rows(cochains: list[int], order: Ints) -> Bytes:
    size = len(order) // 8 + 1
    octets = np.frombuffer(b"".join(x.to_bytes(size, "little") for x in cochains), np.uint8)
    rows = np.unpackbits(octets.reshape(-1, size), axis=1, count=len(order), bitorder="little")
    return rows[:, np.argsort(order)]


class _Reduced(NamedTuple):
    """This is δ out of one bidegree, after the reduction."""

    pairs: dict[int, tuple[int, int]]
    """By its highest bit, this has each coboundary and the cochain that gives it."""
    cocycles: dict[int, int]
    """These are by their highest bits too."""


def _reduce(own: Cochains, above: Cochains) -> _Reduced:
    # Rows and columns must break ties alike, or a generator could be in two pairs.
    order, reduced = _by_falling_weight(own.weights), _Reduced({}, {})
    units = above.units if above.units.size else np.zeros((0, len(order)), np.uint8)
    rows = units[_by_falling_weight(above.weights)[: len(units)]].T[order]
    for place, octets in enumerate(np.packbits(rows, axis=1, bitorder="little")):
        image, cochain = int.from_bytes(octets.tobytes(), "little"), 1 << place
        while pair := reduced.pairs.get(image.bit_length() - 1):
            image, cochain = image ^ pair[0], cochain ^ pair[1]
        if image:
            reduced.pairs[image.bit_length() - 1] = image, cochain
        else:
            reduced.cocycles[place] = cochain
    return reduced


class Splitting:
    """A splitting gives the summands of each bidegree. It reads the filtrations on either side."""

    def __init__(self, cochains: Callable[[Bidegree], Cochains], is_mod_tau: bool) -> None:
        self._cochains, self._reduced = cochains, cache(self._reduce)
        self.summands = cache(self._modulo_tau if is_mod_tau else self._split)

    def _reduce(self, at: Bidegree) -> _Reduced:
        return _reduce(self._cochains(at), self._cochains(at + D_SHIFT))

    def _split(self, at: Bidegree) -> Summands:
        weights, lower = (self._cochains(each).weights for each in (at, at - D_SHIFT))
        order, lower_order = _by_falling_weight(weights), _by_falling_weight(lower)
        pairs, cocycles = self._reduced(at - D_SHIFT).pairs, self._reduced(at).cocycles
        places = sorted(cocycles, reverse=True)
        chosen = [pairs.get(place, (cocycles[place], 0)) for place in places]
        own, bounding = weights[order[places]], [cochain for _, cochain in chosen]
        orders = [
            weight - lower[lower_order[cochain.bit_length() - 1]] if cochain else FREE
            for weight, cochain in zip(own, bounding, strict=True)
        ]
        return Summands(
            own, np.array(orders, np.int64), _as_rows([x for x, _ in chosen], order),
            _as_rows(bounding, lower_order), order[places],
        )  # fmt: skip

    def _modulo_tau(self, at: Bidegree) -> Summands:
        """δ is zero modulo τ, so each generator gives a summand that τ kills."""
        weights, lower = (self._cochains(each).weights for each in (at, at - D_SHIFT))
        order, count = _by_falling_weight(weights)[::-1], len(weights)
        cocycles, bounding = (
            np.eye(count, dtype=np.uint8)[order],
            np.zeros((count, len(lower)), np.uint8),
        )
        return Summands(weights[order], np.ones(count, np.int64), cocycles, bounding, order)
