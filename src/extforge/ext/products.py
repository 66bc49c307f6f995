"""This module multiplies classes, each time by the map that is cheapest to lift.

y·x is y(f_x), for which f_x is needed only up to y's bidegree. In the ring it is also ±x(f_y).
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from extforge.arrays import Ints
from extforge.degrees import Bidegree
from extforge.ext.classes import ExtClass, commutation_sign
from extforge.ext.cochain_products import PURPOSE, by_cochains
from extforge.ext.cochains import CochainExt
from extforge.ext.groups import Ext, ExtMap, Solver
from extforge.ext.motivic import MotivicExt
from extforge.ext.motivic_products import Action
from extforge.maps.short_plan import is_short

_MOST_SMALL_BIDEGREES = 1500


def is_small(unit: Ext, at: Bidegree) -> bool:
    """Tell whether it is quick to lift the map of every class up to this bidegree of the unit."""
    is_low = (at.n + 1) * (at.s + 1) <= _MOST_SMALL_BIDEGREES
    return is_low and is_short(unit.resolution.module.profile, unit.up_to(at))


def low_matrix(ext: Ext, unit: Ext, y: ExtClass, source: Bidegree) -> Ints:
    """Return the matrix of multiplication by a nonzero class of filtration 0 or 1."""
    scalar = int(y.vector[0])
    if y.bidegree.s == 0:
        return scalar * np.eye(ext.dimension(source), dtype=np.int64)
    # In an imported resolution at odd p, the basis class can be a multiple of the Hopf class.
    scalar *= pow(int(unit.hopf_class(y.bidegree).vector[0]), -1, ext.prime)
    return scalar * ext.hopf_matrix(y.bidegree, source) % ext.prime


def multiply(
    ext: Ext, unit: Ext, pairs: Iterable[tuple[ExtClass, ExtClass]], solver: Solver
) -> list[ExtClass]:
    """Return y·x for each class y of the unit and x of the Ext. Raise outside the range."""
    if isinstance(ext, MotivicExt):
        return Action.of(ext, unit, solver).multiply(list(pairs))
    if isinstance(ext, CochainExt) and not ext.has_chain_maps:
        return by_cochains(ext, unit, list(pairs), solver)
    ordered, requests = [], []
    for y, x in pairs:
        ext.require(at := y.bidegree + x.bidegree, "the product")
        ext.require_product(y.bidegree, x.bidegree)
        sign, is_zero = 1, not (ext.dimension(at) and y and x)
        if ext.is_ring and y.bidegree.s > 1 and (x.bidegree.s <= 1 or x.bidegree < y.bidegree):
            y, x, sign = x, y, commutation_sign(y.bidegree, x.bidegree)
        # The two may come from ranges of the sphere of which only the Ext's holds both.
        ring = ext if ext.is_ring else unit
        if not is_zero and y.bidegree.s > 1:
            requests += ext.requests(x, ring, ext.up_to(at))
        ordered.append((at, 0 if is_zero else sign, y, x, ring))
    solver.lift(requests, PURPOSE)

    def value(at: Bidegree, sign: int, y: ExtClass, x: ExtClass, ring: Ext) -> ExtClass:
        if not sign:
            return ext.zero(at)
        if y.bidegree.s <= 1:
            return ext.element(at, sign * x.vector @ low_matrix(ext, ring, y, x.bidegree))
        return ext.element(at, sign * y.vector @ ext.times(x, ring, y.bidegree))

    return [value(*each) for each in ordered]


def matrices(
    ext: Ext, unit: Ext, y: ExtClass, groups: Iterable[Bidegree], solver: Solver
) -> dict[Bidegree, Ints]:
    """Return the matrix of x ↦ y·x on each of some groups that are not zero."""
    classes, rows = [x for at in groups for x in ext.basis(at)], defaultdict(list)
    products = multiply(ext, unit, ((y, x) for x in classes), solver)
    for x, product in zip(classes, products, strict=True):
        rows[x.bidegree].append(product.vector)
    return {at: np.stack(own) for at, own in rows.items()}


def multiplication(ext: Ext, unit: Ext, y: ExtClass, solver: Solver) -> ExtMap:
    """Compute x ↦ y·x on the whole range, by one map of y or by a short map of each x."""
    if isinstance(ext, MotivicExt):
        return Action.of(ext, unit, solver).multiplication(y)
    shift, profile = y.bidegree, ext.resolution.module.profile
    if y and shift.s <= 1 and not solver.saves_all:
        return ext.acting(shift, lambda at: low_matrix(ext, unit, y, at))
    image = ext.region.moved(0, shift.s, shift.t)
    if (
        ext.is_ring
        and image
        and (solver.saves_all or is_short(profile, image) or not is_small(unit, shift))
    ):
        solver.lift(ext.requests(y, ext, ext.region), PURPOSE)

        def from_own_map(at: Bidegree) -> Ints:
            return commutation_sign(shift, at) * ext.times(y, ext, at) % ext.prime

        return ExtMap(ext, ext, shift, from_own_map)
    groups = (at for at in ext.occupied() if ext.holds(at + shift) and ext.dimension(at + shift))
    defined = (at for at in groups if not ext.why_no_product(shift, at))
    found = matrices(ext, unit, y, defined, solver)

    def from_short_maps(at: Bidegree) -> Ints:
        shape = ext.dimension(at), ext.dimension(at + shift)
        return found[at] if at in found else np.zeros(shape, np.int64)

    return ext.acting(shift, from_short_maps)
