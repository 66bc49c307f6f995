"""This module reads the small files that users write by hand: those of modules and of maps."""

from collections.abc import Callable
from pathlib import Path

from extforge.errors import ExtforgeError


def read_limited(path: Path, most_bytes: int, error: Callable[[str], ExtforgeError]) -> bytes:
    """Return a file's content, or raise `error` of the reason if it is unreadable or too large."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from cause
    if len(data) > most_bytes:
        raise error(f"{path} is past the limit of {most_bytes} bytes")
    return data
