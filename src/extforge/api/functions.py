"""This module has the public functions, which do in Python what the commands do."""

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
from extforge.operations.findings import Sample
from extforge.operations.maintenance import Maintenance
from extforge.operations.prune import prune_with_unit
from extforge.operations.resolve import ResolveRequest, run_job
from extforge.operations.verify import Checks, Verdict
from extforge.progress import Progress
from extforge.records.saved import SavedResolution
from extforge.records.scratch import with_scratch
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
    unstable: bool = False,
    motivic: bool = False,
    stem: int | None = None,
    max_t: int | None = None,
    max_s: int | None = None,
    store: str | os.PathLike[str] | None = None,
    checkpoint_every: float = Settings.checkpoint_every,
    qi: str = Settings.qi,
    qi_min_bytes: int | None = Settings.qi_min_bytes,
    zstd_level: int = Settings.zstd_level,
    time_limit: float | None = None,
    memory: int | None = None,
    threads: int | None = None,
    comm: "Intracomm | None" = None,
    progress: Callable[[Progress], None] | None = None,
) -> Resolution:
    """Compute a minimal resolution, and return the range that was asked for.

    With a store, the same call resumes a run that was stopped, and a larger range extends it.

    Args:
        module: A name, path or expression, a `Module` or a file's dict; by default the store's.
        over: A sub-Hopf algebra, as a name such as "A(2)" or a profile; by default the module's.
        unstable: Resolve an unstable module by free unstable ones. Its degrees then matter.
        motivic: Resolve over the C-motivic Steenrod algebra, at p = 2.
        stem: The largest stem n = t − s. Give this or `max_t`.
        max_t: The largest internal degree t.
        max_s: The largest filtration; by default all, or with `stem` one past the vanishing line.
        store: The folder to save in. With none, the result is only in memory.
        checkpoint_every: The seconds between checkpoints, which is the most that a kill can lose.
        qi: The quasi-inverses to save: "none", "compact", or "full" for those that sseq reads too.
        qi_min_bytes: Only the compact quasi-inverses above this size are saved. The default is
            2 MiB at odd primes, and to save none at p = 2, where they are quick to compute.
        zstd_level: How hard to compress them, from 1 to 22.
        time_limit: The seconds within which to stop. By default there is no limit, even in SLURM.
        memory: The most bytes for each rank. By default there is no limit.
        threads: How many each rank computes on. By default it is its share of the cores.
        comm: The ranks that work, by default COMM_WORLD. Each makes this call, and gets the result.
        progress: Called with a `Progress` on rank 0, a few times a second.

    Raises:
        ModuleError: The module cannot be read, is no module, or is not supported.
        StoreError: The store cannot be opened or written.
        Stopped: A signal or the time limit came first. The store has the work so far.
        ExtforgeError: The range or an option is wrong.

    >>> extforge.resolve("C2", stem=10, store="c2.zarr").dimension(8, 3)
    1
    """
    stem, max_t, max_s = (
        None if bound is None else operator.index(bound) for bound in (stem, max_t, max_s)
    )
    settings = Settings(checkpoint_every, qi, qi_min_bytes, zstd_level, time_limit, memory, threads)
    source = None if module is None else as_source(module)
    path = None if store is None else Path(store)
    job = ResolveRequest(source, path, stem, max_t, max_s, settings, over, unstable, motivic)
    with settings.stopping() as stop:
        return Resolution(*run_job(World.of(comm), job, stop, progress))


def load(
    store: str | os.PathLike[str],
    *,
    scratch: str | os.PathLike[str] | None = None,
    unit: str | os.PathLike[str] | None = None,
) -> Resolution:
    """Read a store at its last checkpoint, as a `Resolution` of all its complete ranges.

    Args:
        store: Its folder. It may be read-only, or in use by a job.
        scratch: A folder for the maps and names that are computed, so that the store is not
            written. Without it they go to the store if that can take them, and else stay in memory.
        unit: For a module, the store of the sphere; by default one inside the module's store.

    Raises:
        StoreError: There is no store, or the scratch store belongs to another.

    >>> ext = extforge.resolve("S_2", stem=8, store="s.zarr")
    >>> extforge.load("s.zarr").table() == ext.table()
    True
    """
    snapshot = open_snapshot(store)
    if scratch is not None:
        snapshot = with_scratch(snapshot, Path(scratch))
    return Resolution(SavedResolution(snapshot), unit=None if unit is None else Path(unit))


