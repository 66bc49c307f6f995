"""This module has the commands under `extforge module`. Those that make a module print its file."""

import json
from argparse import Namespace

from extforge.api.module import Module
from extforge.cli.options import AddCommand
from extforge.modules.library import LIBRARY
from extforge.modules.lookup import find_spec
from extforge.mpi.world import World


def _named(name: str, options: Namespace) -> Module:
    return Module(find_spec(name, options.over))


def _print(module: Module) -> None:
    print(json.dumps(module.json(), indent=2))


def list_(_: Namespace, __: World) -> None:
    """List the built-in modules."""
    width = max(map(len, LIBRARY)) + 2
    for name, entry in LIBRARY.items():
        print(f"{name:<{width}}{entry.about}")


def show(options: Namespace, _: World) -> None:
    """Print a module as JSON; this also converts one of Bruner's Def files."""
    _print(_named(options.module, options))


def check(options: Namespace, _: World) -> None:
    """Check that a file or name describes a module."""
    print(_named(options.module, options))


def tensor(options: Namespace, _: World) -> None:
    """Print the tensor product of modules, as JSON."""
    product = _named(options.module, options)
    for name in options.others:
        product = product.tensor(_named(name, options))
    _print(product)


def dual(options: Namespace, _: World) -> None:
    """Print the dual of a finite module, as JSON."""
    _print(_named(options.module, options).dual())


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""
    add(list_, None)
    for command in (show, check, dual):
        add(command, "module")
    add(tensor, "module").add_argument("others", nargs="+", metavar="OTHER")
