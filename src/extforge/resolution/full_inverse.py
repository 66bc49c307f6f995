"""This module makes the quasi-inverse of d itself, by signature, as sseq's Nassau code keeps it.

That is for p = 2 alone. Each signature's block of d is the quotient's map in a lower degree, so the
lifts are rows of the quotient's quasi-inverses. Only their full images have to be computed.
"""

from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from extforge.algebra.binary.planes import BATCH
from extforge.algebra.milnor import MilnorBasis, exponents_in_file_order
from extforge.algebra.profiles import Profile, slot_degree
from extforge.arrays import Ints, Words
from extforge.linalg.echelon import QuasiInverse
from extforge.linalg.packing import pack, unpack
from extforge.resolution.boundaries import boundaries
from extforge.resolution.partial import PartialResolution


class Lift(NamedTuple):
    """A lift is one row of that quasi-inverse, with its image under d."""

    signature: tuple[int, ...]
    column: int
    """In the whole basis of the target."""
    source: Words
    """Over the basis elements of this signature."""
    image: Words


def signature_numbers(basis: MilnorBasis, counts: Ints, t: int, profile: Profile) -> Ints:
    """Return, for each basis element in degree t, its signature's place in counting order."""
    parts = [np.zeros(0, np.int64)]
    for degree in np.flatnonzero(counts[: t + 1]).tolist():
        exponents = exponents_in_file_order(basis, t - degree)
        numbers = np.zeros(len(exponents), np.int64)
        for slot, bound in enumerate(profile.powers[: len(basis.strides) - 1], 1):
            numbers += exponents[:, slot] % (1 << bound) << sum(profile.powers[: slot - 1])
        parts.append(np.tile(numbers, counts[degree]))
    return np.concatenate(parts)


def full_lifts(
    resolution: PartialResolution,
    s: int,
    t: int,
    profile: Profile,
    quasi_inverse: Callable[[int], QuasiInverse],
) -> Iterator[Lift]:
    """Yield the lifts by signature, the first entry counting fastest, which d can only raise."""
    sources, targets = (
        signature_numbers(resolution.algebra.basis, resolution.counts(row), t, profile)
        for row in (s, s - 1)
    )

    def unmapped() -> Iterator[tuple[tuple[int, ...], int, Words, Ints]]:
        backwards = product(*(range(1 << bound) for bound in reversed(profile.powers)))
        for number, entries in enumerate(backwards):
            mask = np.flatnonzero(sources == number)
            if len(mask):
                signature = entries[::-1]
                degree = sum(r * slot_degree(2, slot) for slot, r in enumerate(signature, 1))
                inverse = quasi_inverse(t - degree).dense()
                columns = np.flatnonzero(targets == number)[np.flatnonzero(inverse.pivots >= 0)]
                for column, row in zip(columns.tolist(), inverse.rows, strict=True):
                    yield signature, column, row[: -(-len(mask) // 64)], mask

    pending = unmapped()
    while batch := list(islice(pending, BATCH)):
        vectors = np.zeros((len(batch), len(sources)), np.uint8)
        for vector, (_, _, row, mask) in zip(vectors, batch, strict=True):
            vector[mask] = unpack(2, row[np.newaxis], len(mask))[0]
        for (signature, column, row, _), image in zip(
            batch, boundaries(resolution, s, t, pack(2, vectors)), strict=True
        ):
            yield Lift(signature, column, row, image)
