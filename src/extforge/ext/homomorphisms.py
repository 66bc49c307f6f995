"""This module checks that images of generators make a map or a cocycle, above the range too.

A map lowers degrees by `drop`. A failure is named by the bidegree of the relation that it breaks.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np

from extforge.algebra.adem import spell_factor
from extforge.algebra.formula import UNIT, Element, letter_element
from extforge.algebra.profiles import Letter, Profile, is_generator, letters_up_to
from extforge.arrays import Bytes
from extforge.degrees import Bidegree
from extforge.ext.groups import Ext
from extforge.linalg.small import add_multiple, product, row_reduce
from extforge.maps.base import ResolutionView
from extforge.modules.actions import Action, NoMap
from extforge.modules.base import SteenrodModule
from extforge.modules.finite import spell_sum
from extforge.modules.presented import PresentedModule
from extforge.modules.projective import ProjectiveSpace

_HIGHEST_LETTER = 1 << 40
"""On a projective space within the limits, a higher letter acts only where a lower one does."""
_MOST_CELLS = 1 << 13
"""A map of infinite projective spaces is followed at most this far above the range."""
_NEAR = 48
"""A cocycle into an infinite module is checked this many times p − 1 above its values."""


@cache
def _generators(profile: Profile) -> list[Letter]:
    letters = (a for a in letters_up_to(profile, _HIGHEST_LETTER) if is_generator(profile, a))
    return sorted(letters, key=lambda a: a.degree)


def _obstructed(s: int, t: int, why: str) -> NoMap:
    return NoMap(f"it is obstructed at {Bidegree.at(s=s, t=t)}: {why}")


def _broken(t: int, relation: dict[str, int], image: str) -> NoMap:
    why = f"it is no map of modules, as {spell_sum(relation)} is zero but would go to {image}"
    return _obstructed(1, t, why)


def _term(prime: int, element: Element, name: str) -> str:
    return name if element == UNIT else f"{spell_factor(prime, element)} {name}"


class _Degrees:
    """These are degrees to visit in increasing order, up to a last one. Visits may add more."""

    def __init__(self, profile: Profile, first: Iterable[int], last: int | None) -> None:
        self._profile, self._last, self._seen = profile, last, set(first)
        self._waiting = sorted(self._seen)

    def __iter__(self) -> Iterator[int]:
        while self._waiting and (self._last is None or self._waiting[0] <= self._last):
            yield heapq.heappop(self._waiting)

    def add_above(self, t: int) -> None:
        for higher in {t + a.degree for a in _generators(self._profile)} - self._seen:
            self._seen.add(higher)
            heapq.heappush(self._waiting, higher)


def _generator_rows(resolution: ResolutionView, t: int, decomposables: Bytes) -> Bytes:
    """Return the module's generators in a degree; past the range, those resolving will take."""
    dimension = decomposables.shape[1]
    if dimension and t <= resolution.region.stem:
        return resolution.generator_images(t)
    _, pivots = row_reduce(resolution.prime, decomposables[:, ::-1], dimension)
    return np.delete(np.eye(dimension, dtype=np.uint8), [dimension - 1 - i for i in pivots], axis=0)


def extend_by_degree(
    resolution: ResolutionView,
    source: Action,
    target: Action,
    drop: int,
    stated: dict[int, Bytes],
    last: int,
) -> dict[int, Bytes]:
    """Return the nonzero matrices of the map that agrees with `stated` on the generators.

    Between two infinite modules no list can be whole. So there the matrices end at degree `last`,
    and higher generators may go anywhere.
    """
    profile, prime, matrices = source.module.profile, source.prime, dict[int, Bytes]()
    is_endless = source.top is None and target.top is None
    end = last if is_endless else None if target.top is None else target.top + drop
    for t in (degrees := _Degrees(profile, stated, end)):
        if not (width := target.dimension(t - drop)):
            continue
        dimension = source.dimension(t)
        letters = [a for a in _generators(profile) if source.dimension(t - a.degree)]
        blocks = [np.zeros((0, dimension + width), np.uint8)]
        for a in letters:
            products = source.letter_matrix(a, u := t - a.degree)
            values = np.zeros((len(products), width), np.uint8)
            if u in matrices:
                values = product(prime, matrices[u], target.letter_matrix(a, u - drop))
            blocks.append(np.hstack([products, values]))
        rows = np.concatenate(blocks)
        generators = _generator_rows(resolution, t, rows[:, :dimension])
        given = product(prime, generators, stated.get(t, np.zeros((dimension, width), np.uint8)))
        reduced, _ = row_reduce(prime, np.vstack([rows, np.hstack([generators, given])]), dimension)
        if reduced[dimension:].any():
            raise _failure(source, target, t, drop, letters, rows)
        if (matrix := reduced[:dimension, dimension:]).any():
            matrices[t] = matrix
            degrees.add_above(t)
    if is_endless and matrices and isinstance(source.module, ProjectiveSpace):
        _follow_cells(source.module, target.module, drop, set(matrices), last)
    return matrices


def _failure(
    source: Action, target: Action, t: int, drop: int, letters: list[Letter], rows: Bytes
) -> NoMap:
    """Name a sum of products that is zero in the source, but whose image is not."""
    prime, dimension = source.prime, source.dimension(t)
    names = [
        _term(prime, letter_element(a), source.module.class_name(t - a.degree, i, count))
        for a in letters
        for count in [source.dimension(t - a.degree)]
        for i in range(count)
    ]
    tracked = np.hstack([rows, np.eye(len(rows), dtype=np.uint8)])
    reduced, pivots = row_reduce(prime, tracked, dimension)
    images, sums = np.hsplit(reduced[len(pivots) :, dimension:], [rows.shape[1] - dimension])
    first = np.flatnonzero(images.any(axis=1))[0]
    relation = {names[i]: sums[first, i] for i in np.flatnonzero(sums[first])}
    return _broken(t, relation, target.spell(t - drop, images[first]))


