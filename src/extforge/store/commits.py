"""This module saves a checkpoint, whole or as a log of changes, and reads it back.

A commit replaces the two `COPIES`. In format version 1 they hold the whole checkpoint. In version 2
they hold a head, which names the parts of a log: a whole checkpoint, called the base, and then
deltas, the changes since. A part is named by its fingerprint, and saved twice before any head names
it. So a lost file has a twin, and a lost part cannot be taken for the end of the log.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from extforge.errors import StoreError
from extforge.store.checkpoint import (
    CHECKPOINT,
    COPIES,
    VERSION_ATTRIBUTE,
    Changes,
    Checkpoint,
    StreamEntry,
)
from extforge.store.codecs import (
    DEFAULT_ZSTD_LEVEL,
    Buffer,
    compress,
    decompress,
    fingerprint,
    join_elements,
    split_elements,
)
from extforge.store.files import Files
from extforge.store.streams import ArrayLayout, StreamLayout

LOG = f"{CHECKPOINT}/log"
LOG_VERSION = 2
LOG_THRESHOLD = 4096
"""A checkpoint with fewer entries is always saved whole, which takes half as many files."""

_MALFORMED = (ValueError, RuntimeError, KeyError, TypeError, AttributeError)


def _encode(fields: dict[str, Any]) -> Buffer:
    text = json.dumps(fields, separators=(",", ":"), default=dict).encode()
    return compress(join_elements([text], 1), DEFAULT_ZSTD_LEVEL)


def _part_files(name: str) -> list[str]:
    return [f"{LOG}/{name}.{copy}" for copy in range(len(COPIES))]


def _replace_copies(files: Files, chunk: Buffer) -> None:
    """Replace the first copy, which is the commit, and then the second, in case of damage."""
    for path in COPIES:
        files.write(path, chunk)
        files.sync()


def commit(files: Files, checkpoint: Checkpoint) -> None:
    """Save a checkpoint whole, in format version 1, and remove any log."""
    _replace_copies(files, _encode(vars(checkpoint)))
    files.remove(LOG)


def _entries(content: Checkpoint | Changes) -> int:
    """Return the number of arrays, records and stream files that it lists or removes."""
    streams = sum(len(entry.files) if entry else 1 for entry in content.streams.values())
    return len(content.arrays) + sum(map(len, content.shards.values())) + streams


class _Part(NamedTuple):
    """A part is the base or one delta of a log."""

    name: str
    entries: int
    delta: Changes | None
    """The base has None."""


class CommitLog:
    """A log commits one job's epochs, at a cost that follows their changes.

    A new delta takes in each part before it that is at most twice its size, and if that is the
    base, it becomes the new base. So n entries lie in at most log₂ n + 1 parts, and each is
    rewritten O(log n) times. The store must be at a whole checkpoint when the log is made.
    """

    def __init__(self, files: Files) -> None:
        self._files = files
        self._parts: list[_Part] = []

    def append(self, checkpoint: Checkpoint, changes: Changes) -> None:
        """Commit a checkpoint that differs from the last one by these changes."""
        if not changes:
            return
        parts, delta = list(self._parts), changes
        while parts and parts[-1].entries <= 2 * _entries(delta):
            if (earlier := parts.pop().delta) is not None:
                delta = Changes.merged([earlier, delta])
        if not parts and _entries(checkpoint) < LOG_THRESHOLD:
            self.compact(checkpoint, changes)
            return
        parts.append(self._write_part(delta if parts else checkpoint))
        names = [part.name for part in parts]
        # Every release looks for the version in `attributes`, and refuses one that it cannot read.
        head = {"attributes": {VERSION_ATTRIBUTE: LOG_VERSION}, "number": checkpoint.number}
        _replace_copies(self._files, _encode(head | {"log": names}))
        for name in {part.name for part in self._parts} - set(names):
            for path in _part_files(name):
                self._files.remove(path)
        self._parts = parts

    def compact(self, checkpoint: Checkpoint, changes: Changes) -> None:
        """Commit as `append` does, but leave the checkpoint whole, with no log."""
        if changes or self._parts:
            commit(self._files, checkpoint)
            self._parts = []

    def _write_part(self, content: Checkpoint | Changes) -> _Part:
        # Nested, so that a base that strays into a copy's place is not taken for the checkpoint.
        chunk = _encode({"part": vars(content)})
        name = fingerprint(chunk)
        for path in _part_files(name):
            self._files.write(path, chunk)
        self._files.sync()
        return _Part(name, _entries(content), content if isinstance(content, Changes) else None)


def check_version(attributes: dict[str, Any], store: str) -> None:
    """Raise StoreError if these attributes are those of a newer format."""
    version = attributes.get(VERSION_ATTRIBUTE)
    if isinstance(version, int) and version > LOG_VERSION:
        raise StoreError(
            f"{store} has format version {version}, which is newer than version {LOG_VERSION} "
            "that this extforge reads; upgrade extforge"
        )


def _decode(chunk: bytes | None) -> dict[str, Any]:
    (text,) = split_elements(decompress(chunk or b""))
    fields: dict[str, Any] = json.loads(text)
    return fields


def _typed(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a checkpoint or a delta, with the types that JSON lost."""
    for listed in [*fields["arrays"], *fields["shards"], *fields["streams"]]:
        if {"", ".", ".."} & set(listed.split("/")):
            raise ValueError(listed)
    fields["shards"] = {
        path: {int(slot): print_ for slot, print_ in listing.items()}
        for path, listing in fields["shards"].items()
    }
    for path, entry in fields["streams"].items():
        # Only a delta, which has no number, can remove a stream.
        if entry is not None or "number" in fields:
            (attributes, arrays), prints = entry
            layouts = {name: ArrayLayout(*layout) for name, layout in arrays.items()}
            fields["streams"][path] = StreamEntry(StreamLayout(attributes, layouts), prints)
    return fields


