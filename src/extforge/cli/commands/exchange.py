"""This module has the commands that export, import and inspect. Rank 0 prints."""

import json
import logging
from argparse import Namespace

from extforge import api
from extforge.cli.allocation import memory_for_a_rank
from extforge.cli.display import ProgressDisplay, describe_facts
from extforge.cli.options import MODULE_HELP, AddCommand, add_over, add_run_options, nonempty_path
from extforge.exchange.registry import EXPORT_FORMATS
from extforge.mpi.world import World

_MAPS_LISTED = 20
_log = logging.getLogger("extforge")


def export(options: Namespace, world: World) -> None:
    """Write a store as an HDF5 archive, as BPAT tensors, or for Bruner's ext or sseq."""
    with ProgressDisplay("steps") as display:
        skipped = api.export_store(
            options.store,
            options.output,
            format=options.format,
            overwrite=options.overwrite,
            quasi_inverses=not options.no_qi,
            memory=memory_for_a_rank(world, options.memory),
            comm=world.comm,
            progress=display.show,
        )
    if world.rank == 0:
        for line in skipped:
            _log.warning("left out: %s", line)
        _log.info("exported %s to %s", options.store, options.output)


def import_(options: Namespace, world: World) -> None:
    """Make a store from an HDF5 archive, a save of sseq, or hDiff files, and check it."""
    with ProgressDisplay("records") as display:
        imported = api.import_store(
            options.source,
            options.store,
            module=options.module,
            over=options.over,
            overwrite=options.overwrite,
            memory=memory_for_a_rank(world, options.memory),
            comm=world.comm,
            progress=display.show,
        )
    if world.rank == 0:
        for line in imported.maps[:_MAPS_LISTED]:
            _log.info("brought: %s", line)
        if len(imported.maps) > _MAPS_LISTED:
            _log.info("brought: %d more arrays of maps", len(imported.maps) - _MAPS_LISTED)
        for line in imported.skipped:
            _log.warning("skipped: %s", line)
        _log.info("%r, is checked and in %s", imported.resolution, options.store)


def inspect(options: Namespace, world: World) -> None:
    """Describe a file or folder in any of the exchange formats, and verify its checksums."""
    with ProgressDisplay("steps") as display:
        facts = world.from_root(lambda: api.inspect_file(options.file, progress=display.show))
    if world.rank == 0:
        print(json.dumps(facts, indent=2) if options.json else describe_facts(facts))


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""
    export_parser = add(export, "store")
    export_parser.add_argument(
        "output", type=nonempty_path, metavar="OUT", help="a file, or a folder"
    )
    export_parser.add_argument(
        "--format",
        choices=EXPORT_FORMATS,
        type=str.lower,
        help="(default: by OUT's ending, .h5, .hdf5 or .bpat)",
    )
    export_parser.add_argument(
        "--no-qi",
        action="store_true",
        help="for sseq: leave out the large quasi-inverses, which it needs for products",
    )
    import_parser = add(import_, None)
    import_parser.add_argument(
        "source", type=nonempty_path, metavar="SOURCE", help="a file, or a folder"
    )
    import_parser.add_argument("store", type=nonempty_path, metavar="STORE", help="the new store")
    import_parser.add_argument("--module", help=f"where SOURCE does not record it: {MODULE_HELP}")
    add_over(import_parser)
    for parser in (export_parser, import_parser):
        add_run_options(parser, ["memory"])
        parser.add_argument(
            "--overwrite", action="store_true", help="replace an output that exists"
        )
    inspect_parser = add(inspect, None)
    inspect_parser.add_argument(
        "file", type=nonempty_path, metavar="FILE", help="a file, or a folder"
    )
    inspect_parser.add_argument("--json", action="store_true", help="for programs")
