"""This module is the `verify` command, which checks and repairs a store together with its unit.

`verify` and `verify_unit` find the problems, `repair` computes damaged records again, and `rebuild`
replaces a lost checkpoint. This module decides in what order they run.
"""

from dataclasses import replace
from pathlib import Path

from extforge.errors import DamageError
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec
from extforge.operations.rebuild import rebuild_store, resolve_range
from extforge.operations.repair import refusal, repair_store
from extforge.operations.verify import Checks, Verdict
from extforge.operations.verify_unit import UnitVerdict, in_unit, verify_unit
from extforge.records.attributes import root_attributes
from extforge.records.map_recovery import computed_from
from extforge.records.map_registry import UNIT_FOLDER, lifted_from_imported, unit_spec
from extforge.records.saved import SavedResolution
from extforge.records.unit import unit_basis
from extforge.store.audit import Problem
from extforge.store.checkpoint import Checkpoint
from extforge.store.files import DiskFiles
from extforge.store.metadata import METADATA
from extforge.store.salvage import remembered
from extforge.store.snapshot import LostCheckpoint, Snapshot, find_snapshot, open_snapshot

_ROUNDS = 4
"""Repairing a unit or a record lets more be checked, which may find more."""


def _has_lost_checkpoint(root: Path) -> bool:
    try:
        find_snapshot(root)
    except LostCheckpoint:
        return True
    return False


def _lifted_from(root: Path, wrong: list[str]) -> list[Problem]:
    """Return a problem for each of these arrays, and for each map that was lifted from one."""
    if not wrong:
        return []
    snapshot = open_snapshot(root)
    arrays = sorted(computed_from(wrong, SavedResolution(snapshot).map_arrays))
    why = "it, or what it was lifted from, is wrong"
    problems = (Problem(array, why, tuple(snapshot.keys(array))) for array in arrays)
    return [problem for problem in problems if problem.records]


def _sphere(outer: Snapshot, unit: Snapshot | None) -> ModuleSpec:
    """Return the module of a store's unit, in the unit's basis or else the one noted for it."""
    basis = SavedResolution(unit).spec.basis if unit else unit_basis(outer)
    return unit_spec(SavedResolution(outer).module)._replace(basis=basis)


def _blank_unit(outer: Snapshot, folder: Path) -> Checkpoint:
    spec = _sphere(outer, None)
    fresh = Checkpoint.first(root_attributes(spec, build_module(spec)))
    return remembered(DiskFiles(folder)) or fresh


class Maintenance:
    """Maintenance is one verification or repair of a store and its unit, made by all ranks."""

    def __init__(self, checks: Checks, root: Path, deep: bool, force: bool) -> None:
        self._checks, self._root, self._deep, self._force = checks, root, deep, force
        self._once, self._unit = checks.world.from_root, root / UNIT_FOLDER
        self._repaired: list[Problem] = []
        self._dropped: list[Problem] = []

    def verify(self) -> Verdict:
        """Return the verdict on the store as it is."""
        return self._combined(*self._verify())

    def repair(self) -> Verdict:
        """Repair the store, and return the verdict on it afterwards."""
        if self._once(lambda: _has_lost_checkpoint(self._root)):
            self._rebuild_outer()
        own, unit = self._diagnose()
        for _ in range(_ROUNDS):
            if not (own.problems or unit.problems):
                break
            if unit.mismatched and not self._force:
                loss = f"the {len(unit.mismatched)} such array(s), which commands compute again"
                raise refusal(self._root, str(unit.problem), loss)
            # First, so that a kill cannot leave what was lifted from a wrong map of the unit.
            theirs = unit.verdict.wrong_maps if unit.verdict else []
            self._dropped += self._repair(self._root, own, [*unit.mismatched, *theirs])
            self._repaired += own.problems
            self._repair_unit(self._snapshot(), unit)
            own, unit = self._diagnose()
        return self._combined(own, unit)

    def _snapshot(self) -> Snapshot:
        return self._once(lambda: open_snapshot(self._root))

    def _verify(self) -> tuple[Verdict, UnitVerdict]:
        own = self._checks.store(self._root, self._deep)
        return own, verify_unit(self._checks, self._snapshot(), self._unit, self._deep)

    def _diagnose(self) -> tuple[Verdict, UnitVerdict]:
        """Verify for a repair, which needs the very record behind a wrong Euler characteristic."""
        own, unit = self._verify()
        if not (own.fails_euler or (unit.verdict and unit.verdict.fails_euler)):
            return own, unit
        if self._deep:
            raise DamageError(
                f"{self._root if own.fails_euler else self._unit} cannot be repaired: its Euler "
                "characteristic is wrong, but no check tells in which record. "
                "Resolve into a new store"
            )
        self._deep = True
        return self._diagnose()

    def _combined(self, own: Verdict, unit: UnitVerdict) -> Verdict:
        more = f"; in {UNIT_FOLDER}, {unit.verdict.summary}" if unit.verdict else ""
        return replace(
            own,
            problems=own.problems + unit.problems,
            summary=own.summary + more,
            repaired=self._repaired,
            dropped=self._dropped,
        )

    def _rebuild_outer(self) -> None:
        files = DiskFiles(self._root)
        if (blank := self._once(lambda: remembered(files))) is None:
            raise DamageError(
                f"{self._root} has lost its checkpoint and its {METADATA}, so nothing says what "
                f"module it resolves. Copy {METADATA} from any store of that module, and try again"
            )
        # The maps can be checked only against a sound unit.
        outer = Snapshot(files, blank)
        unit = verify_unit(self._checks, outer, self._unit, self._deep)
        if not unit.mismatched:
            self._repair_unit(outer, unit)
        rebuilt = rebuild_store(self._checks, self._root, blank, self._force)
        self._repaired += rebuilt.repaired
        self._dropped += rebuilt.dropped
        self._deep |= not rebuilt.is_checked

    def _repair(self, root: Path, verdict: Verdict, wrong_elsewhere: list[str]) -> list[Problem]:
        """Repair one store, and return the maps that it drops for coming from wrong ones."""
        lifted = self._once(lambda: _lifted_from(root, [*verdict.wrong_maps, *wrong_elsewhere]))
        if problems := verdict.problems + lifted:
            lifted += self._once(lambda: lifted_from_imported(root, problems, self._force))
            verdict = replace(verdict, problems=verdict.problems + lifted)
            repair_store(self._checks, root, verdict, self._force)
        return [problem._replace(records=()) for problem in lifted]

    def _repair_unit(self, outer: Snapshot, unit: UnitVerdict) -> None:
        if unit.verdict:
            self._dropped += in_unit(self._repair(self._unit, unit.verdict, []))
        if unit.has_lost_checkpoint:
            blank = self._once(lambda: _blank_unit(outer, self._unit))
            rebuilt = rebuild_store(self._checks, self._unit, blank, self._force)
            self._dropped += in_unit(rebuilt.dropped)
            self._deep |= not rebuilt.is_checked
        for region in unit.wanted:
            spec = self._once(lambda: _sphere(outer, find_snapshot(self._unit)))
            resolve_range(self._checks, spec, self._unit, region)
        self._repaired += unit.problems
