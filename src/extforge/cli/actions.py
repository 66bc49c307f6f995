"""This module calls the API and reports its results, for commands and job stages alike.

Every rank calls each function, and rank 0 prints: results to stdout, and the rest to stderr.
"""

import logging
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from extforge import api
from extforge.api.functions import warn_if_unfinished
from extforge.api.options import StructureOptions
from extforge.api.resolution import Resolution
from extforge.cli.allocation import limited_in_time, memory_for_a_rank
from extforge.cli.display import ProgressDisplay
from extforge.cli.map_files import map_file, read_map
from extforge.compute.settings import Settings
from extforge.errors import DamageError, Stopped
from extforge.modules.parsing import build_module
from extforge.mpi.world import World
from extforge.operations.resolve import ResolveRequest, run_job
from extforge.records.attributes import stored_spec
from extforge.stopping import stop_on_signals
from extforge.store.atomic_output import staged, write_text
from extforge.store.destinations import Destination
from extforge.store.snapshot import open_snapshot
from extforge.units import size_text

_LINES_AT_A_TIME = 10_000
_log = logging.getLogger("extforge")


class Stores(NamedTuple):
    """These are the store that a question is about, and any scratch store for it."""

    own: str
    scratch: str | Path | None = None
    coefficients: str | None = None
    module: str | None = None
    """These two ask for another Ext than the store's own."""


def with_coefficients(own: Resolution, coefficients: str | None, module: str | None) -> Resolution:
    """Return the Ext that `--coefficients` or `--module` asks for, or else the store's own."""
    if coefficients is not None:
        return own.with_coefficients(coefficients)
    return own if module is None else own.ext_of(module)


def resolve(world: World, job: ResolveRequest) -> None:
    """Resolve a module with a progress display, and print its table if it has no store."""
    began = time.monotonic()
    settings = replace(job.settings, memory=memory_for_a_rank(world, job.settings.memory))
    with ProgressDisplay() as display, stop_on_signals() as stop:
        resolution = Resolution(
            *run_job(world, replace(job, settings=settings), stop, display.show)
        )
    if world.rank == 0:
        if job.store is None:
            sys.stdout.write(resolution.csv())
        where = "" if job.store is None else f", is in {job.store}"
        ranks = "1 rank" if world.size == 1 else f"{world.size} ranks"
        _log.info("%r%s (%.1f s on %s)", resolution, where, time.monotonic() - began, ranks)


def verify(
    world: World,
    store: str,
    settings: Settings,
    deep: bool,
    repair: bool = False,
    force: bool = False,
    sample: int | None = None,
    seed: int = 0,
) -> None:
    """Check a store and print the verdict. A fault that remains raises DamageError."""
    memory, threads = memory_for_a_rank(world, settings.memory), settings.threads
    with ProgressDisplay() as display:
        verdict = api.verify(
            store,
            deep=deep,
            sample=sample,
            seed=seed,
            repair=repair,
            force=force,
            memory=memory,
            threads=threads,
            comm=world.comm,
            progress=display.show,
        )
    if world.rank == 0:
        lists = {"repaired": verdict.repaired, "dropped": verdict.dropped}
        for label, problems in (lists | {"damaged": verdict.problems}).items():
            for problem in problems:
                print(f"{label}: {problem}")
        if not verdict.problems:
            print(f"{store} is sound: {verdict.summary}")
        sys.stdout.flush()
        warn_if_unfinished(verdict)
    if verdict.problems:
        again = shlex.join(
            ["extforge", "verify", *["--deep"] * (deep or bool(sample)), "--repair", store]
        )
        raise DamageError(f"{store} has {len(verdict.problems)} fault(s). Run: {again}")


def prune(world: World, store: str) -> None:
    """Drop a store's quasi-inverses, and say how much that freed."""
    freed = api.prune(store, comm=world.comm)
    if world.rank == 0:
        _log.info("freed %s in %s", size_text(freed), store)


@contextmanager
def _opened(
    world: World, store: Stores, options: StructureOptions, destination: Destination | None
) -> Iterator[tuple[Resolution, StructureOptions]]:
    """Check the output, load the store, and add this job's limits and display to the options."""
    if destination is not None:
        world.from_root(destination.check)
    resolution = world.from_root(
        lambda: with_coefficients(
            api.load(store.own, scratch=store.scratch), store.coefficients, store.module
        )
    )
    with limited_in_time(world, options.get("time_limit")), ProgressDisplay() as display:
        memory = memory_for_a_rank(world, options.get("memory"))
        added = StructureOptions(
            time_limit=None, memory=memory, comm=world.comm, progress=display.show
        )
        yield resolution, options | added


def _write(destination: Destination | None, lines: Iterable[str]) -> None:
    if destination is None:
        sys.stdout.writelines(lines)
        sys.stdout.flush()
    else:
        write_text(destination, lines)


def _until_stopped(lines: Iterator[str]) -> Iterator[str]:
    """Yield the lines until a stop, as a table of all products can take minutes to print."""
    with stop_on_signals() as stop:
        while block := "".join(islice(lines, _LINES_AT_A_TIME)):
            if stop.made:
                raise Stopped("stopped before the table was written; its long maps are saved")
            yield block


def write_lines(
    world: World,
    store: Stores,
    options: StructureOptions,
    compute: Callable[[Resolution, StructureOptions], list[str]],
) -> None:
    """Compute some lines from a store, and print them."""
    with _opened(world, store, options, None) as opened:
        lines = compute(*opened)
    world.from_root(lambda: _write(None, (f"{line}\n" for line in lines)))


def write_table(
    world: World,
    store: Stores,
    options: StructureOptions,
    destination: Destination | None,
    compute: Callable[[Resolution, StructureOptions], api.Table],
) -> None:
    """Compute a table from a store, and write it as CSV to the destination or else to stdout."""
    with _opened(world, store, options, destination) as opened:
        table = compute(*opened)
    world.from_root(lambda: _write(destination, _until_stopped(table.lines())))
    if world.rank == 0:
        _log.info("%s", table.coverage)


def write_chart(
    world: World,
    store: Stores,
    options: StructureOptions,
    destination: Destination,
    choices: Mapping[str, Any],
) -> None:
    """Draw a store's chart, in the format that the destination's ending names."""
    with _opened(world, store, options, destination) as (ext, given):
        content = ext.chart(destination.path.suffix[1:].lower(), **choices, **given)

    def write() -> None:
        with staged(destination) as path:
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    world.from_root(write)
    if world.rank == 0:
        _log.info("drew %s", destination.path)
        warn_if_unfinished(ext)


def load_map(
    world: World, store: str, target: str | Path, text: str, folder: Path
) -> tuple[Resolution, str, Path | None]:
    """Return a map's target, its text, and the file under `folder` that held it, if one did."""

    def read() -> tuple[Resolution, str, Path | None]:
        file = map_file(text, folder, build_module(stored_spec(open_snapshot(store))))
        content = text if file is None else read_map(file)
        return api.load(target), content, file

    return world.from_root(read)
