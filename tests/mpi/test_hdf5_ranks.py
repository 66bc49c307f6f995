"""HDF5 on any number of ranks. `make test-hdf5` runs these with MPI-IO, and `make test` without."""

import os
import resource
import tarfile

import h5py
import numpy as np
import plain_hdf5 as plain
import pytest
from support import PROJECT

import extforge
from extforge.errors import ExtforgeError
from extforge.hdf5 import Archive, Lattice, Reader, Writer
from extforge.usqcd import transfers
from extforge.usqcd.output import Output

pytestmark = pytest.mark.mpi

EXTENTS = (3, 5, 4)
HAS_MPIO = h5py.get_config().mpi


@pytest.fixture
def path(store):
    return store.with_name("file.h5")


def splits(comm, extents):
    """The first leaves a rank with no site, and the last is ragged and in reverse order."""
    ends = [0, *np.linspace(1, extents[2], comm.size).astype(int)[:-1], extents[2]]
    own = slice(*ends[comm.size - 1 - comm.rank :][:2])
    return [
        Lattice(extents),
        Lattice(extents, (1, 2, 2) if comm.size == 4 else (1, comm.size, 1)),
        Lattice(extents, box=(slice(None), slice(None), own)),
    ]


def test_with_mpi_io_every_rank_writes_its_box_and_without_it_one_writes_all(
    comm, path, monkeypatch
):
    assert HAS_MPIO or "EXTFORGE_TEST_MPIO" not in os.environ
    sites, put = [], Output.put
    monkeypatch.setattr(Output, "put", lambda *a: sites.append(a[1].volume) or put(*a))
    lattice = Lattice((8, 3))
    with Writer(path, method="phdf5") as writer:
        writer.write("x", np.ones(lattice.shape), lattice=lattice)
    expected = [24 // comm.size] * comm.size if HAS_MPIO else [24] + [0] * (comm.size - 1)
    assert comm.allgather(sum(sites)) == expected


@pytest.mark.parametrize(
    ("split", "options"),
    [
        (0, {"method": "phdf5", "transfer": "collective", "precision": "float"}),
        (1, {"method": "mpiposix", "chunk": "natural", "metadata": "deferred", "istoreK": 64}),
        (2, {"method": "phdf5", "chunk": (2, 2, 3), "transfer": "collective", "alignment": 512}),
    ],
)
def test_the_file_is_independent_of_the_split(comm, path, split, options):
    lattices, precision = splits(comm, EXTENTS), options.get("precision", "double")
    lattice, other = lattices[split], lattices[split - 1]
    values = {kind: plain.sample(kind, EXTENTS) for kind in plain.LATTICE_KINDS}
    with Writer(path, **options) as writer:
        for kind in values:
            writer.write(f"fields/{kind}", values[kind][lattice.box], kind=kind, lattice=lattice)
        writer.write("text", f"from rank {comm.rank}")
        writer.write("gone", [1, 2] if comm.rank == 0 else None)
    with Writer(path, **options) as writer:
        writer.remove("gone")
        writer.write("matrix", plain.sample("MatrixComplex"))
        writer.flush()
    values = {kind: plain.rounded(value, precision) for kind, value in values.items()}
    if comm.rank == 0:
        with h5py.File(path) as file:
            for kind in values:
                plain.check(file["fields"][kind], kind, values[kind], 3)
            matrix = plain.rounded(plain.sample("MatrixComplex"), precision)
            plain.check(file["matrix"], "MatrixComplex", matrix)
            if options.get("chunk") == "natural":
                chunk = {1: (3, 5, 4), 2: (3, 2, 4), 3: (3, 1, 4), 4: (3, 2, 2)}[comm.size]
                assert file["fields/LatticeInt"].chunks == chunk
    comm.Barrier()
    for method in ("posix", "phdf5"):
        with Reader(path, method=method) as reader:
            assert reader.read("text") == ("from rank 0", "OK")
            assert reader.stat("gone") is None
            reader.chpath("fields")
            assert reader.list() == sorted(values)
            for kind in values:
                assert np.array_equal(
                    reader.read(kind, lattice=other).value, values[kind][other.box]
                )


@pytest.mark.parametrize("transfer", ["independent", "collective"])
def test_boxes_of_many_pieces(comm, path, transfer, monkeypatch):
    monkeypatch.setattr(transfers, "_COLLECTIVE_BYTES", 1 << 19)
    values = plain.sample("LatticeComplex", extents := (30, 70, 150))
    _, other, lattice = splits(comm, extents)
    with Writer(path, method="phdf5", transfer=transfer) as writer:
        writer.write("x", values[lattice.box], lattice=lattice)
    with Reader(path, method="phdf5") as reader:
        assert np.array_equal(reader.read("x", lattice=other).value, values[other.box])


def test_older_and_wrong_checksums_are_seen_by_all(comm, path):
    values = plain.rounded(plain.sample("LatticeComplex", EXTENTS), "float")
    if comm.rank == 0:
        with h5py.File(path, "w") as file:
            for name in ("older", "wrong"):
                plain.write(file, name, "LatticeComplex", values, 3, legacy=True)
            file["wrong"][2, 4, 3] = 0
    comm.Barrier()
    lattice = splits(comm, EXTENTS)[1]
    for method in ("posix", "phdf5"):
        with Reader(path, method=method) as reader:
            assert np.array_equal(reader.read("older", lattice=lattice).value, values[lattice.box])
            with pytest.raises(ExtforgeError, match="/wrong: its checksum is mismatched"):
                reader.read("wrong", lattice=lattice)


@pytest.mark.parametrize("transfer", ["independent", "collective"])
def test_an_error_on_one_rank_is_raised_on_all(comm, path, transfer, monkeypatch):
    lattice, is_last, put = Lattice((8, 3)), comm.rank == comm.size - 1, Output.put
    ones = np.ones(lattice.shape)

    def failing(dataset, piece, *rest, **options):
        put(dataset, piece, *rest, **options)
        if piece.stop[0] == 8:
            raise OSError(28, "No space left on device")

    with Writer(path, method="phdf5", transfer=transfer) as writer:
        with pytest.raises(ExtforgeError, match="this rank's box is"):
            writer.write("x", ones[is_last:], lattice=lattice)
        with monkeypatch.context() as patch:
            patch.setattr(Output, "put", failing)
            with pytest.raises(ExtforgeError, match="object /x: No space left"):
                writer.write("x", ones, lattice=lattice)
        writer.write("x", ones, lattice=lattice)
        with pytest.raises(ExtforgeError, match="exists already"):
            writer.write("x", ones, lattice=lattice)
    with pytest.raises(ExtforgeError, match="No such file"):
        Writer(path.parent / "a/b.h5", method="phdf5")
    with Writer(path) as writer, pytest.raises(ExtforgeError, match="posix writes no lattice"):
        writer.write("y", ones, lattice=lattice)


def test_a_full_disk_is_seen_before_a_collective_write(comm, path):
    lattice, limits = Lattice((8, 50_000)), resource.getrlimit(resource.RLIMIT_FSIZE)
    with Writer(path, method="phdf5", transfer="collective") as writer:
        writer.write("kept", 1.0)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
        try:
            with pytest.raises(ExtforgeError, match="object /x: File too large"):
                writer.write("x", np.ones(lattice.shape), lattice=lattice)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.stat().st_size < 10**4
    with Reader(path) as reader:
        assert (reader.list(), reader.read("kept").value) == (["kept"], 1.0)


@pytest.mark.mpi(min_size=2)
def test_ranks_that_differ_do_not_wait_for_each_other(comm, path):
    lattice, is_last = Lattice((8, 3)), comm.rank == comm.size - 1

    def leave_early():
        with Writer(path, method="phdf5") as writer:
            writer.write("kept", 1.0)
            writer.write("never", 1 / (not is_last))

    with pytest.raises(ZeroDivisionError if is_last else ExtforgeError):
        leave_early()
    with Writer(path, method="phdf5") as writer:
        with pytest.raises(ExtforgeError, match="the ranks differ"):
            writer.write(f"x{comm.rank}", 1.0)
        with pytest.raises(ExtforgeError, match="different values"):
            writer.write("x", np.ones(lattice.shape, float if is_last else int), lattice=lattice)
    with Reader(path) as reader:
        assert reader.list() == ["kept"]
    for box, message in [(slice(0, 2), "overlap"), (slice(comm.rank, comm.rank + 1), "cover")]:
        with pytest.raises(ExtforgeError, match=message):
            Lattice([9], box=[box])


def test_an_archive_has_the_same_objects_from_any_number_of_ranks(comm, store, path):
    from mpi4py import MPI

    alone = path.with_name("alone.h5")
    if comm.rank == 0:
        with tarfile.open(PROJECT / "tests/data/format-1.tar.gz") as packed:
            packed.extractall(store, filter="data")
        extforge.export_store(store, alone, comm=MPI.COMM_SELF)
    extforge.export_store(store, path)
    with pytest.raises(ExtforgeError, match="exists"):
        extforge.export_store(store, path)
    if comm.rank == 0:
        objects = [extforge.inspect_file(file)["objects"] for file in (path, alone)]
        for ours, theirs in zip(*objects, strict=True):
            assert ours | {"time": 0} == theirs | {"time": 0}
    with Archive(path) as archive:
        table = extforge.load(store).table()
        assert {place: archive.dimension(*place) for place in table} == table
