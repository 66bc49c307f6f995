"""This module gives an output its name only when it is whole and on disk."""

import glob
import os
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from extforge.errors import ExtforgeError
from extforge.store.destinations import Destination, FolderKind, real_path, writing_to
from extforge.store.files import sync_folder

_DISPOSABLE, _SWAPPING = ".partial", ".swap"
"""A hidden folder has one of these endings. With the second it may hold a user's only copy."""


class AtomicOutput:
    """An output is made at `path`, in a hidden folder beside its final name. A link stays a link.

    Older such folders for the same name are cleared. That tidies up after a job that was killed,
    and makes the rename of one that still runs fail.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        with writing_to(destination.path):
            self._final = final = real_path(destination.path)
            prefix = f".{final.name[:40]}.{zlib.crc32(os.fsencode(final.name)):08x}."
            self._folder = final.parent / f"{prefix}{uuid.uuid4().hex[:8]}{_DISPOSABLE}"
            for swap in list(final.parent.glob(f"{glob.escape(prefix)}*{_SWAPPING}")):
                # Under our own name, its maker can no longer move anything into it.
                self._end_swap(swap.rename(self._folder.with_suffix(_SWAPPING)))
            destination.check()
            for old in final.parent.glob(f"{glob.escape(prefix)}*{_DISPOSABLE}"):
                shutil.rmtree(old, ignore_errors=True)
            self._folder.mkdir()
        self.path = self._folder / "new"

    def commit(self) -> None:
        """Make the output durable and give it its name, after checking the destination again."""
        output, kind = self._destination.path, self._destination.kind
        with writing_to(output):
            if not self._folder.exists():
                raise ExtforgeError(f"another job has begun to write {output}")
            # A file is synced in the same way as a folder.
            for path in (*self.path.rglob("*"), self.path):
                sync_folder(path)
            if real_path(output) != self._final:
                raise ExtforgeError(f"cannot write {output}: it has come to lead elsewhere")
            self._destination.check()
            if self._final.is_file():
                shutil.copymode(self._final, self.path)
            if isinstance(kind, FolderKind) and self._final.exists() and any(self._final.iterdir()):
                self._swap(kind)
            else:
                self.path.replace(self._final)
                sync_folder(self._final.parent)

    def _swap(self, kind: FolderKind) -> None:
        """Replace a folder, and carry over the user's own entries.

        No portable call swaps two folders, so for a moment the name is free. Whenever it is taken,
        it is a whole output with all those entries.
        """
        swap = self._folder.rename(self._folder.with_suffix(_SWAPPING))
        old, new, carried = swap / "old", swap / "new", swap / "carried"
        try:
            carried.mkdir()
            sync_folder(swap.parent)
            self._final.rename(old)
            names = [entry.name for entry in old.iterdir() if not kind.owns(entry.name)]
            for name in names:
                (carried / name).touch()
            for folder in (carried, swap):
                sync_folder(folder)
            for name in names:
                (old / name).rename(new / name)
            shutil.copymode(old, new)
            sync_folder(new)
            new.rename(self._final)
            sync_folder(self._final.parent)
        finally:
            self._end_swap(swap)

    def _end_swap(self, swap: Path) -> None:
        """Put the old folder back if the new one did not get its name, and remove the rest."""
        old, new = swap / "old", swap / "new"
        if old.exists() and new.exists():
            for mark in (swap / "carried").iterdir():
                if os.path.lexists(new / mark.name):
                    (new / mark.name).rename(old / mark.name)
            if self._final.exists() and (self._final.is_file() or any(self._final.iterdir())):
                raise ExtforgeError(
                    f"an earlier {self._destination.path} is in {old}, where a killed run left "
                    f"it; take what you need from there, and remove {swap}"
                )
            old.rename(self._final)
            for folder in (self._final, self._final.parent):
                sync_folder(folder)
        shutil.rmtree(swap.rename(swap.with_suffix(_DISPOSABLE)), ignore_errors=True)

    def discard(self) -> None:
        """Remove the hidden folder. Call this at the end, also after `commit`."""
        shutil.rmtree(self._folder, ignore_errors=True)


@contextmanager
def staged(destination: Destination) -> Iterator[Path]:
    """Yield the path at which to make a file, and commit it. A pipe or device is given as it is."""
    with writing_to(destination.path):
        if destination.is_stream:
            yield destination.path
            return
        staging = AtomicOutput(destination)
        try:
            yield staging.path
            staging.commit()
        finally:
            staging.discard()


def write_text(destination: Destination, parts: Iterable[str]) -> None:
    """Write these pieces of text to a destination, atomically."""
    with staged(destination) as path, path.open("w", encoding="utf-8") as file:
        file.writelines(parts)
