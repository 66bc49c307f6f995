"""This module answers what users ask about a saved Ext: products, brackets, d2, charts and maps."""

import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path

from extforge.compute.settings import Settings
from extforge.errors import ExtforgeError
from extforge.ext.classes import ExtClass
from extforge.ext.d2 import D2, one_stem_less, require_d2
from extforge.ext.groups import Ext
from extforge.ext.induced import induced_map
from extforge.ext.massey import every_bracket, one_bracket
from extforge.ext.mod_lambda2 import ExtModLambda2, SecondaryProducts
from extforge.ext.names import read_class
from extforge.ext.products import all_products, hopf_products, products_by
from extforge.ext.secondary_massey import every_secondary_bracket, one_secondary_bracket
from extforge.maps.definitions import secondary_resolution, start_from
from extforge.modules.spec import ModuleSpec
from extforge.operations.compute_maps import MapSolver, root_of
from extforge.operations.resolve import ResolveRequest, run_job
from extforge.records.d2 import StartingEquations, revised, saved_differential, saved_start
from extforge.records.map_registry import UNIT_FOLDER, unit_spec
from extforge.records.map_values import stored_view
from extforge.records.saved import SavedResolution
from extforge.render import tables
from extforge.render.pages import Page, page_of
from extforge.render.tables import Table
from extforge.resolution.regions import Region, up_to
from extforge.store.snapshot import find_snapshot


def job_covering(
    spec: ModuleSpec, store: Path | None, region: Region, settings: Settings
) -> ResolveRequest:
    """Return the job that resolves a module through a range, which may have both kinds of bound."""
    is_by_t = region.max_t < region.stem + region.max_s
    stem, max_t = (None, region.max_t) if is_by_t else (region.stem, None)
    return ResolveRequest(spec, store, stem, max_t, region.max_s, settings)


