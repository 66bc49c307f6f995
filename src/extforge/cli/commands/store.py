"""This module has the commands that make, show and check a store."""

import json
import logging
import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from extforge import api
from extforge.api.functions import warn_if_unfinished
from extforge.api.reader import STAGES
from extforge.cli import actions
from extforge.cli.actions import with_coefficients
from extforge.cli.allocation import limited_in_time
from extforge.cli.display import describe_status
from extforge.cli.options import (
    LIMITS,
    MODULE_HELP,
    AddCommand,
    add_coefficients,
    add_over,
    add_overwrite,
    add_range,
    add_run_options,
    nonempty_path,
)
from extforge.compute.settings import RUN_OPTIONS, Settings
from extforge.modules.spec import BASES
from extforge.mpi.world import World
from extforge.operations.resolve import ResolveRequest
from extforge.render.dimensions import UNKNOWN, ZERO
from extforge.render.signatures import TIMELINE
from extforge.store.atomic_output import write_text
from extforge.store.destinations import Destination

_log = logging.getLogger("extforge")


def resolve(options: Namespace, world: World) -> None:
    """Compute a minimal resolution; run it again to resume or to extend it."""
    store = None if options.store is None else Path(options.store)
    bounds = options.stem, options.max_t, options.max_s
    settings = Settings.of(vars(options))
    variant = options.unstable, options.motivic
    job = ResolveRequest(options.module, store, *bounds, settings, options.over, *variant)
    with limited_in_time(world, options.time_limit):
        actions.resolve(world, job)


def table(options: Namespace, _: World) -> None:
    """Print the nonzero dimensions of Ext, as CSV."""
    resolution = api.load(options.store)
    resolution = with_coefficients(resolution, options.coefficients, options.ext_of)
    width = shutil.get_terminal_size((120, 0)).columns
    if options.grid:
        sys.stdout.write(resolution.grid(width, options.mod_tau))
    else:
        sys.stdout.write(resolution.csv(options.names, options.mod_tau))
    sys.stdout.flush()
    legend = f"{ZERO} is zero and {UNKNOWN} is" if options.grid else "anything outside that is"
    _log.info("the table is complete for %s; %s not computed", resolution.coverage, legend)
    warn_if_unfinished(resolution)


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
        warn_if_unfinished(resolution)


def differentials(options: Namespace, _: World) -> None:
    """Print d of each generator, in the Milnor or the Adem basis."""
    resolution = api.load(options.store)
    bounds = {name: getattr(options, name) for name in ("stem", "max_t", "max_s")}
    for line in resolution.differentials(basis=options.basis, **bounds):
        print(line)
    if options.stem is None and options.max_t is None:
        warn_if_unfinished(resolution)


def verify(options: Namespace, world: World) -> None:
    """Check every checksum, and that nothing committed is missing."""
    settings = Settings.of(vars(options))
    choices = options.deep, options.repair, options.force, options.sample, options.seed
    actions.verify(world, options.store, settings, *choices)


def prune(options: Namespace, world: World) -> None:
    """Free space by dropping the quasi-inverses, which can be computed again."""
    actions.prune(world, options.store)


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""
    _add_resolve(add(resolve, None))
    add_coefficients(table_parser := add(table, "store"))
    form = table_parser.add_mutually_exclusive_group()
    form.add_argument("--grid", action="store_true", help="draw it instead")
    form.add_argument("--names", action="store_true", help="add each group's basis, by name")
    table_parser.add_argument(
        "--mod-tau", action="store_true", help="for a motivic store, Ext modulo τ"
    )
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
        "--sample", type=int, metavar="N", help="do that only at N random bidegrees"
    )
    verify_parser.add_argument(
        "--seed", type=int, default=0, help="of the sample (default: %(default)d)"
    )
    verify_parser.add_argument(
        "--repair", action="store_true", help="compute again what is damaged"
    )
    verify_parser.add_argument(
        "--force",
        action="store_true",
        help="let a repair discard what depends on a record that it cannot reproduce",
    )
    add_run_options(verify_parser, ["memory"], "the most for each rank (default: as for resolve)")
    add_run_options(verify_parser, ["threads"])
    add(prune, "store")


def _add_resolve(parser: ArgumentParser) -> None:
    parser.add_argument(
        "module",
        nargs="?",
        metavar="MODULE",
        help=f"{MODULE_HELP} (default: the store's module)",
    )
    add_over(parser)
    parser.add_argument(
        "--unstable",
        action="store_true",
        help="resolve an unstable module, such as 'S_2[7]', unstably",
    )
    parser.add_argument(
        "--motivic", action="store_true", help="over the C-motivic algebra, at p = 2"
    )
    add_range(parser, required=True)
    add_run_options(parser, LIMITS)
    parser.add_argument(
        "--store",
        type=nonempty_path,
        metavar="DIR",
        help="where to save and resume (default: only print the table)",
    )
    add_run_options(parser, (name for name in RUN_OPTIONS if name not in LIMITS))
