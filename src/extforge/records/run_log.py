"""This module encodes the run logs, which say how each rank spent its time."""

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
"""Records of these kinds only help a run, and may be discarded."""

_LOG = struct.Struct("<4d4Q")


class Activity(IntEnum):
    """An activity is one of the things on which a rank spends its time."""

    START = 0
    ELIMINATE = 1
    SOLVE = 2
    MULTIPLY = 3
    ROUTE = 4
    WAIT = 5


class RunLog(NamedTuple):
    """A run log is what one rank did in one run."""

    began: float
    """This is in seconds since 1970."""
    seconds: float
    bin_seconds: float
    peak_bytes: float
    bytes_sent: int
    """These went to other ranks, for computing."""
    bytes_saved: int
    """This counts records and streams before compression."""
    timeline: NDArray[np.float32]
    """Entry [bin, activity] is a number of seconds."""
    tasks: NDArray[np.float32]
    """Each row is (s, t, activity, seconds), with t counted from the module's bottom degree."""


def log_key(run: int, rank: int) -> BidegreeKey:
    """Return the key of a log, which has the run as its n and the rank as its s."""
    return BidegreeKey(BidegreeKind.RUN_LOG, run, rank)


def encode_log(log: RunLog) -> bytes:
    """Return the record of a log."""
    header = _LOG.pack(*log[:6], len(log.timeline), len(log.tasks))
    return header + log.timeline.astype("<f4").tobytes() + log.tasks.astype("<f4").tobytes()


def decode_log(payload: bytes) -> RunLog:
    """Return the log in a record."""
    began, seconds, bin_seconds, peak, sent, saved, bins, tasks = _LOG.unpack_from(payload)
    timeline, rest = np.split(
        np.frombuffer(payload, "<f4", offset=_LOG.size), [bins * len(Activity)]
    )
    arrays = timeline.reshape(bins, len(Activity)), rest.reshape(tasks, 4)
    return RunLog(began, seconds, bin_seconds, peak, sent, saved, *arrays)


def read_logs(snapshot: Snapshot) -> dict[int, dict[int, RunLog]]:
    """Return the logs by run and then by rank, without any that a live job is replacing."""
    logs: dict[int, dict[int, RunLog]] = {}
    for key in sorted(snapshot.keys(BidegreeKind.RUN_LOG), key=lambda key: (key.n, key.s)):
        with suppress(DamageError):
            logs.setdefault(key.n, {})[key.s] = decode_log(snapshot.get(key) or b"")
    return logs


def next_run(snapshot: Snapshot) -> int:
    """Return the number of the next run on a store. The first is 0."""
    return 1 + max((key.n for key in snapshot.keys(BidegreeKind.RUN_LOG)), default=-1)


def damaged_scratch(snapshot: Snapshot) -> list[RecordKey]:
    """Return the keys of the run logs and half-done blocks that are damaged."""
    shards = (shard for kind in SCRATCH_KINDS for shard in snapshot.shards(kind))
    return [
        key
        for shard in shards
        for problem in audit_shard(snapshot, shard)
        for key in problem.records
    ]
