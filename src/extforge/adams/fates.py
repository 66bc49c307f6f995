"""This module follows a class through the pages, and says in words what becomes of it."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from extforge.adams.differential import Differential
from extforge.adams.places import INFINITY, Place, source_of, target_of
from extforge.adams.sequence import Pages
from extforge.linalg.spans import PartialMap, Sparse


class End(Enum):
    """These are the things that can become of a class."""

    SUPPORTS = auto()
    IS_HIT = auto()
    UNKNOWN = auto()
    """Its d_r is not known."""
    MAY_BE_HIT = auto()
    """It is a permanent cycle, which an unknown d_r may hit."""
    SURVIVES = auto()


class Fate(NamedTuple):
    """A fate is what becomes of a class, on the page r."""

    end: End
    r: int
    other: Sparse = {}  # noqa: RUF012 (never changed)
    """This is what it supports, or what hits it."""

    def dies_before(self, r: int) -> bool:
        """Tell whether the class is known to be gone from E_r."""
        return self.end in (End.SUPPORTS, End.IS_HIT) and self.r < r


def _preimage(d: Differential, place: Place, y: Sparse) -> Sparse:
    graph = d.known[source_of(place, d.r)].pairs()
    inverse = PartialMap(d.spectrum.prime, d.page[place].width, ((b, a) for a, b in graph))
    return inverse(y) or {}


def fate(pages: Pages, place: Place, x: Sparse) -> Fate:
    """Return the fate of a nonzero class."""
    for d in pages.differentials:
        if x in pages.page(d.r + 1)[place].boundaries:
            return Fate(End.IS_HIT, d.r, _preimage(d, place, x))
        if (value := d(place, x)) != {}:
            return Fate(End.SUPPORTS, d.r, value) if value else Fate(End.UNKNOWN, d.r)
    if not pages.is_whole:
        return Fate(End.UNKNOWN, len(pages.differentials) + 2)
    for d in pages.differentials:
        if x in pages.page(d.r + 1)[place].possible_boundaries.plus(pages.last[place].boundaries):
            return Fate(End.MAY_BE_HIT, d.r)
    return Fate(End.SURVIVES, INFINITY)


def in_words(pages: Pages, place: Place, x: Sparse) -> str:
    """Return the fate of a nonzero class as text."""
    (end, r, other), spell = fate(pages, place, x), pages.spectrum.spell
    match end:
        case End.SUPPORTS:
            return f"d{r}({spell(place, x)}) = {spell(target_of(place, r), other)}"
        case End.IS_HIT:
            return f"d{r}({spell(source_of(place, r), other)}) = {spell(place, x)}"
        case End.UNKNOWN:
            outside = not pages.spectrum.holds(target_of(place, r))
            return f"d{r}({spell(place, x)}) is unknown" + ", and ends outside the range" * outside
        case End.MAY_BE_HIT:
            return f"{spell(place, x)} is a permanent cycle, which an unknown d{r} may hit"
    return f"{spell(place, x)} survives"


class Listed(NamedTuple):
    """This is a differential that is not known to be zero."""

    r: int
    place: Place
    x: Sparse
    value: Sparse | None
    status: str


def listed(pages: Pages, d: Differential, given: dict[Place, list[Sparse]]) -> Iterator[Listed]:
    """Yield d_r on the given classes and on a basis, without the zeros."""
    spectrum, r = pages.spectrum, d.r
    for place, known in d.known.items():
        group = d.page[place]
        sources = {
            tuple(sorted(group.boundaries.reduced(x).items())): x for x in given.get(place, ())
        }
        computed = PartialMap(spectrum.prime, group.width, spectrum.computed.get(place, ()))
        rest = [x for x, _ in known.pairs() if x and tuple(sorted(x.items())) not in sources]
        for x in [*sources.values(), *rest]:
            if value := known(x):
                status = "deduced" if x in rest else "given"
                yield Listed(r, place, x, value, "computed" if r == 2 and computed(x) else status)
        # Once its differentials leave the range, all the longer ones are unknown too.
        is_first = spectrum.holds(target_of(place, r - 1)) or r == 2
        if is_first or target_of(place, r) in d.page:
            yield from (
                Listed(r, place, x, None, "unknown") for x in group.basis if known(x) is None
            )
