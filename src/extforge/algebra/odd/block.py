"""This module resolves a light block of one filtration s ≥ 2 in one call, at an odd prime.

It takes the steps of `resolution.correction`, with the same kernels. A light block has ten rounds
or so, each of which would take longer to call them from Python than they run.
"""

from typing import NamedTuple

import numpy as np

from extforge.algebra.free import Coefficients, FreeMap, dimension
from extforge.algebra.horner_plan import Alphabet, counts_of_round
from extforge.algebra.layers import layers_of_round
from extforge.algebra.monomials import Expansions
from extforge.algebra.multiplication_tables import LeftTables
from extforge.algebra.odd.horner import image, to_milnor, zero_coefficients
from extforge.algebra.odd.layers import add_lifts, add_preimages
from extforge.algebra.odd.matrix import generator_rows
from extforge.algebra.odd.planes import BATCH, packed_length, to_file_order
from extforge.algebra.odd.sweep import Reduced, homology_ends, lower_matrix
from extforge.algebra.sweep import Stretch
from extforge.arrays import Bytes, Ints, Words
from extforge.jit import helper, kernel, routine
from extforge.linalg.odd.elimination import section
from extforge.linalg.odd.residues import add_row, padded
from extforge.linalg.simd import as_int

# The columns of a row of `KeptInverses.places`.
_START, _COLUMNS, _RANK, _WIDTH = range(4)


class SubalgebraTables(NamedTuple):
    """These are the tables of a `Subalgebra`, and those of its algebra."""

    letters: Alphabet
    outer_counts: Ints
    inner: int
    signatures: Ints
    expansions: Expansions
    left: LeftTables


class KeptInverses(NamedTuple):
    """This keeps quasi-inverses of d on F_(s−1), modulo one B. When it is full it begins afresh."""

    room: Bytes
    """Each has its pivots, and then its rows."""
    places: Ints
    """By degree, where it begins or −1, and its sizes. The last row has where free room begins."""


def room_for_inverses(degrees: int, size: int) -> KeptInverses:
    """Return room of this many bytes, which takes no memory until it is used."""
    places = np.full((degrees + 1, 4), -1, np.int64)
    places[-1] = 0
    return KeptInverses(np.empty(size, np.uint8), places)


@helper
def _copy(target: Bytes, source: Bytes) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@routine
def _keep(kept: KeptInverses, t: int, pivots: Ints, rows: Bytes) -> None:
    size, places = 8 * len(pivots) + rows.size, kept.places
    if size > len(kept.room):
        return
    if places[-1, _START] + size > len(kept.room):
        places[:, _START], places[-1, _START] = -1, 0
    start, place = places[-1, _START], places[t]
    _copy(kept.room[start:], pivots.view(np.uint8))
    _copy(kept.room[start + 8 * len(pivots) :], rows.ravel())
    place[_START], place[_COLUMNS], (place[_RANK], place[_WIDTH]) = start, len(pivots), rows.shape
    places[-1, _START] += size


@routine
def _complete(stretch: Stretch, kept: KeptInverses, t: int, reduced: Reduced) -> tuple[Ints, Bytes]:
    """Add the generators of degree t to `lower_matrix`, and keep and return the quasi-inverse."""
    rows, pivots, split, wanted = reduced
    more = generator_rows(
        stretch.basis, stretch.quotient, stretch.lower_d, stretch.lowest_counts, t, len(wanted)
    )
    added = np.zeros((len(more), split + padded(len(rows) + len(more))), np.uint8)
    for i in range(len(more)):
        for column in range(len(wanted)):
            added[i, column] = more[i, column] * wanted[column]
    inverse = section(rows, pivots, added, split, len(wanted), stretch.tables.inverses)
    _keep(kept, t, *inverse)
    return inverse


@routine
def _quasi_inverse(stretch: Stretch, kept: KeptInverses, t: int) -> tuple[Ints, Bytes]:
    start, columns, rank, width = kept.places[t]
    if start < 0:
        return _complete(stretch, kept, t, lower_matrix(stretch, t))
    middle = start + 8 * columns
    rows = kept.room[middle : middle + rank * width].reshape(rank, width)
    return kept.room[start:middle].view(np.int64), rows


@routine
def _with_counts(letters: Alphabet, counts: Ints) -> Alphabet:
    return Alphabet(letters.numbers, letters.degrees, counts, letters.width, letters.letter_of_bit)


@routine
def _batch(dims: Ints, letters: Alphabet, degrees: list[int]) -> tuple[Ints, Ints, Alphabet]:
    """Return the sizes, the rows and the letters of a `Batch` of elements in falling degrees."""
    sizes = np.zeros(degrees[0] - degrees[-1] + 1, np.int64)
    for degree in degrees:
        sizes[degrees[0] - degree] += 1
    rows, counts = np.zeros_like(dims), np.zeros_like(letters.counts)
    for shift in np.nonzero(sizes)[0]:
        for n in range(len(dims) - shift):
            rows[n + shift] = max(rows[n + shift], dims[n])
        for m in range(len(counts)):
            _add_multiple(counts[m, shift:], letters.counts[m], sizes[shift])
    return sizes, rows, _with_counts(letters, counts)


