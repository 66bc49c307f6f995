"""Opening another program's files, with the system's errors as messages."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from extforge.errors import FormatError


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """The message names the file that failed, which may lie inside `path`."""
    try:
        yield
    except OSError as error:
        where = path if error.filename in (None, str(Path(path))) else error.filename
        raise FormatError(where, None, f"it cannot be read: {error.strerror}") from error
