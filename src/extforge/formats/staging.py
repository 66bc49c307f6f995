"""Outputs that get their name only when they are whole and on disk."""

import glob
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from extforge.errors import ExtforgeError
from extforge.store.files import sync_folder


def is_special(path: Path) -> bool:
    """A device or a pipe, such as /dev/stdout, which must be written to and never replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Gives an error of the system a message with the output's final name."""
    try:
        yield
    except OSError as error:
        raise ExtforgeError(f"cannot write {path}: {error.strerror or error}") from error


def refuse_overlap(source: Path, output: Path) -> None:
    if Path(os.path.realpath(source)).is_relative_to(os.path.realpath(output)):
        raise ExtforgeError(f"cannot write {output}: that would replace {source}, which is read")


class Staging:
    """An output is made at `path`, in a hidden folder beside its final name. A link stays a link.

    Older such folders for the same name are removed. That clears up after a job that was killed,
    and makes the rename of one that still runs fail.

    For a folder, `may_replace` says whether one that is there is of the same kind. No other is
    removed, even with `overwrite`.
    """

    def __init__(
        self, output: Path, overwrite: bool, may_replace: Callable[[Path], bool] | None = None
    ) -> None:
        self._output, self._overwrite, self._may_replace = output, overwrite, may_replace
        with writing_to(output):
            self._final = final = Path(os.path.realpath(output))
            self._check()
            prefix = f".{final.name[:40]}.{zlib.crc32(os.fsencode(final.name)):08x}."
            for old in final.parent.glob(f"{glob.escape(prefix)}*.partial"):
                shutil.rmtree(old, ignore_errors=True)
            self._folder = final.with_name(f"{prefix}{uuid.uuid4().hex[:8]}.partial")
            self._folder.mkdir()
        self.path = self._folder / "new"

    def _check(self) -> None:
        output = self._output
        if not output.exists():
            return
        if not (output.is_dir() if self._may_replace else output.is_file()):
            kind = "folder" if self._may_replace else "regular file"
            raise ExtforgeError(f"cannot write {output}: it exists, and is not a {kind}")
        if self._may_replace and Path.cwd().is_relative_to(self._final):
            # A shell would be left in the folder that was replaced, and see nothing of the new one.
            raise ExtforgeError(f"cannot write {output} from inside it; name a new folder")
        if self._may_replace and not any(output.iterdir()):
            return
        if self._may_replace and not self._may_replace(output):
            raise ExtforgeError(
                f"cannot write {output}: a folder with other contents is never replaced"
            )
        if not self._overwrite:
            raise ExtforgeError(
                f"{output} exists; to replace it, add --overwrite (overwrite=True in Python)"
            )

    def commit(self) -> None:
        with writing_to(self._output):
            if not self._folder.exists():
                raise ExtforgeError(f"another job has begun to write {self._output}")
            # A file is synced in the same way as a folder.
            for path in (*self.path.rglob("*"), self.path):
                sync_folder(path)
            self._check()
            # No call swaps two folders. Under this name, the old one survives a kill in between.
            old = self._folder.with_suffix(".old")
            if self._final.is_dir() and any(self._final.iterdir()):
                self._final.rename(old)
            self.path.replace(self._final)
            sync_folder(self._final.parent)
            shutil.rmtree(old, ignore_errors=True)

    def discard(self) -> None:
        """Call this at the end, also after `commit`."""
        shutil.rmtree(self._folder, ignore_errors=True)


@contextmanager
def staged(output: Path, overwrite: bool, may_stream: bool = False) -> Iterator[Path]:
    """The path at which to make a file. If it `may_stream`, a pipe or device is given as it is."""
    with writing_to(output):
        if may_stream and is_special(output):
            yield output
            return
        staging = Staging(output, overwrite)
        try:
            yield staging.path
            staging.commit()
        finally:
            staging.discard()
