"""This module has the recursions that define each kind of map, and what computing one needs.

The secondary ones are Chua's (arXiv:2105.07628). [v, u] is the composite of u and then v in the
secondary algebra. A composite C whose ordinary value is zero is 2W + Σ Y_(k,l)·Y^(k,l), and has a
homotopy h, with which Φ(z) = W(κz) + Σ Y^(k,l)(α_(k,l) z) + h(z).
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.maps.base import D_SHIFT, Map, MapKind, ResolutionView, Seeds, Term
from extforge.resolution.regions import Region

ATTACHING_NAME, TOP_SUFFIX = "cofiber", "@top"
"""These name a cofibre's attaching map, and the part of a class's map on its top copy."""
SEEDED_SUFFIX = "/λ²"
"""This ends the name of a null-homotopy that does not begin with zero."""

Request = tuple[Map, Region]
"""A request is a map, and the part of its source on which it is wanted."""


def unit_seeds(t: int, vector: Ints) -> Seeds:
    """Return the seeds of a class of Ext, for a map into the resolution of F_p."""
    return {t: vector.astype(np.uint8)[:, np.newaxis]} if vector.any() else {}


def listed(seeds: Seeds) -> list[Any]:
    """Return seeds as JSON, for the definition of a map."""
    return [[t, seeds[t].tolist()] for t in sorted(seeds)]


def hashed_name(prefix: str, content: Any) -> str:
    """Return a name for a map that tells it from others by some JSON."""
    return f"{prefix}_{hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]}"


def chain_map(
    name: str,
    source: ResolutionView,
    target: ResolutionView,
    shift: Bidegree,
    seeds: Seeds,
    sign: int = 1,
) -> Map:
    """Return the map with d f = sign·f d that lifts these seeds."""
    definition = [shift.s, shift.t, listed(seeds)]
    f = Map(MapKind.CHAIN_MAP, (name,), source, target, shift, definition, seeds)
    f.terms, f.obstruction = [Term(sign, f, source.d)], "it is not compatible with the relations"
    return f


def named_by_content(
    source: ResolutionView, target: ResolutionView, shift: Bidegree, seeds: Seeds
) -> Map:
    """Return the chain map of some seeds, under a name that is a hash of them and of its target."""
    f = chain_map("", source, target, shift, seeds)
    # A map into its own store is saved apart from the same map into a copy.
    prefix = "self_map" if target is source else "map"
    f.names = (hashed_name(prefix, [f.definition, target.module.identity()]),)
    return f


def null_homotopy(outer: Map, inner: Map, start: Ints | None = None) -> Map:
    """Return the H with d H + H d = outer∘inner that begins as the class `start`, or as zero."""
    shift = outer.shift + inner.shift - D_SHIFT
    seeds = {} if start is None else unit_seeds(shift.t, start)
    names = outer.names[0], inner.names[0] + SEEDED_SUFFIX * bool(seeds)
    definition = [outer.definition, inner.definition, [seed.tolist() for seed in seeds.values()]]
    h = Map(MapKind.CHAIN_HOMOTOPY, names, inner.source, outer.target, shift, definition, seeds)
    h.terms = [Term(1, outer, inner)]
    # On a cone, the inner map has a second part, and so has H.
    for sign, part, d, _ in inner.terms:
        h.terms.append(Term(-sign, h if part is inner else null_homotopy(outer, part), d))
    h.obstruction = "the product is not zero"
    return h


def add_filler(h: Map, attaching: Map, seeds: Seeds) -> None:
    """Let a null-homotopy on a cone begin, on the top copy, with the cochain of these seeds."""
    shift = h.shift - attaching.shift + D_SHIFT
    filler = chain_map("", h.source, h.target, shift, seeds)
    filler.names = (hashed_name("filler", filler.definition),)
    h.terms.append(Term(-1, filler, attaching))
    h.definition[2] = {"filler": listed(seeds)}


def second_null_homotopy(left: Map, right: Map) -> Map:
    """Return the K with d K − K d = f_b∘right − left∘f_x, which begins as zero.

    `left` and `right` are the null-homotopies of f_b∘f_c and of f_c∘f_x.
    """
    (_, f_b, _, _), (_, _, f_x, _) = left.terms[0], right.terms[0]
    names, shift = (f_b.names[0], " ".join(right.names)), f_b.shift + right.shift - D_SHIFT
    definition: list[Any] = [f_b.definition, *right.definition[:2], []]
    k = Map(MapKind.CHAIN_HOMOTOPY, names, right.source, left.target, shift, definition)
    k.terms = [Term(1, f_b, right), Term(-1, left, f_x), Term(1, k, right.source.d)]
    k.obstruction = "the threefold bracket is not zero"
    return k


def _secondary(of: Map, brackets: list[Term], seeds: Seeds, more: list[Term]) -> Map:
    shift = of.shift + Bidegree.at(s=1, t=1)
    composite = Map(
        MapKind.COMPOSITE, of.names, of.source, of.target, of.shift + D_SHIFT, terms=brackets
    )
    definition = [seed.tolist() for seed in seeds.values()]
    h = Map(MapKind.SECONDARY, of.names, of.source, of.target, shift, definition, seeds)
    h.composite, h.terms = composite, [Term(1, h, of.source.d, is_phi=True), *more]
    return h


def secondary_resolution(resolution: ResolutionView) -> Map:
    """Return the secondary homotopy of d, which induces d₂."""
    if resolution.secondary is None:
        resolution.secondary = _secondary(
            resolution.d, [Term(1, resolution.d, resolution.d)], {}, []
        )
        resolution.secondary.obstruction = "a secondary operation is not zero on the module"
    return resolution.secondary


def start_from(h: Map, seeds: Seeds) -> None:
    """Set the values of the secondary homotopy of d in filtration 2."""
    h.seeds, h.definition = seeds, listed(seeds)


def secondary_map(f: Map, lambda_part: Ints) -> Map:
    """Return the secondary homotopy of [x] + λx′, where f is the chain map of x."""
    own, other = secondary_resolution(f.source), secondary_resolution(f.target)
    brackets = [Term(1, f.target.d, f), Term(-1, f, f.source.d)]
    more = [Term(1, other, f, is_phi=True), Term(1, f, own)]
    h = _secondary(f, brackets, unit_seeds(f.shift.t + 1, lambda_part), more)
    h.obstruction = "d2 of the class is not zero"
    return h


def secondary_homotopy(homotopy: Map, outer: tuple[Map, Map], inner: tuple[Map, Map]) -> Map:
    """Return a null-homotopy's secondary homotopy, given each chain map paired with its own."""
    (f_b, h_b), (f_x, h_x) = outer, inner
    source, target = homotopy.source, homotopy.target
    brackets = [Term(1, target.d, homotopy), Term(1, homotopy, source.d), Term(-1, f_b, f_x)]
    more = [
        Term(1, secondary_resolution(target), homotopy, is_phi=True),
        Term(1, homotopy, secondary_resolution(source)),
        Term(1, h_b, f_x, is_phi=True),
        Term(1, f_b, h_x),
    ]
    h = _secondary(homotopy, brackets, {}, more)
    h.obstruction = "the product is not zero modulo λ²"
    return h


