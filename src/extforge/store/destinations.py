"""This module has the one rule for what an output may replace.

A command may replace its own kind of output, so that a rerun works. Any other file, and one that
is write-protected, needs `overwrite`. A path inside a store and the command's inputs never go.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from extforge.errors import ExtforgeError, StoreError
from extforge.store.checkpoint import CHECKPOINT, VERSION_ATTRIBUTE
from extforge.store.files import DiskFiles
from extforge.store.metadata import METADATA
from extforge.store.snapshot import read_attributes

_HEAD_BYTES = 1 << 16
_WRITE_BITS = 0o222


class FileKind(NamedTuple):
    """A file kind is a kind of output that a rerun replaces unasked, known by how it begins."""

    name: str
    beginning: str
    """This is a regular expression."""
    ending: str | None = None
    """A file is of this kind too if this occurs near its end."""

    def describes(self, path: Path) -> bool:
        """Return whether a file is of this kind. An empty file is of every kind."""
        with suppress(PermissionError), path.open("rb") as file:
            head = file.read(_HEAD_BYTES).decode(errors="replace")
            file.seek(max(0, file.seek(0, os.SEEK_END) - _HEAD_BYTES))
            ends_so = self.ending and re.search(self.ending, file.read().decode(errors="replace"))
            return bool(not head or re.match(self.beginning, head) or ends_so)
        return False


class FolderKind(NamedTuple):
    """A folder kind is a kind of output. Even `overwrite` replaces no folder of another kind."""

    describes: Callable[[Path], bool]
    owns: Callable[[str], bool]
    """This says whether a name at the top is the output's. The others are the user's."""


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn an OSError into a message with the output's final name."""
    try:
        yield
    except OSError as error:
        raise ExtforgeError(f"cannot write {path}: {error.strerror or error}") from error


def real_path(path: Path) -> Path:
    """Return the path with every link followed, whether or not it exists."""
    return Path(os.path.realpath(path))


def is_store(folder: Path) -> bool:
    """Return whether a folder is a store, even a damaged one."""
    with suppress(OSError, StoreError):
        return (folder / CHECKPOINT).is_dir() or (
            VERSION_ATTRIBUTE in read_attributes(DiskFiles(folder), METADATA)
        )
    return False


def refuse_inside_store(path: Path) -> None:
    """Refuse a path that a link leads into a store, and one that a store's link leads out."""
    for folder in (*real_path(path).parents, *Path(os.path.normpath(path.absolute())).parents):
        if is_store(folder):
            raise ExtforgeError(f"cannot write {path}: it is inside the store {folder}")


def _inode(path: Path) -> list[tuple[int, int]]:
    """Return what all hard links to a file share, or nothing if there is no file."""
    with suppress(OSError):
        status = path.stat()
        return [(status.st_dev, status.st_ino)]
    return []


class Inputs:
    """These are the files and stores that a command reads. They need not exist yet."""

    def __init__(self, *paths: Path | None) -> None:
        self._paths: dict[Path, Path] = {}
        self._inodes: dict[tuple[int, int], Path] = {}
        for path in filter(None, paths):
            real = real_path(path)
            self._paths |= dict.fromkeys([real, *real.parents], path)
            self._inodes |= dict.fromkeys(_inode(path), path)

    def replaced_by(self, output: Path) -> Path | None:
        """Return an input that is this path under any name, or lies under it."""
        if found := self._paths.get(real_path(output)):
            return found
        linked = (self._inodes[inode] for inode in _inode(output) if inode in self._inodes)
        # The number of a file that has gone since may have been given to another.
        return next((path for path in linked if _inode(path) == _inode(output)), None)


@dataclass(frozen=True)
class Destination:
    """A destination is where an output goes. Check it before any work; the commit checks too."""

    path: Path
    kind: FileKind | FolderKind | None = None
    """With None, replacing any file needs `overwrite`."""
    overwrite: bool = False
    inputs: Inputs = field(default_factory=Inputs)
    may_stream: bool = False
    """Without this, a pipe or a device is refused."""
    permission: str = "add --overwrite (overwrite=True in Python)"
    """This says how the user asks for `overwrite`."""

    @property
    def is_stream(self) -> bool:
        """Return whether the output goes to a pipe or a device."""
        path = self.path
        return self.may_stream and path.exists() and not path.is_file() and not path.is_dir()

    def _refusal(self, cause: str) -> ExtforgeError:
        return ExtforgeError(f"cannot write {self.path}: {cause}")

    def check(self, folder_will_exist: bool = False) -> None:
        """Raise unless the output can be written, and may replace what is there."""
        with writing_to(self.path):
            if self.is_stream:
                if not os.access(self.path, os.W_OK):
                    raise self._refusal("permission denied")
                return
            self._spare_inputs()
            refuse_inside_store(self.path)
            self._check_parent(folder_will_exist)
            if not self.path.exists():
                return
            if isinstance(self.kind, FolderKind):
                self._check_folder(self.kind)
            else:
                self._check_file(self.kind)

    def _spare_inputs(self) -> None:
        if source := self.inputs.replaced_by(self.path):
            raise self._refusal(f"that would replace {source}, which is read")

    def _check_parent(self, will_exist: bool) -> None:
        folder = real_path(self.path).parent
        while will_exist and not folder.exists():
            folder = folder.parent
        folder.stat()
        if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
            raise self._refusal(f"{folder} is not a writable folder")

    def _require_overwrite(self, state: str) -> None:
        if not self.overwrite:
            raise ExtforgeError(f"{self.path} {state}; to replace it, {self.permission}")

    def _check_file(self, kind: FileKind | None) -> None:
        if not self.path.is_file():
            raise self._refusal("it exists, and is not a regular file")
        # The bits count for root too, whom `access` allows everything.
        if not (self.path.stat().st_mode & _WRITE_BITS and os.access(self.path, os.W_OK)):
            self._require_overwrite("is write-protected")
        elif kind is None:
            self._require_overwrite("exists")
        elif not kind.describes(self.path):
            self._require_overwrite(f"exists, and is no {kind.name}")

    def _check_folder(self, kind: FolderKind) -> None:
        if not self.path.is_dir():
            raise self._refusal("it exists, and is not a folder")
        if Path.cwd().is_relative_to(real_path(self.path)):
            # A shell would be left in the folder that was replaced, and see nothing of the new one.
            raise ExtforgeError(f"cannot write {self.path} from inside it; name a new folder")
        if any(self.path.iterdir()):
            if not kind.describes(self.path):
                raise self._refusal("a folder with other contents is never replaced")
            self._require_overwrite("exists")