def _read_head(files: Files, path: str) -> tuple[dict[str, Any], list[str]]:
    """Return the fields in a copy, and the names of its parts, of which a whole one has none."""
    fields = _decode(files.read(path))
    check_version(fields["attributes"], files.name)
    names = fields.get("log", [])
    if not all(re.fullmatch("[0-9a-f]{32}", name) for name in names):
        raise ValueError(names)
    return fields, names


def _read_part(files: Files, name: str) -> bytes | None:
    chunks = (files.read(path) or b"" for path in _part_files(name))
    return next((chunk for chunk in chunks if fingerprint(chunk) == name), None)


def read_copy(files: Files, path: str) -> Checkpoint | None:
    """Return the checkpoint that one copy gives, or None if it or a part of its log is lost."""
    with suppress(*_MALFORMED):
        chunks: dict[str, bytes | None] = {}
        fields, names = _read_head(files, path)
        while names:
            # A live job removes the newest parts soonest, but only once a new head is in place.
            chunks = {name: chunks.get(name) or _read_part(files, name) for name in reversed(names)}
            if all(chunks.values()):
                base, *deltas = (_typed(_decode(chunks[name])["part"]) for name in names)
                changes = Changes.merged(Changes(**delta) for delta in deltas)
                return replace(Checkpoint(**base).after(changes), number=fields["number"])
            tried, (fields, names) = fields, _read_head(files, path)
            if fields == tried:
                return None
        return Checkpoint(**_typed(fields))
    return None


def _logged_files(files: Files) -> dict[str, str]:
    """Return the fingerprint of each file of the log that a head names."""
    names = []
    for path in COPIES:
        with suppress(*_MALFORMED):
            names += _read_head(files, path)[1]
    return {path: name for name in names for path in _part_files(name)}


def damaged_checkpoint_files(files: Files) -> Iterator[str]:
    """Yield each copy that gives no checkpoint, and each file of the log that is not as named."""
    yield from (path for path in COPIES if read_copy(files, path) is None)
    for path, name in _logged_files(files).items():
        # A live job may have moved on, and removed it.
        if fingerprint(files.read(path) or b"") != name and path in _logged_files(files):
            yield path
