"""This module applies d to vectors in the Milnor basis, as the checks of a resolution do."""

from extforge.algebra.free import FreeMap, file_places
from extforge.algebra.steenrod import Subalgebra
from extforge.arrays import Bytes, Ints, Rows, Words
from extforge.linalg.packing import pack, unpack
from extforge.resolution.generators import blank_generators
from extforge.resolution.partial import PartialResolution

_LARGEST_QUOTIENT = 4096
"""The change to monomials takes the square of the quotient's dimension, in each degree."""


def _subalgebra(resolution: PartialResolution, degree: int) -> Subalgebra:
    """Return the least B whose quotient is small in a degree. Every B gives the same answer."""
    for candidate in resolution.rules.candidates:
        b = resolution.algebra.subalgebra(candidate.profile)
        if b.quotient.dims[: degree + 1].max(initial=0) <= _LARGEST_QUOTIENT:
            break
    return b


def _take_layers(
    b: Subalgebra, d: FreeMap, target: Ints, t: int, degrees: range, entries: Bytes, y: Rows
) -> None:
    """Take the layers out of some vectors, which leaves coefficients in B, and add their d to y."""
    algebra, batch, counts = b.algebra, b.batch((len(entries),)), d.counts
    prime, kernels = algebra.prime, algebra.backend
    places = file_places(algebra.basis, algebra.basis.dims, counts, t, t + 1)
    negative, total = batch.zero_values(counts, t), batch.zero(None, counts, t)
    negative[places] = kernels.batch_of((prime - entries) % prime)
    for drop in batch.drops:
        if drop <= t and (z := batch.layers(drop, counts, t, negative)).any():
            x = batch.add_lifts(drop, counts, z, total)
            kernels.add_batch(prime, negative, batch.to_milnor(drop, counts, x, range(t + 1))[1])
            kernels.add_batch(prime, y, batch.image(drop, d, target, x, degrees)[1])
    entries[:] = 0
    kernels.add_entries(prime, entries, prime - 1, negative[places])


def boundaries(resolution: PartialResolution, s: int, t: int, vectors: Words) -> Words:
    """Return d of packed vectors of F_(s,t), its own generators included, for s ≥ 1."""
    algebra, d = resolution.algebra, resolution.differential(s, t + 1)
    prime, size, b = algebra.prime, algebra.backend.batch, _subalgebra(resolution, t - s)
    images = blank_generators(prime, len(vectors), resolution.length(s, t)).vectors
    length = resolution.decomposables(s, t) + resolution.count(s, t)
    # A differential has no entries for the generators of its own degree.
    whole = blank_generators(prime, len(vectors), length).vectors
    whole[:, : vectors.shape[1]] = vectors
    target, degrees = resolution.counts(s - 1), range(t + resolution.has_units)
    for first in range(0, len(vectors), size) if d.counts.any() else ():
        rows = algebra.field.from_packed(whole[first : first + size], length)
        batch = algebra.subalgebra(resolution.trivial).batch((len(rows),))
        y = algebra.backend.zero_batch(resolution.length(s, t))
        if not b.profile.is_trivial:
            entries = algebra.field.entries(rows, length).copy()
            _take_layers(b, d, target, t, degrees, entries, y)
            rows = algebra.field.rows(entries)
        x = batch.coefficients(d.counts, t, rows)
        algebra.backend.add_batch(prime, y, batch.image(None, d, target, x, degrees)[1])
        batch.to_file_order(target, t, y, 0, images[first : first + size], resolution.has_units)
    if resolution.module.is_unstable:
        kept = resolution.unstable_part(s - 1, t)
        return pack(prime, unpack(prime, images, len(kept)) * kept)
    return images


def boundary_bytes(resolution: PartialResolution, s: int, t: int) -> int:
    """Return the memory that `boundaries` would newly take."""
    return _subalgebra(resolution, t - s).image_bytes(t - s)
