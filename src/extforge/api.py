"""Resolving and reading from Python."""

import operator
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from extforge.building import Module as Module
from extforge.building import as_source
from extforge.errors import ExtforgeError
from extforge.formats.differentials import differential_lines
from extforge.formats.tables import as_csv, as_grid
from extforge.formats.timeline import draw_timeline, summarise
from extforge.modules.algebras import AlgebraSource
from extforge.modules.finding import ModuleSource
from extforge.modules.spec import BASES
from extforge.records.regions import Region, region_for
from extforge.records.saved import SavedResolution
from extforge.records.scratch import read_logs
from extforge.records.usage import usage
from extforge.run.mending import prune_store, repair_store
from extforge.run.progress import Progress as Progress
from extforge.run.resolve import Job, run_job
from extforge.run.settings import Settings
from extforge.run.verifying import Verdict as Verdict
from extforge.run.verifying import verify_store
from extforge.service.world import World
from extforge.stopping import stop_on_signals
from extforge.store.checkpoint import VERSION_ATTRIBUTE
from extforge.store.snapshot import open_snapshot

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

STAGES = ("resolve",)


class Resolution:
    """A minimal resolution as of one checkpoint. Get one from `resolve` or `load`."""

    def __init__(self, saved: SavedResolution, region: Region | None = None) -> None:
        self._saved, self._region = saved, region
        self._complete = saved.complete if region is None else [region]

    @property
    def coverage(self) -> str:
        """The ranges in which the table is complete, in words."""
        return " and for ".join(map(str, self._complete)) or "no range yet"

    @property
    def unfinished(self) -> list[str]:
        """The ranges, in words, that a run on this store began and has not finished."""
        return [str(region) for region in self._saved.unfinished]

    def is_computed(self, n: int, s: int) -> bool:
        """Whether (n, s) is in the table's range, or lies where Ext is zero by definition."""
        below = n < self._saved.module.bottom or s < 0
        return below or any(region.holds(n, s) for region in self._complete)

    def dimension(self, n: int, s: int) -> int:
        """dim Ext at stem n and filtration s. Outside the range this raises, and never says 0."""
        if not self.is_computed(n, s):
            raise ExtforgeError(
                f"(n, s) = ({n}, {s}) is outside the computed range, {self.coverage}"
            )
        return self._saved.counts.get((n, s), 0)

    def table(self) -> dict[tuple[int, int], int]:
        """The nonzero dimensions by (n, s), sorted."""
        counts = sorted(self._saved.counts.items())
        return {place: dim for place, dim in counts if dim and self.is_computed(*place)}

    def csv(self) -> str:
        return as_csv(self.table())

    def grid(self, width: int = 100) -> str:
        bottom = self._saved.module.bottom
        stems = range(bottom, max((region.stem for region in self._complete), default=bottom) + 1)
        return as_grid(self.table(), stems, self.is_computed, width)

    def digest(
        self,
        *,
        stem: int | None = None,
        max_t: int | None = None,
        max_s: int | None = None,
        stage: str | None = None,
    ) -> str:
        """SHA-256 of the mathematical content, or of one range of it, named as for `resolve`."""
        if stage not in (None, *STAGES):
            raise ExtforgeError(f"there is no stage {stage!r}; the stages are: {', '.join(STAGES)}")
        return self._saved.digest(self._chosen(stem, max_t, max_s) or self._region)

    def differentials(
        self,
        *,
        basis: str | None = None,
        stem: int | None = None,
        max_t: int | None = None,
        max_s: int | None = None,
    ) -> Iterator[str]:
        """A line for d of each generator, by default in the basis that the module was named in."""
        if (basis := (basis or self._saved.spec.basis).lower()) not in BASES:
            raise ExtforgeError(f"the basis must be milnor or adem, not {basis!r}")
        region = self._chosen(stem, max_t, max_s)
        return differential_lines(self._saved, region.holds if region else self.is_computed, basis)

    def _chosen(self, stem: int | None, max_t: int | None, max_s: int | None) -> Region | None:
        if stem is None and max_t is None:
            if max_s is not None:
                raise ExtforgeError(
                    "a largest filtration needs a largest stem or internal degree t"
                )
            return None
        region = region_for(self._saved.module, stem, max_t, max_s)
        if not self._saved.has(region):
            raise ExtforgeError(f"{self._saved.snapshot.files.name} is not complete for {region}")
        return region

    def status(self) -> dict[str, Any]:
        """What `extforge status --json` prints. It describes the whole store."""
        saved, attributes = self._saved, self._saved.snapshot.attributes
        kinds = usage(saved.snapshot)

        def ranges(regions: list[Region]) -> list[dict[str, Any]]:
            return [{"range": str(region), **region._asdict()} for region in regions]

        return {
            "format_version": attributes[VERSION_ATTRIBUTE],
            "module": saved.spec.name,
            "module_spec": saved.spec.fields,
            "prime": saved.spec.prime,
            "algebra": str(saved.module.profile),
            "basis": saved.spec.basis,
            "complete": ranges(saved.complete),
            "unfinished": ranges(saved.unfinished),
            "bidegrees": len(saved.bidegrees),
            "runs": [summarise(logs) for logs in read_logs(saved.snapshot).values()],
            "kinds": kinds,
            "files": sum(kind["files"] for kind in kinds.values()),
            "bytes": sum(kind["bytes"] for kind in kinds.values()),
        }

    def timeline(self) -> str:
        """What each rank did in the latest runs, as SVG."""
        return draw_timeline(self._saved.spec.name, read_logs(self._saved.snapshot))

    def __repr__(self) -> str:
        return f"Ext of {self._saved.spec.name}, complete for {self.coverage}"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(f"{self!r}\n{self.grid()}")


