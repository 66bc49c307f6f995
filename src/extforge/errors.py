"""The errors that a user can cause, and can mend."""

import os


class ExtforgeError(Exception):
    """Its message names the cause and the place, and needs no traceback."""


class ModuleError(ExtforgeError):
    """A module that cannot be read, or is no module."""


class StoreError(ExtforgeError):
    """A store that cannot be opened or written."""


class DamageError(StoreError):
    """A stored file that is not what its checkpoint says."""


class FormatError(ExtforgeError):
    """A truncated, corrupted or foreign file. `within` is a byte offset, or a line or object."""

    def __init__(self, file: str | os.PathLike[str], within: int | str | None, cause: str) -> None:
        super().__init__(file, within, cause)
        self.file, self.within, self.cause = file, within, cause

    def __str__(self) -> str:
        within = f"offset {self.within}" if isinstance(self.within, int) else self.within
        return f"{os.fspath(self.file)}{f', at {within}' if within else ''}: {self.cause}"


class RankError(ExtforgeError):
    """A failure on one rank, as every rank sees it."""


class Stopped(ExtforgeError):
    """A signal ended the run after a checkpoint. The same call goes on from there."""


class Irreproducible(DamageError):
    """The damaged record at the bidegree `args[0]` comes out differently when computed again."""
