"""What each command does. Results go to stdout and everything else to stderr."""

import json
import logging
import shlex
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

from extforge import api
from extforge.cli.allocation import memory_for_a_rank, seconds_left
from extforge.cli.display import ProgressDisplay, describe_status
from extforge.errors import DamageError
from extforge.formats.tables import UNKNOWN, ZERO, size_text
from extforge.run.resolve import Job, run_job
from extforge.run.settings import Settings
from extforge.service.world import World
from extforge.stopping import stop_on_signals

_log = logging.getLogger("extforge")


@contextmanager
def limited_in_time(world: World, time_limit: float | None) -> Iterator[None]:
    """Collective. Whatever runs inside stops in time for this limit, and for SLURM's."""
    with stop_on_signals() as stop:
        if (seconds := world.from_root(lambda: seconds_left(time_limit))) is not None:
            stop.before(seconds)
        yield


def resolve(options: Namespace, world: World) -> None:
    """Compute a minimal resolution; run it again to resume or to extend it."""
    settings = Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})
    store = None if options.store is None else Path(options.store)
    with limited_in_time(world, options.time_limit):
        bounds = options.stem, options.max_t, options.max_s
        run_resolve(Job(options.module, store, *bounds, settings, options.over), world)


def run_resolve(job: Job, world: World) -> None:
    began = time.monotonic()
    job = replace(
        job, settings=replace(job.settings, memory=job.settings.memory or memory_for_a_rank(world))
    )
    with ProgressDisplay() as display, stop_on_signals() as stop:
        resolution = api.Resolution(*run_job(world, job, stop, display.show))
    if world.rank == 0:
        if job.store is None:
            sys.stdout.write(resolution.csv())
        where = "" if job.store is None else f", is in {job.store}"
        ranks = "1 rank" if world.size == 1 else f"{world.size} ranks"
        _log.info("%r%s (%.1f s on %s)", resolution, where, time.monotonic() - began, ranks)


def _warn_if_unfinished(resolution: api.Resolution) -> None:
    for unfinished in resolution.unfinished:
        _log.warning("warning: the run to %s is unfinished", unfinished)


def table(options: Namespace, _: World) -> None:
    """Print the nonzero dimensions of Ext, as CSV."""
    resolution = api.load(options.store)
    width = shutil.get_terminal_size((120, 0)).columns
    sys.stdout.write(resolution.grid(width) if options.grid else resolution.csv())
    sys.stdout.flush()
    legend = f"{ZERO} is zero and {UNKNOWN} is" if options.grid else "anything outside that is"
    _log.info("the table is complete for %s; %s not computed", resolution.coverage, legend)
    _warn_if_unfinished(resolution)


def status(options: Namespace, _: World) -> None:
    """Show a store's module, the range that is done, and its size by kind."""
    resolution = api.load(options.store)
    if options.timeline is not None:
        options.timeline.write_text(resolution.timeline(), encoding="utf-8")
    facts = resolution.status()
    print(json.dumps(facts, indent=2) if options.json else describe_status(facts))


def digest(options: Namespace, _: World) -> None:
    """Print the SHA-256 of a store's mathematical content, or of one range of it."""
    resolution = api.load(options.store)
    print(
        resolution.digest(
            stem=options.stem, max_t=options.max_t, max_s=options.max_s, stage=options.stage
        )
    )
    if options.stem is None and options.max_t is None:
        _warn_if_unfinished(resolution)


def differentials(options: Namespace, _: World) -> None:
    """Print d of each generator, in the Milnor or the Adem basis."""
    resolution = api.load(options.store)
    bounds = {name: getattr(options, name) for name in ("stem", "max_t", "max_s")}
    for line in resolution.differentials(basis=options.basis, **bounds):
        print(line)
    if options.stem is None and options.max_t is None:
        _warn_if_unfinished(resolution)


def verify(options: Namespace, world: World) -> None:
    """Check every checksum, and that nothing committed is missing."""
    verdict = api.verify(
        options.store,
        deep=options.deep,
        repair=options.repair,
        force=options.force,
        comm=world.comm,
    )
    if world.rank == 0:
        for label, problems in (("repaired", verdict.repaired), ("damaged", verdict.problems)):
            for problem in problems:
                print(f"{label}: {problem}")
        if not verdict.problems:
            print(f"{options.store} is sound: {verdict.summary}")
        sys.stdout.flush()
    if verdict.problems:
        again = shlex.join(
            ["extforge", "verify", *["--deep"] * options.deep, "--repair", options.store]
        )
        raise DamageError(f"{options.store} has {len(verdict.problems)} fault(s). Run: {again}")


def prune(options: Namespace, world: World) -> None:
    """Free space by dropping the quasi-inverses, which can be computed again."""
    freed = api.prune(options.store, comm=world.comm)
    if world.rank == 0:
        _log.info("freed %s in %s", size_text(freed), options.store)
