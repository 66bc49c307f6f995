"""This module verifies a store's unit: the sphere's resolution, into which its products go."""

import os
from pathlib import Path
from typing import NamedTuple

from extforge.errors import StoreError
from extforge.operations.verify import Checks, Verdict
from extforge.records.map_registry import UNIT_FOLDER
from extforge.records.saved import SavedResolution
from extforge.records.unit import Need, needs
from extforge.resolution.regions import Region
from extforge.store.audit import Problem
from extforge.store.checkpoint import CHECKPOINT
from extforge.store.snapshot import LostCheckpoint, Snapshot, find_snapshot, open_snapshot


class UnitVerdict(NamedTuple):
    """A unit's verdict says what is wrong with it, as a store and as the target of the maps."""

    verdict: Verdict | None = None
    """It has one as a store if it can be opened."""
    problem: Problem | None = None
    """This concerns the unit as a whole."""
    has_lost_checkpoint: bool = False
    wanted: tuple[Region, ...] = ()
    """Maps go into these ranges, which it may lack."""
    mismatched: tuple[str, ...] = ()
    """The maps in these arrays go into another resolution than it has."""

    @property
    def problems(self) -> list[Problem]:
        """These are all its problems, with their paths from the outer store."""
        own = in_unit(self.verdict.problems) if self.verdict else []
        return [*filter(None, [self.problem]), *own]


def in_unit(problems: list[Problem]) -> list[Problem]:
    """Return a unit's problems with their paths from the outer store."""
    return [problem._replace(path=f"{UNIT_FOLDER}/{problem.path}") for problem in problems]


def _regions(needed: list[Need]) -> tuple[Region, ...]:
    return tuple(sorted({need.region for need in needed}, reverse=True))


def _check_opening(folder: Path, needed: list[Need]) -> UnitVerdict | None:
    """Return the verdict on a unit that cannot be opened, or None if it can."""
    fault = "missing" if not os.path.lexists(folder) else "empty"
    try:
        if find_snapshot(folder):
            return None
    except LostCheckpoint:
        problem = Problem(f"{UNIT_FOLDER}/{CHECKPOINT}", "neither copy can be read")
        return UnitVerdict(problem=problem, has_lost_checkpoint=True, wanted=_regions(needed))
    except StoreError:
        fault = "not a store that can be opened"
    if fault == "missing":
        needed = [need for need in needed if need.is_certain]
    if not needed:
        return UnitVerdict()
    problem = Problem(UNIT_FOLDER, f"{fault}, but {min(needed).array} goes into it")
    return UnitVerdict(problem=problem, wanted=_regions(needed))


def _check_digests(folder: Path, needed: list[Need]) -> UnitVerdict:
    """Check that a sound unit has the digests that the maps are bound to."""
    needed = [need for need in needed if need.is_certain]
    if not needed:
        return UnitVerdict()
    saved = SavedResolution(open_snapshot(folder))
    digests = {
        region: saved.digest(region)
        for region in _regions(needed)
        if region.bottom == saved.module.bottom and saved.has(region)
    }
    if lacking := [need for need in needed if need.region not in digests]:
        fault = f"it is not complete for {lacking[0].region}, into which {lacking[0].array} goes"
        return UnitVerdict(problem=Problem(UNIT_FOLDER, fault), wanted=_regions(lacking))
    if arrays := sorted({need.array for need in needed if digests[need.region] != need.digest}):
        fault = f"it is not the resolution that {arrays[0]} goes into"
        return UnitVerdict(problem=Problem(UNIT_FOLDER, fault), mismatched=tuple(arrays))
    return UnitVerdict()


def verify_unit(checks: Checks, outer: Snapshot, folder: Path, deep: bool) -> UnitVerdict:
    """Verify, on all ranks, the unit in `folder` of the store `outer`."""
    if "module_spec" not in outer.attributes:
        return UnitVerdict()
    once = checks.world.from_root
    needed = once(lambda: needs(outer))
    if (unit := once(lambda: _check_opening(folder, needed))) is not None:
        return unit
    verdict = checks.store(folder, deep)
    unit = UnitVerdict() if verdict.problems else once(lambda: _check_digests(folder, needed))
    return unit._replace(verdict=verdict)
