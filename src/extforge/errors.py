"""This module has the errors that a user can cause, and can put right."""

import os


class ExtforgeError(Exception):
    """This is the base of all errors, and is itself raised for a bad range or option.

    Its message names the cause and the place, and needs no traceback.

    >>> extforge.resolve("S_2", stem=3).dimension(9, 1)
    Traceback (most recent call last):
    extforge.errors.ExtforgeError: (n, s) = (9, 1) is outside the computed range, ...
    """


class ModuleError(ExtforgeError):
    """A module cannot be read, is no module, or is not supported.

    >>> extforge.Module("S_4")
    Traceback (most recent call last):
    extforge.errors.ModuleError: module S_4: p = 4 is not a prime
    """


class StoreError(ExtforgeError):
    """A store cannot be opened or written.

    >>> extforge.load("absent.zarr")
    Traceback (most recent call last):
    extforge.errors.StoreError: ...absent.zarr...
    """


class DamageError(StoreError):
    """A stored file is not what its checkpoint says. `verify(store, repair=True)` repairs it."""


class FormatError(ExtforgeError):
    """A file is truncated, corrupted or of another format.

    Attributes:
        file: The file's path.
        within: A byte offset, a line or an object in it, or None for the whole file.
        cause: What is wrong there, in words.

    >>> extforge.inspect_file(extforge.__file__)
    Traceback (most recent call last):
    extforge.errors.FormatError: ...__init__.py...
    """

    def __init__(self, file: str | os.PathLike[str], within: int | str | None, cause: str) -> None:
        super().__init__(file, within, cause)
        self.file, self.within, self.cause = file, within, cause

    def __str__(self) -> str:
        within = f"offset {self.within}" if isinstance(self.within, int) else self.within
        return f"{os.fspath(self.file)}{f', at {within}' if within else ''}: {self.cause}"


class RankError(ExtforgeError):
    """One of several ranks failed. All raise this, with that rank, its host and the cause."""


class Stopped(ExtforgeError):
    """A signal or the time limit ended a call after a checkpoint. The same call goes on from there.

    The signals are SIGINT, SIGTERM and SIGUSR1. A stopped export or import leaves nothing.

    >>> extforge.resolve("S_2", stem=100, store="s.zarr", time_limit=1)
    Traceback (most recent call last):
    extforge.errors.Stopped: stopped...
    """


class Irreproducible(DamageError):
    """A damaged record, at the bidegree in `args`, comes out differently when computed again."""
