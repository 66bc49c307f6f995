"""This module says which maps are *short*, and groups them into batches.

A short map goes into the resolution of F_p, and is wanted only in its low stems. It reads only the
coefficients of low degree in its source's differentials, and takes so little time that it is not
saved. Nothing here loads a kernel.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from extforge.algebra.profiles import Profile, dimensions
from extforge.maps.base import Map, MapKind, Term
from extforge.maps.definitions import ATTACHING_NAME, Request, dependencies
from extforge.resolution.regions import Region

_MOST_PRODUCTS = 250_000
_MOST_DEGREES = 1000
"""These bound the table of structure constants."""
_MOST_BIDEGREES = 50_000
_WORD_BITS = 64


class Batch(NamedTuple):
    """A batch is maps that are computed side by side. They differ only in their seeds."""

    maps: list[Map]
    needed: dict[Map, list[Region]]
    """This says where the first map and its inputs are needed."""


@cache
def last_short_stem(profile: Profile) -> int:
    """Return the last stem of F_p's resolution that a short map may reach."""
    dims = dimensions(profile, _MOST_DEGREES)
    products = np.cumsum(np.convolve(dims, dims)[: len(dims)])
    # A boundary lies one stem higher.
    return int(np.searchsorted(products, _MOST_PRODUCTS)) - 2


def is_short(profile: Profile, image: Region) -> bool:
    """Tell whether a map is short, given the part of F_p's resolution that it reaches."""
    size = (image.stem + 1) * (image.max_s + 1)
    return image.stem <= last_short_stem(profile) and size <= _MOST_BIDEGREES


def is_saved(f: Map) -> bool:
    """Tell whether a map is part of a saved resolution: it is d, or a cofibre's attaching map."""
    return f.kind is MapKind.DIFFERENTIAL or f.names == (ATTACHING_NAME,)


def own_input(term: Term) -> Map:
    """Return the factor of a term that differs between the maps of a batch."""
    return term.outer if is_saved(term.inner) else term.inner


def _form(f: Map) -> Hashable:
    """Return what the maps of a batch have in common."""
    terms = (
        (
            term.sign,
            term.inner if is_saved(term.inner) else term.outer,
            None if own_input(term) is f else _form(own_input(term)),
        )
        for term in f.terms
    )
    return f.source, f.target, f.shift.s, f.shift.t, *terms


def _outermost(regions: Iterable[Region]) -> tuple[Region, ...]:
    kept: list[Region] = []
    for region in sorted(regions, reverse=True):
        if not any(other.covers(region) for other in kept):
            kept.append(region)
    return tuple(kept)


def _are_short(needed: dict[Map, list[Region]]) -> bool:
    return all(
        is_short(f.target.module.profile, image)
        for f, regions in needed.items()
        for region in regions
        if not is_saved(f) and (image := region.moved(0, f.shift.s, f.shift.t))
    )


def split_by_length(requests: Iterable[Request], purpose: str) -> tuple[list[Batch], list[Request]]:
    """Return the short maps that are still missing, in batches, and the other requests."""
    wanted = defaultdict[Map, list[Region]](list)
    for f, region in requests:
        if not (f.unsaved and f.unsaved.covers(region)):
            wanted[f].append(region)
    alike = defaultdict[tuple[Hashable, tuple[Region, ...]], list[Map]](list)
    for f, regions in wanted.items():
        earlier = f.unsaved.regions if f.unsaved else []
        alike[_form(f), _outermost([*regions, *earlier])].append(f)
    batches, long = list[Batch](), list[Request]()
    for (_, outermost), maps in alike.items():
        size = _WORD_BITS if maps[0].source.prime == 2 else 1
        for some in (maps[first : first + size] for first in range(0, len(maps), size)):
            needed = dependencies([(some[0], region) for region in outermost], purpose)
            if not _are_short(needed):
                long += ((f, region) for f in some for region in wanted[f])
            elif some[0] in needed:
                batches.append(Batch(some, needed))
    return batches, long