@helper
def _add_multiple(target: Ints, source: Ints, factor: int) -> None:
    for at in range(len(target)):
        target[at] += factor * source[at]


@helper
def _is_zero(rows: Bytes) -> bool:
    seen = np.uint8(0)
    for i in range(len(rows)):
        for at in range(rows.shape[1]):
            seen |= rows[i, at]
        if seen:
            return False
    return True


@routine
def _rounds(
    stretch: Stretch, b: SubalgebraTables, kept: KeptInverses, d: FreeMap, rows: Ints,
    whole: Alphabet, x: Coefficients, cycles: list[Bytes],
) -> None:  # fmt: skip
    """Add to x the lifts of the cycles, from the highest degree down, and clear d x."""
    basis, quotient, target, t, sizes = (
        stretch.basis,
        stretch.quotient,
        stretch.lowest_counts,
        x.t,
        x.sizes,
    )
    prime, top, lanes = basis.prime, t - as_int(np.nonzero(d.counts)[0][0]), whole.counts[b.inner]
    y, lifted = np.zeros((dimension(rows, target, t, t - 1), BATCH), np.uint8), 0
    for drop in range(top + 1):
        if lanes[drop] == 0:
            continue
        is_cleared = _is_zero(y)
        if is_cleared and lifted == len(cycles):
            return
        length = dimension(quotient.dims, d.counts, t - drop, t - drop + 1)
        z = np.zeros((lanes[drop], padded(length)), np.uint8)
        if not is_cleared:
            layers = layers_of_round(b.signatures, sizes, whole, drop)
            pivots, preimages = _quasi_inverse(stretch, kept, t - drop)
            add_preimages(
                basis, quotient, layers, drop, sizes, rows, target, t, y, pivots, preimages, z
            )
        for lane in range(sizes[drop] if drop < len(sizes) else 0):
            _copy(z[lane], cycles[lifted])
            lifted += 1
        if not _is_zero(z):
            letters = _with_counts(
                whole, counts_of_round(whole.counts, b.outer_counts, drop, lanes[drop], top)
            )
            part = zero_coefficients(letters.counts[-1], d.counts, t, sizes)
            add_lifts(prime, quotient, b.expansions, whole, b.inner, drop, d.counts, z, part, x)
            boundary = image(
                prime, basis.dims, rows, b.left, letters, d, target, part, as_int(0), t - 1
            )[1]
            add_row(y.ravel(), boundary.ravel(), 1, prime)
    if not _is_zero(y):
        raise ArithmeticError("d d is not zero")


@routine
def _homology(stretch: Stretch, kept: KeptInverses, degrees: Ints) -> tuple[list[int], list[Bytes]]:
    """Return the new cycles of the quotient, from the last to the first, each with its degree."""
    cycle_degrees, cycles = [], []
    for t in degrees:
        ends = homology_ends(stretch, t)
        if len(ends):
            reduced = lower_matrix(stretch, t)
            for end in ends:
                cycles.append(reduced.rows[end, reduced.split :].copy())
                cycle_degrees.append(t)
            # The rounds of any later degree need it.
            if t < degrees[-1]:
                _complete(stretch, kept, t, reduced)
    return cycle_degrees[::-1], cycles[::-1]


@kernel
def resolve_block(
    stretch: Stretch, b: SubalgebraTables, kept: KeptInverses, degrees: Ints, longest: int
) -> tuple[Ints, Words]:
    """Return the degree and the differential of each generator of a block, from the last.

    The differentials are packed, each in a row for `longest` entries.
    """
    basis, lower = stretch.basis, stretch.lower_d
    found, cycles = _homology(stretch, kept, degrees)
    vectors = np.zeros((len(found), packed_length(basis.prime, longest)), np.uint64)
    for first in range(0, len(found), BATCH):
        members, t = found[first : first + BATCH], found[first]
        d = FreeMap(lower.counts.copy(), lower.starts, lower.lengths, lower.planes)
        d.counts[t:] = 0
        sizes, rows, whole = _batch(basis.dims, b.letters, members)
        x = zero_coefficients(whole.counts[-1], d.counts, t, sizes)
        _rounds(stretch, b, kept, d, rows, whole, x, cycles[first : first + BATCH])
        _, milnor = to_milnor(
            basis.prime, basis.dims, rows, b.left, whole, d.counts, x, as_int(0), t
        )
        for i, u in enumerate(members):
            to_file_order(
                basis, rows[t - u :], d.counts, u, u, milnor, i, vectors[first + i : first + i + 1]
            )
    return np.array(found), vectors
