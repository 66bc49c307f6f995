"""This module has the commands for expressions, names, products, maps, d2, pages and charts."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from extforge.adams.statements import PUBLISHED
from extforge.api import Resolution, Table, load
from extforge.api.adams import page_number
from extforge.api.options import StructureOptions
from extforge.cli import actions
from extforge.cli.commands.questions import (
    add_question,
    answer,
    destination_of,
    keywords_of,
    stores_of,
)
from extforge.cli.options import (
    AddCommand,
    add_coefficients,
    nonempty_path,
)
from extforge.errors import ExtforgeError
from extforge.mpi.world import World
from extforge.operations.charts import LABELS
from extforge.render import signatures
from extforge.render.charts import FORMATS

_CLASS_HELP = "a class of the sphere, such as x_14_4_0, 'e0^2 + d0 g' or NAME=CLASS"
_CHART_CHOICES = ("page", "d2", "min_stem", "min_s", "labels", "lines", "title", "caption")


def eval_(options: Namespace, world: World) -> None:
    """Print the value of each expression, such as 'e0^2 + d0 g', '<h1, h0^4, h3>' or 'd2(h4)'."""
    actions.write_lines(
        world, stores_of(options), keywords_of(options),
        lambda ext, given: ext.eval(*options.expressions, **given),
    )  # fmt: skip


def ring(options: Namespace, world: World) -> None:
    """Print the generators of the ring or the module as CSV, or their relations."""
    answer(
        options,
        world,
        lambda ext, given: ext.ring(relations=options.relations, **given),
        signatures.RING,
    )


def names(options: Namespace, world: World) -> None:
    """Print the named classes as CSV. To give a name, use: eval STORE NAME=CLASS."""

    def forget() -> None:
        ext = load(options.store, scratch=options.scratch)
        for name in options.forget:
            del ext[name]

    world.from_root(forget)
    answer(options, world, lambda ext, given: ext.names(**given), signatures.NAMES)


def products(options: Namespace, world: World) -> None:
    """Print products as CSV: by filtration one, by given classes, or all of them."""
    choices = {name: getattr(options, name) for name in ("by", "all", "secondary", "in_range")}
    answer(options, world, lambda ext, given: ext.products(**choices, **given), signatures.PRODUCTS)


def massey(options: Namespace, world: World) -> None:
    """Print the Massey product <A, B, C> with its indeterminacy; without C, for every class."""
    classes = options.a, options.b, options.c
    answer(
        options,
        world,
        lambda ext, given: ext.massey(*classes, secondary=options.secondary, **given),
        signatures.BRACKETS,
    )


def d2(options: Namespace, world: World) -> None:
    """Print the Adams differential d2 as CSV, at p = 2."""
    answer(options, world, lambda ext, given: ext.d2(**given), signatures.D2)


def map_(options: Namespace, world: World) -> None:
    """Print the map from the target's Ext to the source's that a map or a class induces."""
    target, text, file = actions.load_map(world, options.store, options.target, options.map, Path())
    answer(
        options,
        world,
        lambda ext, given: ext.induced_map(target, text, name=options.name, **given),
        signatures.INDUCED_MAP,
        options.target,
        file,
    )


def _what_is_known(options: Namespace, world: World) -> tuple[dict[str, Any], list[Any]]:
    """Return the keywords for known differentials and maps, and the paths that they read."""
    keywords: dict[str, Any] = {"known": options.known, "maps_to": [], "maps_from": []}
    paths = list(options.known)
    for direction in ("to", "from"):
        for words in getattr(options, f"map_{direction}"):
            if len(words) < 2:
                raise ExtforgeError(f"--map-{direction} needs a store and a map")
            store, typed, *known = words
            source = options.store if direction == "to" else store
            other, text, file = actions.load_map(world, source, store, typed, Path())
            keywords[f"maps_{direction}"].append((other, text, list(map(_known_file, known))))
            paths += [store, file, *known]
    return keywords, paths


def _known_file(text: str) -> str | Path:
    return text if text == PUBLISHED else Path(nonempty_path(text))


def page(options: Namespace, world: World) -> None:
    """Print a page of the Adams spectral sequence as CSV, or its differentials."""
    page_number(options.page)
    keywords, paths = _what_is_known(options, world)

    def table(ext: Resolution, given: StructureOptions) -> Table:
        sequence = ext.adams(**keywords, **given)
        return (sequence.differentials if options.differentials else sequence.page)(options.page)

    answer(options, world, table, signatures.PAGE, *paths)


def chart(options: Namespace, world: World) -> None:
    """Draw the Adams chart, as .svg, .pdf, .png, .tex, SeqSee's .json, or .html to explore."""
    if options.output.suffix[1:].lower() not in FORMATS:
        raise ExtforgeError(f"{options.output} must end in one of .{', .'.join(FORMATS)}")
    choices, paths = _what_is_known(options, world)
    choices |= {name: getattr(options, name) for name in _CHART_CHOICES}
    destination = destination_of(options, world, signatures.CHART, *paths)
    actions.write_chart(world, stores_of(options), keywords_of(options), destination, choices)


