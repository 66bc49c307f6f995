"""HDF5 and BPAT against a plain file with the same checksum, written and then read.

Every write ends with fsync. Reads come from the page cache, so that a slow disk hides no cost.
"""

import argparse
import hashlib
import os
import statistics
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import existing_path, report, spread

from extforge import bpat
from extforge.hdf5 import Lattice, Reader, Writer
from extforge.usqcd.checksums import checksum
from extforge.usqcd.kinds import Form
from extforge.usqcd.lattice import Box

MB = 10**6


class Case(NamedTuple):
    label: str
    arrays: list
    checksum: Callable
    write: Callable
    read: Callable


def write_plain(path, case):
    with path.open("wb") as file:
        for array in case.arrays:
            case.checksum(array)
            file.write(array.data)
        file.flush()
        os.fsync(file.fileno())


def read_plain(path, case):
    with path.open("rb") as file:
        for like in case.arrays:
            file.readinto(array := np.empty_like(like))
            case.checksum(array)
            yield array


def sha256_of_ints(array):
    """The convention hashes an int as 8 bytes."""
    total = hashlib.sha256()
    for start in range(0, len(array), 1 << 15):
        total.update(array[start : start + (1 << 15)].astype("<i8"))
    return total.digest()


def hdf5_case(label, arrays, checksum, kind=None, lattice=None):
    def write(path):
        with Writer(path, method="phdf5") as writer:
            for number, array in enumerate(arrays):
                writer.write(str(number), array, kind=kind, lattice=lattice)

    def read(path):
        with Reader(path) as reader:
            for number in range(len(arrays)):
                yield reader.read(str(number), lattice=lattice).value

    return Case(f"HDF5, {label}", arrays, checksum, write, read)


def bpat_case(label, arrays, version):
    write = partial(bpat.write, tensors=arrays, version=version)
    return Case(f"BPAT, {label}", arrays, zlib.crc32, write, bpat.read)


def cases(size):
    reals = np.random.default_rng(0).random(size // 8)

    def cut(dtype, part):
        parts = max(1, size // part)
        return np.array_split(reals.view(dtype), parts)

    yield hdf5_case("one VectorReal", [reals], hashlib.sha256)
    yield hdf5_case("VectorReals of 16 MB", cut("f8", 16 * MB), hashlib.sha256)
    yield hdf5_case("VectorInts of 16 MB", cut("i4", 16 * MB), sha256_of_ints)
    yield hdf5_case("VectorInts of 1 MB", cut("i4", MB), sha256_of_ints)
    form = Form("LatticeColorMatrix", 8, (3, 3))
    extents = (max(1, size // form.size // 48**3), 48, 48, 48)
    field = np.resize(reals.view("c16"), extents + form.shape)
    by_site = partial(checksum, form, Box.whole(extents))
    yield hdf5_case(f"a {form.kind}", [field], by_site, form.kind, Lattice(extents))
    yield bpat_case("V1, one tensor", [reals], "v1")
    yield bpat_case("V1, tensors of 1 MB", cut("f8", MB), "v1")
    yield bpat_case("V1-micro, tensors of 16 MB", cut("f4", 16 * MB), "v1-micro")


def seconds(work, clock):
    began = clock()
    for _ in work() or ():
        pass
    return clock() - began


def compare(case, path, repeats, clock):
    ways = {
        "plain": (partial(write_plain, path, case), partial(read_plain, path, case)),
        "ours": (partial(case.write, path), partial(case.read, path)),
    }
    # This first round, which is not timed, checks what is read back.
    case.write(path)
    for found, expected in zip(case.read(path), case.arrays, strict=True):
        assert np.array_equal(found.view("u1"), expected.view("u1"))
    rates = {(way, step): [] for way in ways for step in ("write", "read")}
    megabytes = sum(array.nbytes for array in case.arrays) / MB
    for _ in range(repeats):
        for way, works in ways.items():
            path.unlink()
            for step, work in zip(("write", "read"), works, strict=True):
                rates[way, step].append(megabytes / seconds(work, clock))
    path.unlink()
    for step in ("write", "read"):
        ours, plain = rates["ours", step], rates["plain", step]
        shares = [100 * a / b for a, b in zip(ours, plain, strict=True)]
        both = f"{statistics.median(ours):.0f} MB/s against {statistics.median(plain):.0f}"
        report(f"{case.label}, {step}", f"{both}: {spread(shares, '%', 0)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=existing_path, help="on the disk to measure")
    parser.add_argument("--only", default="", help="a part of the labels of the cases to run")
    parser.add_argument("--cpu", action="store_true", help="count this process's CPU time only")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for case in cases(options.megabytes * MB):
            if options.only in case.label:
                compare(case, Path(folder, "file"), options.repeats, clock)


if __name__ == "__main__":
    main()