def verify(
    store: str | os.PathLike[str],
    *,
    deep: bool = False,
    sample: int | None = None,
    seed: int = 0,
    repair: bool = False,
    force: bool = False,
    memory: int | None = None,
    threads: int | None = None,
    comm: "Intracomm | None" = None,
    progress: Callable[[Progress], None] | None = None,
) -> Verdict:
    """Check every checksum of a store, and that nothing committed is missing.

    Damage is listed in the verdict, which after a repair is that of the repaired store.

    Args:
        store: The store's folder.
        deep: Also check the mathematics.
        sample, seed: Do that only at so many bidegrees, drawn from this seed. It implies `deep`.
        repair: Compute again what is damaged.
        force: Let a repair discard what depends on a record that it cannot reproduce.
        memory, threads, comm: As for `resolve`.
        progress: Likewise, for the deep check of the resolution, and then for that of the maps.

    Raises:
        StoreError: The store cannot be opened, or cannot be written for a repair.
        ExtforgeError: `force` is given without `repair`, or `sample` with it.

    >>> ext = extforge.resolve("S_2", stem=8, store="s.zarr")
    >>> extforge.verify("s.zarr", deep=True).problems
    []
    """
    if force and not repair:
        raise ExtforgeError("force applies only to a repair")
    if sample is not None and (repair or operator.index(sample) < 1):
        why = "a repair checks every bidegree" if repair else "it must be at least 1"
        raise ExtforgeError(f"the sample is {sample}, but {why}")
    drawn = None if sample is None else Sample(operator.index(sample), operator.index(seed))
    Settings(memory=memory, threads=threads).check()
    world = World.of(comm)

    def unfinished() -> list[str]:
        # A damaged cofibre cannot tell, and its verdict says so already.
        with suppress(DamageError):
            if SavedResolution.is_in(snapshot := open_snapshot(store)):
                return Resolution(SavedResolution(snapshot)).unfinished
        return []

    with stop_on_signals() as stop:
        checks = Checks(world, stop, memory, threads, drawn, progress)
        maintenance = Maintenance(checks, Path(store), deep or bool(drawn), force)
        verdict = maintenance.repair() if repair else maintenance.verify()
    return replace(verdict, unfinished=world.from_root(unfinished))


def prune(store: str | os.PathLike[str], *, comm: "Intracomm | None" = None) -> int:
    """Drop a store's quasi-inverses, which can be computed again, and return the bytes freed.

    `comm` is as for `resolve`. StoreError is raised if the `store` cannot be opened or written.

    >>> ext = extforge.resolve("S_2", stem=8, store="s.zarr", qi_min_bytes=0)
    >>> extforge.prune("s.zarr") > 0
    True
    """
    with stop_on_signals() as stop:
        return World.of(comm).from_root(lambda: prune_with_unit(Path(store), stop))


@dataclass(frozen=True)
class Imported:
    """This is the result of `import_store`, which has an example.

    Attributes:
        resolution: The new store.
        maps: A line for each array of another program's maps that was checked and kept.
        skipped: A line for each kind of thing that was not brought, with the reason.
    """

    resolution: Resolution
    maps: list[str]
    skipped: list[str]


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
    """Write a store in an exchange format, and return a line for each thing left out.

    Args:
        store: The store's folder.
        output: The file or folder to write.
        format: One that `extforge export --help` lists; by default from .h5, .hdf5 or .bpat.
        overwrite: Replace an output that exists.
        quasi_inverses: For sseq, include the large quasi-inverses, which it needs for products.
        memory, comm, progress: As for `resolve`.

    Raises:
        StoreError: The store cannot be read.
        Stopped: A signal came first, and nothing was written.
        ExtforgeError: The format is unknown, or the output cannot be written.

    >>> ext = extforge.resolve("S_2", stem=8, store="s.zarr")
    >>> left_out = extforge.export_store("s.zarr", "s.h5")
    """
    world = World.of(comm)
    with stop_on_signals() as stop:
        reporter = ProgressReporter(
            stop, progress if world.rank == 0 else None, f"{output} was not written", memory
        )
        skipped = export_to(
            world, Path(store), Path(output), format, overwrite, quasi_inverses, reporter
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
    """Make a store from an HDF5 archive, a save of sseq or Bruner's files, and check it.

    Args:
        source: The file or folder to read.
        store: The folder of the new store.
        module, over: As for `resolve`, where the source does not record them.
        overwrite: Replace a store that exists.
        memory, comm, progress: As for `resolve`.

    Raises:
        FormatError: The source is truncated, corrupted or of no format that can be read.
        Stopped: A signal came first, and nothing was imported.
        ExtforgeError: The module is missing or does not agree, or the store cannot be written.

    >>> ext = extforge.resolve("S_2", stem=8, store="s.zarr")
    >>> left_out = extforge.export_store("s.zarr", "s.h5")
    >>> extforge.import_store("s.h5", "copy.zarr").resolution.digest() == ext.digest()
    True
    """
    from extforge.exchange.importer import Import, import_source

    world, named = World.of(comm), None if module is None else as_source(module)
    job = Import(Path(source), Path(store), named, over, overwrite)
    with stop_on_signals() as stop:
        reporter = ProgressReporter(
            stop, progress if world.rank == 0 else None, "nothing was imported", memory
        )
        report = import_source(world, job, stop, reporter)
    return Imported(world.from_root(lambda: load(store)), *report)


def inspect_file(
    path: str | os.PathLike[str], *, progress: Callable[[Progress], None] | None = None
) -> dict[str, Any]:
    """Verify a file or folder in an exchange format, and return what `inspect --json` prints.

    It reads `path` on the calling rank alone, and `progress` is as for `resolve`. A damaged file
    raises FormatError.

    >>> ext = extforge.resolve("S_2", stem=8, store="s.zarr")
    >>> left_out = extforge.export_store("s.zarr", "s.h5")
    >>> extforge.inspect_file("s.h5")["module"]
    'S_2'
    """
    with stop_on_signals() as stop:
        advance = ProgressReporter(stop, progress, f"{path} was not verified").phase()
        return dict(reader_of(format_of(Path(path))).inspect(Path(path), advance))
