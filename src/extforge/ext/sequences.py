"""This module has the maps of long exact sequences, with the transfer and the suspension."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from extforge.algebra.orbits import Orbits
from extforge.algebra.steenrod import SteenrodAlgebra
from extforge.arrays import Bytes
from extforge.degrees import ORIGIN, Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.groups import Ext, ExtMap, Solver
from extforge.ext.induced import check_algebras, induced_by
from extforge.ext.motivic import MotivicExt
from extforge.ext.motivic_products import inverting_tau
from extforge.linalg.small import product
from extforge.linalg.subspaces import rank, times
from extforge.maps.base import D_SHIFT, ResolutionView, Seeds
from extforge.maps.definitions import named_by_content
from extforge.modules.base import GradedBasis, SteenrodModule
from extforge.modules.bases import SubquotientBasis
from extforge.modules.composite import Subquotient
from extforge.modules.projective import ProjectiveSpace


def _degrees(resolution: ResolutionView, s: int, last: int) -> list[int]:
    return [t for t in range(resolution.bottom, last + 1) if resolution.count(s, t)]


def _map_seeds(resolution: ResolutionView, last: int, matrix: Callable[[int], Bytes]) -> Seeds:
    """Return the seeds of a map of modules, given by its matrices up to a degree."""
    prime, degrees = resolution.prime, _degrees(resolution, 0, last)
    seeds = {t: product(prime, resolution.generator_images(t), matrix(t)) for t in degrees}
    return {t: seed for t, seed in seeds.items() if seed.any()}


def _boundaries(
    resolution: ResolutionView, whole: GradedBasis, lifts: Seeds, drop: int, last: int
) -> Seeds:
    """Return d of the generators of F_1 up to a degree, given the images of those of F_0.

    They go to `lifts` in a larger module, which lie `drop` lower.
    """
    algebra = SteenrodAlgebra(resolution.module.profile, max(1, last - resolution.bottom))
    orbits, found = Orbits(algebra, whole), Seeds()
    for t, rows in lifts.items():
        orbits.plant(t - drop, rows)
    for t in _degrees(resolution, 1, last):
        multiples = np.concatenate([orbits.rows(u - drop, t - u) for u in lifts if u < t])
        values = resolution.values(resolution.d, 1, t)[:, : len(multiples)]
        found[t] = product(resolution.prime, values, multiples)
    return found


def _sequence_seeds(module: Subquotient, sub: Ext, whole: Ext, quotient: Ext) -> list[Seeds]:
    last = min(ext.region.stem for ext in (sub, whole, quotient))
    basis, ends = SubquotientBasis(module, last), quotient.resolution
    lifts = _map_seeds(ends, last, basis.section)
    boundaries = _boundaries(ends, basis.parts[0], lifts, 0, last)
    connecting = {t: rows[:, basis.pivots(t)] for t, rows in boundaries.items() if rows.any()}
    projection = _map_seeds(whole.resolution, last, basis.projection)
    return [projection, _map_seeds(sub.resolution, last, basis.inclusion), connecting]


def short_exact_maps(
    module: Subquotient, sub: Ext, whole: Ext, quotient: Ext, solver: Solver
) -> list[ExtMap]:
    """Return Ext(M/K) → Ext(M) → Ext(K) → Ext(M/K). The three ranges must end at one stem."""
    seeds = solver.once(partial(_sequence_seeds, module, sub, whole, quotient))
    ends = (whole, quotient, ORIGIN), (sub, whole, ORIGIN), (quotient, sub, D_SHIFT)
    return [induced_by(*end, own, solver) for end, own in zip(ends, seeds, strict=True)]


def exact_groups(maps: Sequence[ExtMap]) -> int:
    """Count the nonzero groups at which a cycle of maps is seen to be exact, or raise at one."""
    count = 0
    for into, out in zip(maps, [*maps[1:], maps[0]], strict=True):
        ext = out.source
        for at in ext.occupied():
            if into.knows(at - into.shift) and out.knows(at):
                first, second = into.matrix(at - into.shift), out.matrix(at)
                ranks = rank(ext.prime, first) + rank(ext.prime, second)
                if ranks != ext.dimension(at) or times(ext.prime, first, second).any():
                    raise ExtforgeError(
                        f"the sequence is not exact at {at} in {ext.resolution.name}"
                    )
                count += 1
    return count


def transfer(space: Ext, sphere: Ext, longer: SteenrodModule | None, solver: Solver) -> ExtMap:
    """Return the algebraic Kahn–Priddy transfer. `longer` is the space from the cell −1 on."""
    space.require_plain("the transfer is")
    module = space.resolution.module
    is_space = isinstance(module, ProjectiveSpace) and (module.step, module.shift) == (1, 0)
    if not (is_space and module.bottom in (0, 1) and isinstance(longer, ProjectiveSpace)):
        raise ExtforgeError(
            f"the transfer is for RP_inf, BZ/p and their skeleta, such as RP_1_8, and "
            f"{space.resolution.name} is {module.describe()}"
        )
    if not sphere.is_ring:
        raise ExtforgeError(f"the transfer goes to the sphere, and not to {sphere.resolution.name}")
    check_algebras(sphere, space)
    last = min(sphere.region.stem, space.region.stem) + 1
    found = solver.once(
        partial(_boundaries, sphere.resolution, longer, {0: np.ones((1, 1), np.uint8)}, 1, last)
    )
    seeds = {t: rows for t, rows in found.items() if t > module.bottom and rows.any()}
    return induced_by(sphere, space, Bidegree(n=0, s=1), seeds, solver)


def suspension(low: Ext, high: Ext, solver: Solver) -> ExtMap:
    """Return the map from a module's unstable Ext to an Ext of a suspension of it."""
    check_algebras(high, low)
    resolution, shift = high.resolution, high.region.bottom - low.region.bottom
    degrees = _degrees(resolution, 0, min(high.region.stem, low.region.stem + shift))
    seeds = {t: resolution.generator_images(t) for t in degrees}
    return induced_by(high, low, Bidegree(n=shift, s=0), seeds, solver)


def tau_inverted(motivic: MotivicExt, classical: Ext, solver: Solver) -> ExtMap:
    """Return the map from a module's motivic Ext to its classical one, which sets τ to 1."""
    ours, theirs = motivic.resolution, classical.resolution
    # The map on a generator needs those of its degree in every lower filtration.
    region = motivic.region.diagonals.within(classical.region.through(classical.region.stem))
    seeds = {t: ours.generator_images(t) for t in _degrees(ours, 0, region.stem)}
    f = named_by_content(ours, theirs, ORIGIN, seeds)
    solver.compute([(f, region)], "the map")
    return inverting_tau(motivic, Ext(theirs, region), f)
