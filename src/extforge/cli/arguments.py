"""The commands and their options."""

import argparse
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any, NoReturn

from extforge.api import STAGES
from extforge.cli import commands
from extforge.errors import ExtforgeError
from extforge.modules.library import LIBRARY
from extforge.run.settings import QI_CHOICES, Settings


class UsageError(ExtforgeError):
    pass


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could be ambiguous in the next release.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Raised and not printed, so that only one rank says it."""
        raise UsageError(f"{message} (see: {self.prog} --help)")


def _folder(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return text


def _add_range(parser: argparse.ArgumentParser, required: bool) -> None:
    bound = parser.add_mutually_exclusive_group(required=required)
    bound.add_argument("--stem", type=int, metavar="N", help="the largest stem n = t - s")
    bound.add_argument("--max-t", type=int, metavar="T", help="the largest internal degree")
    parser.add_argument(
        "--max-s",
        type=int,
        metavar="S",
        help="the largest filtration (default: all with --max-t; "
        "one past Adams' vanishing line with --stem)",
    )


def _add_resolve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "module",
        nargs="?",
        metavar="MODULE",
        help=f"a JSON file or one of {', '.join(LIBRARY)}, with [k] to shift it "
        "(default: the store's module)",
    )
    _add_range(parser, required=True)
    parser.add_argument(
        "--store",
        type=_folder,
        metavar="DIR",
        help="where to save and resume (default: only print the table)",
    )
    parser.add_argument(
        "--checkpoint-every",
        type=float,
        default=Settings.checkpoint_every,
        metavar="SECONDS",
        help="the most work that a kill can lose (default: %(default)g)",
    )
    parser.add_argument(
        "--qi",
        choices=QI_CHOICES,
        type=str.lower,
        default=Settings.qi,
        help="which quasi-inverses to save: none, the large ones of the quotient, "
        "or also the full ones that sseq reads (default: %(default)s)",
    )
    parser.add_argument(
        "--qi-min-bytes",
        type=int,
        default=Settings.qi_min_bytes,
        metavar="BYTES",
        help="save the quasi-inverses that are larger than this (default: %(default)d)",
    )
    parser.add_argument(
        "--zstd-level",
        type=int,
        default=Settings.zstd_level,
        metavar="LEVEL",
        help="how hard to compress them, from 1 to 22 (default: %(default)d)",
    )


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="extforge", description="Minimal resolutions over the Steenrod algebra.")
    parser.add_argument("--version", action="version", version=f"extforge {version('extforge')}")
    choices = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(command: Callable[..., None], on_store: bool = True) -> argparse.ArgumentParser:
        chosen = choices.add_parser(
            command.__name__, help=command.__doc__, description=command.__doc__
        )
        chosen.set_defaults(command=command)
        if on_store:
            chosen.add_argument("store", type=_folder, metavar="STORE")
        return chosen

    _add_resolve(add(commands.resolve, on_store=False))
    add(commands.table).add_argument("--grid", action="store_true", help="draw it instead")
    add(commands.status).add_argument("--json", action="store_true", help="for programs")
    digest = add(commands.digest)
    _add_range(digest, required=False)
    digest.add_argument("--stage", choices=STAGES, help="only this stage (default: all)")
    verify = add(commands.verify)
    verify.add_argument("--deep", action="store_true", help="also check the mathematics")
    verify.add_argument("--repair", action="store_true", help="compute again what is damaged")
    verify.add_argument(
        "--force",
        action="store_true",
        help="let a repair discard what depends on a record that it cannot reproduce",
    )
    add(commands.prune)
    return parser.parse_args(words)
