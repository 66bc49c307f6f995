"""Resolving and reading from Python."""

import logging
import operator
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from extforge.api.module import Module, as_source
from extforge.api.resolution import Resolution
from extforge.compute.reporting import ProgressReporter
from extforge.compute.settings import Settings
from extforge.errors import DamageError, ExtforgeError
from extforge.exchange.exporter import export_to
from extforge.exchange.registry import format_of, reader_of
from extforge.modules.algebras import AlgebraSource
from extforge.modules.lookup import ModuleSource
from extforge.mpi.world import World
from extforge.operations.maintenance import Maintenance, prune_with_unit
from extforge.operations.resolve import ResolveRequest, run_job
from extforge.operations.verify import Checks, Verdict
from extforge.progress import Progress
from extforge.records.saved import SavedResolution
from extforge.stopping import stop_on_signals
from extforge.store.snapshot import open_snapshot

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


def warn_if_unfinished(result: Resolution | Verdict) -> None:
    """Log a warning for each range that a run began and has not finished."""
    for unfinished in result.unfinished:
        logging.getLogger("extforge").warning("warning: the run to %s is unfinished", unfinished)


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
    settings = Settings(checkpoint_every, qi, qi_min_bytes, zstd_level, time_limit, memory)
    source = None if module is None else as_source(module)
    job = ResolveRequest(
        source, None if store is None else Path(store), stem, max_t, max_s, settings, over
    )
    with settings.stopping() as stop:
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
    memory: int | None = None,
    comm: "Intracomm | None" = None,
) -> Verdict:
    """Check a store, as `extforge verify` does. Every rank of `comm` must make the same call.

    After a repair, the verdict is that of the repaired store, and lists what was mended.
    """
    if force and not repair:
        raise ExtforgeError("force applies only to a repair")
    Settings(memory=memory).check()
    world = World.of(comm)

    def unfinished() -> list[str]:
        # A damaged cofibre cannot tell, and its verdict says so already.
        with suppress(DamageError):
            if SavedResolution.is_in(snapshot := open_snapshot(store)):
                return Resolution(SavedResolution(snapshot)).unfinished
        return []

    with stop_on_signals() as stop:
        checkup = Maintenance(Checks(world, stop, memory), Path(store), deep, force)
        verdict = checkup.repair() if repair else checkup.verify()
    return replace(verdict, unfinished=world.from_root(unfinished))


def prune(store: str | os.PathLike[str], *, comm: "Intracomm | None" = None) -> int:
    """Drop the streams that extforge can compute again, and return how many bytes they took."""
    with stop_on_signals() as stop:
        return World.of(comm).from_root(lambda: prune_with_unit(Path(store), stop))


@dataclass(frozen=True)
class Imported:
    resolution: Resolution
    maps: list[str]
    """A line for each array of another program's maps that was checked and kept."""
    skipped: list[str]
    """A line for each kind of thing that was not brought, with the reason."""


def export_store(
    store: str | os.PathLike[str],
    output: str | os.PathLike[str],
    format: str | None = None,
    *,
    overwrite: bool = False,
    quasi_inverses: bool = True,
    memory: int | None = None,
    comm: "Intracomm | None" = None,
    progress: Callable[[Progress], None] | None = None,
) -> list[str]:
    """As `extforge export`. It is collective, and returns a line for each thing left out."""
    world = World.of(comm)
    with stop_on_signals() as stop:
        pace = ProgressReporter(
            stop, progress if world.rank == 0 else None, f"{output} was not written", memory
        )
        skipped = export_to(
            world, Path(store), Path(output), format, overwrite, quasi_inverses, pace
        )
    if world.rank == 0:
        warn_if_unfinished(load(store))
    return skipped


def import_store(
    source: str | os.PathLike[str],
    store: str | os.PathLike[str],
    module: ModuleSource | Module | None = None,
    *,
    over: AlgebraSource | None = None,
    overwrite: bool = False,
    memory: int | None = None,
    comm: "Intracomm | None" = None,
    progress: Callable[[Progress], None] | None = None,
) -> Imported:
    """As `extforge import`. Every rank of `comm` must make the same call."""
    from extforge.exchange.importer import Import, import_source

    world, named = World.of(comm), None if module is None else as_source(module)
    job = Import(Path(source), Path(store), named, over, overwrite)
    with stop_on_signals() as stop:
        pace = ProgressReporter(
            stop, progress if world.rank == 0 else None, "nothing was imported", memory
        )
        report = import_source(world, job, stop, pace)
    return Imported(world.from_root(lambda: load(store)), *report)


def inspect_file(
    path: str | os.PathLike[str], *, progress: Callable[[Progress], None] | None = None
) -> dict[str, Any]:
    """What `extforge inspect --json` prints. A damaged file raises FormatError."""
    with stop_on_signals() as stop:
        advance = ProgressReporter(stop, progress, f"{path} was not verified").phase()
        return dict(reader_of(format_of(Path(path))).inspect(Path(path), advance))
