"""What each command does. Results go to stdout and everything else to stderr."""

import json
import logging
import shlex
import shutil
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

from extforge import api
from extforge import units as quantities
from extforge.api.resolution import STAGES
from extforge.cli.allocation import memory_for_a_rank, seconds_left
from extforge.cli.display import ProgressDisplay, describe_status
from extforge.cli.options import (
    MODULE_HELP,
    AddCommand,
    add_interval,
    add_limits,
    add_over,
    add_overwrite,
    add_range,
    nonempty_path,
    quantity,
)
from extforge.compute.settings import QI_CHOICES, Settings
from extforge.errors import DamageError
from extforge.modules.spec import BASES
from extforge.mpi.world import World
from extforge.operations.resolve import ResolveRequest, run_job
from extforge.render.dimensions import UNKNOWN, ZERO
from extforge.stopping import stop_on_signals
from extforge.store.atomic_output import write_text
from extforge.store.destinations import TIMELINE, Destination
from extforge.units import size_text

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
        run_resolve(ResolveRequest(options.module, store, *bounds, settings, options.over), world)


def run_resolve(job: ResolveRequest, world: World) -> None:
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


def _warn_if_unfinished(result: api.Resolution | api.Verdict) -> None:
    for unfinished in result.unfinished:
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
        destination = Destination(options.timeline, TIMELINE, options.overwrite, may_stream=True)
        destination.check()
        write_text(destination, [resolution.timeline()])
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
        memory=options.memory or memory_for_a_rank(world),
        comm=world.comm,
    )
    if world.rank == 0:
        lists = {"repaired": verdict.repaired, "dropped": verdict.dropped}
        for label, problems in (lists | {"damaged": verdict.problems}).items():
            for problem in problems:
                print(f"{label}: {problem}")
        if not verdict.problems:
            print(f"{options.store} is sound: {verdict.summary}")
        sys.stdout.flush()
        _warn_if_unfinished(verdict)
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


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""
    _add_resolve(add(resolve, None))
    add(table, "store").add_argument("--grid", action="store_true", help="draw it instead")
    status_parser = add(status, "store")
    status_parser.add_argument("--json", action="store_true", help="for programs")
    status_parser.add_argument(
        "--timeline", type=Path, metavar="OUT.svg", help="draw what each rank did"
    )
    add_overwrite(status_parser)
    digest_parser = add(digest, "store")
    add_range(digest_parser, required=False)
    digest_parser.add_argument("--stage", choices=STAGES, help="only this stage (default: all)")
    differentials_parser = add(differentials, "store")
    add_range(differentials_parser, required=False)
    differentials_parser.add_argument(
        "--basis", choices=BASES, type=str.lower, help="(default: the store's)"
    )
    verify_parser = add(verify, "store")
    verify_parser.add_argument("--deep", action="store_true", help="also check the mathematics")
    verify_parser.add_argument(
        "--repair", action="store_true", help="compute again what is damaged"
    )
    verify_parser.add_argument(
        "--force",
        action="store_true",
        help="let a repair discard what depends on a record that it cannot reproduce",
    )
    verify_parser.add_argument(
        "--memory",
        type=quantity(quantities.memory),
        metavar="SIZE",
        help="the most for each rank (default: as for resolve)",
    )
    add(prune, "store")


def _add_resolve(parser: ArgumentParser) -> None:
    parser.add_argument(
        "module",
        nargs="?",
        metavar="MODULE",
        help=f"{MODULE_HELP} (default: the store's module)",
    )
    add_over(parser)
    add_range(parser, required=True)
    add_limits(parser)
    parser.add_argument(
        "--store",
        type=nonempty_path,
        metavar="DIR",
        help="where to save and resume (default: only print the table)",
    )
    add_interval(parser)
    parser.add_argument(
        "--qi",
        choices=QI_CHOICES,
        type=str.lower,
        default=Settings.qi,
        help="which quasi-inverses to save: none, the large ones of the quotient, "
        "or also the full ones that sseq reads (default: %(default)s)",
    )
    parser.add_argument(
        "--qi-min-bytes",
        type=quantity(quantities.size),
        default=Settings.qi_min_bytes,
        metavar="BYTES",
        help="save the quasi-inverses that are larger than this (default: %(default)d)",
    )
    parser.add_argument(
        "--zstd-level",
        type=int,
        default=Settings.zstd_level,
        metavar="LEVEL",
        help="how hard to compress them, from 1 to 22 (default: %(default)d)",
    )
