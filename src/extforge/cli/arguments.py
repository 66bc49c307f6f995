"""This module parses the command line. Each file of commands declares its own options."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from extforge.cli.commands import exchange, job, module, operations, store, structure
from extforge.cli.options import MODULE_HELP, add_over, nonempty_path
from extforge.errors import ExtforgeError


class UsageError(ExtforgeError):
    """The command line cannot be parsed."""


class _ArgumentParser(argparse.ArgumentParser):
    """This parser takes no abbreviations, and raises its errors."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could be ambiguous in the next release.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Raise the error in place of printing it, so that only one rank says it."""
        raise UsageError(f"{message} (see: {self.prog} --help)")


def _add_command(
    choices: Any, command: Callable[..., None], subject: str | None
) -> argparse.ArgumentParser:
    name, purpose = command.__name__.strip("_").replace("_", "-"), command.__doc__
    chosen: argparse.ArgumentParser = choices.add_parser(name, help=purpose, description=purpose)
    chosen.set_defaults(command=command)
    if subject == "store":
        chosen.add_argument("store", type=nonempty_path, metavar="STORE")
    elif subject == "job":
        chosen.add_argument("job", type=Path, metavar="JOB.toml")
    elif subject == "module":
        chosen.add_argument("module", metavar="MODULE", help=MODULE_HELP)
        add_over(chosen)
    return chosen


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. The result's `command` is the function that carries it out."""
    parser = _ArgumentParser(
        prog="extforge", description="Minimal resolutions over the Steenrod algebra."
    )
    parser.add_argument("--version", action="version", version=f"extforge {version('extforge')}")
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    add = partial(_add_command, choices)
    for commands in (store, structure, operations, exchange):
        commands.declare(add)
    group = choices.add_parser("module", help="List, check and build modules.")
    module.declare(partial(_add_command, group.add_subparsers(metavar="ACTION", required=True)))
    job.declare(add)
    return parser.parse_args(words)
