"""This module estimates the memory that it takes to compute or to check the records of maps."""

from extforge.maps.base import Map, MapKind, MapTask, composite_parts, part_drop
from extforge.maps.linear_maps import image_bytes
from extforge.resolution.partial import PartialResolution

_VALUE_COPIES = 3
"""Unpacked values are held three times: as read or summed, reordered, and joined into a batch."""


def value_bytes(f: Map, s: int, t: int) -> int:
    """Return the memory for a record's values and boundaries, or parts, at a byte an entry."""
    row, degree = f.image(s, t)
    if f.kind is MapKind.COMPOSITE:
        drops = map(part_drop, composite_parts(degree - f.target.bottom - row))
        length = sum(f.target.dimension(row, degree - drop) for drop in drops)
    else:
        length = f.target.dimension(row, degree) + f.target.dimension(row - 1, degree)
    return _VALUE_COPIES * f.source.count(s, t) * length


def working_bytes(target: PartialResolution, records: list[MapTask]) -> int:
    """Return the memory for working on records whose values lie in one bidegree of the target."""
    f, s, t = records[0]
    row, degree = f.image(s, t)
    # The inner values of the terms are read one at a time.
    inner = (value_bytes(term.inner, s, t) for f, s, t in records for term in f.terms)
    own = sum(value_bytes(*record) for record in records)
    products = image_bytes(target.algebra, degree - f.target.bottom + 1 - row)
    if f.kind is MapKind.COMPOSITE:
        # Modulo 4 an entry has two bits.
        products *= 2
    return products + max(inner, default=0) + own
