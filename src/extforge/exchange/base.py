"""What each format gives the commands that import, export and inspect.

A format is a module with some of these functions, and is imported only when it is used:

    open_source(path: Path) -> Source
    inspect(path: Path, advance: Advance) -> Facts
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
        """Each bidegree that has a record, even with no generators. There may be gaps.

        Filtration 0 may be missing altogether.
        """

    @abstractmethod
    def generators(self, at: Bidegree) -> Generators:
        """As saved: at s = 0 in the module, else in F_(s−1), with or without its degree-t part.

        It is asked in blocks of 8 × 8 in (n, s), as the shards of a store lie.
        """

    @abstractmethod
    def place(self, at: Bidegree) -> Place:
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
