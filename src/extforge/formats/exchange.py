"""What each format gives the commands that import, export and inspect.

A format is a module with some of these functions, and is imported only when it is used:

    open_source(path: Path) -> Source
    inspect(path: Path, advance: Advance) -> Facts
    export(job: Export) -> list[str]

`inspect` reads and verifies all of a file. `export` returns a line for each thing that it left out.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from extforge.errors import FormatError
from extforge.formats.inputs import reading
from extforge.modules.spec import ModuleSpec
from extforge.mpi.world import World
from extforge.progress import ProgressCallback
from extforge.records.saved import Bidegree, SavedResolution
from extforge.resolution.generators import Generators
from extforge.store.checkpoint import CHECKPOINT
from extforge.store.keys import SHARD_KINDS, RecordKey
from extforge.store.metadata import METADATA

Facts = dict[str, Any]
"""For JSON. A value is a scalar, a list of scalars, or a list of flat dicts that is shown as a
table. The key `format` comes first."""


class Place(NamedTuple):
    """Where something is in a source: a file, and a byte offset, or a line or object in words."""

    file: Path
    within: int | str | None = None

    def error(self, cause: str) -> FormatError:
        return FormatError(self.file, self.within, cause)


class MapRecord(NamedTuple):
    """A record of a map, a homotopy or a secondary lift, with its payload as in a store."""

    key: RecordKey
    payload: bytes
    place: Place


class Source(ABC):
    """A resolution in another format. It holds a few records at a time, and is used on one rank.

    It checks the framing and the checksums. The importer checks the mathematics.
    """

    spec: ModuleSpec | None = None
    """The module, if the source records it."""
    algebra_magic: int | None = None
    """As in a store's root, if the source records it."""
    basis: str = "milnor"
    """That of the algebra in its vectors. The importer converts from `adem`."""
    notes: dict[str, Any] | None = None
    """The checkpoint's notes, from an archive of a store. They bind its maps to their meaning.

    Without them the importer works out what each map is, checks it, and skips it if it cannot.
    """
    digest: str | None = None
    """`whole_digest` of the store that was archived. The imported one must have the same."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped: list[str] = []
        """A line for each kind of thing that is not brought, with how many and why."""
        self.pause: Callable[[], None] = lambda: None
        """For `bind` to call during long work. It raises Stopped after a signal."""

    def bind(self, spec: ModuleSpec) -> None:
        """Called once, before any record is read, with the module that the store will have."""
        self.spec = spec

    @abstractmethod
    def bidegrees(self) -> Collection[Bidegree]:
        """Each (n, s) that has a record, even with no generators. There may be gaps.

        Filtration 0 may be missing altogether.
        """

    @abstractmethod
    def generators(self, n: int, s: int) -> Generators:
        """As saved: at s = 0 in the module, else in F_(s−1), with or without its degree-t part.

        It is asked in blocks of 8 × 8 in (n, s), as the shards of a store lie.
        """

    @abstractmethod
    def place(self, n: int, s: int) -> Place:
        """Of a record, for a message about its mathematics."""

    def map_records(self) -> Iterator[MapRecord]:
        """In any order, but it is fastest with those of one shard together."""
        return iter(())

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Called once, also after an error."""


class Export(NamedTuple):
    saved: SavedResolution
    path: Path
    """Where to make the file or folder. It is a staging name; the caller syncs and renames."""
    advance: ProgressCallback
    """May raise on one rank alone, so among several it is called only inside `World.gather`."""
    world: World
    """For `hdf5` every rank calls `export`. Any other is called on one rank, in a world of one."""
    quasi_inverses: bool = True
    """For `sseq`: whether to compute those that it needs for products."""


def whole_digest(saved: SavedResolution) -> str:
    """What `extforge digest` prints."""
    arrays = saved.map_arrays
    return (saved.maps_digest(None, arrays) if arrays else None) or saved.digest(None)


_READERS = {
    "extforge": "own_store",
    "hdf5": "hdf5.archive",
    "bpat": "bpat_export",
    "bruner": "bruner",
    "sseq-saves": "sseq.saves",
    "sseq-zarr": "sseq.zarr_source",
}
_WRITERS = {
    "hdf5": "hdf5.archive",
    "bpat": "bpat_export",
    "bruner": "bruner_export",
    "sseq": "sseq.zarr_export",
}
EXPORT_FORMATS = tuple(_WRITERS)

BRUNER_FILE = re.compile(r"h?diff\.(\d{1,6})", re.IGNORECASE | re.ASCII)
_SAVE_FOLDERS = {f"{kind}s" for kind in (*SHARD_KINDS, "res_qi", "nassau_qi")}
_SAVE_FILE = re.compile(r"\d+_-?\d+_[a-z_0-9]+(\.zst)?")
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_PACKED_MAGICS = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd")
"""Of gzip, zip and zstd."""


def _folder_format(path: Path) -> str:
    names = {child.name for child in path.iterdir()}
    if CHECKPOINT in names:
        return "extforge"
    if METADATA in names:
        return "sseq-zarr"
    if names & _SAVE_FOLDERS:
        return "sseq-saves"
    if any(map(BRUNER_FILE.fullmatch, names)):
        return "bruner"
    cause = f"it has no {METADATA}, no folder of an sseq save such as differentials, and no hDiff.0"
    raise FormatError(path, None, f"the folder is in no format that extforge knows: {cause}")


def _file_format(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(len(_HDF5_MAGIC))
        if head.startswith((b"bpat", b"BPAT")):
            return "bpat"
        # HDF5 may begin after a user block, whose size is a power of 2.
        offset, found = 256, head
        while found:
            if found == _HDF5_MAGIC:
                return "hdf5"
            file.seek(offset := 2 * offset)
            found = file.read(len(_HDF5_MAGIC))
    if BRUNER_FILE.fullmatch(path.name):
        return "bruner"
    if _SAVE_FILE.fullmatch(path.name):
        return "sseq-saves"
    what = f"it begins with {head!r}" if head else "it is empty"
    if head.startswith(_PACKED_MAGICS):
        what = "it is compressed, so unpack it first"
    raise FormatError(path, 0, f"it is no HDF5, BPAT, hDiff or sseq file: {what}")


def format_of(path: Path) -> str:
    """From a file's magic bytes or a folder's names. One file of a save has the save's format."""
    with reading(path):
        path.stat()
        if not (path.is_dir() or path.is_file()):
            raise FormatError(path, None, "it is neither a file nor a folder")
        return _folder_format(path) if path.is_dir() else _file_format(path)


def reader_of(format: str) -> ModuleType:
    return import_module(f"extforge.formats.{_READERS[format]}")


def writer_of(format: str) -> ModuleType:
    return import_module(f"extforge.formats.{_WRITERS[format]}")
