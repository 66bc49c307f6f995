"""This module has what the commands that ask about a saved Ext share: options and outputs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import cast

from extforge.api import Resolution, Table
from extforge.api.options import StructureOptions
from extforge.cli import actions
from extforge.cli.options import (
    LIMITS,
    AddCommand,
    add_overwrite,
    add_range,
    add_run_options,
    nonempty_path,
)
from extforge.compute.settings import MAP_OPTIONS
from extforge.modules.lookup import module_files
from extforge.mpi.world import World
from extforge.store.destinations import Destination, FileKind, Inputs


def keywords_of(options: Namespace) -> StructureOptions:
    """Pick the options that the API takes under the same names."""
    return cast(
        StructureOptions,
        {k: v for k, v in vars(options).items() if k in StructureOptions.__optional_keys__},
    )


def stores_of(options: Namespace) -> actions.Stores:
    """Return the stores that a question names, with any coefficients."""
    others = (getattr(options, name, None) for name in ("coefficients", "ext_of"))
    return actions.Stores(options.store, options.scratch, *others)


def destination_of(
    options: Namespace, world: World, kind: FileKind, *inputs: str | Path | None
) -> Destination:
    """Return the output file, which must not replace what the command reads."""
    paths = filter(None, (options.store, options.scratch, options.unit, *inputs))
    files = (path for module in stores_of(options)[2:] if module for path in module_files(module))
    read = world.from_root(lambda: Inputs(*map(Path, paths), *files))
    return Destination(options.output, kind, options.overwrite, read, may_stream=True)


def answer(
    options: Namespace,
    world: World,
    compute: Callable[[Resolution, StructureOptions], Table],
    kind: FileKind,
    *inputs: str | Path | None,
) -> None:
    """Compute a table from the store, and write it."""
    destination = options.output and destination_of(options, world, kind, *inputs)
    actions.write_table(world, stores_of(options), keywords_of(options), destination, compute)


def add_question(
    add: AddCommand, command: Callable[..., None], output: str | None = "table"
) -> ArgumentParser:
    """Add a command with the shared options. Its `output` is "table", "chart" or None."""
    parser, is_chart = add(command, "store"), output == "chart"
    if output:
        about = "its ending chooses the format" if is_chart else "(default: standard output)"
        parser.add_argument(
            "-o", "--output", type=Path, required=is_chart, metavar="FILE", help=about
        )
        add_overwrite(parser)
    add_range(parser, required=False)
    add_run_options(parser, dict.fromkeys([*LIMITS, *MAP_OPTIONS]))
    parser.add_argument(
        "--names", action="store_true", help="write classes by name, and not as x_n_s_i"
    )
    parser.add_argument(
        "--scratch",
        type=nonempty_path,
        metavar="DIR",
        help="keep new maps and names here, and leave the store as it is",
    )
    parser.add_argument(
        "--unit",
        type=nonempty_path,
        metavar="STORE",
        help="for a module, a store of the sphere (default: one inside its own store)",
    )
    return parser
