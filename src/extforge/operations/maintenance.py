"""Verifying, repairing and pruning a store together with its unit."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from extforge.compute.settings import Settings
from extforge.errors import DamageError, StoreError
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec
from extforge.operations.rebuild import rebuild_store
from extforge.operations.repair import prune_store, refusal, repair_store
from extforge.operations.resolve import run_job
from extforge.operations.structure import job_covering
from extforge.operations.verify import Checks, Verdict
from extforge.records.attributes import root_attributes
from extforge.records.map_recovery import computed_from
from extforge.records.map_registry import UNIT_FOLDER, lifted_from_imported, unit_spec
from extforge.records.saved import SavedResolution
from extforge.records.unit import Need, needs, unit_basis
from extforge.resolution.regions import Region
from extforge.stopping import StopRequest
from extforge.store.audit import Problem
from extforge.store.checkpoint import CHECKPOINT, Checkpoint
from extforge.store.files import DiskFiles
from extforge.store.metadata import METADATA
from extforge.store.salvage import remembered
from extforge.store.snapshot import LostCheckpoint, Snapshot, find_snapshot, open_snapshot

_ROUNDS = 4
"""Mending a unit or a record lets more be checked, which may find more."""


class _Unit(NamedTuple):
    """What is wrong with a store's unit."""

    verdict: Verdict | None = None
    """Its own, if it can be opened."""
    problem: Problem | None = None
    """Of the unit as a whole."""
    is_lost: bool = False
    wanted: tuple[Region, ...] = ()
    """The ranges that maps go into, and that it may lack."""
    misfits: tuple[str, ...] = ()
    """The arrays that go into another resolution than it has."""

    @property
    def problems(self) -> list[Problem]:
        own = _inside(self.verdict.problems) if self.verdict else []
        return [*filter(None, [self.problem]), *own]


def _inside(problems: list[Problem]) -> list[Problem]:
    return [problem._replace(path=f"{UNIT_FOLDER}/{problem.path}") for problem in problems]


def _is_lost(root: Path) -> bool:
    try:
        find_snapshot(root)
    except LostCheckpoint:
        return True
    return False


def _sphere(snapshot: Snapshot) -> ModuleSpec:
    return unit_spec(SavedResolution(snapshot).module)._replace(basis=unit_basis(snapshot))


def _regions(needed: list[Need]) -> tuple[Region, ...]:
    return tuple(sorted({need.region for need in needed}, reverse=True))


def _unopened(folder: Path, needed: list[Need]) -> _Unit | None:
    """None if the unit can be opened."""
    fault = "missing" if not os.path.lexists(folder) else "empty"
    try:
        if find_snapshot(folder):
            return None
    except LostCheckpoint:
        problem = Problem(f"{UNIT_FOLDER}/{CHECKPOINT}", "neither copy can be read")
        return _Unit(None, problem, True, _regions(needed))
    except StoreError:
        fault = "not a store that can be opened"
    if fault == "missing":
        needed = [need for need in needed if need.is_certain]
    if not needed:
        return _Unit()
    problem = Problem(UNIT_FOLDER, f"{fault}, but {min(needed).array} goes into it")
    return _Unit(None, problem, False, _regions(needed))


def _fit(folder: Path, needed: list[Need]) -> _Unit:
    """Whether a sound unit has the digests that the maps are bound to."""
    needed = [need for need in needed if need.is_certain]
    if not needed:
        return _Unit()
    saved = SavedResolution(open_snapshot(folder))
    digests = {
        region: saved.digest(region)
        for region in _regions(needed)
        if region.bottom == saved.module.bottom and saved.has(region)
    }
    if lacking := [need for need in needed if need.region not in digests]:
        fault = f"it is not complete for {lacking[0].region}, into which {lacking[0].array} goes"
        return _Unit(problem=Problem(UNIT_FOLDER, fault), wanted=_regions(lacking))
    if misfits := sorted({need.array for need in needed if digests[need.region] != need.digest}):
        fault = f"it is not the resolution that {misfits[0]} goes into"
        return _Unit(problem=Problem(UNIT_FOLDER, fault), misfits=tuple(misfits))
    return _Unit()


