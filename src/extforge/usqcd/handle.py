"""This module has what readers and writers share: the current group, and ranks kept in step."""

import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from extforge.errors import ExtforgeError, FormatError, RankError
from extforge.mpi.world import World
from extforge.usqcd.kinds import Refusal
from extforge.usqcd.options import Hdf5Options

_CLOSE = "close()"


def spell_object(name: str) -> str:
    """Return an object's name as a message gives it."""
    return f"object {name if name.isprintable() else ascii(name):.300}"


class Handle(ABC):
    """A handle is an open file with a current group, on which all ranks make the same calls."""

    def __init__(self, path: str | os.PathLike[str], options: Hdf5Options, world: World) -> None:
        self.path, self._options, self._world = Path(path), options, world
        self._group, self._is_open = "/", True
        if world.rank == 0:
            options.announce()

    @abstractmethod
    def _is_group(self, name: str) -> bool:
        """Tell all ranks whether an absolute path is that of a group."""

    @abstractmethod
    def _release(self) -> None:
        """Close the file on all ranks."""

    @contextmanager
    def _explained(self, name: str | None) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            raise FormatError(self.path, name and spell_object(name), str(refusal)) from refusal

    def _agree(self, operation: str, *arguments: object) -> None:
        """Raise unless all ranks make this call, so that none waits for one that is elsewhere."""
        if not self._is_open:
            raise ExtforgeError(f"{self.path} is closed")
        if self._world.size == 1:
            return
        calls = self._world.gather(lambda: f"{operation}({', '.join(map(repr, arguments))})")
        for rank, call in enumerate(calls):
            if call != calls[0]:
                # A rank that an error has taken out of its `with` block makes no further call.
                if _CLOSE in calls:
                    self._is_open = False
                    self._release()
                raise RankError(
                    f"the ranks differ on {self.path}: "
                    f"rank 0 calls {calls[0]:.200}, and rank {rank} calls {call:.200}"
                )

    def _absolute(self, path: str) -> str:
        try:
            if b"\0" not in path.encode(errors="surrogateescape"):
                return "/" + posixpath.normpath(posixpath.join(self._group, path)).lstrip("/")
        except (AttributeError, UnicodeError):
            pass
        raise ExtforgeError(f"{path!r:.80} is no path in an HDF5 file")

    def cwd(self) -> str:
        """Return the current group, at which relative paths begin."""
        return self._group

    def chpath(self, path: str) -> None:
        """Make the group at `path` the current one. Raise `FormatError` if there is none."""
        self._agree("chpath", path)
        name = self._absolute(path)
        if not self._is_group(name):
            raise FormatError(self.path, spell_object(name), "there is no such group")
        self._group = name

    def close(self) -> None:
        """Close the file, if it is open. A writer first puts everything on the disk."""
        if self._is_open:
            self._agree("close")
            self._is_open = False
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # The first error is the one to report.
        with suppress(*[ExtforgeError] * (kind is not None)):
            self.close()