def _classes(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip().lower() not in ("", "none")]


def _add_what_is_known(parser: ArgumentParser, default_page: str) -> None:
    parser.add_argument(
        "--page", default=default_page, metavar="R", help="2, 3, … or inf (default: %(default)s)"
    )
    parser.add_argument(
        "--known", action="append", default=[], type=_known_file, metavar="FILE",
        help=f"a file of known differentials, or {PUBLISHED} for the sphere's; may be repeated",
    )  # fmt: skip
    for direction in ("to", "from"):
        parser.add_argument(
            f"--map-{direction}", action="append", default=[], nargs="+",
            metavar=("STORE MAP", "FILE"),
            help=f"use naturality along a map {direction} another module, with what is known of it",
        )  # fmt: skip


def _add_chart_choices(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--d2", action="store_true", help="compute d2 (default: draw what is saved)")
    add("--min-stem", type=int, metavar="N", help="the first stem")
    add("--min-s", type=int, default=0, metavar="S", help="the first filtration")
    add("--labels", type=str.lower, choices=LABELS, help="which dots get one (default: names)")
    add("--lines", type=_classes, metavar="CLASSES", help="such as h0,h1,h2,h3, or none")
    add("--title", metavar="TEXT", help="in place of the usual one")
    add("--caption", metavar="TEXT", help="in place of the usual one")


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""

    def add_command(command: Callable[..., None], has_maps: bool = False) -> ArgumentParser:
        output = {eval_: None, chart: "chart"}.get(command, "table")
        parser = add_question(add, command, output)
        if command in (eval_, products, chart):
            add_coefficients(parser)
        if has_maps:
            parser.add_argument("--secondary", action="store_true", help="modulo λ², at p = 2")
            parser.add_argument(
                "--save-maps",
                action="store_true",
                help="save also the short maps, as for an export",
            )
        return parser

    add_command(eval_).add_argument("expressions", nargs="+", metavar="EXPR", help="or NAME=EXPR")
    add_command(ring).add_argument(
        "--relations", action="store_true", help="print a reduced Gröbner basis"
    )
    add_command(names).add_argument(
        "--forget", action="append", default=[], metavar="NAME", help="first drop a name of yours"
    )
    products_parser = add_command(products, has_maps=True)
    which = products_parser.add_mutually_exclusive_group()
    which.add_argument(
        "--by", action="append", default=[], metavar="CLASS", help=f"{_CLASS_HELP}; may be repeated"
    )
    which.add_argument("--all", action="store_true", help="by every class of the sphere")
    products_parser.add_argument(
        "--in-range", action="store_true", help="leave out the rows with ?"
    )
    massey_parser = add_command(massey, has_maps=True)
    massey_parser.add_argument("a", metavar="A", help=_CLASS_HELP)
    massey_parser.add_argument("b", metavar="B", help="another")
    massey_parser.add_argument("c", metavar="C", nargs="?", help="a class of the store's module")
    induced = add_command(map_)
    induced.add_argument("target", type=nonempty_path, metavar="TARGET_STORE")
    induced.add_argument(
        "map",
        metavar="MAP",
        help="such as 'x0 -> y0; x4 -> 0', a class of Ext, or a file with either",
    )
    induced.add_argument("--name", help="to save it under (default: one made from its content)")
    add_command(d2)
    _add_what_is_known(page_parser := add_command(page), "inf")
    page_parser.add_argument(
        "--differentials", action="store_true", help="list the differentials through that page"
    )
    _add_what_is_known(chart_parser := add_command(chart), "2")
    _add_chart_choices(chart_parser)
