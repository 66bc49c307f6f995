"""Records that only help a run: half-done bidegrees and run logs. Any of them may be discarded."""

import struct
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extforge.errors import DamageError
from extforge.store.audit import audit_shard
from extforge.store.keys import BidegreeKey, BidegreeKind, RecordKey
from extforge.store.snapshot import Snapshot

SCRATCH_KINDS = (BidegreeKind.PARTIAL_DIFFERENTIAL, BidegreeKind.RUN_LOG)

_LOG = struct.Struct("<4d4Q")


class Activity(IntEnum):
    START = 0
    ELIMINATE = 1
    SOLVE = 2
    MULTIPLY = 3
    ROUTE = 4
    WAIT = 5


class RunLog(NamedTuple):
    """What one rank did in one run."""

    began: float
    """In seconds since 1970."""
    seconds: float
    bin_seconds: float
    peak_bytes: float
    bytes_sent: int
    """To other ranks, for computing."""
    bytes_saved: int
    """Records and streams, before compression."""
    timeline: NDArray[np.float32]
    """[bin, activity] in seconds."""
    tasks: NDArray[np.float32]
    """Rows (s, t, activity, seconds), with t counted from the module's bottom degree."""


def log_key(run: int, rank: int) -> BidegreeKey:
    return BidegreeKey(BidegreeKind.RUN_LOG, run, rank)


def encode_log(log: RunLog) -> bytes:
    header = _LOG.pack(*log[:6], len(log.timeline), len(log.tasks))
    return header + log.timeline.astype("<f4").tobytes() + log.tasks.astype("<f4").tobytes()


def decode_log(payload: bytes) -> RunLog:
    began, seconds, bin_seconds, peak, sent, saved, bins, tasks = _LOG.unpack_from(payload)
    timeline, rest = np.split(
        np.frombuffer(payload, "<f4", offset=_LOG.size), [bins * len(Activity)]
    )
    arrays = timeline.reshape(bins, len(Activity)), rest.reshape(tasks, 4)
    return RunLog(began, seconds, bin_seconds, peak, sent, saved, *arrays)


def read_logs(snapshot: Snapshot) -> dict[int, dict[int, RunLog]]:
    """By run, from 0, and then by rank. Those that cannot be read are left out: a live job
    replaces them all the time."""
    logs: dict[int, dict[int, RunLog]] = {}
    for key in sorted(snapshot.keys(BidegreeKind.RUN_LOG), key=lambda key: (key.n, key.s)):
        with suppress(DamageError):
            logs.setdefault(key.n, {})[key.s] = decode_log(snapshot.get(key) or b"")
    return logs


def next_run(snapshot: Snapshot) -> int:
    return 1 + max((key.n for key in snapshot.keys(BidegreeKind.RUN_LOG)), default=-1)


def damaged_scratch(snapshot: Snapshot) -> list[RecordKey]:
    shards = (shard for kind in SCRATCH_KINDS for shard in snapshot.shards(kind))
    return [
        key
        for shard in shards
        for problem in audit_shard(snapshot, shard)
        for key in problem.records
    ]
