"""This module turns the system's errors on another program's files into messages."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from extforge.errors import FormatError


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn an `OSError` into a message that names the file that failed, which may be in `path`."""
    try:
        yield
    except OSError as error:
        where = path if error.filename in (None, str(Path(path))) else error.filename
        raise FormatError(where, None, f"it cannot be read: {error.strerror}") from error
