"""The writer service lets all the ranks of an MPI program write one Zarr store.

It knows no algebra. A store holds records, which are bytes under a typed key, and streams, which
are arrays too large to hold at once. Writes are committed together in checkpoints, so a job that
is killed resumes from the last one. Begin with `open_service`, or to read with `open_snapshot`.
"""

from extforge.service.service import Service, open_service
from extforge.service.writers import CommandWriter, RowWriter
from extforge.store.keys import (
    BidegreeKey,
    BidegreeKind,
    GeneratorKey,
    GeneratorKind,
    Group,
    StreamKey,
    StreamKind,
)
from extforge.store.morton import morton_order
from extforge.store.snapshot import Snapshot, Stream, open_snapshot
from extforge.store.streams import Fix, Pivot, Signature

__all__ = [
    "BidegreeKey",
    "BidegreeKind",
    "CommandWriter",
    "Fix",
    "GeneratorKey",
    "GeneratorKind",
    "Group",
    "Pivot",
    "RowWriter",
    "Service",
    "Signature",
    "Snapshot",
    "Stream",
    "StreamKey",
    "StreamKind",
    "morton_order",
    "open_service",
    "open_snapshot",
]
