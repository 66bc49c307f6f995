"""The commands for products, brackets, maps, d2 and charts. Rank 0 prints."""

import logging
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from extforge import api
from extforge.api.resolution import Options, Resolution
from extforge.cli.allocation import memory_for_a_rank
from extforge.cli.commands.store import limited_in_time
from extforge.cli.display import ProgressDisplay
from extforge.cli.map_files import map_file, read_map
from extforge.cli.options import (
    AddCommand,
    add_interval,
    add_limits,
    add_overwrite,
    add_range,
    nonempty_path,
)
from extforge.errors import ExtforgeError, Stopped
from extforge.ext.tables import Table
from extforge.modules.parsing import build_module
from extforge.mpi.world import World
from extforge.records.attributes import stored_spec
from extforge.render.charts import FORMATS
from extforge.stopping import stop_on_signals
from extforge.store import destinations
from extforge.store.atomic_output import write_text
from extforge.store.destinations import Destination, FileKind, Inputs
from extforge.store.snapshot import open_snapshot

_CLASS_HELP = "a class of the sphere, such as x_14_4_0, d0, 'h0^3 h3' or a sum"
_LINES_AT_A_TIME = 10_000
_log = logging.getLogger("extforge")


@contextmanager
def _asking(options: Namespace, world: World) -> Iterator[tuple[Resolution, Options]]:
    resolution = world.from_root(lambda: api.load(options.store))
    with limited_in_time(world, options.time_limit), ProgressDisplay() as display:
        yield resolution, Options(
            stem=options.stem,
            max_t=options.max_t,
            max_s=options.max_s,
            unit=getattr(options, "unit", None),
            checkpoint_every=options.checkpoint_every,
            memory=options.memory or memory_for_a_rank(world),
            comm=world.comm,
            progress=display.show,
        )  # fmt: skip


def _destination(options: Namespace, kind: FileKind, *inputs: Path) -> Destination | None:
    """The checked place for the answer, or None for stdout. A job brings its own."""
    destination: Destination | None = options.destination
    if destination is None and options.output is not None:
        stores = (getattr(options, name, None) for name in ("store", "unit", "target"))
        read = Inputs(*map(Path, filter(None, stores)), *inputs)
        destination = Destination(options.output, kind, options.overwrite, read, may_stream=True)
    if destination is not None:
        destination.check()
    return destination


def _write(destination: Destination | None, lines: Iterable[str]) -> None:
    if destination is None:
        sys.stdout.writelines(lines)
        sys.stdout.flush()
    else:
        write_text(destination, lines)


def _until_stopped(lines: Iterator[str]) -> Iterator[str]:
    """A table of all products can take minutes to print."""
    with stop_on_signals() as stop:
        while block := "".join(islice(lines, _LINES_AT_A_TIME)):
            if stop.made:
                raise Stopped("stopped before the table was written; its maps are saved")
            yield block


def _answer(
    options: Namespace,
    world: World,
    ask: Callable[[Resolution, Options], Table],
    kind: FileKind,
    *inputs: Path,
) -> None:
    destination = world.from_root(lambda: _destination(options, kind, *inputs))
    with _asking(options, world) as question:
        table = ask(*question)
    world.from_root(lambda: _write(destination, _until_stopped(table.lines())))
    if world.rank == 0:
        _log.info("%s", table.coverage)


def products(options: Namespace, world: World) -> None:
    """Print products as CSV: by filtration one, by given classes, or all of them."""
    choices = {name: getattr(options, name) for name in ("by", "all", "secondary", "in_range")}
    _answer(
        options, world, lambda ext, given: ext.products(**choices, **given), destinations.PRODUCTS
    )


def massey(options: Namespace, world: World) -> None:
    """Print the Massey product <A, B, C> with its indeterminacy; without C, for every class."""
    classes = options.a, options.b, options.c
    _answer(
        options,
        world,
        lambda ext, given: ext.massey(*classes, secondary=options.secondary, **given),
        destinations.BRACKETS,
    )


def d2(options: Namespace, world: World) -> None:
    """Print the Adams differential d2 as CSV, at p = 2."""
    _answer(options, world, lambda ext, given: ext.d2(**given), destinations.D2)


def map_(options: Namespace, world: World) -> None:
    """Print the map from the target's Ext to the source's that a map or a class induces."""

    def read() -> tuple[Resolution, str, list[Path]]:
        module = build_module(stored_spec(open_snapshot(options.store)))
        file = map_file(options.map, options.folder, module)
        text = options.map if file is None else read_map(file)
        return api.load(options.target), text, [file] if file else []

    target, text, files = world.from_root(read)
    _answer(
        options,
        world,
        lambda ext, given: ext.induced_map(target, text, name=options.name, **given),
        destinations.INDUCED_MAP,
        *files,
    )


def chart(options: Namespace, world: World) -> None:
    """Draw the Adams chart, as .svg, .tex, SeqSee's .json, or an .html page to explore."""
    if (kind := options.output.suffix[1:].lower()) not in FORMATS:
        raise ExtforgeError(f"{options.output} must end in one of .{', .'.join(FORMATS)}")
    destination = world.from_root(lambda: _destination(options, destinations.CHART))
    with _asking(options, world) as (ext, given):
        text = ext.chart(kind, page=options.page, d2=options.d2, **given)
    world.from_root(lambda: _write(destination, [text]))
    if world.rank == 0:
        _log.info("drew %s", options.output)
        for unfinished in ext.unfinished:
            _log.warning("warning: the run to %s is unfinished", unfinished)


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""

    def add_question(command: Callable[..., None], has_unit: bool = False) -> ArgumentParser:
        parser, is_chart = add(command, "store"), command is chart
        about = "its ending chooses the format" if is_chart else "(default: standard output)"
        parser.add_argument(
            "-o", "--output", type=Path, required=is_chart, metavar="FILE", help=about
        )
        add_overwrite(parser)
        parser.set_defaults(destination=None, folder=Path())
        add_range(parser, required=False)
        add_limits(parser)
        add_interval(parser)
        if has_unit:
            parser.add_argument("--secondary", action="store_true", help="modulo λ², at p = 2")
            parser.add_argument(
                "--unit",
                type=nonempty_path,
                metavar="STORE",
                help="for a module, a store of the sphere (default: one inside its own store)",
            )
        return parser

    products_parser = add_question(products, has_unit=True)
    which = products_parser.add_mutually_exclusive_group()
    which.add_argument(
        "--by", action="append", default=[], metavar="CLASS", help=f"{_CLASS_HELP}; may be repeated"
    )
    which.add_argument("--all", action="store_true", help="by every class of the sphere")
    products_parser.add_argument(
        "--in-range", action="store_true", help="leave out the rows with ?"
    )
    massey_parser = add_question(massey, has_unit=True)
    massey_parser.add_argument("a", metavar="A", help=_CLASS_HELP)
    massey_parser.add_argument("b", metavar="B", help="another")
    massey_parser.add_argument("c", metavar="C", nargs="?", help="a class of the store's module")
    induced = add_question(map_)
    induced.add_argument("target", type=nonempty_path, metavar="TARGET_STORE")
    induced.add_argument(
        "map",
        metavar="MAP",
        help="such as 'x0 -> y0; x4 -> 0', a class of Ext, or a file with either",
    )
    induced.add_argument("--name", help="to save it under (default: one made from its content)")
    add_question(d2)
    chart_parser = add_question(chart)
    chart_parser.add_argument(
        "--d2", action="store_true", help="compute d2 (default: draw what is saved)"
    )
    chart_parser.add_argument(
        "--page", type=int, choices=(2, 3), default=2, help="3 also computes d2"
    )
