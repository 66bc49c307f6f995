"""Exporting a store under a hidden name, which becomes the output's once it is whole."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from extforge.errors import ExtforgeError
from extforge.formats.exchange import (
    BRUNER_FILE,
    EXPORT_FORMATS,
    Export,
    format_of,
    writer_of,
)
from extforge.formats.staging import Staging, is_special, refuse_overlap, writing_to
from extforge.records.saved import SavedResolution
from extforge.run.pace import Pace
from extforge.service.world import World
from extforge.store.metadata import METADATA
from extforge.store.snapshot import open_snapshot

_FORMAT_OF_SUFFIX = {".h5": "hdf5", ".hdf5": "hdf5", ".bpat": "bpat"}
_FOLDERS: dict[str, Callable[[Path], bool]] = {
    # Each with the test of whether a folder holds such an export and may be replaced.
    "bruner": lambda folder: all(BRUNER_FILE.fullmatch(file.name) for file in folder.iterdir()),
    "sseq": lambda folder: (folder / METADATA).exists() and format_of(folder) == "sseq-zarr",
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
    pace: Pace,
) -> list[str]:
    """Collective. Returns a line for each thing that was left out."""
    format = _chosen(format, output, quasi_inverses)
    with ExitStack() as stack:
        staging: Staging | None = None

        def begin() -> tuple[SavedResolution, Path]:
            nonlocal staging
            if not (saved := SavedResolution(open_snapshot(store))).bidegrees:
                raise ExtforgeError(f"{store} has no bidegree to export yet")
            refuse_overlap(store, output)
            if format != "bpat" or not is_special(output):
                staging = Staging(output, overwrite, _FOLDERS.get(format))
                stack.callback(staging.discard)
            return saved, staging.path if staging else output

        def write(writers: World) -> list[str]:
            job = Export(saved, path, pace.phase(), writers, quasi_inverses)
            with writing_to(output):
                return list(writer_of(format).export(job))

        saved, path = world.from_root(begin)
        skipped = write(world) if format == "hdf5" else world.from_root(partial(write, World(None)))
        world.gather(pace.pause)
        world.from_root(lambda: staging.commit() if staging else None)
    return skipped
