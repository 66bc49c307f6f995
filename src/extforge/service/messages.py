"""These are the messages between the ranks' services. Each write names the epoch it belongs to."""

from typing import Any, NamedTuple

from extforge.errors import ExtforgeError
from extforge.store.checkpoint import Changes
from extforge.store.shards import Shard
from extforge.store.streams import StreamLayout


class PutRecord(NamedTuple):
    """This gives a record to its shard's owner. An empty payload deletes the record."""

    epoch: int
    shard: Shard
    slot: int
    payload: bytes


class GrowArray(NamedTuple):
    """This tells rank 0 that an array must exist with at least this shape, or with none a group."""

    epoch: int
    array: str
    shape: list[int]


class StreamBegun(NamedTuple):
    """This tells a stream's owner to write its metadata, as not yet finished."""

    path: str
    layout: StreamLayout


class StreamPart(NamedTuple):
    """This tells a stream's owner that one of its `parts` writers has written `items`."""

    epoch: int
    path: str
    layout: StreamLayout
    parts: int
    items: range
    files: dict[str, str]


class StreamDeleted(NamedTuple):
    """This tells a stream's owner to delete it."""

    epoch: int
    path: str


class Marker(NamedTuple):
    """This tells every rank that the sender has sent all that belongs to this epoch."""

    epoch: int
    stop: bool
    leaving: bool
    failure: ExtforgeError | None


class Leaving(NamedTuple):
    """This tells rank 0 that the sender is closing. The last epoch ends when all have said so."""


class EpochReport(NamedTuple):
    """This gives rank 0 one owner's changes, and then every rank the epoch's, once committed."""

    changes: Changes
    failure: ExtforgeError | None = None
    committed: bool = False


class ProgramMessage(NamedTuple):
    """This carries a message of the program itself, from `Service.send`."""

    content: Any
