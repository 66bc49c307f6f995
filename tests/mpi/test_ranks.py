"""Run by `mpiexec -n N python -m pytest --only-mpi tests/mpi`, for any N."""

import time

import numpy as np
import pytest
import zarr

import extforge
from extforge.resolution.subalgebra_choice import SubalgebraChoice
from extforge.service import (
    BidegreeKey,
    BidegreeKind,
    GeneratorKey,
    GeneratorKind,
    Pivot,
    StreamKey,
    StreamKind,
    open_service,
    open_snapshot,
)
from extforge.service.owner import Owner
from extforge.store import streams

pytestmark = pytest.mark.mpi


def alone(module, **bounds):
    from mpi4py import MPI

    return extforge.resolve(module, comm=MPI.COMM_SELF, **bounds)


def test_every_rank_computes_and_gets_the_same_resolution(comm, store, monkeypatch):
    expected, calls, compute = alone("Joker[-1]", stem=30), [], SubalgebraChoice.subalgebra
    monkeypatch.setattr(
        SubalgebraChoice, "subalgebra", lambda *a: calls.append(a[2]) or compute(*a)
    )
    assert extforge.resolve("Joker[-1]", stem=30).table() == expected.table()
    assert max(calls) > 30
    extforge.resolve("Joker[-1]", max_t=20, store=store, qi_min_bytes=200, checkpoint_every=0.01)
    assert extforge.resolve(stem=30, store=store, qi_min_bytes=200).digest() == expected.digest()
    assert extforge.verify(store, deep=True).problems == []


def test_structure_on_ranks_equals_that_on_one():
    from mpi4py import MPI

    expected, found = alone("C2", stem=22, max_s=8), extforge.resolve("C2", stem=22, max_s=8)
    assert found.products(all=True).csv() == expected.products(all=True, comm=MPI.COMM_SELF).csv()
    for ask in (extforge.Resolution.ring, extforge.Resolution.d2):
        assert ask(found, names=True).csv() == ask(expected, names=True, comm=MPI.COMM_SELF).csv()
    assert found.d2().csv() == expected.d2(comm=MPI.COMM_SELF).csv()
    assert found.digest() == expected.digest()
    with pytest.raises(extforge.ExtforgeError, match="obstructed"):
        extforge.resolve(extforge.Module.finite({"x": 0, "y": 16}, "Sq16 x = y"), stem=18).d2()


def test_bad_input_reaches_every_rank(comm, store):
    with pytest.raises(extforge.ModuleError, match="no such file"):
        extforge.resolve("nowhere", stem=3, store=store)


def test_all_ranks_write_into_the_same_shards_and_nothing_is_lost(comm, store):
    keys = [
        GeneratorKey(GeneratorKind.SECONDARY_COMPOSITE, n, 1, i)
        for n in range(-9, 9)
        for i in range(300)
    ]
    with open_service(store, buffer_bytes=300_000) as service:
        for key in keys[comm.rank :: comm.size]:
            service.put(key, repr(key).encode())
            assert service.get(key) == repr(key).encode()
        service.checkpoint()
        comm.Barrier()
        service.checkpoint()
        assert all(service.get(key) == repr(key).encode() for key in keys)
    array = zarr.open_group(store, mode="r")["secondary_composite"]
    assert array[1015:1016, 1:2, :300].ravel().tolist() == [
        repr(key).encode() for key in keys[:300]
    ]


def test_a_slow_owner_bounds_memory_even_while_its_program_is_blocked(comm, store, monkeypatch):
    held, write_epoch = [], Owner.write_epoch

    def slowly(owner, writes, *rest):
        records = (getattr(write, "payloads", {}).values() for write in writes)
        held.append(sum(len(payload) for payloads in records for payload in payloads))
        time.sleep(0.01)
        write_epoch(owner, writes, *rest)

    monkeypatch.setattr(Owner, "write_epoch", slowly)
    with open_service(store, buffer_bytes=400_000) as service:
        if comm.rank == comm.size - 1:
            for n in range(300):
                service.put(BidegreeKey(BidegreeKind.KERNEL, n, 0), bytes([n % 256]) * 10_000)
        # The others wait in the program's own MPI call, and never touch the service.
        comm.Barrier()
    assert max(held) <= 410_000
    assert comm.allreduce(sum(held)) == 3_000_000
    assert (
        open_snapshot(store).get(BidegreeKey(BidegreeKind.KERNEL, 299, 0)) == bytes([43]) * 10_000
    )


def test_ranks_write_disjoint_chunks_of_one_stream(comm, store, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 160)
    rows = np.arange(2 * (20 * comm.size - 3), dtype=np.uint64).reshape(-1, 2)
    row_key, command_key = StreamKey(StreamKind.RES_QI, 5, 1), StreamKey(StreamKind.NASSAU_QI, 5, 1)
    with open_service(store) as service:
        writer = service.write_rows(
            row_key, source_dim=128, pivots=range(len(rows)), parts=comm.size
        )
        writer.seek(2 * comm.rank)
        writer.append(rows[20 * comm.rank :][:20])
        if comm.rank > 0:
            writer.close()
        comm.Barrier()
        service.checkpoint()
        assert service.stream(row_key) is None
        comm.Barrier()
        writer.close()
        sizes = {"target_dim": 64, "zero_mask_dim": 64, "subalgebra_profile": ()}
        with service.write_commands(command_key, parts=comm.size, **sizes) as commands:
            commands.seek(comm.rank)
            for i in range(commands.chunk_length):
                commands.append(Pivot(comm.rank * commands.chunk_length + i, bytes(8), bytes(8)))
    snapshot = open_snapshot(store)
    assert np.concatenate(list(snapshot.stream(row_key).rows())).tobytes() == rows.tobytes()
    assert snapshot.stream(row_key).pivots().tolist() == list(range(len(rows)))
    assert [pivot.column for pivot in snapshot.stream(command_key).commands()] == list(
        range(5 * comm.size)
    )


def test_an_error_on_one_rank_is_raised_on_all_and_finishes_nothing(comm, store):
    key = StreamKey(StreamKind.RES_QI, comm.rank, 0)

    def program():
        with open_service(store) as service:
            service.put(BidegreeKey(BidegreeKind.KERNEL, comm.rank, 0), b"safe")
            service.checkpoint()
            comm.Barrier()
            with service.write_rows(key, source_dim=1, pivots=[0]) as writer:
                writer.append(bytes(8))
            if comm.rank == comm.size - 1:
                raise ValueError("my own fault")

    with pytest.raises(ValueError if comm.size == 1 else extforge.RankError, match="my own fault"):
        program()
    assert open_snapshot(store).get(BidegreeKey(BidegreeKind.KERNEL, comm.rank, 0)) == b"safe"
    assert open_snapshot(store).stream(key) is None


def test_a_stop_on_one_rank_reaches_all(comm, store):
    with open_service(store) as service:
        if comm.rank == 0:
            service.put(BidegreeKey(BidegreeKind.KERNEL, 0, 0), b"saved")
            service.request_stop()
        while not service.stopping:
            time.sleep(0.01)
    assert open_snapshot(store).get(BidegreeKey(BidegreeKind.KERNEL, 0, 0)) == b"saved"


def test_motivic_ext_on_ranks_equals_that_on_one(store):
    expected = alone("Ceta", motivic=True, max_t=56)
    extforge.resolve("Ceta", motivic=True, max_t=30, max_s=5, store=store)
    assert extforge.resolve(max_t=56, store=store).digest() == expected.digest()
