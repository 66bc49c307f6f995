"""These are the messages between the ranks' services. Each write names the epoch it belongs to."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from extforge.errors import ExtforgeError
from extforge.store.checkpoint import Changes
from extforge.store.shards import Shard
from extforge.store.streams import StreamLayout


class PutRecords(NamedTuple):
    """This gives records, by slot, to their shard's owner. An empty payload deletes a record."""

    epoch: int
    shard: Shard
    payloads: dict[int, bytes]


class GrowArray(NamedTuple):
    """This tells rank 0 that an array must exist with at least this shape, or with none a group."""

    epoch: int
    array: str
    shape: list[int]


class StreamBegun(NamedTuple):
    """This tells a stream's owner to write its metadata, as not yet finished."""

    epoch: int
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


class EpochEnded(NamedTuple):
    """This tells a neighbour in the tree that the sender has ended this epoch."""

    epoch: int
    sender: int


class Leaving(NamedTuple):
    """This tells rank 0 that the sender is closing. The last epoch ends when all have said so."""


class ProgramMessage(NamedTuple):
    """This carries a message of the program itself, from `Service.send`."""

    epoch: int
    content: Any


class FromChild(NamedTuple):
    """This carries a subtree's `EpochTally` or `EpochReport` up the tree."""

    value: Any


class FromParent(NamedTuple):
    """This carries all the ranks' `EpochTally` or `EpochReport` down the tree."""

    value: Any


def _first(failures: Iterable[ExtforgeError | None]) -> ExtforgeError | None:
    """Return one of the failures, whatever the order in which they came."""
    return min(filter(None, failures), key=str, default=None)


class EpochTally(NamedTuple):
    """A tally says how many writes some ranks sent in an epoch, and how they stood at its end."""

    sent: Counter[int]
    """This counts the writes by the rank that they went to."""
    any_stop: bool
    all_leaving: bool
    failure: ExtforgeError | None

    @staticmethod
    def merged(parts: list["EpochTally"]) -> "EpochTally":
        """Return the tally of all these ranks together."""
        return EpochTally(
            sum((part.sent for part in parts), Counter()),
            any(part.any_stop for part in parts),
            all(part.all_leaving for part in parts),
            _first(part.failure for part in parts),
        )

    def to(self, ranks: range) -> "EpochTally":
        """Return the tally with only the writes that went to these ranks."""
        return self._replace(sent=Counter({r: n for r, n in self.sent.items() if r in ranks}))


class EpochReport(NamedTuple):
    """A report gives what some owners made durable in an epoch, or why one could not."""

    changes: Changes
    failure: ExtforgeError | None

    @staticmethod
    def merged(parts: list["EpochReport"]) -> "EpochReport":
        """Return the report of all these owners together."""
        changes = Changes.merged(part.changes for part in parts)
        return EpochReport(changes, _first(part.failure for part in parts))
