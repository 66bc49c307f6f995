"""This module reads and writes the files of a store, on disk or in memory."""

import errno
import fcntl
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from extforge.errors import StoreError
from extforge.store.codecs import Buffer


class Files(Protocol):
    """These are the files of one store. Paths are relative to it, with forward slashes."""

    name: str

    @property
    def is_gone(self) -> bool:
        """Return whether the folder that was opened has been moved or deleted."""

    def read(self, path: str) -> bytes | None:
        """Return a file's contents, or None if there is no such file."""

    def read_part(self, path: str, start: int, length: int) -> bytes:
        """Return as much of a run of bytes as the file has, if there is one."""

    def size(self, path: str) -> int | None:
        """Return a file's size in bytes, or None if there is no such file."""

    def children(self, path: str) -> list[str]:
        """Return the sorted names in a folder, and none if there is no such folder."""

    def write(self, path: str, data: Buffer) -> None:
        """Replace a file in one step."""

    def remove(self, path: str) -> None:
        """Remove a file or folder, if it exists."""

    def sync(self) -> None:
        """Make every write so far survive a loss of power."""


REMOVED = "removed"
"""What is being removed has this name, in a folder of its own under `staging`."""

_NOT_THERE = (FileNotFoundError, NotADirectoryError)
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.ENOSYS)


def moved(store: str | Path) -> str:
    """Return the message for a store that has left its place."""
    return f"{store} was moved or deleted while in use; a moved store resumes from its new place"


def _inode(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_ino
    return None


class DiskFiles(Files):
    """These are a store's files on disk, which are read-only without a `staging` folder.

    Every change passes through that folder, so removing it fences this process off.
    """

    def __init__(self, root: Path, staging: Path | None = None) -> None:
        # Absolute, as a program may change its working folder.
        self.name, self.root = str(root), root.absolute()
        self._staging = None if staging is None else staging.absolute()
        self._unsynced: set[Path] = set()
        self._inode = _inode(self.root)

    @property
    def is_gone(self) -> bool:
        return self._inode not in (None, _inode(self.root))

    @contextmanager
    def explained(self, action: str, path: str) -> Iterator[None]:
        """Turn an OSError into a StoreError that names the file and the likely cause."""
        try:
            yield
        except OSError as error:
            if self._staging is not None and not self._staging.exists():
                # A successor removes this job's folder, but not the one that holds all jobs'.
                if self.is_gone or not self._staging.parent.parent.exists():
                    raise StoreError(moved(self.root)) from error
                raise StoreError(f"another job has taken over {self.root}") from error
            reason = error.strerror or error
            raise StoreError(f"cannot {action} {self.root / path}: {reason}") from error

    def read(self, path: str) -> bytes | None:
        with self.explained("read", path), suppress(*_NOT_THERE, IsADirectoryError):
            return (self.root / path).read_bytes()
        return None

    def read_part(self, path: str, start: int, length: int) -> bytes:
        with (
            self.explained("read", path),
            suppress(*_NOT_THERE, IsADirectoryError),
            (self.root / path).open("rb") as file,
        ):
            file.seek(start)
            return file.read(length)
        return b""

    def size(self, path: str) -> int | None:
        with self.explained("read", path), suppress(*_NOT_THERE):
            return (self.root / path).stat().st_size
        return None

    def children(self, path: str) -> list[str]:
        with self.explained("read", path), suppress(*_NOT_THERE):
            return sorted(child.name for child in (self.root / path).iterdir())
        return []

    def _staged(self) -> Path:
        if self._staging is None:
            raise StoreError(f"{self.root} was opened for reading only")
        return self._staging / uuid.uuid4().hex

    def write(self, path: str, data: Buffer) -> None:
        staged, target = self._staged(), self.root / path
        with self.explained("write", path):
            with staged.open("xb") as file:
                file.write(data)  # type: ignore[arg-type, unused-ignore]
                file.flush()
                sync_descriptor(file.fileno())
            # Never the root itself, which would come back empty after the store was moved.
            if not target.parent.is_dir():
                for folder in reversed(Path(path).parents[:-1]):
                    (self.root / folder).mkdir(exist_ok=True)
            staged.replace(target)
        # Another rank may have made a folder on the way, and not have synced its parent yet.
        self._unsynced.update(self.root / parent for parent in Path(path).parents)

    def remove(self, path: str) -> None:
        staged, target = self._staged(), self.root / path
        with self.explained("remove", path):
            if os.path.lexists(target):
                staged.mkdir()
                target.rename(staged / REMOVED)
                shutil.rmtree(staged)

    def sync(self) -> None:
        with self.explained("sync", ""):
            while self._unsynced:
                # A folder may have been removed since.
                with suppress(FileNotFoundError):
                    sync_folder(self._unsynced.pop())


def sync_descriptor(descriptor: int) -> None:
    """Make an open file or folder survive a loss of power, as far as its file system can."""
    # On macOS, fsync leaves the data in the drive's cache.
    if (full := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        else:
            return
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some file systems cannot sync a folder at all.
        if error.errno not in _UNSUPPORTED or not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise


def sync_folder(folder: Path) -> None:
    """Make the names in a folder, or the contents of a file, survive a loss of power."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def files_under(files: Files, folder: str) -> Iterator[str]:
    """Yield the path of every file and empty folder below this one."""
    for name in files.children(folder):
        path = f"{folder}/{name}"
        yield from files_under(files, path) if files.children(path) else [path]


class MemoryFiles(Files):
    """These are the files of a store that lives in one process's memory."""

    name = "the store in memory"
    is_gone = False

    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def read(self, path: str) -> bytes | None:
        return self._files.get(path)

    def read_part(self, path: str, start: int, length: int) -> bytes:
        return self._files.get(path, b"")[start : start + length]

    def size(self, path: str) -> int | None:
        return len(self._files[path]) if path in self._files else None

    def children(self, path: str) -> list[str]:
        prefix = f"{path}/" if path else ""
        inside = (
            name.removeprefix(prefix) for name in list(self._files) if name.startswith(prefix)
        )
        return sorted({name.partition("/")[0] for name in inside})

    def write(self, path: str, data: Buffer) -> None:
        self._files[path] = bytes(data)

    def remove(self, path: str) -> None:
        if self._files.pop(path, None) is None:
            for name in [name for name in list(self._files) if name.startswith(f"{path}/")]:
                del self._files[name]

    def sync(self) -> None:
        """Do nothing, as memory cannot survive."""
