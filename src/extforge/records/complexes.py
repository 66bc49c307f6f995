"""This module has the complexes whose cohomology can be read from one saved resolution.

They are the resolution itself, a motivic one, a cofibre's cone, the cone of a map into another
store, and the cochains on any of these with coefficients. Each knows its ranges, and opens its Ext.
"""

from functools import cached_property
from typing import Any

import numpy as np

from extforge.algebra.action_terms import action_terms, trivial_action
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.cochain_products import as_cochains
from extforge.ext.cochains import CochainExt
from extforge.ext.groups import Ext
from extforge.ext.motivic import MotivicExt
from extforge.ext.unstable import UnstableExt
from extforge.maps.base import Map
from extforge.maps.complexes import cone, cone_shift
from extforge.maps.definitions import chain_map
from extforge.modules.base import SteenrodModule
from extforge.modules.constructions import as_finite
from extforge.modules.finite import FiniteModule
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec
from extforge.records.cofibres import (
    cofibre_requests,
    finished_cofibres,
    open_cofibre,
    resolved_region,
)
from extforge.records.map_registry import unit_spec
from extforge.records.map_values import StoredView, stored_view
from extforge.records.saved import SavedResolution
from extforge.resolution.regions import Region

Counts = dict[Bidegree, int]


class Complex:
    """This is a store's minimal resolution. Its subclasses are the other complexes."""

    is_minimal = True
    is_the_stores_own = True
    """Only such a complex has names and ranges in the store."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec, self.name = spec, spec.name
        self.bottom = self.module.bottom
        """This is the first stem of its Ext."""

    @property
    def module(self) -> SteenrodModule:
        """This is the module that the store resolves."""
        return build_module(self.spec)

    def identity(self) -> list[Any]:
        """Return what tells it from the other complexes on one resolution."""
        return []

    def requests(self, saved: SavedResolution) -> list[Region]:
        """List the ranges that runs have asked for."""
        return saved.requests

    def finished(self, saved: SavedResolution) -> list[Region]:
        """List the complete ranges, none inside another."""
        return saved.complete

    def resolved_region(self, region: Region) -> Region:
        """Return the part of the resolution that a range needs."""
        return resolved_region(self.module, region)

    def open(self, saved: SavedResolution, region: Region, counts: Counts) -> Ext:
        """Return its Ext in a complete range, given the numbers of generators."""
        kind = UnstableExt if saved.module.is_unstable else Ext
        return kind(StoredView(saved, region, counts), region)

    def dimensions(self, saved: SavedResolution, regions: list[Region]) -> Counts:
        """Return the dimensions of its Ext, at least where they are not zero in some ranges."""
        if self.is_minimal:
            return saved.counts
        opened = (self.open(saved, region, saved.counts) for region in regions)
        return {at: ext.dimension(at) for ext in opened for at in ext.occupied()}


class _Cofibre(Complex):
    """This is the cone of the attaching map that the store's module names."""

    is_minimal = False

    def requests(self, saved: SavedResolution) -> list[Region]:
        return cofibre_requests(saved)

    def finished(self, saved: SavedResolution) -> list[Region]:
        return [ext.region for ext in finished_cofibres(saved)]

    def open(self, saved: SavedResolution, region: Region, counts: Counts) -> Ext:
        return open_cofibre(saved, region, counts)


class _Motivic(Complex):
    """This is a motivic resolution, which is minimal only modulo τ."""

    is_minimal = False

    def requests(self, saved: SavedResolution) -> list[Region]:
        return list(map(_one_filtration_less, saved.requests))

    def finished(self, saved: SavedResolution) -> list[Region]:
        return list(map(_one_filtration_less, saved.complete))

    def open(self, saved: SavedResolution, region: Region, counts: Counts) -> Ext:
        view = StoredView(saved, self.resolved_region(region), counts)
        return MotivicExt(view, region, saved.cochains)


def complex_of(saved: SavedResolution) -> Complex:
    """Return the complex that a store was made for."""
    if saved.module.is_motivic:
        return _Motivic(saved.spec)
    return (_Cofibre if saved.module.cofiber else Complex)(saved.spec)


def _one_filtration_less(region: Region) -> Region:
    """Return where δ is known, which is everywhere if no filtration is left out."""
    return region._replace(max_s=region.max_s - (region.max_s < region.max_t - region.bottom))


