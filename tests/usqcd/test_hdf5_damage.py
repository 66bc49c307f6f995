"""Truncated, corrupted and foreign HDF5 files, and disks that fail."""

import os
import random
import signal
import sys

import h5py
import numpy as np
import plain_hdf5 as plain
import psutil
import pytest
from support import memory_below, run

from extforge.errors import ExtforgeError, FormatError
from extforge.exchange.archive.source import inspect
from extforge.hdf5 import Lattice, Reader, Writer

MUTANTS = int(os.environ.get("EXTFORGE_TEST_MUTANTS", 80))
EXTENTS = (3, 4)
OBJECTS = {
    kind: plain.rounded(plain.sample(kind, EXTENTS * kind.startswith("Lattice")), "float")
    for kind in ("Real", "VectorInt", "DiracFermion", "LatticeInt", "LatticeColorVector")
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.h5"


def write_ours(path):
    with Writer(path, method="phdf5", precision="float") as writer:
        for kind, values in OBJECTS.items():
            lattice = Lattice(EXTENTS) if kind.startswith("Lattice") else None
            chunk = (2, 2) if kind == "LatticeInt" else "contiguous"
            writer.write(f"g/{kind}", values, kind=kind, lattice=lattice, chunk=chunk)


def write_oldest_format(path):
    """Its metadata has no checksums."""
    with h5py.File(path, "w", libver="earliest") as file:
        file.create_group("g")
        for kind, values in OBJECTS.items():
            chunk = (2, 2) if kind == "LatticeInt" else None
            plain.write(
                file, f"g/{kind}", kind, values, 2 * kind.startswith("Lattice"), chunk=chunk
            )


def read_all(path):
    """How many objects were refused. The others must be right."""
    refused = 0
    with Reader(path) as reader:
        for kind, values in OBJECTS.items():
            try:
                value = reader.read(f"g/{kind}", lattice=Lattice(EXTENTS)).value
            except FormatError as error:
                refused += str(error).startswith(f"{path}, at object /g/{kind}: ") or -100
            else:
                assert np.array_equal(value, values)
    return refused


@pytest.mark.slow
@pytest.mark.parametrize("write", [write_ours, write_oldest_format])
def test_a_mutated_file_gives_the_right_value_or_a_message(path, write):
    write(path)
    original, outcomes = path.read_bytes(), set()
    assert read_all(path) == 0
    for seed in range(MUTANTS):
        path.write_bytes(plain.mutated(original, random.Random(seed)))
        for check in (read_all, lambda path: inspect(path, lambda *_: None) and 0):
            try:
                with memory_below(1 << 24):
                    outcomes.add(min(check(path), 1))
            except FormatError as error:
                outcomes.add(error.file)
    assert outcomes == {0, 1, path}


def test_truncated_and_foreign_files(path, tmp_path):
    write_ours(path)
    whole = path.read_bytes()
    for content, message in [
        (whole[:-1], f"truncated at offset {len(whole) - 1}, of {len(whole)} bytes"),
        (b"some text" * 100, "it is not an HDF5 file"),
    ]:
        path.write_bytes(content)
        for handle in (Reader, Writer):
            with pytest.raises(FormatError, match=f"file.h5: .*{message}"):
                handle(path)
        assert path.read_bytes() == content
    os.mkfifo(tmp_path / "pipe")
    for name, message in {"pipe": "not a regular", ".": "not a regular", "a/b": "No such"}.items():
        for handle in (Reader, Writer):
            with pytest.raises(ExtforgeError, match=message):
                handle(tmp_path / name)
    with h5py.File(path, "w") as file:
        file["table"] = np.arange(3)
    with pytest.raises(FormatError, match="object /table: it has no attribute"):
        inspect(path, lambda *_: None)


def test_no_other_file_is_read_and_no_absent_data_is_allocated(path, tmp_path):
    other, digest = tmp_path / "other.h5", plain.checksum(np.zeros(4), 1)
    with h5py.File(other, "w") as file:
        plain.write(file, "x", "LatticeReal", np.zeros(4), 1)
    (raw := tmp_path / "raw").write_bytes(bytes(32))
    with h5py.File(path, "w") as file:
        file["external"] = h5py.ExternalLink(str(other), "/")
        file["detour"] = h5py.SoftLink("/external/x")
        file["loop"] = h5py.SoftLink("/loop")
        file.create_group("g")["up"] = file["/"]
        plain.write(file, "g/x", "LatticeReal", np.zeros(4), 1)
        file["g/alias"] = h5py.SoftLink("x")
    rows = inspect(path, lambda *_: None)["objects"]
    assert [row["path"] for row in rows if row["kind"] != "Link"] == ["/g", "/g/up", "/g/x"]
    with Writer(path) as writer, pytest.raises(ExtforgeError, match="link to another file"):
        writer.write("external/y", 1.0)
    with h5py.File(path, "a") as file:
        file.create_dataset("stored", (4,), "f8", external=[(raw, 0, 32)])
        layout = h5py.VirtualLayout((4,), "f8")
        layout[:] = h5py.VirtualSource(str(other), "x", (4,))
        file.create_virtual_dataset("virtual", layout)
        file.create_dataset("huge", (10**6, 10**6), "f8", chunks=(10, 10))[0, 0] = 1
        file.create_dataset("holes", (4,), "f8", chunks=(2,), compression="gzip")[0] = 1
        file.create_dataset("unwritten", (), np.dtype(("f8", (10**8,))))
        for name in ("stored", "virtual", "huge", "holes"):
            plain.label(file[name], "LatticeReal", digest)
        plain.label(file["unwritten"], "VectorReal", digest)
    with Reader(path, sha256="ignore") as reader:
        assert reader.read("g/alias", lattice=Lattice([4])).status == "OK"
        for name, message in {
            "external/x": "link to another file",
            "detour": "link to another file",
            "loop": "loop of soft links",
            "stored": "in other files",
            "virtual": "in other files",
            "huge": "8000000000000 bytes, of which the file holds 800",
            "holes": "2 chunks, and the file holds 1",
            "unwritten": "of which the file holds 0",
        }.items():
            with pytest.raises(FormatError, match=message):
                reader.read(name, lattice=Lattice([4]))


def test_a_loop_in_the_library_is_ended_and_the_other_objects_are_read(path):
    """It never gets past an object of no size in a global heap."""
    write_oldest_format(path)
    with h5py.File(path, "a") as file:
        file["g/Real"].attrs[".kind"] = "Real"
    data = bytearray(path.read_bytes())
    heap = data.index(b"GCOL")
    data[heap + 16 : heap + 32] = bytes(16)
    path.write_bytes(data)
    assert read_all(path) == 1


def test_the_reader_outlives_its_helper_processes(path):
    write_ours(path)
    assert read_all(path) == 0
    (server,) = (
        child
        for child in psutil.Process().children()
        if "sandbox_server" in " ".join(child.cmdline())
    )
    server.send_signal(signal.SIGUSR1)
    assert read_all(path) == 0
    assert server.status() != psutil.STATUS_ZOMBIE
    server.kill()
    server.wait()
    assert read_all(path) == 0


FULL_DISK = """
import resource, signal, sys, numpy
from extforge.hdf5 import Writer
from extforge import ExtforgeError
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
try:
    with Writer(sys.argv[1]) as writer:
        writer.write("first", "kept")
        for number in range(10_000):
            writer.write(str(number), numpy.ones(int(sys.argv[2])))
except ExtforgeError as error:
    sys.exit(str(error))
"""


@pytest.mark.parametrize("length", [100, 100_000])
def test_a_full_disk_gives_one_message_and_keeps_what_was_written(path, length):
    result = run("-c", FULL_DISK, path, length, program=[sys.executable], code=1)
    assert result.stderr.startswith(f"cannot write {path}")
    assert result.stderr.endswith(": File too large\n")
    assert result.stderr.count("\n") == 1
    assert inspect(path, lambda *_: None)["objects"][-1]["path"] == "/first"
