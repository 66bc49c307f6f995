"""A checkpoint lists everything that a store is known to hold.

Zarr reads a missing chunk as fill, and shards are replaced before the commit. So the files alone
cannot be trusted: what is not listed here is absent, and what is listed but differs is damaged.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from extforge.errors import StoreError
from extforge.store.codecs import (
    DEFAULT_ZSTD_LEVEL,
    compress,
    decompress,
    join_elements,
    split_elements,
)
from extforge.store.files import Files
from extforge.store.keys import DEFAULT_STEM_OFFSET, RecordKey, StreamKey
from extforge.store.metadata import (
    METADATA,
    VARIABLE_BYTES,
    Document,
    ancestors,
    array_document,
    group_document,
)
from extforge.store.shards import ShardListing, locate
from extforge.store.streams import ArrayLayout, StreamLayout

FORMAT_VERSION = 1
VERSION_ATTRIBUTE = "extforge_format_version"
STEM_OFFSET_ATTRIBUTE = "stem_offset"
LABEL_ATTRIBUTE = "complex_name"
BINDING_ATTRIBUTES = {
    "algebra_magic": "algebra",
    "prime": "algebra",
    "algebra_prefix": "algebra",
    "module_spec": "complex",
}
CHECKPOINT = "extforge_checkpoint"
NESTED_NOTE = "nested_stores"
"""This note says, by folder, what the store needs of the stores inside it."""
COPIES = (f"{CHECKPOINT}/c/0", f"{CHECKPOINT}/c/1")


class StreamEntry(NamedTuple):
    """This is what a checkpoint lists of a finished stream."""

    layout: StreamLayout
    files: dict[str, str]
    """This has the fingerprint of each file in the stream's group."""


@dataclass
class Changes:
    """These are the changes that an epoch made. An empty listing or None removes its entry."""

    arrays: dict[str, Document] = field(default_factory=dict)
    shards: dict[str, ShardListing] = field(default_factory=dict)
    streams: dict[str, StreamEntry | None] = field(default_factory=dict)

    def update(self, other: "Changes") -> None:
        """Add another owner's changes."""
        self.arrays |= other.arrays
        self.shards |= other.shards
        self.streams |= other.streams


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint is one committed state of a store. Its number grows with each commit."""

    number: int
    attributes: dict[str, Any]
    """These are the root group's."""
    notes: dict[str, Any]
    """The program that writes the store keeps here what it wants to remember."""
    arrays: dict[str, Document]
    """This is the metadata of the arrays outside streams, and of the spare notes' group."""
    shards: dict[str, ShardListing]
    streams: dict[str, StreamEntry]

    @staticmethod
    def first(attributes: dict[str, Any]) -> "Checkpoint":
        """Return the checkpoint of an empty store with these root attributes."""
        own = array_document(VARIABLE_BYTES, [len(COPIES)], [1], ["copy"], DEFAULT_ZSTD_LEVEL)
        defaults = {VERSION_ATTRIBUTE: FORMAT_VERSION, STEM_OFFSET_ATTRIBUTE: DEFAULT_STEM_OFFSET}
        return Checkpoint(0, defaults | attributes, {}, {CHECKPOINT: own}, {}, {})

    @property
    def stem_offset(self) -> int:
        """Return what is added to a stem to index an array."""
        return int(self.attributes[STEM_OFFSET_ATTRIBUTE])

    def after(self, changes: Changes) -> "Checkpoint":
        """Return the next checkpoint, which has these changes."""
        shards, streams = self.shards | changes.shards, self.streams | changes.streams
        return replace(
            self,
            number=self.number + 1,
            arrays=self.arrays | changes.arrays,
            shards={path: listing for path, listing in shards.items() if listing},
            streams={path: entry for path, entry in streams.items() if entry},
        )

    def without(self, records: Iterable[RecordKey], streams: Iterable[StreamKey]) -> "Checkpoint":
        """Return the next checkpoint, which does not list these records and streams."""
        changes = Changes(streams=dict.fromkeys(key.path for key in streams))
        for key in records:
            shard, slot = locate(key, self.stem_offset)
            changes.shards.setdefault(shard.path, dict(self.shards[shard.path])).pop(slot, None)
        return self.after(changes)

    def documents(self) -> dict[str, Document]:
        """Return every metadata file outside the streams' own groups, by path."""
        groups = {group for node in [*self.arrays, *self.streams] for group in ancestors(node)}
        nodes = {group: group_document({}) for group in sorted(groups)} | self.arrays
        documents = {f"{node}/{METADATA}": document for node, document in nodes.items()}
        return {METADATA: group_document(self.attributes)} | documents


def commit(files: Files, checkpoint: Checkpoint) -> None:
    """Save a checkpoint. Replacing the first copy commits it; the second is in case of damage."""
    text = json.dumps(vars(checkpoint), separators=(",", ":")).encode()
    chunk = compress(join_elements([text], 1), DEFAULT_ZSTD_LEVEL)
    for path in COPIES:
        files.write(path, chunk)
        files.sync()


def check_version(attributes: dict[str, Any], store: str) -> None:
    """Raise StoreError if these root attributes are those of a newer format."""
    version = attributes.get(VERSION_ATTRIBUTE)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise StoreError(
            f"{store} has format version {version}, which is newer than version {FORMAT_VERSION} "
            "that this extforge reads; upgrade extforge"
        )


def read_copy(files: Files, path: str) -> Checkpoint | None:
    """Return the checkpoint in one copy, or None if that is missing or damaged."""
    with suppress(ValueError, RuntimeError, KeyError, TypeError, AttributeError):
        (text,) = split_elements(decompress(files.read(path) or b""))
        fields = json.loads(text)
        check_version(fields["attributes"], files.name)
        fields["shards"] = {
            path: {int(slot): print_ for slot, print_ in listing.items()}
            for path, listing in fields["shards"].items()
        }
        for path, ((attributes, arrays), prints) in fields["streams"].items():
            layouts = {name: ArrayLayout(*layout) for name, layout in arrays.items()}
            fields["streams"][path] = StreamEntry(StreamLayout(attributes, layouts), prints)
        checkpoint = Checkpoint(**fields)
        for listed in [*checkpoint.arrays, *checkpoint.shards, *checkpoint.streams]:
            if {"", ".", ".."} & set(listed.split("/")):
                return None
        return checkpoint
    return None