class WithCoefficients(Complex):
    """This is Hom(C, N), for the store's own complex C and a finite module N."""

    is_minimal = is_the_stores_own = False

    def __init__(self, own: Complex, coefficients: ModuleSpec, name: str) -> None:
        super().__init__(own.spec)
        self._own, self.coefficients, self.name = own, coefficients, name
        if own.module.is_motivic or coefficients.is_motivic:
            raise ExtforgeError("coefficients are not supported for motivic Ext")
        if own.module.is_unstable or not own.is_the_stores_own:
            raise ExtforgeError(f"coefficients need a stable resolution, which {own.name} is not")
        if not self._finite.degrees:
            raise coefficients.error("it is zero")
        self._top = self._finite.top
        self.bottom -= self._top

    @cached_property
    def _finite(self) -> FiniteModule:
        return as_finite(self.coefficients)

    def __reduce__(self) -> tuple[object, ...]:
        return WithCoefficients, (self._own, self.coefficients, self.name)

    def identity(self) -> list[Any]:
        """Return the structure of the coefficients."""
        return self._finite.identity()

    def requests(self, saved: SavedResolution) -> list[Region]:
        """List none, as no run asks for this complex."""
        return []

    def region_from(self, own: Region) -> Region | None:
        """Return a range of the store, lowered by N's top degree, and by a filtration for δ."""
        region = _one_filtration_less(own) if self._own.is_minimal else own
        return region.moved(self.bottom, 0, self._top)

    def finished(self, saved: SavedResolution) -> list[Region]:
        """List what the store's complete ranges give."""
        return [*filter(None, map(self.region_from, self._own.finished(saved)))]

    def _own_region(self, region: Region) -> Region:
        more = region._replace(max_s=region.max_s + self._own.is_minimal)
        own = more.moved(self._own.bottom, 0, -self._top)
        assert own is not None
        return own

    def resolved_region(self, region: Region) -> Region:
        """Return the generators on which the cochains of a range, and their δ, are given."""
        return self._own.resolved_region(self._own_region(region))

    def open(self, saved: SavedResolution, region: Region, counts: Counts) -> Ext:
        """Return the cohomology of the cochains in a range."""
        source = as_cochains(self._own.open(saved, self._own_region(region), counts)).source
        module, action = self._finite, trivial_action(np.array(self._finite.degrees))
        if module.actions:
            # It loads the kernels.
            from extforge.algebra.steenrod import SteenrodAlgebra

            top = min(module.top - module.bottom, source.parts[0].resolution.top)
            degrees = range(module.bottom, module.top + 1)
            action = action_terms(SteenrodAlgebra(module.profile, top), module, degrees)
        return CochainExt(source, region, "Ext with coefficients", action)


def composite_complex(outer: Complex, inner: Complex) -> Complex:
    """Return the complex of Ext(M, L), given those of Ext(N, L) and Ext(M, N), or refuse them."""
    for each in outer, inner:
        has_module = each.is_minimal or isinstance(each, WithCoefficients)
        if not has_module or each.module.cofiber or each.module.is_unstable:
            raise ExtforgeError(
                f"only stable classes of modules compose, and not those of {each.name}"
            )
    middle = inner.coefficients if isinstance(inner, WithCoefficients) else unit_spec(inner.module)
    is_finite = outer.module.last_degree is not None and outer.spec.prime == middle.prime
    if not is_finite or as_finite(outer.spec).identity() != as_finite(middle).identity():
        raise ExtforgeError(
            f"the classes do not compose: the first ends at {middle.name}, and the second begins "
            f"at {outer.spec.name}"
        )
    own = Complex(inner.spec)
    if not isinstance(outer, WithCoefficients):
        return own
    return WithCoefficients(own, outer.coefficients, f"({own.name}, {outer.coefficients.name})")


class ConeOfMap(Complex):
    """This is the cone of a saved chain map from the store's resolution, known in a range."""

    is_minimal = is_the_stores_own = False

    def __init__(self, f: Map, known: Region) -> None:
        source, target = stored_view(f.source), stored_view(f.target)
        super().__init__(source.saved.spec)
        self.name = f"the cone of {self.name} → {target.saved.spec.name}"
        self._map, self._known = (f.names[0], f.shift, f.seeds), known
        self._ranges, self._target = (source.region, target.region), target.saved
        shift = cone_shift(f.shift)
        self.bottom = min(source.bottom, target.bottom + f.shift.n + 1) + shift.n
        region = known._replace(max_s=known.max_s - 1).moved(self.bottom, -shift.s, -shift.t)
        if region is None:
            raise ExtforgeError(f"{self.name} would be known in no range; resolve both further")
        self.region = region

    def identity(self) -> list[Any]:
        """Return the name of the map, which is a hash of it."""
        return ["cone", self._map[0]]

    def requests(self, saved: SavedResolution) -> list[Region]:
        """List none, as no run asks for this complex."""
        return []

    def finished(self, saved: SavedResolution) -> list[Region]:
        """List the range in which the map is known, less a filtration."""
        return [self.region]

    def resolved_region(self, region: Region) -> Region:
        """Return the whole range of the map's source."""
        return self._ranges[0]

    def open(self, saved: SavedResolution, region: Region, counts: Counts) -> CochainExt:
        """Return the cohomology of the cone in a range."""
        (name, shift, seeds), (own, other) = self._map, self._ranges
        views = StoredView(saved, own, counts), StoredView(self._target, other, self._target.counts)
        f = chain_map(name, *views, shift, seeds)
        return CochainExt(cone(f, self._known), region, "the cone of a map")
