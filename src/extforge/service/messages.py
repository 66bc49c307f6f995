"""What the ranks' services say to each other. Each write carries the epoch that it belongs to."""

from typing import Any, NamedTuple

from extforge.errors import ExtforgeError
from extforge.store.checkpoint import Changes
from extforge.store.shards import Shard
from extforge.store.streams import StreamLayout


class Put(NamedTuple):
    """To a shard's owner. An empty payload deletes."""

    epoch: int
    shard: Shard
    slot: int
    payload: bytes


class Reach(NamedTuple):
    """To the owner of an array's metadata: the array must exist, and be this large."""

    epoch: int
    array: str
    shape: list[int]


class StreamBegun(NamedTuple):
    path: str
    layout: StreamLayout


class StreamPart(NamedTuple):
    """To a stream's owner: one of its `parts` writers has written the items `items`."""

    epoch: int
    path: str
    layout: StreamLayout
    parts: int
    items: range
    files: dict[str, str]


class StreamDeleted(NamedTuple):
    epoch: int
    path: str


class Marker(NamedTuple):
    """To every rank: the sender has sent all that belongs to this epoch."""

    epoch: int
    stop: bool
    leaving: bool
    failure: ExtforgeError | None


class Leaving(NamedTuple):
    """To rank 0, which ends the last epoch when every rank has said so."""


class Report(NamedTuple):
    """To rank 0, the changes of one owner; from rank 0, the whole epoch's, once committed."""

    changes: Changes
    failure: ExtforgeError | None = None
    committed: bool = False


class Letter(NamedTuple):
    """The program's own message."""

    content: Any
