"""This module counts the files and bytes that a store takes."""

from collections import defaultdict

from extforge.store.checkpoint import COPIES
from extforge.store.commits import LOG
from extforge.store.files import files_under
from extforge.store.keys import SHARD_KINDS, StreamKey
from extforge.store.shards import Shard
from extforge.store.snapshot import Snapshot


def _kind_of_array(array: str) -> str:
    parent, _, name = array.rpartition("/")
    # A map may be named like a kind, but its group is one level higher than its arrays.
    return name if name in SHARD_KINDS and parent.count("/") == bool(parent) else "metadata"


def usage(snapshot: Snapshot) -> dict[str, dict[str, int]]:
    """Total the listed files by kind. Groups and the checkpoint count as `metadata`."""
    checkpoint = snapshot.checkpoint
    kinds = dict.fromkeys([*COPIES, *files_under(snapshot.files, LOG)], "metadata")
    kinds |= {path: _kind_of_array(path.rpartition("/")[0]) for path in checkpoint.documents()}
    kinds |= {path: _kind_of_array(Shard.at(path).array) for path in checkpoint.shards}
    for stream, entry in checkpoint.streams.items():
        kinds |= {f"{stream}/{name}": StreamKey.at(stream).kind.value for name in entry.files}
    totals: dict[str, dict[str, int]] = defaultdict(lambda: {"files": 0, "bytes": 0})
    for path, kind in kinds.items():
        if (size := snapshot.files.size(path)) is not None:
            totals[kind]["files"] += 1
            totals[kind]["bytes"] += size
    return dict(sorted(totals.items()))
