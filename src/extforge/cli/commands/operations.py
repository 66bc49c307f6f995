"""This module has the commands for long exact sequences, squares and the maps of spheres."""

import json
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from extforge.api import Resolution, Table, load
from extforge.api.options import StructureOptions
from extforge.cli import actions
from extforge.cli.commands.questions import add_question, answer, keywords_of, stores_of
from extforge.cli.options import AddCommand, nonempty_path
from extforge.mpi.world import World
from extforge.render import signatures


def sequence(options: Namespace, world: World) -> None:
    """Print the three maps of the long exact sequence of a submodule, a map or a cofibre."""
    store, typed = options.map or (None, "")
    target, text, file = (
        actions.load_map(world, options.store, store, typed, Path()) if store else (None,) * 3
    )

    def table(ext: Resolution, given: StructureOptions) -> Table:
        found = ext.long_exact_sequence(
            options.submodule, target=target, map=text, stores=options.stores, **given
        )
        words = (
            f"exact at the {found.check()} nonzero groups where it is known, and {found.coverage}"
        )
        return Table(found.header, words, found.__iter__)

    answer(options, world, table, signatures.SEQUENCE, store, file, *options.stores)


def _map_to(options: Namespace, world: World, method: Callable[..., Table]) -> None:
    target = world.from_root(lambda: load(options.target))

    def table(ext: Resolution, given: StructureOptions) -> Table:
        return method(ext, target, **given)

    answer(options, world, table, signatures.INDUCED_MAP, options.target)


def transfer(options: Namespace, world: World) -> None:
    """Print the algebraic Kahn-Priddy transfer, from RP_inf or BZ/p to the sphere."""
    _map_to(options, world, Resolution.transfer)


def suspension(options: Namespace, world: World) -> None:
    """Print the map from an unstable Ext to that of a suspension of its module."""
    _map_to(options, world, Resolution.suspension)


def stabilisation(options: Namespace, world: World) -> None:
    """Print the map from an unstable Ext to the stable Ext of its module."""
    _map_to(options, world, Resolution.stabilisation)


def invert_tau(options: Namespace, world: World) -> None:
    """Print the map from a module's motivic Ext to its classical Ext, which inverts τ."""
    _map_to(options, world, Resolution.invert_tau)


def root_invariant(options: Namespace, world: World) -> None:
    """Print Mahowald's algebraic root invariants as CSV, with their indeterminacy."""

    def table(ext: Resolution, given: StructureOptions) -> Table:
        return ext.root_invariants(*options.classes, **given)

    answer(options, world, table, signatures.ROOT_INVARIANTS)


def squares(options: Namespace, world: World) -> None:
    """Print the Steenrod square Sq^I of every class as CSV; for one, use: eval STORE 'Sq1(c0)'."""
    answer(
        options, world, lambda ext, given: ext.squares(options.i, **given), signatures.INDUCED_MAP
    )


def yoneda(options: Namespace, world: World) -> None:
    """Print an exact sequence of modules that represents a class, as JSON."""

    def lines(ext: Resolution, given: StructureOptions) -> list[str]:
        return [json.dumps(ext.yoneda(options.expression, **given).json(), indent=2)]

    actions.write_lines(world, stores_of(options), keywords_of(options), lines)


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""
    parser = add_question(add, sequence)
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--submodule", nargs="+", default=[], metavar="ELEMENT", help="its generators, such as x1"
    )
    which.add_argument("--map", nargs=2, metavar=("TARGET_STORE", "MAP"), help="as for map")
    parser.add_argument(
        "--stores", nargs="+", default=[], type=nonempty_path, metavar="DIR",
        help="save the submodule and the quotient here, or a cofibre's module (default: in memory)",
    )  # fmt: skip
    for command in transfer, suspension, stabilisation, invert_tau:
        add_question(add, command).add_argument(
            "target", type=nonempty_path, metavar="TARGET_STORE"
        )
    add_question(add, root_invariant).add_argument(
        "classes", nargs="*", metavar="CLASS", help="(default: every basis class)"
    )
    add_question(add, squares).add_argument("i", type=int, metavar="I")
    add_question(add, yoneda, None).add_argument("expression", metavar="CLASS")
