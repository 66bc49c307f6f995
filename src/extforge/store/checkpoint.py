"""A checkpoint lists everything that a store is known to hold.

Zarr reads a missing chunk as fill, and shards are replaced before the commit. So the files alone
cannot be trusted: what is not listed here is absent, and what is listed but differs is damaged.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from extforge.store.codecs import (
    DEFAULT_ZSTD_LEVEL,
)
from extforge.store.keys import DEFAULT_STEM_OFFSET, RecordKey, StreamKey
from extforge.store.metadata import (
    METADATA,
    VARIABLE_BYTES,
    Document,
    ancestors,
    array_document,
    group_document,
)
from extforge.store.overlay import updated
from extforge.store.shards import ShardListing, locate
from extforge.store.streams import StreamLayout

FORMAT_VERSION = 1
"""The root attributes have this version, unless a reader of it would misread the store."""
VARIANT_VERSION = 2
"""An unstable or a motivic store has this one."""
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
    """These are the changes that an epoch made. None removes a record or a stream."""

    arrays: dict[str, Document] = field(default_factory=dict)
    shards: dict[str, Mapping[int, str | None]] = field(default_factory=dict)
    """This has the new fingerprint in each slot that was written."""
    streams: dict[str, StreamEntry | None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.arrays or self.shards or self.streams)

    @staticmethod
    def merged(parts: Iterable["Changes"]) -> "Changes":
        """Return the changes that these make, one after another."""
        total = Changes()
        for part in parts:
            total.arrays |= part.arrays
            total.streams |= part.streams
            for path, slots in part.shards.items():
                total.shards[path] = {**total.shards.get(path, {}), **slots}
        return total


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
    shards: Mapping[str, ShardListing]
    streams: Mapping[str, StreamEntry]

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
        """Return the next checkpoint, which has these changes and shares the rest with this."""
        listings: dict[str, ShardListing | None] = {}
        for path, slots in changes.shards.items():
            merged = {**self.shards.get(path, {}), **slots}
            listings[path] = {slot: print_ for slot, print_ in merged.items() if print_} or None
        return replace(
            self,
            number=self.number + 1,
            arrays=self.arrays | changes.arrays if changes.arrays else self.arrays,
            shards=updated(self.shards, listings),
            streams=updated(self.streams, changes.streams),
        )

    def without(self, records: Iterable[RecordKey], streams: Iterable[StreamKey]) -> "Checkpoint":
        """Return the next checkpoint, which does not list these records and streams."""
        slots: dict[str, dict[int, None]] = {}
        for key in records:
            shard, slot = locate(key, self.stem_offset)
            slots.setdefault(shard.path, {})[slot] = None
        return self.after(Changes({}, {**slots}, dict.fromkeys(key.path for key in streams)))

    def documents(self) -> dict[str, Document]:
        """Return every metadata file outside the streams' own groups, by path."""
        groups = {group for node in [*self.arrays, *self.streams] for group in ancestors(node)}
        nodes = {group: group_document({}) for group in sorted(groups)} | self.arrays
        documents = {f"{node}/{METADATA}": document for node, document in nodes.items()}
        return {METADATA: group_document(self.attributes)} | documents