def _follow_cells(
    source: ProjectiveSpace, target: SteenrodModule, drop: int, kept: set[int], last: int
) -> None:
    """Refuse a map from an infinite projective space that no higher generators can continue.

    `kept` are the degrees up to `last` in which it is not zero. Each relation makes a cell go to
    zero or ties two cells together, so it is enough to follow the cells that cannot go to zero.
    """
    if not isinstance(target, ProjectiveSpace):
        if source.profile.is_whole and isinstance(target, PresentedModule):
            # Such a submodule contains a copy of some A//A(n), whose dimensions are unbounded.
            raise NoMap("no submodule of a finitely presented module is as thin as its image")
        return
    # Two spaces whose exponents differ are told apart by the lowest digit of that difference.
    offset = source.shift - target.shift - drop
    end = last + min(_MOST_CELLS, 8 * (last - source.bottom + (offset & -offset) + 8))
    letters = [a for a in _generators(source.profile) if a.degree <= end - source.bottom]
    waiting = sorted(kept)
    while waiting:
        t = heapq.heappop(waiting)
        for a, low in [(b, u) for b in letters for u in (t - b.degree, t)]:
            acts, acts_on_image = (
                bool(module.letter_matrix(a, degree).any())
                for module, degree in ((source, low), (target, low - drop))
            )
            other = t + a.degree if low == t else low
            if (acts_on_image if low == t else acts) and other <= end:
                if acts != acts_on_image or (other <= last and other not in kept):
                    term = _term(2, letter_element(a), source.class_name(low, 0, 1))
                    why = f"it is no map of modules at {term}, wherever higher generators go"
                    raise _obstructed(1, low + a.degree, why)
                if other not in kept:
                    kept.add(other)
                    heapq.heappush(waiting, other)


def image_of_sum(
    source: PresentedModule,
    target: Action,
    degree: int,
    terms: Iterable[tuple[str, Element, int]],
    image: Callable[[str], Bytes | None],
) -> Bytes | None:
    """Return the image of a sum of operations on generators, or None if it is zero."""
    prime, total = source.prime, None
    for name, element, c in terms:
        if (vector := image(name)) is not None:
            value = target.apply(source.profile, element, degree - element.degree(prime), vector)
            total = add_multiple(prime, np.zeros_like(value) if total is None else total, c, value)
    return total if total is not None and total.any() else None


def check_relations(
    source: PresentedModule, target: Action, drop: int, image: Callable[[str], Bytes | None]
) -> None:
    """Refuse images of a presented module's generators that do not satisfy its relations."""
    for relation in sorted(source.relations, key=source.relation_degree):
        t = source.relation_degree(relation)
        terms = [(source.names[g], a, c) for (g, a), c in relation.items()]
        if (value := image_of_sum(source, target, t - drop, terms, image)) is not None:
            spelled = {_term(source.prime, a, name): c for name, a, c in terms}
            raise _broken(t, spelled, target.spell(t - drop, value))


def _reached(target: Action, vectors: dict[int, Bytes], last: int | None) -> list[int]:
    """Return the degrees in which operations of positive degree on the vectors are not all zero."""
    profile, prime = target.module.profile, target.prime
    spans, reached = dict[int, Bytes](), list[int]()
    for t in (degrees := _Degrees(profile, vectors, last)):
        rows = np.zeros((0, target.dimension(t)), np.uint8)
        for a in _generators(profile):
            if (u := t - a.degree) in spans:
                rows = np.vstack([rows, product(prime, spans[u], target.letter_matrix(a, u))])
        reached += [t] * bool(rows.any())
        reduced, pivots = row_reduce(prime, np.vstack([rows, vectors.get(t, rows)]), rows.shape[1])
        if pivots:
            spans[t] = reduced[: len(pivots)]
            degrees.add_above(t)
    return reached


def check_cocycle(
    resolution: ResolutionView, target: Action, shift: Bidegree, seeds: dict[int, Bytes]
) -> None:
    """Refuse a map from F_s to the target that is not zero on the boundaries.

    If its values generate a finite module, the resolution must reach far enough to decide that.
    """
    s, drop = shift.s, shift.t
    profile, whole = resolution.module.profile, Ext(resolution, resolution.region)
    is_decidable = target.top is not None or profile.is_finite
    last = target.top
    if not is_decidable:
        last = (
            min(resolution.region.stem + s + 1, max(seeds) + _NEAR * (resolution.prime - 1)) - drop
        )
    reached = _reached(target, {t - drop: rows for t, rows in seeds.items()}, last)
    for end in (degree + drop for degree in reached):
        if not whole.holds(Bidegree.at(s=s + 1, t=end)):
            if is_decidable:
                highest = Bidegree.at(s=s + 1, t=reached[-1] + drop)
                whole.require(highest, "checking that the map is one")
            return
        if resolution.count(s + 1, end):
            boundaries = resolution.values(resolution.d, s + 1, end)
            total = np.zeros((len(boundaries), target.dimension(end - drop)), np.uint8)
            for t in (t for t in seeds if t < end):
                lower = np.flatnonzero(resolution.counts(s)[: t - resolution.bottom])
                first = (
                    resolution.counts(s)[lower] @ resolution.dims[end - resolution.bottom - lower]
                )
                multiples = target.multiples(profile, end - t, t - drop, seeds[t])
                part = product(
                    resolution.prime, boundaries[:, first : first + len(multiples)], multiples
                )
                total = add_multiple(resolution.prime, total, 1, part)
            if total.any():
                raise _obstructed(s + 1, end, "it is no cocycle, as it is not zero on a boundary")
