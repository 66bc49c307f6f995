"""The writer service: a two-tier Zarr store that many MPI ranks write. It knows no algebra.

The names below are its public API.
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
