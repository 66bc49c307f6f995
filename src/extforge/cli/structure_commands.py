"""The commands for products, brackets, maps, d2 and charts. Rank 0 prints."""

import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from extforge import api
from extforge.cli.allocation import memory_for_a_rank
from extforge.cli.commands import limited_in_time
from extforge.cli.display import ProgressDisplay
from extforge.cli.options import AddCommand, add_interval, add_limits, add_range, nonempty_path
from extforge.errors import ExtforgeError, Stopped
from extforge.ext.tables import Table
from extforge.formats.charts import FORMATS
from extforge.formats.staging import is_special, staged
from extforge.results import Options, Resolution
from extforge.service.world import World
from extforge.stopping import stop_on_signals

_CLASS_HELP = "a class of the sphere, such as x_14_4_0, d0, 'h0^3 h3' or a sum"
_LINES_AT_A_TIME = 10_000
_LARGEST_MAP_FILE = 1 << 20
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


def _check_output(path: Path | None) -> None:
    if path is None:
        return
    if path.is_dir() or not os.access(path if is_special(path) else path.resolve().parent, os.W_OK):
        raise ExtforgeError(f"cannot write {path}: it must be a file in a writable folder")


def _write(path: Path | None, lines: Iterable[str]) -> None:
    """A file gets its name only when it is whole. A link to one stays a link."""
    if path is None:
        sys.stdout.writelines(lines)
        sys.stdout.flush()
        return
    with (
        staged(path, True, may_stream=True) as staging,
        staging.open("w", encoding="utf-8") as file,
    ):
        file.writelines(lines)


def _until_stopped(lines: Iterator[str]) -> Iterator[str]:
    """A table of all products can take minutes to print."""
    with stop_on_signals() as stop:
        while block := "".join(islice(lines, _LINES_AT_A_TIME)):
            if stop.made:
                raise Stopped("stopped before the table was written; its maps are saved")
            yield block


def _answer(options: Namespace, world: World, ask: Callable[[Resolution, Options], Table]) -> None:
    world.from_root(lambda: _check_output(options.output))
    with _asking(options, world) as question:
        table = ask(*question)
    world.from_root(lambda: _write(options.output, _until_stopped(table.lines())))
    if world.rank == 0:
        _log.info("%s", table.coverage)


def products(options: Namespace, world: World) -> None:
    """Print products as CSV: by filtration one, by given classes, or all of them."""
    choices = {name: getattr(options, name) for name in ("by", "all", "secondary", "in_range")}
    _answer(options, world, lambda ext, given: ext.products(**choices, **given))


def massey(options: Namespace, world: World) -> None:
    """Print the Massey product <A, B, C> with its indeterminacy; without C, for every class."""
    classes = options.a, options.b, options.c
    _answer(
        options,
        world,
        lambda ext, given: ext.massey(*classes, secondary=options.secondary, **given),
    )


def d2(options: Namespace, world: World) -> None:
    """Print the Adams differential d2 as CSV, at p = 2."""
    _answer(options, world, lambda ext, given: ext.d2(**given))


def _map_text(text: str) -> str:
    if not os.path.isfile(text):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return text
    if Path(text).stat().st_size > _LARGEST_MAP_FILE:
        raise ExtforgeError(f"{text} is past the limit of {_LARGEST_MAP_FILE} bytes")
    return Path(text).read_text(encoding="utf-8-sig", errors="replace")


def map_(options: Namespace, world: World) -> None:
    """Print the map from the target's Ext to the source's that a map or a class induces."""
    target, text = world.from_root(lambda: (api.load(options.target), _map_text(options.map)))
    _answer(
        options, world, lambda ext, given: ext.induced_map(target, text, name=options.name, **given)
    )


def chart(options: Namespace, world: World) -> None:
    """Draw the Adams chart, as .svg, .tex, SeqSee's .json, or an .html page to explore."""
    if (kind := options.output.suffix[1:].lower()) not in FORMATS:
        raise ExtforgeError(f"{options.output} must end in one of .{', .'.join(FORMATS)}")
    world.from_root(lambda: _check_output(options.output))
    with _asking(options, world) as (ext, given):
        text = ext.chart(kind, page=options.page, d2=options.d2, **given)
    world.from_root(lambda: _write(options.output, [text]))
    if world.rank == 0:
        _log.info("drew %s", options.output)


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""

    def add_question(command: Callable[..., None], has_unit: bool = False) -> ArgumentParser:
        parser, is_chart = add(command, "store"), command is chart
        about = "its ending chooses the format" if is_chart else "(default: standard output)"
        parser.add_argument(
            "-o", "--output", type=Path, required=is_chart, metavar="FILE", help=about
        )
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
