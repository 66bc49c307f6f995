"""The checkpoint: the list of everything that a store is known to hold.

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
from extforge.store.shards import Listing, locate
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
"""By folder, what this store needs of the stores inside it."""
COPIES = (f"{CHECKPOINT}/c/0", f"{CHECKPOINT}/c/1")


class StreamEntry(NamedTuple):
    layout: StreamLayout
    files: dict[str, str]
    """The fingerprint of each file in the stream's group."""


@dataclass
class Changes:
    """What an epoch did. An empty listing or a None removes its shard or stream."""

    arrays: dict[str, Document] = field(default_factory=dict)
    shards: dict[str, Listing] = field(default_factory=dict)
    streams: dict[str, StreamEntry | None] = field(default_factory=dict)

    def update(self, other: "Changes") -> None:
        self.arrays |= other.arrays
        self.shards |= other.shards
        self.streams |= other.streams


@dataclass(frozen=True)
class Checkpoint:
    number: int
    attributes: dict[str, Any]
    """Those of the root group."""
    notes: dict[str, Any]
    """What the program that writes the store wants to remember."""
    arrays: dict[str, Document]
    """The metadata of the arrays outside streams, and of the group with the spare notes."""
    shards: dict[str, Listing]
    streams: dict[str, StreamEntry]

    @staticmethod
    def first(attributes: dict[str, Any]) -> "Checkpoint":
        own = array_document(VARIABLE_BYTES, [len(COPIES)], [1], ["copy"], DEFAULT_ZSTD_LEVEL)
        defaults = {VERSION_ATTRIBUTE: FORMAT_VERSION, STEM_OFFSET_ATTRIBUTE: DEFAULT_STEM_OFFSET}
        return Checkpoint(0, defaults | attributes, {}, {CHECKPOINT: own}, {}, {})

    @property
    def stem_offset(self) -> int:
        return int(self.attributes[STEM_OFFSET_ATTRIBUTE])

    def after(self, changes: Changes) -> "Checkpoint":
        shards, streams = self.shards | changes.shards, self.streams | changes.streams
        return replace(
            self,
            number=self.number + 1,
            arrays=self.arrays | changes.arrays,
            shards={path: listing for path, listing in shards.items() if listing},
            streams={path: entry for path, entry in streams.items() if entry},
        )

    def without(self, records: Iterable[RecordKey], streams: Iterable[StreamKey]) -> "Checkpoint":
        changes = Changes(streams=dict.fromkeys(key.path for key in streams))
        for key in records:
            shard, slot = locate(key, self.stem_offset)
            changes.shards.setdefault(shard.path, dict(self.shards[shard.path])).pop(slot, None)
        return self.after(changes)

    def documents(self) -> dict[str, Document]:
        """Every metadata file outside the streams' own groups, by path."""
        groups = {group for node in [*self.arrays, *self.streams] for group in ancestors(node)}
        nodes = {group: group_document({}) for group in sorted(groups)} | self.arrays
        documents = {f"{node}/{METADATA}": document for node, document in nodes.items()}
        return {METADATA: group_document(self.attributes)} | documents


def commit(files: Files, checkpoint: Checkpoint) -> None:
    """Replacing the first copy is the commit. The second is there in case that one is damaged."""
    text = json.dumps(vars(checkpoint), separators=(",", ":")).encode()
    chunk = compress(join_elements([text], 1), DEFAULT_ZSTD_LEVEL)
    for path in COPIES:
        files.write(path, chunk)
        files.sync()


def check_version(attributes: dict[str, Any], store: str) -> None:
    version = attributes.get(VERSION_ATTRIBUTE)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise StoreError(
            f"{store} has format version {version}, which is newer than version {FORMAT_VERSION} "
            "that this extforge reads; upgrade extforge"
        )


def read_copy(files: Files, path: str) -> Checkpoint | None:
    """None if this copy is missing or damaged."""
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
