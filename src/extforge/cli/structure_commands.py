"""The commands for products, brackets, maps, d2 and charts. Rank 0 prints."""

import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from extforge import api
from extforge.cli.allocation import memory_for_a_rank
from extforge.cli.commands import limited_in_time
from extforge.cli.display import ProgressDisplay
from extforge.errors import ExtforgeError, Stopped
from extforge.ext.tables import Table
from extforge.formats.charts import FORMATS
from extforge.formats.staging import is_special, staged
from extforge.results import Options, Resolution
from extforge.service.world import World
from extforge.stopping import stop_on_signals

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
