"""This module declares the options that several commands share."""

import argparse
from collections.abc import Callable, Iterable
from typing import Any

from extforge.compute.settings import RUN_OPTIONS

AddCommand = Callable[[Callable[..., None], str | None], argparse.ArgumentParser]
"""This adds a command, with its first argument: "store", "job", "module" or None."""
LIMITS = ("time_limit", "memory")
MODULE_HELP = (
    "a JSON or Def file, a name from: extforge module list, or an expression: 'tmf * C2'; "
    "with [k] to shift it, and @adem for that basis"
)


def nonempty_path(text: str) -> str:
    """Refuse an empty path, which an unset shell variable gives."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return text


def _showing_errors(read: Callable[[str], Any]) -> Callable[[str], Any]:
    """Wrap a reader so that argparse prints its message, and not only "invalid value"."""

    def convert(text: str) -> Any:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def add_run_options(parser: argparse.ArgumentParser, names: Iterable[str], help: str = "") -> None:
    """Add these run options, as `Settings` declares them."""
    for name in names:
        option = RUN_OPTIONS[name]
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            type=int if option.read is int else _showing_errors(option.read),
            choices=option.choices,
            default=option.default,
            metavar=option.metavar,
            help=help or option.help,
        )


def add_range(parser: argparse.ArgumentParser, required: bool) -> None:
    """Add `--stem`, `--max-t` and `--max-s`."""
    bound = parser.add_mutually_exclusive_group(required=required)
    bound.add_argument("--stem", type=int, metavar="N", help="the largest stem n = t - s")
    bound.add_argument("--max-t", type=int, metavar="T", help="the largest internal degree")
    parser.add_argument(
        "--max-s",
        type=int,
        metavar="S",
        help="the largest filtration (default: all with --max-t; "
        "one past the vanishing line with --stem)",
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    """Add `--overwrite`, for a command that writes a file."""
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace a file that is write-protected, or is no earlier output of this kind",
    )


def add_over(parser: argparse.ArgumentParser) -> None:
    """Add `--over`, for a command that reads a module."""
    parser.add_argument(
        "--over",
        metavar="ALGEBRA",
        help="a sub-Hopf algebra, such as 'A(2)' or 'E(1)' (default: the module's own)",
    )


def add_coefficients(parser: argparse.ArgumentParser) -> None:
    """Add `--coefficients` and `--module`, which ask for another Ext than the store's own."""
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--coefficients",
        metavar="N",
        help="take Ext(M, N), for a finite module N, in place of Ext(M)",
    )
    which.add_argument(
        "--module", dest="ext_of", metavar="M", help="take the Ext of a finite module from a sphere"
    )
