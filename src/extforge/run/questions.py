"""Questions about the structure of a saved Ext. Each is collective, and computes what it lacks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from extforge.errors import ExtforgeError
from extforge.ext import secondary
from extforge.ext.chains import Kind
from extforge.ext.differential import Differential
from extforge.ext.groups import Ext, ExtClass
from extforge.ext.induced import induced_map
from extforge.ext.massey import every_bracket, one_bracket
from extforge.ext.names import read_class
from extforge.ext.pages import Page, page_of
from extforge.ext.products import all_products, hopf_products, products_by
from extforge.ext.tables import Table
from extforge.modules.algebras import profile_fields
from extforge.modules.finding import find_spec
from extforge.records.maps import UNIT_FOLDER
from extforge.records.saved import SavedResolution
from extforge.resolution.regions import Region
from extforge.run.resolve import Job, run_job
from extforge.run.workbench import Workbench, root_of, saved_chain
from extforge.store.snapshot import find_snapshot


def saved_differential(ext: Ext) -> Differential | None:
    return Differential(ext) if Kind.SECONDARY in saved_chain(ext.chain).saved.map_arrays else None


class Questions:
    def __init__(
        self, bench: Workbench, saved: SavedResolution, region: Region, unit: Path | None = None
    ) -> None:
        self._bench, self._saved, self._unit_store = bench, saved, unit
        self.ext = bench.open(saved, region)

    @cached_property
    def _unit(self) -> Ext:
        """Ext(F_p), as far above its bottom as the module's resolution goes."""
        if self.ext.is_ring:
            return self.ext
        bench, module, root = self._bench, self.ext.chain.module, root_of(self._saved)
        store = self._unit_store or (root and root / UNIT_FOLDER)
        spec = find_spec(f"S_{module.prime}", profile_fields(module.profile))
        if store and (found := bench.once(lambda: find_snapshot(store))):
            # A sphere in the Adem basis serves as well.
            spec = spec._replace(basis=SavedResolution(found).spec.basis)
        _, stem, max_t, max_s = self.ext.chain.region
        stem, max_t = stem - module.bottom, max_t - module.bottom
        job = Job(spec, store, stem, None, max_s, bench.settings)
        if max_t < stem + max_s:
            job = replace(job, stem=None, max_t=max_t)
        unit = bench.open(*run_job(bench.world, job, bench.stop, bench.report))
        unit.chain.name = f"the sphere for {self.ext.chain.name}"
        return unit

    def _refuse_cofibre(self, ext: Ext, what: str) -> None:
        if ext.chain.module.cofiber:
            raise ExtforgeError(f'{what} are not supported for the "cofiber" in {ext.chain.name}')

    def _truncated(self) -> tuple[secondary.Truncated, secondary.Truncated]:
        own = secondary.Truncated(self.ext)
        own.d2.start(self._bench)
        return own, own if self.ext.is_ring else secondary.Truncated(self._unit)

    def products(
        self, by: Sequence[str], is_all: bool, is_secondary: bool, in_range: bool
    ) -> Table:
        ext, bench = self.ext, self._bench
        if is_all and (by or is_secondary):
            raise ExtforgeError("all products go with neither a multiplier nor the secondary ones")
        groups = self._truncated() if is_secondary else None
        ys = [read_class(self._unit, text, is_secondary) for text in by]
        if groups:
            return secondary.secondary_products(*groups, ys or None, bench, in_range)
        if is_all:
            return all_products(ext, self._unit, bench, in_range)
        return (
            products_by(ext, self._unit, ys, bench, in_range)
            if ys
            else hopf_products(ext, in_range)
        )

    def massey(self, first: str, second: str, third: str | None, is_secondary: bool) -> Table:
        ext, bench = self.ext, self._bench
        self._refuse_cofibre(ext, "Massey products")
        groups = self._truncated() if is_secondary else None
        x = None if third is None else read_class(ext, third, is_secondary)
        a, b = (
            _of_positive_filtration(read_class(self._unit, c, is_secondary))
            for c in (first, second)
        )
        if groups is None:
            if x is None:
                return every_bracket(ext, self._unit, a, b, bench)
            return one_bracket(ext, self._unit, a, b, x, bench)
        if x is not None:
            return secondary.one_secondary_bracket(*groups, a, b, x, bench)
        if not ext.is_ring:
            raise ExtforgeError("a secondary bracket in a module needs all three classes")
        return secondary.every_secondary_bracket(groups[0], a, b, bench)

    def _differential(self) -> Differential:
        d2 = Differential(self.ext)
        d2.start(self._bench)
        d2.compute(self._bench)
        return d2

    def d2(self) -> Table:
        return self._differential().table()

    def chart(self, name: str, draw: Callable[[Page], str], number: int, computes_d2: bool) -> str:
        d2 = self._differential() if computes_d2 or number == 3 else saved_differential(self.ext)
        return self._bench.once(lambda: draw(page_of(self.ext, name, d2, number)))

    def induced_map(
        self, saved: SavedResolution, region: Region, text: str, name: str | None
    ) -> Table:
        roots = root_of(saved), root_of(self._saved)
        is_same = roots[0].samefile(roots[1]) if roots[0] and roots[1] else saved is self._saved
        target = self.ext if is_same else self._bench.open(saved, region)
        for ext in (self.ext, target):
            self._refuse_cofibre(ext, "maps")
        if name is not None and not re.fullmatch(r"\S{1,40}", name):
            raise ExtforgeError(
                f"a map's name must be one word of at most 40 letters, not {name!r}"
            )
        return induced_map(self.ext, target, text, name, self._bench)


def _of_positive_filtration(x: ExtClass) -> ExtClass:
    if x.s == 0:
        raise ExtforgeError(f"the first two classes of a bracket need s >= 1, but {x} has s = 0")
    return x
