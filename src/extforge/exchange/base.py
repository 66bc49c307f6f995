"""This module says what each format gives the commands that import, export and inspect.

A format is a module with some of these functions, and is imported only when it is used:

    open_source(path: Path) -> Source
    inspect(path: Path, advance: ProgressCallback) -> Facts
    export(job: Export) -> list[str]

`inspect` reads and verifies all of a file. `export` returns a line for each thing that it left out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from extforge.degrees import Bidegree
from extforge.errors import FormatError
from extforge.modules.spec import ModuleSpec
from extforge.mpi.world import World
from extforge.progress import ProgressCallback
from extforge.records.saved import SavedResolution
from extforge.resolution.generators import Generators
from extforge.store.keys import RecordKey

Facts = dict[str, Any]
"""Facts describe a file, for JSON.

The key `format` comes first. A value is a scalar, a list of scalars, or a list of flat dicts that
is shown as a table.
"""


class Place(NamedTuple):
    """A place in a source is a file, with a byte offset, or a line or an object in words."""

    file: Path
    within: int | str | None = None

    def error(self, cause: str) -> FormatError:
        """Return the error that names this place and the cause."""
        return FormatError(self.file, self.within, cause)


class MapRecord(NamedTuple):
    """A map record belongs to a map, a homotopy or a secondary lift. Its payload is a store's."""

    key: RecordKey
    payload: bytes
    place: Place


class Source(ABC):
    """A source is a resolution in another format, read on one rank, a few records at a time.

    It checks the framing and the checksums. The importer checks the mathematics.
    """

    spec: ModuleSpec | None = None
    """This is the module, if the source records it."""
    algebra_magic: int | None = None
    """This number names the algebra as in a store's root, if the source records it."""
    basis: str = "milnor"
    """Its vectors are in this basis of the algebra. The importer converts from `adem`."""
    notes: dict[str, Any] | None = None
    """An archive of a store has the checkpoint's notes, which bind its maps to their meaning.

    Without them the importer works out what each map is, checks it, and skips it if it cannot.
    """
    digest: str | None = None
    """An archive has its store's `whole_digest`, and the imported store must have the same."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped: list[str] = []
        """This has a line for each kind of thing that is not brought, with how many and why."""
        self.pause: Callable[[], None] = lambda: None
        """`bind` calls this during long work. It raises Stopped after a signal."""

    def bind(self, spec: ModuleSpec) -> None:
        """Take the module that the store will have. It is called once, before any reading."""
        self.spec = spec

    @abstractmethod
    def bidegrees(self) -> Collection[Bidegree]:
        """Return each bidegree that has a record, even with no generators.

        There may be gaps, and filtration 0 may be missing altogether.
        """

    @abstractmethod
    def generators(self, at: Bidegree) -> Generators:
        """Return d on the generators of a bidegree, as it is saved.

        At s = 0 the vectors are in the module, and otherwise in F_(s−1), with or without its
        generators of degree t. Calls come in blocks of 8 × 8 in (n, s), as a store's shards lie.
        """

    @abstractmethod
    def place(self, at: Bidegree) -> Place:
        """Return where a bidegree's record is, for a message about its mathematics."""

    def map_records(self) -> Iterator[MapRecord]:
        """Yield the records of all maps. Any order will do, but shard by shard is fastest."""
        return iter(())

    def close(self) -> None:  # noqa: B027 (most sources hold nothing open)
        """Close what it holds open. It is called once, also after an error."""


class Export(NamedTuple):
    """An export is what a format's `export` is given: the store, and where to write it."""

    saved: SavedResolution
    path: Path
    """The file or folder is made under this hidden name. The caller syncs and renames it."""
    advance: ProgressCallback
    """It may raise on one rank alone, so among several it is called only in `World.gather`."""
    world: World
    """For `hdf5` every rank calls `export`. Any other is called on one rank, in a world of one."""
    quasi_inverses: bool = True
    """This tells the format `sseq` whether to compute those that sseq needs for products."""


def whole_digest(saved: SavedResolution) -> str:
    """Return what `extforge digest` prints: the digest of the differentials and the maps."""
    arrays = saved.map_arrays
    return (saved.maps_digest(None, arrays) if arrays else None) or saved.digest(None)
