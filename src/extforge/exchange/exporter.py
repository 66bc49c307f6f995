"""This module exports a store under a hidden name, which becomes the output's once it is whole."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from extforge.compute.reporting import ProgressReporter
from extforge.errors import ExtforgeError
from extforge.exchange.base import Export
from extforge.exchange.registry import BRUNER_FILE, EXPORT_FORMATS, writer_of
from extforge.mpi.world import World
from extforge.records.saved import SavedResolution
from extforge.store.atomic_output import AtomicOutput
from extforge.store.destinations import Destination, FolderKind, Inputs, is_store, writing_to
from extforge.store.files import DiskFiles
from extforge.store.metadata import METADATA
from extforge.store.snapshot import open_snapshot, read_attributes
from extforge.store.upkeep import OWN_FOLDERS

_FORMAT_OF_SUFFIX = {".h5": "hdf5", ".hdf5": "hdf5", ".bpat": "bpat"}
_SSEQ_ENTRIES = {METADATA, "module.json", *OWN_FOLDERS}


def _is_bruner_export(folder: Path) -> bool:
    """Tell whether a folder has only hDiff files. sseq's reader counts the files in it."""
    return all(BRUNER_FILE.fullmatch(file.name) and file.is_file() for file in folder.iterdir())


def _is_sseq_store(folder: Path) -> bool:
    attributes = read_attributes(DiskFiles(folder), METADATA)
    return "algebra_magic" in attributes and not is_store(folder)


_FOLDERS = {
    "bruner": FolderKind(_is_bruner_export, lambda name: bool(BRUNER_FILE.fullmatch(name))),
    "sseq": FolderKind(_is_sseq_store, _SSEQ_ENTRIES.__contains__),
}


def _chosen(format: str | None, output: Path, quasi_inverses: bool) -> str:
    formats = ", ".join(EXPORT_FORMATS)
    chosen = _FORMAT_OF_SUFFIX.get(output.suffix.lower()) if format is None else format.lower()
    if chosen is None:
        raise ExtforgeError(f"the name {output} does not tell the format; name one of {formats}")
    if chosen not in EXPORT_FORMATS:
        raise ExtforgeError(f"the format must be one of {formats}, not {format!r}")
    if not quasi_inverses and chosen != "sseq":
        raise ExtforgeError("only an export for sseq has quasi-inverses to leave out")
    return chosen


def export_to(
    world: World,
    store: Path,
    output: Path,
    format: str | None,
    overwrite: bool,
    quasi_inverses: bool,
    progress: ProgressReporter,
) -> list[str]:
    """Export a store, on all ranks together. Return a line for each thing that was left out."""
    format = _chosen(format, output, quasi_inverses)
    with ExitStack() as stack:
        hidden: AtomicOutput | None = None

        def begin() -> tuple[SavedResolution, Path]:
            nonlocal hidden
            if not (saved := SavedResolution(open_snapshot(store))).bidegrees:
                raise ExtforgeError(f"{store} has no bidegree to export yet")
            if saved.spec.is_motivic:
                raise ExtforgeError(
                    f"{store} is motivic, and the format {format} cannot hold weights; copy the "
                    "store itself, or save the output of `extforge table`"
                )
            kind, may_stream = _FOLDERS.get(format), format == "bpat"
            destination = Destination(output, kind, overwrite, Inputs(store), may_stream)
            if not destination.is_stream:
                hidden = AtomicOutput(destination)
                stack.callback(hidden.discard)
            return saved, hidden.path if hidden else output

        def write(writers: World) -> list[str]:
            job = Export(saved, path, progress.phase(), writers, quasi_inverses)
            with writing_to(output):
                return list(writer_of(format).export(job))

        saved, path = world.from_root(begin)
        skipped = write(world) if format == "hdf5" else world.from_root(partial(write, World(None)))
        world.gather(progress.pause)
        world.from_root(lambda: hidden.commit() if hidden else None)
    return skipped