def resolve(
    module: ModuleSource | Module | None = None,
    *,
    over: AlgebraSource | None = None,
    stem: int | None = None,
    max_t: int | None = None,
    max_s: int | None = None,
    store: str | os.PathLike[str] | None = None,
    checkpoint_every: float = Settings.checkpoint_every,
    qi: str = Settings.qi,
    qi_min_bytes: int = Settings.qi_min_bytes,
    zstd_level: int = Settings.zstd_level,
    time_limit: float | None = None,
    memory: int | None = None,
    comm: "Intracomm | None" = None,
    progress: Callable[[Progress], None] | None = None,
) -> Resolution:
    """Resolve a module, as `extforge resolve` does, and return the range that was asked for.

    Every rank of `comm`, by default MPI's COMM_WORLD, must make the same call. `progress` is
    called on rank 0 a few times a second. A signal or the time limit raises `Stopped`, after a
    checkpoint.
    """
    stem, max_t, max_s = (
        None if bound is None else operator.index(bound) for bound in (stem, max_t, max_s)
    )
    settings = Settings(checkpoint_every, qi, qi_min_bytes, zstd_level, memory)
    source = None if module is None else as_source(module)
    job = Job(source, None if store is None else Path(store), stem, max_t, max_s, settings, over)
    with stop_on_signals() as stop:
        if time_limit is not None:
            stop.before(time_limit)
        return Resolution(*run_job(World.of(comm), job, stop, progress))


def load(store: str | os.PathLike[str]) -> Resolution:
    """Read a store at its last checkpoint. It may be read-only, or in use by a job."""
    return Resolution(SavedResolution(open_snapshot(store)))


def verify(
    store: str | os.PathLike[str],
    *,
    deep: bool = False,
    repair: bool = False,
    force: bool = False,
    comm: "Intracomm | None" = None,
) -> Verdict:
    """Check a store, as `extforge verify` does. Every rank of `comm` must make the same call.

    After a repair, the verdict is that of the repaired store, and lists what was mended.
    """
    if force and not repair:
        raise ExtforgeError("force applies only to a repair")
    world, root = World.of(comm), Path(store)
    with stop_on_signals() as stop:
        verdict = verify_store(world, root, deep, stop)
        if not (repair and verdict.problems):
            return verdict
        repair_store(world, root, verdict, force, stop)
        return replace(verify_store(world, root, deep, stop), repaired=verdict.problems)


def prune(store: str | os.PathLike[str], *, comm: "Intracomm | None" = None) -> int:
    """Drop the streams that extforge can compute again, and return how many bytes they took."""
    with stop_on_signals() as stop:
        return World.of(comm).from_root(lambda: prune_store(Path(store), stop))
