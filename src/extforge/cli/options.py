"""The options that several commands share."""

import argparse
from collections.abc import Callable
from typing import Any

from extforge import units as quantities
from extforge.compute.settings import Settings

AddCommand = Callable[[Callable[..., None], str | None], argparse.ArgumentParser]
"""Adds a command, with its first argument: "store", "job", "module" or None."""
MODULE_HELP = (
    "a JSON or Def file, or a name from: extforge module list; "
    "with [k] to shift it, and @adem for that basis"
)


def nonempty_path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return text


def quantity(read: Callable[[str], Any]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        type=quantity(quantities.duration),
        metavar="TIME",
        help="checkpoint and exit within this time, such as 90s or 12h (default: SLURM's)",
    )
    add_memory(parser)


def add_memory(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--memory",
        type=quantity(quantities.memory),
        metavar="SIZE",
        help="the most for each rank, such as 4G (default: an equal share of the allocation)",
    )


def add_range(parser: argparse.ArgumentParser, required: bool) -> None:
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


def add_interval(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--checkpoint-every",
        type=quantity(quantities.duration),
        default=Settings.checkpoint_every,
        metavar="SECONDS",
        help="the most work that a kill can lose (default: %(default)g)",
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="also replace a file that is write-protected, or is no earlier output of this kind",
    )


def add_over(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--over",
        metavar="ALGEBRA",
        help="a sub-Hopf algebra, such as 'A(2)' or 'E(1)' (default: the module's own)",
    )