class Structure:
    """This is a saved Ext in a range. Each method is collective, and computes what it lacks."""

    def __init__(
        self, solver: MapSolver, saved: SavedResolution, region: Region, unit: Path | None = None
    ) -> None:
        self.solver, self._saved, self._unit_store = solver, saved, unit
        self.ext = solver.open(saved, region)

    @cached_property
    def _unit(self) -> Ext:
        """This is Ext(F_p), resolved as far above its bottom as the module is."""
        if self.ext.is_ring:
            return self.ext
        solver, module, root = self.solver, self.ext.resolution.module, root_of(self._saved)
        store = self._unit_store or (root and root / UNIT_FOLDER)
        spec = unit_spec(module)
        if store and (found := solver.once(lambda: find_snapshot(store))):
            # A sphere in the Adem basis serves as well.
            spec = spec._replace(basis=SavedResolution(found).spec.basis)
        region = self.ext.resolution.region.moved(0, 0, module.bottom)
        assert region is not None
        job = job_covering(spec, store, region, solver.settings)
        unit = solver.open(*run_job(solver.world, job, solver.stop, solver.report))
        unit.resolution.name = f"the sphere for {self.ext.resolution.name}"
        return unit

    def _refuse_cofibre(self, ext: Ext, what: str) -> None:
        if ext.resolution.module.cofiber:
            raise ExtforgeError(
                f'{what} are not supported for the "cofiber" in {ext.resolution.name}'
            )

    def _started(self) -> D2:
        """Return d₂ with the start of its homotopy solved for, and nothing else computed."""
        solver, resolution = self.solver, stored_view(self.ext.resolution)
        require_d2(resolution)
        h, region = secondary_resolution(resolution), one_stem_less(self.ext.region)
        equations = cache(lambda: StartingEquations(resolution.saved, region, solver.reserve))
        seeds = saved_start(resolution.saved.snapshot)
        if (t := solver.once(lambda: equations().last_new_degree)) is not None:
            assert h.composite is not None
            solver.compute([(h.composite, up_to(resolution.bottom, 2, t - 1))], "d2")
            seeds = solver.once(lambda: equations().solutions.start(h))
        start_from(h, seeds)
        d2 = D2(self.ext, solver.once(lambda: equations().choices()))
        solver.amend(resolution, lambda snapshot: revised(snapshot, d2))
        return d2

    def _mod_lambda2(self) -> tuple[ExtModLambda2, ExtModLambda2]:
        own = ExtModLambda2(self.ext, self._started())
        if self.ext.is_ring:
            return own, own
        return own, ExtModLambda2(self._unit, D2(self._unit, ()))

    def products(
        self, by: Sequence[str], is_all: bool, is_secondary: bool, in_range: bool
    ) -> Table:
        """Return the products by typed classes, by all classes, or else by the Hopf classes."""
        ext, solver = self.ext, self.solver
        if is_all and (by or is_secondary):
            raise ExtforgeError("all products go with neither a multiplier nor the secondary ones")
        groups = self._mod_lambda2() if is_secondary else None
        ys = [read_class(self._unit, text, is_secondary) for text in by]
        if groups:
            return tables.secondary_product_table(SecondaryProducts(*groups, ys, solver), in_range)
        if is_all:
            found, what = all_products(ext, self._unit, solver), "all products"
        elif ys:
            found, what = products_by(ext, self._unit, ys, solver), "products"
        else:
            found, what = hopf_products(ext), "products by filtration one"
        return tables.product_table(found, what, ext.region, in_range)

    def massey(self, first: str, second: str, third: str | None, is_secondary: bool) -> Table:
        """Return the bracket of three typed classes, or those of two with every class."""
        ext, solver = self.ext, self.solver
        self._refuse_cofibre(ext, "Massey products")
        groups = self._mod_lambda2() if is_secondary else None
        x = None if third is None else read_class(ext, third, is_secondary)
        a, b = (
            _of_positive_filtration(read_class(self._unit, c, is_secondary))
            for c in (first, second)
        )
        if x is not None:
            if groups:
                coset = one_secondary_bracket(*groups, a, b, x, solver)
            else:
                coset = one_bracket(ext, self._unit, a, b, x, solver)
            return tables.bracket_table(a, b, x, coset, ext.region)
        if not groups:
            listing = every_bracket(ext, self._unit, a, b, solver)
        elif ext.is_ring:
            listing = every_secondary_bracket(groups[0], a, b, solver)
        else:
            raise ExtforgeError("a secondary bracket in a module needs all three classes")
        return tables.brackets_table(a, b, listing, ext.region, is_secondary)

    def _computed_d2(self) -> D2:
        d2 = self._started()
        d2.compute(self.solver)
        return d2

    def d2(self) -> Table:
        """Return d₂ on every basis class."""
        return tables.d2_table(self._computed_d2())

    def chart(self, name: str, draw: Callable[[Page], str], number: int, computes_d2: bool) -> str:
        """Draw page `number`, with the saved d₂. Page 3 and `computes_d2` compute it first."""
        computed = self._computed_d2() if computes_d2 or number == 3 else None

        def text() -> str:
            d2 = computed or saved_differential(self.ext, self.solver.reserve)
            return draw(page_of(self.ext, name, d2, number))

        return self.solver.once(text)

    def induced_map(
        self, saved: SavedResolution, region: Region, text: str, name: str | None
    ) -> Table:
        """Return the map on Ext that a typed map into another saved module induces."""
        roots = root_of(saved), root_of(self._saved)
        is_same = roots[0].samefile(roots[1]) if roots[0] and roots[1] else saved is self._saved
        target = self.ext if is_same else self.solver.open(saved, region)
        for ext in (self.ext, target):
            self._refuse_cofibre(ext, "maps")
        if name is not None and not re.fullmatch(r"\S{1,40}", name):
            raise ExtforgeError(
                f"a map's name must be one word of at most 40 letters, not {name!r}"
            )
        return tables.map_table(induced_map(self.ext, target, text, name, self.solver))


def _of_positive_filtration(x: ExtClass) -> ExtClass:
    if x.bidegree.s == 0:
        raise ExtforgeError(f"the first two classes of a bracket need s >= 1, but {x} has s = 0")
    return x
