"""The parser of the command line. Each file of commands declares its own options."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from extforge.cli.commands import exchange as exchange_commands
from extforge.cli.commands import job as job_commands
from extforge.cli.commands import module as module_commands
from extforge.cli.commands import store as store_commands
from extforge.cli.commands import structure as structure_commands
from extforge.cli.options import MODULE_HELP, add_over, nonempty_path
from extforge.errors import ExtforgeError


class UsageError(ExtforgeError):
    pass


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could be ambiguous in the next release.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Raised and not printed, so that only one rank says it."""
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
    parser = _Parser(prog="extforge", description="Minimal resolutions over the Steenrod algebra.")
    parser.add_argument("--version", action="version", version=f"extforge {version('extforge')}")
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    store_commands.declare(partial(_add_command, choices))
    structure_commands.declare(partial(_add_command, choices))
    exchange_commands.declare(partial(_add_command, choices))
    module = choices.add_parser("module", help="List, check and build modules.")
    module_commands.declare(
        partial(_add_command, module.add_subparsers(metavar="ACTION", required=True))
    )
    job_commands.declare(partial(_add_command, choices))
    return parser.parse_args(words)
