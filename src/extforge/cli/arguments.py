"""The commands and their options."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from extforge.cli import (
    commands,
    exchange_commands,
    job_commands,
    module_commands,
    quantities,
    structure_commands,
)
from extforge.errors import ExtforgeError
from extforge.formats.exchange import EXPORT_FORMATS
from extforge.modules.spec import BASES
from extforge.results import STAGES
from extforge.run.settings import QI_CHOICES, Settings

_Add = Callable[[Callable[..., None], str | None], argparse.ArgumentParser]
_CLASS_HELP = "a class of the sphere, such as x_14_4_0, d0, 'h0^3 h3' or a sum"
_MODULE_HELP = (
    "a JSON or Def file, or a name from: extforge module list; "
    "with [k] to shift it, and @adem for that basis"
)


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


def _quantity(read: Callable[[str], Any]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return read(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return convert


def _add_limits(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        type=_quantity(quantities.duration),
        metavar="TIME",
        help="checkpoint and exit within this time, such as 90s or 12h (default: SLURM's)",
    )
    parser.add_argument(
        "--memory",
        type=_quantity(quantities.memory),
        metavar="SIZE",
        help="the most for each rank, such as 4G (default: an equal share of the allocation)",
    )


def _add_range(parser: argparse.ArgumentParser, required: bool) -> None:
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


def _add_interval(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--checkpoint-every",
        type=_quantity(quantities.duration),
        default=Settings.checkpoint_every,
        metavar="SECONDS",
        help="the most work that a kill can lose (default: %(default)g)",
    )


def _add_over(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--over",
        metavar="ALGEBRA",
        help="a sub-Hopf algebra, such as 'A(2)' or 'E(1)' (default: the module's own)",
    )


def _add_resolve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "module",
        nargs="?",
        metavar="MODULE",
        help=f"{_MODULE_HELP} (default: the store's module)",
    )
    _add_over(parser)
    _add_range(parser, required=True)
    _add_limits(parser)
    parser.add_argument(
        "--store",
        type=_folder,
        metavar="DIR",
        help="where to save and resume (default: only print the table)",
    )
    _add_interval(parser)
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
        type=_quantity(quantities.size),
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


def _add_store_commands(add: _Add) -> None:
    _add_resolve(add(commands.resolve, None))
    add(commands.table, "store").add_argument("--grid", action="store_true", help="draw it instead")
    status = add(commands.status, "store")
    status.add_argument("--json", action="store_true", help="for programs")
    status.add_argument("--timeline", type=Path, metavar="OUT.svg", help="draw what each rank did")
    digest = add(commands.digest, "store")
    _add_range(digest, required=False)
    digest.add_argument("--stage", choices=STAGES, help="only this stage (default: all)")
    differentials = add(commands.differentials, "store")
    _add_range(differentials, required=False)
    differentials.add_argument(
        "--basis", choices=BASES, type=str.lower, help="(default: the store's)"
    )
    verify = add(commands.verify, "store")
    verify.add_argument("--deep", action="store_true", help="also check the mathematics")
    verify.add_argument("--repair", action="store_true", help="compute again what is damaged")
    verify.add_argument(
        "--force",
        action="store_true",
        help="let a repair discard what depends on a record that it cannot reproduce",
    )
    add(commands.prune, "store")


def _add_structure_commands(add: _Add) -> None:
    def add_question(
        command: Callable[..., None], has_unit: bool = False
    ) -> argparse.ArgumentParser:
        parser, is_chart = add(command, "store"), command is structure_commands.chart
        about = "its ending chooses the format" if is_chart else "(default: standard output)"
        parser.add_argument(
            "-o", "--output", type=Path, required=is_chart, metavar="FILE", help=about
        )
        _add_range(parser, required=False)
        _add_limits(parser)
        _add_interval(parser)
        if has_unit:
            parser.add_argument("--secondary", action="store_true", help="modulo λ², at p = 2")
            parser.add_argument(
                "--unit",
                type=_folder,
                metavar="STORE",
                help="for a module, a store of the sphere (default: one inside its own store)",
            )
        return parser

    products = add_question(structure_commands.products, has_unit=True)
    which = products.add_mutually_exclusive_group()
    which.add_argument(
        "--by", action="append", default=[], metavar="CLASS", help=f"{_CLASS_HELP}; may be repeated"
    )
    which.add_argument("--all", action="store_true", help="by every class of the sphere")
    products.add_argument("--in-range", action="store_true", help="leave out the rows with ?")
    massey = add_question(structure_commands.massey, has_unit=True)
    massey.add_argument("a", metavar="A", help=_CLASS_HELP)
    massey.add_argument("b", metavar="B", help="another")
    massey.add_argument("c", metavar="C", nargs="?", help="a class of the store's module")
    induced = add_question(structure_commands.map_)
    induced.add_argument("target", type=_folder, metavar="TARGET_STORE")
    induced.add_argument(
        "map",
        metavar="MAP",
        help="such as 'x0 -> y0; x4 -> 0', a class of Ext, or a file with either",
    )
    induced.add_argument("--name", help="to save it under (default: one made from its content)")
    add_question(structure_commands.d2)
    chart = add_question(structure_commands.chart)
    chart.add_argument("--d2", action="store_true", help="compute d2 (default: draw what is saved)")
    chart.add_argument("--page", type=int, choices=(2, 3), default=2, help="3 also computes d2")


def _add_exchange_commands(add: _Add) -> None:
    export = add(exchange_commands.export, "store")
    export.add_argument("output", type=_folder, metavar="OUT", help="a file, or a folder")
    export.add_argument(
        "--format",
        choices=EXPORT_FORMATS,
        type=str.lower,
        help="(default: by OUT's ending, .h5, .hdf5 or .bpat)",
    )
    export.add_argument(
        "--no-qi",
        action="store_true",
        help="for sseq: leave out the large quasi-inverses, which it needs for products",
    )
    import_ = add(exchange_commands.import_, None)
    import_.add_argument("source", type=_folder, metavar="SOURCE", help="a file, or a folder")
    import_.add_argument("store", type=_folder, metavar="STORE", help="the new store")
    import_.add_argument("--module", help=f"where SOURCE does not record it: {_MODULE_HELP}")
    _add_over(import_)
    for parser in (export, import_):
        parser.add_argument(
            "--overwrite", action="store_true", help="replace an output of the same kind"
        )
    inspect = add(exchange_commands.inspect, None)
    inspect.add_argument("file", type=_folder, metavar="FILE", help="a file, or a folder")
    inspect.add_argument("--json", action="store_true", help="for programs")


def _add_job_commands(add: _Add) -> None:
    run = add(job_commands.run, "job")
    _add_limits(run)
    run.add_argument("--index", type=int, help="only this one of a list of modules, from 0")
    submit = add(job_commands.submit, "job")
    submit.add_argument("--dry-run", action="store_true", help="print the batch script instead")
    plan = add(job_commands.plan, "job")
    plan.add_argument("--ranks", type=int, metavar="N", help="(default: the [slurm] table's, or 1)")
    plan.add_argument(
        "--fit", metavar="STORE", help="take this machine's speed from a store's runs"
    )
    plan.add_argument("--json", action="store_true", help="for programs")
    add(job_commands.doctor, None).add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="where stores will be"
    )
    add(job_commands.batch_mark, "job")
    question = add(job_commands.batch_continue, "job")
    question.add_argument("code", type=int, help="the exit code of the run")
    question.add_argument("mark", help="what batch-mark printed before it")
    question.add_argument("restarts_left", type=int)


def _add_module_commands(add: _Add) -> None:
    add(module_commands.list_, None)
    for command in (module_commands.show, module_commands.check, module_commands.dual):
        add(command, "module")
    add(module_commands.tensor, "module").add_argument("others", nargs="+", metavar="OTHER")


def _add_command(
    choices: Any, command: Callable[..., None], subject: str | None
) -> argparse.ArgumentParser:
    name, purpose = command.__name__.strip("_").replace("_", "-"), command.__doc__
    chosen: argparse.ArgumentParser = choices.add_parser(name, help=purpose, description=purpose)
    chosen.set_defaults(command=command)
    if subject == "store":
        chosen.add_argument("store", type=_folder, metavar="STORE")
    elif subject == "job":
        chosen.add_argument("job", type=Path, metavar="JOB.toml")
    elif subject == "module":
        chosen.add_argument("module", metavar="MODULE", help=_MODULE_HELP)
        _add_over(chosen)
    return chosen


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="extforge", description="Minimal resolutions over the Steenrod algebra.")
    parser.add_argument("--version", action="version", version=f"extforge {version('extforge')}")
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    _add_store_commands(partial(_add_command, choices))
    _add_structure_commands(partial(_add_command, choices))
    _add_exchange_commands(partial(_add_command, choices))
    module = choices.add_parser("module", help="List, check and build modules.")
    _add_module_commands(
        partial(_add_command, module.add_subparsers(metavar="ACTION", required=True))
    )
    _add_job_commands(partial(_add_command, choices))
    return parser.parse_args(words)
