"""This module multiplies the classes of Ext(M, N) by those of the sphere, and composes them.

y·φ is the composite of φ and y ⊗ N. It is found by lifting φ through E ⊗ N, for a Yoneda
representative E of y. If M is the unit it is also ±φ∘f_y, which is cheaper for a large y.
"""

from collections import defaultdict
from functools import partial, reduce

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import ExtClass, commutation_sign
from extforge.ext.cochains import UNIT_ACTION, CochainExt, Pullback
from extforge.ext.groups import Ext, Solver, is_unit
from extforge.linalg.subspaces import times
from extforge.maps.base import Map, Seeds
from extforge.maps.complexes import alone
from extforge.maps.definitions import named_by_content
from extforge.resolution.regions import Region, up_to

PURPOSE = "the products"
_LAST_SMALL_DEGREE = 32
_MOST_LIFTS = 200
"""Past either of these, one long map of y is quicker than a lift of each class."""


def as_cochains(ext: Ext) -> CochainExt:
    """Return an Ext as the cohomology of its cochains, which has the same basis."""
    if isinstance(ext, CochainExt):
        return ext
    return CochainExt(alone(ext.resolution), ext.region, ext.kind, UNIT_ACTION)


def _needed(ext: CochainExt, xs: list[ExtClass], shift: Bidegree) -> Region:
    """Return the part of the resolution on which the cochains of some shifted classes are given."""
    ends, top = (x.bidegree + shift for x in xs), int(ext.action.degrees[-1])
    regions = (up_to(ext.resolution.bottom, at.s, at.t + top) for at in ends)
    return reduce(Region.joined, regions).within(ext.resolution.region)


def _pulled_back(source: CochainExt, ext: CochainExt, f: Map, xs: list[ExtClass]) -> list[ExtClass]:
    """Return the classes of φ∘f, for some classes φ on f's target. f must be computed."""
    pullback, found = Pullback(f, _needed(ext, xs, f.shift), ext.action, ext.layout), []
    for x in xs:
        cocycle, end = source.cocycle(x), x.bidegree + f.shift
        matrix = np.zeros((len(cocycle), ext.part_starts(end)[-1]), np.int64)
        pullback.fill(matrix, end.s, end.t)
        found.append(ext.element(end, ext.classes(end, times(ext.prime, cocycle, matrix))))
    return found


def _by_long_map(
    ext: CochainExt, y: ExtClass, xs: list[ExtClass], solver: Solver
) -> list[ExtClass]:
    ring = Ext(ext.resolution, ext.resolution.region)
    solver.compute(ring.requests(y, ring, _needed(ext, xs, y.bidegree)), PURPOSE)
    found = solver.once(partial(_pulled_back, ext, ext, ring.maps(y, ring)[0], xs))
    return [commutation_sign(y.bidegree, x.bidegree) * z for x, z in zip(xs, found, strict=True)]


def _by_extension(
    ext: CochainExt, unit: Ext, y: ExtClass, xs: list[ExtClass], solver: Solver
) -> list[ExtClass]:
    # These load the kernels.
    from extforge.algebra.steenrod import SteenrodAlgebra
    from extforge.maps.tensored import TensorComplex
    from extforge.maps.yoneda import extension_of

    degrees, t, parts = ext.action.degrees, y.bidegree.t, ext.source.parts
    algebra = SteenrodAlgebra(unit.resolution.module.profile, t + int(np.ptp(degrees)) + 1)
    extension = extension_of(unit.resolution, y.bidegree, y.vector, solver.reserve)
    product = TensorComplex(algebra, extension, solver.reserve, ext.action)

    def value(x: ExtClass) -> ExtClass:
        at, end, start = x.bidegree, x.bidegree + y.bidegree, defaultdict(list)
        for i, own in enumerate(np.split(ext.cocycle(x), ext.part_starts(at)[1:-1])):
            place = at - parts[i].shift
            starts = ext.layout(parts[i].resolution).starts(place.s, place.t)
            for number in np.flatnonzero(own).tolist():
                m = int(np.searchsorted(starts, number, "right")) - 1
                term = number - starts[m], extension.first(-1, 0), m, own[number]
                start[i, place.t + int(degrees[m])].append(term)
        level = {place: np.array(terms) for place, terms in start.items()}
        firsts = ext.part_starts(end)
        cochain = np.zeros(firsts[-1], np.int64)
        for (i, _), z in product.lifted(ext.source, at.s, level, end.n + int(degrees[-1])).items():
            (g, _, m, c), place = z.T, end - parts[i].shift
            starts = ext.layout(parts[i].resolution).starts(place.s, place.t)
            cochain[firsts[i] + starts[m] + g] = c * (1 - t * degrees[m] % 2 * 2)
        return ext.element(end, int(extension.values[t][0, 0]) * ext.classes(end, cochain))

    return list(map(value, xs))


def by_cochains(
    ext: CochainExt, unit: Ext, pairs: list[tuple[ExtClass, ExtClass]], solver: Solver
) -> list[ExtClass]:
    """Return y·x for each class y of the unit and x of the Ext. Raise outside the range."""
    found, waiting = dict[tuple[ExtClass, ExtClass], ExtClass](), defaultdict(list)
    for y, x in pairs:
        ext.require(at := y.bidegree + x.bidegree, "the product")
        if not (ext.dimension(at) and y and x):
            found[y, x] = ext.zero(at)
        elif y.bidegree.s == 0:
            found[y, x] = int(y.vector[0]) * x
        else:
            waiting[y].append(x)
    has_ring = is_unit(ext.resolution.module) and len(ext.source.parts) == 1
    for y, xs in waiting.items():
        is_large = y.bidegree.t > _LAST_SMALL_DEGREE * (ext.prime - 1) or len(xs) > _MOST_LIFTS
        if has_ring and is_large:
            products = _by_long_map(ext, y, xs, solver)
        else:
            products = solver.once(partial(_by_extension, ext, unit, y, xs, solver))
        found |= zip(((y, x) for x in xs), products, strict=True)
    return [found[pair] for pair in pairs]


def seeds_of(ext: CochainExt, x: ExtClass) -> Seeds:
    """Return a class's cocycle as the seeds of a map into N's resolution."""
    at, degrees, cocycle = x.bidegree, ext.action.degrees, ext.cocycle(x)
    starts, seeds = ext.layout(ext.resolution).starts(at.s, at.t), Seeds()
    for degree in np.unique(degrees).tolist():
        first, end = np.searchsorted(degrees, [degree, degree + 1])
        values: Ints = cocycle[starts[first] : starts[end]].reshape(end - first, -1)
        if values.any():
            seeds[at.t + degree] = values.T.astype(np.uint8)
    return seeds


def compose(
    outer: tuple[Ext, ExtClass], inner: tuple[Ext, ExtClass], result: Ext, solver: Solver
) -> ExtClass:
    """Return ψ∘φ in Ext(M, L), for ψ in Ext(N, L) and φ in Ext(M, N)."""
    (second, psi), (first, phi), ext = outer, inner, as_cochains(result)
    result.require(end := psi.bidegree + phi.bidegree, "the composite")
    if not (psi and phi and result.dimension(end)):
        return result.zero(end)
    seeds = seeds_of(as_cochains(first), phi)
    f = named_by_content(ext.resolution, second.resolution, phi.bidegree, seeds)
    solver.compute([(f, _needed(ext, [psi], f.shift))], "the composite")
    return _pulled_back(as_cochains(second), ext, f, [psi])[0]
