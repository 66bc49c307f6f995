"""Run a job on real ranks, and log every change that any of them makes to the disk, in order.

Usage: LOG STORE resolve|service|log [no-routing|no-barrier]
"""

import fcntl
import json
import os
import stat
import sys
import threading
import time
from pathlib import Path

from mpi4py import MPI

import extforge
from extforge.service import BidegreeKey, BidegreeKind, StreamKey, StreamKind, open_service, service
from extforge.service.mail import Mail
from extforge.store import commits, streams

LOG, STORE, JOB, *SABOTAGE = sys.argv[1:]
WORLD = MPI.COMM_WORLD
turn = threading.Lock()


def traced(function, describe):
    def wrapper(*args, **keywords):
        if WORLD.rank == 1 and "/rows/c/" in str(args[-1]):
            time.sleep(0.2)
        with turn, Path(LOG).open("a") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            event = describe(*args)
            result = function(*args, **keywords)
            print(json.dumps([WORLD.rank, *event]), file=log)
        return result

    return wrapper


def describe_rename(source, target):
    return (
        "rename",
        str(source),
        str(target),
        Path(source).read_bytes().hex() if Path(source).is_file() else None,
    )


def describe_fsync(descriptor):
    kind = "sync_folder" if stat.S_ISDIR(os.fstat(descriptor).st_mode) else "sync_file"
    return kind, str(Path(f"/proc/self/fd/{descriptor}").readlink())


def use_the_service():
    """Replaces, deletes and shares: the writes that resolving never makes. See `STATES`."""
    streams.CHUNK_BYTES = 16
    rows = StreamKey(StreamKind.RES_QI, 0, 0)
    with open_service(STORE) as handle:
        for version in (1, 2):
            for n in range(WORLD.rank, 12, WORLD.size):
                key = BidegreeKey(BidegreeKind.KERNEL, n, 0)
                handle.put(key, b"" if version == 2 and n >= 7 else b"%d %d" % (version, n))
            if WORLD.rank == 0:
                handle.delete(rows)
            WORLD.Barrier()
            handle.checkpoint()
            WORLD.Barrier()
            pivots = range(2 * WORLD.size)
            with handle.write_rows(rows, source_dim=64, pivots=pivots, parts=WORLD.size) as writer:
                writer.seek(WORLD.rank)
                writer.append(bytes([version]) * 16)
            WORLD.Barrier()
            handle.checkpoint()
            WORLD.Barrier()


def grow_a_log():
    """Epoch k sets the first few of 40 records to k, in sizes that make parts merge."""
    acknowledge = traced(lambda _: None, lambda epoch: ("acknowledge", STORE, epoch))
    with open_service(STORE) as handle:
        for epoch, count in enumerate([40, 1, 2, 1, 1, 30, 1], 1):
            for n in range(count if epoch % 2 == WORLD.rank else 0):
                handle.put(BidegreeKey(BidegreeKind.KERNEL, n // 4, n % 4), bytes([epoch]))
            if epoch % 2 == WORLD.rank:
                handle.checkpoint()
                acknowledge(epoch)
            WORLD.Barrier()


# Even these small stores are to go through every step of a log.
commits.LOG_THRESHOLD = 0
os.mkdir = traced(os.mkdir, lambda path, *_: ("mkdir", str(Path(path).absolute())))
os.rename = traced(os.rename, describe_rename)
os.replace = traced(os.replace, describe_rename)
os.fsync = traced(os.fsync, describe_fsync)
if "no-routing" in SABOTAGE:
    service.shard_owner = lambda *_: WORLD.rank
if "no-barrier" in SABOTAGE:
    Mail.any_rank = lambda _, flag, __: flag

if JOB == "service":
    use_the_service()
elif JOB == "log":
    grow_a_log()
else:
    for max_t in (6, 10):
        extforge.resolve(
            "C2", max_t=max_t, max_s=2, store=STORE, qi_min_bytes=8, checkpoint_every=0.02
        )
