"""The writer service: long streams, many small records, one record into a full shard, Morton order.

Each is set beside a plain way of doing the same, in the same run. Scratch files go to the working
folder, which needs room for twice the stream size.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
import timeit
import warnings
from pathlib import Path

import numpy as np
import psutil
import zarr
from measure import measure, on_ranks, report, spread
from numcodecs import Zstd
from zarr.core import indexing

from extforge.service import (
    BidegreeKey,
    BidegreeKind,
    Pivot,
    StreamKey,
    StreamKind,
    morton_order,
    open_service,
    open_snapshot,
)

ROW_BYTES = 40_000
BLOCK_ROWS = 250
"""A block is as long as a chunk, and so never repeats within reach of zstd."""


def timed(comm, work):
    comm.Barrier()
    began = time.perf_counter()
    work()
    comm.Barrier()
    return time.perf_counter() - began


def plain_stream(comm, folder, block, blocks):
    """zstd, write and fsync of the same chunks, and then reading them back."""
    paths = [folder / f"plain-{number}" for number in blocks]

    def write():
        for path in paths:
            with path.open("wb") as file:
                file.write(Zstd(3).encode(block))
                file.flush()
                os.fsync(file.fileno())

    def read():
        for path in paths:
            Zstd().decode(path.read_bytes())

    seconds = timed(comm, write), timed(comm, read)
    for path in paths:
        path.unlink()
    return seconds


def write_stream(service, key, block, rows):
    """Each rank writes its share of the chunks of one stream."""
    if key.kind is StreamKind.RES_QI:
        writer = service.write_rows(
            key, source_dim=8 * ROW_BYTES, pivots=np.arange(rows), parts=service.size
        )
    else:
        sizes = {
            "target_dim": 8 * (ROW_BYTES - 1000),
            "zero_mask_dim": 8000,
            "subalgebra_profile": (),
        }
        writer = service.write_commands(key, parts=service.size, **sizes)
    chunks = -(-rows // (writer.chunk_length * service.size))
    first = chunks * writer.chunk_length * service.rank
    with writer:
        writer.seek(chunks * service.rank)
        for number in range(first, min(rows, first + chunks * writer.chunk_length)):
            row = block[number % BLOCK_ROWS]
            if key.kind is StreamKind.RES_QI:
                writer.append(row)
            else:
                writer.append(Pivot(number, row[:1000].tobytes(), row[1000:].tobytes()))


def read_stream(stream, key, block):
    """Every rank reads all of it, and compares the end of each row."""
    if key.kind is StreamKind.RES_QI:
        ends = (row[-8:].tobytes() for rows in stream.rows() for row in rows)
    else:
        ends = (pivot.image[-8:] for pivot in stream.commands())
    expected = [row[-8:].tobytes() for row in block]
    return sum(end == expected[number % BLOCK_ROWS] for number, end in enumerate(ends))


def streams(comm, options, folder):
    key = StreamKey(StreamKind(options.kind), 0, 1)
    block = np.random.default_rng(0).integers(0, 256, (BLOCK_ROWS, ROW_BYTES), np.uint8)
    rows = int(options.gigabytes * 1e9) // ROW_BYTES
    blocks = range(comm.rank, rows // BLOCK_ROWS, comm.size)
    before = psutil.Process().memory_info().rss
    ours, plain = [], []

    def write():
        with open_service(store) as service:
            write_stream(service, key, block, rows)

    def read():
        if read_stream(open_snapshot(store).stream(key), key, block) != rows:
            sys.exit("the stream came back changed")

    for repeat in range(options.repeats):
        store = folder / f"{key.kind}-{repeat}"
        plain.append(plain_stream(comm, folder, block, blocks))
        ours.append((timed(comm, write), timed(comm, read) / comm.size))
        with open_service(store) as service:
            service.delete(key)
    growth = max(comm.allgather(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before))
    if comm.rank == 0:
        for at, action in enumerate(["written", "read"]):
            rates = [options.gigabytes * 1000 / seconds[at] for seconds in ours]
            shares = [100 * theirs[at] / own[at] for own, theirs in zip(ours, plain, strict=True)]
            label = f"{options.gigabytes:g} GB of {key.kind} {action} on {comm.size} ranks"
            report(label, f"{spread(rates, ' MB/s', 0)}, {spread(shares, '%', 0)} of plain")
        report("  growth of a rank's memory", f"{growth / 1e6:.0f} MB")


def zarr_element_seconds(folder, payload, count):
    """Each write goes into a full shard."""
    warnings.simplefilter("ignore", zarr.errors.UnstableSpecificationWarning)
    layout = {"shape": (4096, 1024), "shards": (8, 8), "chunks": (1, 1)}
    array = zarr.create_array(
        folder,
        dtype=zarr.dtype.VariableLengthBytes(),
        compressors=zarr.codecs.Crc32cCodec(),
        **layout,
    )
    array[:8, :8] = np.full((8, 8), payload, object)
    value, began = np.full((1, 1), payload[::-1], object), time.perf_counter()
    for number in range(count):
        n, s = divmod(number % 64, 8)
        array[n : n + 1, s : s + 1] = value
    return (time.perf_counter() - began) / count


def records(comm, options, folder):
    keys = [BidegreeKey(BidegreeKind.KERNEL, *divmod(number, 100)) for number in range(100_000)]

    def payload(key):
        return f"{key.n} {key.s}".encode().ljust(100, b".")

    def write():
        with open_service(folder / "records") as service:
            for key in keys[comm.rank :: comm.size]:
                service.put(key, payload(key))

    seconds = timed(comm, write)
    if comm.rank == 0:
        snapshot = open_snapshot(folder / "records")
        lost = len(keys) - sum(snapshot.get(key) == payload(key) for key in snapshot.keys())  # noqa: SIM118
        ratio = zarr_element_seconds(folder / "zarr", payload(keys[0]), 500) * len(keys) / seconds
        report(
            f"{len(keys)} records of 100 bytes from {comm.size} ranks",
            f"{len(keys) / seconds:.0f} a second, {ratio:.0f} times zarr-python's, {lost} lost",
        )


def one_record(comm, options, folder):
    payload, seconds = os.urandom(1024), []
    with open_service(folder / "full") as service:
        for number in range(64):
            service.put(BidegreeKey(BidegreeKind.KERNEL, *divmod(number, 8)), payload)
        for number in range(100):
            service.checkpoint()
            began = time.perf_counter()
            service.put(BidegreeKey(BidegreeKind.KERNEL, 0, 0), payload + b"%d" % number)
            service.checkpoint()
            seconds.append(time.perf_counter() - began)
    theirs = zarr_element_seconds(folder / "zarr-full", payload, 100)
    report(
        "one record of 1 KiB into a full shard, with its commit",
        f"{1000 * statistics.median(seconds):.1f} ms; "
        f"zarr-python, with no fsync, {1000 * theirs:.1f} ms",
    )


def morton(comm, options, folder):
    def zarrs(shape):
        for value in vars(indexing).values():
            getattr(value, "cache_clear", lambda: None)()
        order = getattr(indexing, "morton_order_coords", None) or indexing.morton_order_iter
        return list(order(shape))

    for side in (8, 16, 32, 10, 20, 30, 33):
        shape = (side,) * 3
        ours, theirs = (
            min(timeit.repeat(lambda: order(shape), number=1, repeat=15))  # noqa: B023
            for order in (morton_order, zarrs)
        )
        report(
            f"Morton order of {side}^3", f"{1000 * ours:.2f} ms, {theirs / ours:.0f} times zarr's"
        )


PARTS = {
    "streams": (streams, 2),
    "records": (records, 4),
    "one": (one_record, 1),
    "morton": (morton, 1),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rank-of", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--kind", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rank_of:
        from mpi4py import MPI

        part, folder = options.rank_of
        PARTS[part][0](MPI.COMM_WORLD, options, Path(folder))
        return
    for part in options.only:
        for kind in ["res_qi", "nassau_qi"] if part == "streams" else [""]:
            with tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as folder:
                command = [
                    sys.executable,
                    "-m",
                    "mpi4py",
                    *sys.argv,
                    "--kind",
                    kind,
                    "--rank-of",
                    part,
                    folder,
                ]
                print(measure(on_ranks(PARTS[part][1], command)).output, end="", flush=True)


if __name__ == "__main__":
    main()
