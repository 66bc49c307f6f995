"""This module says where the things that are derived from a saved resolution are kept.

A module's products need the sphere, its *unit*. That lies in the store that the user names, in the
module's own store, in its scratch store or in memory, whichever can first hold the whole range.
"""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from extforge.compute.settings import Settings
from extforge.errors import StoreError
from extforge.modules.spec import ModuleSpec
from extforge.operations.compute_maps import SCRATCH_HINT, MapSolver, home_of, root_of
from extforge.operations.resolve import ResolveRequest, examine, run_job
from extforge.records.map_registry import UNIT_FOLDER, unit_spec
from extforge.records.saved import SavedResolution
from extforge.records.scratch import WithScratch, reopened, with_scratch
from extforge.resolution.regions import Region
from extforge.store.files import DiskFiles
from extforge.store.lease import InUse, check_free, is_read_only
from extforge.store.snapshot import Snapshot, find_snapshot

UNIT_SCRATCH_FOLDER = "unit-scratch.zarr"
"""A scratch store keeps here the maps of a sphere that lies elsewhere."""
_log = logging.getLogger("extforge")


def job_covering(
    spec: ModuleSpec, store: Path | None, region: Region, settings: Settings
) -> ResolveRequest:
    """Return the job that resolves a module through a range, which may have both kinds of bound."""
    is_by_t = region.max_t < region.stem + region.max_s
    stem, max_t = (None, region.max_t) if is_by_t else (region.stem, None)
    return ResolveRequest(spec, store, stem, max_t, region.max_s, settings)


@dataclass
class Workspace:
    """A workspace is the latest known state of a resolution, and of the spheres it has used."""

    saved: SavedResolution
    units: dict[Path | None, "Workspace"] = field(default_factory=dict)
    """These are listed by the store that the user named for them, if any."""
    _own_store: SavedResolution | None = None

    @property
    def own_store(self) -> SavedResolution:
        """This is the resolution's store without any scratch store."""
        if not isinstance(snapshot := self.saved.snapshot, WithScratch):
            return self.saved
        if self._own_store is None or self._own_store.snapshot is not snapshot.base:
            self._own_store = SavedResolution(snapshot.base)
        return self._own_store

    @property
    def _scratch(self) -> Path | None:
        files = home_of(self.saved).files
        is_on_disk = isinstance(self.saved.snapshot, WithScratch) and isinstance(files, DiskFiles)
        return Path(files.name) if is_on_disk else None

    def _unit_stores(self, given: Path | None) -> list[Path]:
        folders = filter(None, (root_of(self.saved), self._scratch))
        return [given] if given else [folder / UNIT_FOLDER for folder in folders]

    def _with_its_scratch(self, unit: Snapshot, given: Path | None) -> SavedResolution:
        scratch, earlier = self._scratch, self.units.get(given)
        if scratch and Path(unit.files.name) != scratch / UNIT_FOLDER:
            return SavedResolution(with_scratch(unit, scratch / UNIT_SCRATCH_FOLDER))
        before = earlier.saved.snapshot if earlier else None
        if isinstance(before, WithScratch) and before.files.name == unit.files.name:
            return SavedResolution(reopened(before))
        return SavedResolution(unit)

    def existing_unit(self, given: Path | None) -> SavedResolution | None:
        """Return the sphere as far as it has been resolved, if it has. This only reads."""
        if given in self.units and root_of(self.units[given].saved) is None:
            return self.units[given].saved
        for store in reversed(self._unit_stores(given)):
            if found := find_snapshot(store):
                return self._with_its_scratch(found, given)
        return None

    def _choose_unit(self, solver: MapSolver, region: Region, given: Path | None) -> ResolveRequest:
        """Return the job for the first store that has a range of the sphere, or can take it."""
        spec, root, jobs = unit_spec(self.saved.module), root_of(self.saved), []
        for store in self._unit_stores(given):
            # A sphere in the Adem basis serves as well.
            basis = (
                SavedResolution(found).spec.basis if (found := find_snapshot(store)) else spec.basis
            )
            jobs.append(job_covering(spec._replace(basis=basis), store, region, solver.settings))
            _, needed, found = examine(jobs[-1])
            if found and SavedResolution(found).has(needed):
                return jobs[-1]
        if jobs and jobs[-1].store:
            try:
                for store in [
                    jobs[-1].store,
                    *([root] if root and not (given or self._scratch) else []),
                ]:
                    if is_read_only(store):
                        raise InUse(f"{store} is read-only")
                    check_free(store, solver.stop)
            except InUse as reason:
                if given:
                    problem = f"{reason}, and is not complete for {region}"
                    raise StoreError(
                        f"{problem}; choose a smaller range, or another unit"
                    ) from None
                _log.info("%s, so the sphere is resolved in memory; %s", reason, SCRATCH_HINT)
            else:
                return jobs[-1]
        return job_covering(spec, None, region, solver.settings)

    def unit(
        self, solver: MapSolver, region: Region, given: Path | None
    ) -> tuple["Workspace", Region]:
        """Resolve the sphere through a range if need be, on all ranks, and return it."""
        world, earlier = solver.world, self.units.get(given)
        if earlier and root_of(earlier.saved) is None and earlier.saved.has(region):
            return earlier, region
        job = world.from_root(lambda: self._choose_unit(solver, region, given))
        saved, resolved = run_job(world, job, solver.stop, solver.report)
        if job.store:
            saved = world.from_root(lambda: self._with_its_scratch(saved.snapshot, given))
        workspace = self.units.setdefault(given, Workspace(saved))
        workspace.saved = saved
        return workspace, resolved
