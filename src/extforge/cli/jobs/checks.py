"""This module refuses a job before any work, if a stage can be seen in advance to fail."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from extforge import api
from extforge.api.adams import statements_of
from extforge.cli.jobs.classes import ClassChecks
from extforge.cli.jobs.file import JobFile
from extforge.cli.jobs.stages import OUTPUT_KINDS, inputs_of, outputs_of
from extforge.cli.map_files import map_file, read_map
from extforge.degrees import Bidegree
from extforge.errors import ExtforgeError, StoreError
from extforge.ext.d2 import why_undefined
from extforge.ext.induced import check_pair
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec
from extforge.operations.resolve import ResolveRequest, examine
from extforge.records.attributes import stored_spec
from extforge.records.class_names import saved_names
from extforge.records.cofibres import resolved_region
from extforge.records.map_registry import UNIT_FOLDER
from extforge.records.saved import SavedResolution
from extforge.store.destinations import real_path
from extforge.store.snapshot import find_snapshot


@contextmanager
def _at(place: object) -> Iterator[None]:
    """Put the file or the key before the message of a refusal."""
    try:
        yield
    except ExtforgeError as error:
        if len(error.args) == 1:
            error.args = (f"{place}: {error}",)
        raise


def _check_creatable(store: Path) -> None:
    folder = real_path(store)
    while not os.path.lexists(folder):
        folder = folder.parent
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise ExtforgeError(f"cannot make {store}: {folder} is not a writable folder")


def _saved_names(store: Path) -> dict[str, Bidegree]:
    """Return where a store's names of the user's lie. Other checks refuse what is no store."""
    with suppress(StoreError):
        if found := find_snapshot(store):
            return {name: x.bidegree for name, x in saved_names(SavedResolution(found)).items()}
    return {}


class _ModuleChecks:
    """These are the checks for one module of a job."""

    def __init__(self, job_file: JobFile, job: ResolveRequest, makers: Mapping[Path, int]) -> None:
        """`makers` has the place in the list of the module that resolves into each store."""
        assert job.store is not None
        self._file, self._job, self._store = job_file, job, job.store
        self._makers = makers
        self._spec, self._region, self._found = examine(job)
        self._module, self._asked = build_module(self._spec), job_file.structure
        self._is_secondary = self._asked.get("secondary", False)
        self._unit = self._store / UNIT_FOLDER
        if "unit" in self._asked:
            self._unit = job_file.located(self._asked["unit"])
        names = map(_saved_names, (self._store, self._unit))
        self._classes = ClassChecks(self._spec, self._region, self._is_secondary, *names)

    def check(self) -> None:
        stages = self._file.stages
        self._check_store()
        if ("d2" in stages or self._is_secondary) and (reason := why_undefined(self._module)):
            raise ExtforgeError(f"{self._spec.name} has no d2: {reason}")
        for stage in ("massey", "ring", "page") if self._module.is_unstable else ():
            if stage in stages:
                raise ExtforgeError(f'the stage "{stage}" is not supported for unstable Ext')
        for stage in ("maps", "ring", "page") if self._module.is_motivic else ():
            if stage in stages:
                raise ExtforgeError(f'the stage "{stage}" is not supported for motivic Ext')
        for stage, check in (
            ("products", self._check_products),
            ("massey", self._check_brackets),
            ("maps", self._check_maps),
        ):
            if stage in stages:
                with _at(stage):
                    check()
        with _at("known"):
            self._classes.check_statements(statements_of(self._file.known))
        if "unit" in self._asked and self._makes_unit(stages):
            with _at("unit"):
                self._check_unit()

    def _before(self, stage: str) -> list[str]:
        stages = self._file.stages
        return stages[: stages.index(stage)] if stage in stages else stages

    def _check_store(self) -> None:
        for stage in self._before("resolve"):
            if self._found is None:
                lack = f"there is no store at {self._store}"
            elif stage in OUTPUT_KINDS and not SavedResolution(self._found).has(
                resolved_region(self._module, self._region)
            ):
                lack = f"{self._store} is not complete for {self._region}"
            else:
                continue
            raise ExtforgeError(f'{lack}; put "resolve" before "{stage}" in "stages"')
        if self._found is None:
            _check_creatable(self._store)

    def _makes_unit(self, stages: Sequence[str]) -> bool:
        """Tell whether these stages resolve the sphere, as far as the module."""
        has_factors = self._file.multipliers != [] or self._is_secondary
        needs_it = "massey" in stages or ("products" in stages and has_factors)
        needs_it |= bool({"ring", "page", "chart"} & set(stages)) or self._asked.get("names", False)
        return needs_it and not self._classes.is_ring

    def _made_at(self, store: Path, end: int) -> ModuleSpec | None:
        """Return the module that resolves into a store, if it is before this place in the list."""
        if (place := self._makers.get(real_path(store), end)) >= end:
            return None
        job = self._file.jobs[place]
        assert job.module is not None
        return job.variant_of(find_spec(job.module, job.over))

    def _check_unit(self) -> None:
        sphere = self._classes.sphere
        if found := find_snapshot(self._unit):
            basis = stored_spec(found).basis
            examine(
                ResolveRequest(
                    sphere._replace(basis=basis), self._unit, 0, None, 0, self._job.settings
                )
            )
        elif other := self._made_at(self._unit, len(self._file.jobs)):
            if build_module(other).identity() != build_module(sphere).identity():
                raise ExtforgeError(f"{self._unit} is the store of {other.name}, not of the sphere")
        else:
            _check_creatable(self._unit)

    def _check_products(self) -> None:
        if self._file.multipliers is None and self._is_secondary:
            raise ExtforgeError('"all" does not go with secondary = true; list the classes')
        for text in self._file.multipliers or ():
            self._classes.check_multiplier(text)

    def _check_brackets(self) -> None:
        # A store that exists may be imported, and then x_n_s_i may be another class than ours.
        has_our_basis = self._found is None and not self._unit.exists()
        for classes in self._asked["massey"]:
            self._classes.check_bracket(classes, has_our_basis)

    def _target(self, store: Path) -> ModuleSpec:
        """Return the module of a target store, which must be there by the time of the stage."""
        before, place = self._before("maps"), self._makers.get(real_path(self._store), 0)
        if made := self._made_at(store, place + ("resolve" in before)):
            return made
        if real_path(store) == real_path(self._unit) and self._makes_unit(before):
            return self._classes.sphere
        if (found := find_snapshot(store)) is None:
            raise ExtforgeError(f"there is no store at {store}, and the job makes none in time")
        if not api.load(store).is_computed(SavedResolution(found).module.bottom, 0):
            raise ExtforgeError(f"{store} is complete for no range yet")
        return stored_spec(found)

    def _check_maps(self) -> None:
        for store, text in self._asked["maps"]:
            file = map_file(text, self._file.path.parent, self._module)
            target = self._target(self._file.located(store))
            check_pair(self._module, build_module(target))
            if (profile := build_module(target).profile) != self._module.profile:
                raise ExtforgeError(
                    f"the algebras differ: {self._spec.name} is over {self._module.profile} at "
                    f"p = {self._module.prime}, and {store} over {profile} at p = {profile.prime}"
                )
            self._classes.check_map(text if file is None else read_map(file), target)


def _check_outputs(job_file: JobFile, jobs: Sequence[ResolveRequest]) -> None:
    """Check the outputs, also against other modules', as an array's tasks run side by side."""
    inputs = inputs_of(job_file, job_file.jobs)
    chosen, writers = {job.store for job in jobs}, dict[str, ResolveRequest]()
    for job in job_file.jobs:
        for stage in dict.fromkeys(stage for stage in job_file.stages if stage in OUTPUT_KINDS):
            for output in outputs_of(stage, job, job_file, inputs):
                # In lower case, for disks that ignore it.
                if other := writers.get(key := str(real_path(output.path)).lower()):
                    raise ExtforgeError(
                        f"two outputs, of {other.module} and of {job.module}, go to {output.path}"
                    )
                writers[key] = job
                if job.store in chosen:
                    output.check(folder_will_exist=True)


def check_job(job_file: JobFile, jobs: Sequence[ResolveRequest]) -> None:
    """Raise if any stage of these modules of a job file is sure to fail. Nothing is written."""
    resolved = job_file.jobs if "resolve" in job_file.stages else []
    makers = {real_path(job.store): place for place, job in enumerate(resolved) if job.store}
    with _at(job_file.path):
        for job in jobs:
            _ModuleChecks(job_file, job, makers).check()
        _check_outputs(job_file, jobs)