def _inputs(f: Map, region: Region) -> Iterable[tuple[Map, Region | None]]:
    for term in f.terms:
        yield term.inner, region
        # A classical d has no units, so it reaches only generators of lower degree.
        is_minimal = term.inner.kind is MapKind.DIFFERENTIAL and not f.source.module.is_motivic
        shift = Bidegree.at(s=1, t=1) if is_minimal else term.inner.shift
        reached = region.moved(term.inner.target.bottom, shift.s, shift.t)
        yield term.outer, reached
        if term.is_phi and term.outer.composite is not None:
            yield term.outer.composite, reached


def dependencies(requests: Iterable[Request], purpose: str) -> dict[Map, list[Region]]:
    """Return where these maps and all their inputs are needed. Raise TooSmall past a resolution."""
    found: dict[Map, list[Region]] = defaultdict(list)
    # The largest come first, and so cover most of the rest.
    waiting: list[tuple[Map, Region | None]] = [*sorted(requests, key=lambda request: request[1])]
    while waiting:
        f, region = waiting.pop()
        if region is None or region.max_s < f.shift.s:
            continue
        if not any(other.covers(region) for other in found[f]):
            f.source.require(region, purpose)
            found[f].append(region)
            image = region.moved(f.target.bottom, f.shift.s, f.shift.t)
            if image and f.kind not in (MapKind.DIFFERENTIAL, MapKind.COMPOSITE):
                f.target.require(image, purpose)
            waiting += _inputs(f, region)
    return {f: regions for f, regions in found.items() if f.kind is not MapKind.DIFFERENTIAL}


def depth(f: Map) -> int:
    """Return a map's depth: it needs only itself and maps of lower depths."""
    if f.kind is MapKind.DIFFERENTIAL:
        return 0
    inputs = {g for term in f.terms for g in (term.inner, term.outer, f.composite)} - {f, None}
    return 1 + max(depth(g) for g in inputs if g is not None)