class Maintenance:
    """Every public method is collective."""

    def __init__(self, checks: Checks, root: Path, deep: bool, force: bool) -> None:
        self._checks, self._root, self._deep, self._force = checks, root, deep, force
        self._once, self._folder = checks.world.from_root, root / UNIT_FOLDER
        self._repaired: list[Problem] = []
        self._dropped: list[Problem] = []

    def _verify_unit(self, snapshot: Snapshot) -> _Unit:
        if "module_spec" not in snapshot.attributes:
            return _Unit()
        needed = self._once(lambda: needs(snapshot))
        if (unit := self._once(lambda: _unopened(self._folder, needed))) is not None:
            return unit
        verdict = self._checks.store(self._folder, self._deep)
        unit = _Unit() if verdict.problems else self._once(lambda: _fit(self._folder, needed))
        return unit._replace(verdict=verdict)

    def _verify(self) -> tuple[Verdict, _Unit]:
        own = self._checks.store(self._root, self._deep)
        return own, self._verify_unit(self._once(lambda: open_snapshot(self._root)))

    def _whole(self, own: Verdict, unit: _Unit) -> Verdict:
        more = f"; in {UNIT_FOLDER}, {unit.verdict.summary}" if unit.verdict else ""
        return replace(
            own,
            problems=own.problems + unit.problems,
            summary=own.summary + more,
            repaired=self._repaired,
            dropped=self._dropped,
        )

    def verify(self) -> Verdict:
        return self._whole(*self._verify())

    def repair(self) -> Verdict:
        """Returns the verdict on the repaired store."""
        if self._once(lambda: _is_lost(self._root)):
            self._rebuild()
        own, unit = self._verify()
        for _ in range(_ROUNDS):
            if not (own.problems or unit.problems):
                break
            if unit.misfits and not self._force:
                loss = f"the {len(unit.misfits)} such array(s), which commands compute again"
                raise refusal(self._root, str(unit.problem), loss)
            # First, so that a kill cannot leave what was lifted from a wrong map of the unit.
            theirs = unit.verdict.wrong_maps if unit.verdict else []
            self._mend(self._root, own, [*unit.misfits, *theirs])
            self._repaired += own.problems
            self._mend_unit(self._once(lambda: open_snapshot(self._root)), unit)
            own, unit = self._verify()
        return self._whole(own, unit)

    def _rebuild(self) -> None:
        files = DiskFiles(self._root)
        if (blank := self._once(lambda: remembered(files))) is None:
            raise DamageError(
                f"{self._root} has lost its checkpoint and its {METADATA}, so nothing says what "
                f"module it resolves. Copy {METADATA} from any store of that module, and try again"
            )
        # The maps can be checked only against a sound unit.
        snapshot = Snapshot(files, blank)
        unit = self._verify_unit(snapshot)
        if not unit.misfits:
            self._mend_unit(snapshot, unit)
        rebuilt = rebuild_store(self._checks, self._root, blank, self._force)
        self._repaired += rebuilt.mended
        self._dropped += rebuilt.dropped
        self._deep |= not rebuilt.is_checked

    def _mend(self, root: Path, verdict: Verdict, wrong_elsewhere: list[str]) -> None:
        wrong = [*verdict.wrong_maps, *wrong_elsewhere]

        def lifted() -> list[Problem]:
            if not wrong:
                return []
            snapshot = open_snapshot(root)
            arrays = sorted(computed_from(wrong, SavedResolution(snapshot).map_arrays))
            why = "it, or what it was lifted from, is wrong"
            problems = (Problem(array, why, tuple(snapshot.keys(array))) for array in arrays)
            return [problem for problem in problems if problem.records]

        more = self._once(lifted)
        if not (problems := verdict.problems + more):
            return
        more += self._once(lambda: lifted_from_imported(root, problems, self._force))
        repair_store(
            self._checks, root, replace(verdict, problems=verdict.problems + more), self._force
        )
        dropped = [problem._replace(records=()) for problem in more]
        self._dropped += dropped if root == self._root else _inside(dropped)

    def _mend_unit(self, snapshot: Snapshot, unit: _Unit) -> None:
        checks, folder = self._checks, self._folder
        if unit.verdict:
            self._mend(folder, unit.verdict, [])
        if unit.is_lost:

            def blank() -> Checkpoint:
                spec = _sphere(snapshot)
                fresh = Checkpoint.first(root_attributes(spec, build_module(spec)))
                return remembered(DiskFiles(folder)) or fresh

            rebuilt = rebuild_store(checks, folder, self._once(blank), self._force)
            self._dropped += _inside(rebuilt.dropped)
            self._deep |= not rebuilt.is_checked
        for region in unit.wanted:
            settings = Settings(memory=checks.memory)
            job = job_covering(self._unit_spec(snapshot), folder, region, settings)
            run_job(checks.world, job, checks.stop, None)
        self._repaired += unit.problems

    def _unit_spec(self, snapshot: Snapshot) -> ModuleSpec:
        def spec() -> ModuleSpec:
            sphere, found = _sphere(snapshot), find_snapshot(self._folder)
            return sphere._replace(basis=SavedResolution(found).spec.basis) if found else sphere

        return self._once(spec)


def prune_with_unit(root: Path, stop: StopRequest) -> int:
    """On one rank. Returns the number of bytes freed."""
    freed, folder = prune_store(root, stop), root / UNIT_FOLDER
    has_unit = (folder / CHECKPOINT / "c").is_dir()
    return freed + (prune_store(folder, stop) if has_unit else 0)
