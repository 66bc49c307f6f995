"""This module opens a saved Ext for questions, with its names, its sphere and its d2."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError
from extforge.ext.algebra import ExtAlgebra, Sphere
from extforge.ext.classes import ExtClass
from extforge.ext.d2 import D2, one_stem_less, require_d2
from extforge.ext.groups import Ext, ExtMap, is_unit
from extforge.ext.motivic import MotivicExt
from extforge.ext.motivic_algebra import MotivicAlgebra
from extforge.ext.names import check_name, is_name
from extforge.ext.root_invariants import RootInvariants
from extforge.ext.squares import Squares
from extforge.maps.definitions import secondary_resolution, start_from
from extforge.modules.spec import ModuleSpec
from extforge.operations.compute_maps import MapSolver, root_of
from extforge.operations.resolve import run_job
from extforge.operations.workspace import Workspace, job_covering
from extforge.records.class_names import NAMES_NOTE, renamed, saved_names
from extforge.records.complexes import Complex, complex_of
from extforge.records.d2 import StartingEquations, revised, saved_start
from extforge.records.halved import HalvedView
from extforge.records.map_values import StoredView, stored_view
from extforge.records.saved import SavedResolution
from extforge.records.scratch import base_of, with_scratch
from extforge.resolution.regions import Region, up_to
from extforge.stopping import StopRequest

if TYPE_CHECKING:
    from extforge.ext.cells import Cells


class Structure:
    """This is a saved Ext in a range. Each method is collective, and computes what it lacks."""

    def __init__(
        self, solver: MapSolver, workspace: Workspace, region: Region, unit: Path | None = None,
        complex_: Complex | None = None, ext: Ext | None = None,
    ) -> None:  # fmt: skip
        """By default the complex is the store's own, and its `ext` is opened here."""
        self.solver, self.workspace, self._unit_store = solver, workspace, unit
        self.complex = complex_ or complex_of(workspace.saved)
        self.ext = ext or solver.open(workspace.saved, region, self.complex)
        self._view, self._sphere = (
            stored_view(self.ext.resolution),
            self if self.ext.is_ring else None,
        )
        self._algebra: tuple[Any, ExtAlgebra] | None = None
        self._d2: D2 | None = None
        self._known = self._view.saved

    @contextmanager
    def at_work(self, stop: StopRequest) -> Iterator[None]:
        """Take up what other calls have saved, and at the end hand on what this one has."""
        self.solver.stop = stop
        for part in {self, self._sphere or self}:
            part.hand_on()
            if part._view.saved is not part.workspace.saved:
                self.solver.follow(part._view, part.workspace.saved)
                part._d2, part._known = None, part._view.saved
        try:
            yield
        finally:
            for part in {self, self._sphere or self}:
                part.hand_on()

    def hand_on(self) -> None:
        """Let the workspace know what has been saved, if anything has."""
        if self._view.saved is not self._known:
            self.workspace.saved = self._known = self._view.saved

    @property
    def sphere(self) -> "Structure":
        """This is Ext(F_p), resolved as far above its bottom as the module is."""
        if self._sphere is None and is_unit(self._view.module):
            ring = Ext(self._view, self._view.region)
            self._sphere = Structure(self.solver, self.workspace, ring.region, ext=ring)
        if self._sphere is None:
            own = self.ext.region.diagonals if self._view.module.is_motivic else self._view.region
            region = own.moved(0, 0, self._view.bottom)
            assert region is not None
            self.solver.create_scratch(self._view)
            found = self.workspace.unit(self.solver, region, self._unit_store)
            self._sphere = Structure(self.solver, *found)
            self._sphere._view.name = f"the sphere for {self._view.name}"
        return self._sphere

    @cached_property
    def _names_of_unopened_sphere(self) -> dict[str, Bidegree]:
        def read() -> dict[str, Bidegree]:
            saved = self.workspace.existing_unit(self._unit_store)
            return {k: x.bidegree for k, x in saved_names(saved).items()} if saved else {}

        return self.solver.once(read)

    @property
    def algebra(self) -> ExtAlgebra:
        """This is the Ext with the names that it has now."""
        sphere, saved = None, self._view.saved
        if not self.ext.is_ring:
            names = (
                self.sphere.algebra.vocabulary.sphere_names
                if self._sphere or is_unit(self._view.module)
                else self._names_of_unopened_sphere
            )
            sphere = Sphere(names, lambda: self.sphere.algebra, lambda: self._cells)
        state = saved.snapshot.checkpoint.notes.get(NAMES_NOTE), sphere and sphere.names
        if self._algebra is None or self._algebra[0] != state:
            own = saved_names(saved) if self.complex.is_the_stores_own else {}
            more = self.started_d2, lambda: self.squares, sphere
            kind = ExtAlgebra
            if isinstance(ext := self.ext, MotivicExt):
                kind, own = MotivicAlgebra, {
                    name: ext.in_weight(x.bidegree, x.vector, x.weight) if ext.holds(x.bidegree)
                    else x for name, x in own.items()
                }  # fmt: skip
            self._algebra = state, kind(self.ext, self.solver, own, *more)
        return self._algebra[1]

    @cached_property
    def _cells(self) -> "Cells":
        # It loads the kernels.
        from extforge.ext.cells import Cells

        memory = _Memory(self.solver)
        return Cells(self.complex.spec, self.ext, self.sphere.ext, self.solver, memory)

    @cached_property
    def squares(self) -> Squares:
        """These are the Steenrod squares. The map of Sq⁰ is kept in memory."""
        return Squares(self.ext, self.solver, partial(_Memory(self.solver).halved, self.ext))

    @cached_property
    def root_invariants(self) -> RootInvariants:
        """These are the root invariants."""
        return RootInvariants(self.ext)

    def name(self, name: str, x: ExtClass | None) -> None:
        """Save a name for a class, or with None forget the name."""
        if not self.complex.is_the_stores_own:
            self.ext.require_plain("names are")
        if x is not None:
            check_name(name, self._view.module)
        elif self.solver.once(lambda: renamed(name, None, self._view.saved.snapshot)) is None:
            raise ExtforgeError(f'{self._view.name} has no name "{name}" of the user\'s')
        self.solver.amend(self._view, partial(renamed, name, x))
        if x is None and renamed(name, None, self._view.saved.snapshot):
            raise ExtforgeError(f'"{name}" is a name in {self._view.name}, and not in its scratch')

    def read(self, text: str, allows_lambda: bool = False) -> ExtClass:
        """Return the class that text stands for, and save the name that `NAME=CLASS` gives it."""
        is_definition = self.algebra.parse(text, allows_lambda).is_definition
        x = self.algebra.read(text, allows_lambda)
        if is_definition and is_name(x.label) and x.lambda_part is None:
            self.name(x.label, x)
        return x

    def in_range(self, region: Region) -> "Structure":
        """Return the same Ext in another complete range."""
        if region == self.ext.region:
            return self
        return Structure(self.solver, self.workspace, region, self._unit_store, self.complex)

    def beside(
        self, workspace: Workspace, region: Region, complex_: Complex | None = None
    ) -> "Structure":
        """Return another saved Ext, or this one if the two have one store."""
        roots = root_of(workspace.saved), root_of(self.workspace.saved)
        is_same = (
            roots[0].samefile(roots[1]) if roots[0] and roots[1] else workspace is self.workspace
        )
        if is_same and self.complex.identity() == (complex_.identity() if complex_ else []):
            return self
        return Structure(self.solver, workspace, region, None, complex_)

    def induced_map(self, target: "Structure", text: str, name: str | None) -> ExtMap:
        """Return the map on Ext that a typed map into another module induces."""
        # It loads the kernels.
        from extforge.ext.induced import induced_map

        if name is not None and not re.fullmatch(r"\S{1,40}", name):
            raise ExtforgeError(
                f"a map's name must be one word of at most 40 letters, not {name!r}"
            )
        return induced_map(self.algebra, target.ext, text, name)

    def computed_d2(self) -> D2:
        """Return d₂, computed on the whole range."""
        d2 = self.started_d2()
        d2.compute(self.solver)
        return d2

    def started_d2(self) -> D2:
        """Return d₂ with the start of its homotopy solved for, and perhaps no more."""
        if self._d2 is not None:
            return self._d2
        solver, resolution = self.solver, self._view
        require_d2(resolution)
        self.ext.require_plain("d2 is")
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
        self._d2 = d2
        return d2


class _Memory:
    """This keeps in memory the skeleta of a module, the maps to them, and that of Sq⁰."""

    def __init__(self, solver: MapSolver) -> None:
        self._solver = solver

    def resolved(self, spec: ModuleSpec, region: Region) -> Ext:
        solver = self._solver
        job = job_covering(spec, None, region, solver.settings)
        return solver.open(*run_job(solver.world, job, solver.stop, None))

    def _copy(self, view: StoredView, region: Region) -> StoredView:
        saved = SavedResolution(with_scratch(base_of(view.saved.snapshot), None))
        return StoredView(saved, region, {at: view.count(at.s, at.t) for at in view.occupied()})

    def copy_of(self, ext: Ext) -> Ext:
        view = stored_view(ext.resolution)
        return Ext(self._copy(view, view.region), ext.region)

    def halved(self, ext: Ext) -> tuple[StoredView, StoredView]:
        view, (_, stem, max_t, max_s) = stored_view(ext.resolution), ext.region
        target = self._copy(view, Region(0, stem // 2, max_t // 2, max_s).within(ext.region))
        return HalvedView(view, target.saved, target.region), target
