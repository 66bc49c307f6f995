"""Stores that have lost their checkpoint or their unit, or were moved, and killed prunes."""

import errno
import fcntl
import json
import os
import shutil
import stat
import tarfile
from dataclasses import replace

import pytest
from support import (
    PROJECT,
    contents,
    finish,
    module,
    python,
    refusal,
    run,
    saved_bidegrees,
    start,
    wait_for,
)

import extforge
from extforge import DamageError, StoreError
from extforge.service import BidegreeKey, BidegreeKind, Group, open_service, open_snapshot
from extforge.store.checkpoint import COPIES
from extforge.store.files import sync_folder

SHARD = "nassau_differential/c/129/0"
KEY = BidegreeKey(BidegreeKind.KERNEL, 0, 0)
LOSSES = {
    "emptied": lambda store: [(store / path).write_bytes(b"") for path in COPIES],
    "garbage": lambda store: [(store / path).write_bytes(b"\xff" * 99) for path in COPIES],
    "deleted": lambda store: shutil.rmtree(store / "extforge_checkpoint"),
}


def lose(store, spare=True):
    """Without the spare notes, it is as a store of the first release."""
    LOSSES["emptied"](store)
    if not spare:
        shutil.rmtree(store / "extforge_notes")


def repair(store, **options):
    verdict = extforge.verify(store, repair=True, **options)
    assert verdict.problems == []
    return verdict


def flip(store, key):
    with open_service(store) as service:
        payload = bytearray(service.get(key))
        payload[-8] ^= 1
        service.put(key, bytes(payload))


@pytest.mark.parametrize("loss", LOSSES)
def test_a_lost_checkpoint_is_rebuilt_as_it_was(loss, small_store):
    before = open_snapshot(small_store).checkpoint
    LOSSES[loss](small_store)
    if loss == "garbage":
        (small_store / "zarr.json").write_bytes(b"")
    files = contents(small_store)
    for use in (extforge.load, extforge.verify, extforge.prune, open_service):
        with pytest.raises(DamageError, match=f"extforge verify --repair {small_store}"):
            use(small_store)
    assert contents(small_store) == files
    assert repair(small_store).dropped == []
    after = open_snapshot(small_store).checkpoint
    assert replace(after, number=before.number) == before


def _sphere(store):
    ext = extforge.resolve("S_2", stem=16, max_s=7, store=store)
    return [
        ext.products(["h0", "c0"], save_maps=True),
        ext.products("h1", secondary=True),
        ext.massey("h1", "h0", "h1", save_maps=True),
        ext.massey("h0", "h1", "h0", secondary=True),
        ext.d2(),
    ]


def _moore(store):
    ext = extforge.resolve("C2", stem=10, max_s=6, store=store)
    return [
        ext.products("c0", save_maps=True),
        ext.products("h1", secondary=True),
        ext.massey("h0", "h1", save_maps=True),
    ]


def _cofibre(store):
    spec = module({"x": 0}, cofiber={"s": 2, "t": 2, "idx": 0})
    return [
        extforge.resolve(spec, stem=9, max_s=5, store=store).products(["h1", "h2"], save_maps=True)
    ]


def _odd(store):
    return [extforge.resolve("C3", stem=24, max_s=5, store=store).products("h0", save_maps=True)]


def _projective(store):
    """Its d2 does not start from zero."""
    cells = {f"x{n}": n for n in range(1, 13)}
    pairs = ((n, a) for n in range(1, 13) for a in (1, 2, 4, 8) if n & a and n + a <= 12)
    spec = module(cells, *(f"Sq{a} x{n} = x{n + a}" for n, a in pairs))
    table = extforge.resolve(spec, stem=16, max_s=5, store=store).d2()
    assert open_snapshot(store).checkpoint.notes["maps"]["secondary_homotopy"]["definition"]
    return [table]


@pytest.mark.slow
@pytest.mark.parametrize("make", [_sphere, _moore, _cofibre, _odd, _projective])
def test_maps_survive_with_or_without_the_spare_notes(make, tmp_path):
    tables = [table.csv() for table in make(tmp_path)]
    before, notes = extforge.load(tmp_path), open_snapshot(tmp_path).checkpoint.notes
    expected = before.digest(), before.table(), before.coverage
    assert notes["maps"]
    for spare in (True, False):
        for store in [tmp_path, *tmp_path.glob("unit.zarr")]:
            lose(store, spare)
        verdict = repair(tmp_path)
        after = extforge.load(tmp_path)
        assert (after.digest(), after.table(), after.coverage) == expected
        assert (verdict.dropped, verdict.unfinished) == ([], [])
    assert [table.csv() for table in make(tmp_path)] == tables
    assert extforge.load(tmp_path).digest() == expected[0]


def test_what_cannot_be_identified_goes_only_by_force(tmp_path):
    with tarfile.open(PROJECT / "tests/data/format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert extforge.verify(tmp_path).problems == []
    digest, streams = extforge.load(tmp_path).digest(), open_snapshot(tmp_path).checkpoint.streams
    lose(tmp_path)
    files = contents(tmp_path)
    with pytest.raises(DamageError, match=r"homotopies/h0__%50h1/.*--force"):
        extforge.verify(tmp_path, repair=True)
    assert contents(tmp_path) == files
    (dropped,) = repair(tmp_path, force=True).dropped
    assert dropped.path == "homotopies/h0__%50h1/secondary_composite"
    assert extforge.load(tmp_path).digest() == digest
    assert open_snapshot(tmp_path).checkpoint.streams == streams


def test_a_rebuild_checks_the_mathematics(small_store):
    digest = extforge.load(small_store).digest()
    flip(small_store, BidegreeKey(BidegreeKind.NASSAU_DIFFERENTIAL, 14, 4))
    lose(small_store)
    files = contents(small_store)
    with pytest.raises(DamageError, match=r"\(14, 4\).*--force"):
        extforge.verify(small_store, repair=True)
    assert contents(small_store) == files
    assert repair(small_store, force=True).dropped
    assert extforge.load(small_store).digest() == digest


@pytest.mark.parametrize("spare", [True, False])
def test_a_rebuild_fills_gaps(spare, small_store):
    digest = extforge.load(small_store).digest()
    lose(small_store, spare)
    (small_store / SHARD).write_bytes(b"")
    assert "minimality" in repair(small_store).summary
    assert extforge.load(small_store).digest() == digest


def test_a_gap_in_an_imported_resolution_is_filled_only_by_force(tmp_path):
    extforge.resolve("S_2", stem=18, max_s=5, store=tmp_path / "own")
    extforge.export_store(tmp_path / "own", tmp_path / "other", "bruner")
    extforge.import_store(tmp_path / "other", store := tmp_path / "store", "S_2")
    table = extforge.resolve(stem=20, max_s=5, store=store).table()
    lose(store)
    (store / SHARD).unlink()
    with pytest.raises(DamageError, match=r"\(8, 1\) is lost.*--force"):
        extforge.verify(store, repair=True)
    repair(store, force=True)
    assert extforge.resolve(stem=20, max_s=5, store=store).table() == table


def test_a_killed_run_is_rebuilt_on_ranks_and_said_to_be_unfinished(tmp_path):
    job = start("resolve", "S_2", "--max-t", 170, "--store", tmp_path, "--checkpoint-every", 0.05)
    wait_for(lambda: saved_bidegrees(tmp_path), job)
    job.kill()
    finish(job, -9)
    committed = saved_bidegrees(tmp_path)
    assert extforge.verify(tmp_path).unfinished == ["t <= 170"]
    lose(tmp_path)
    result = run("verify", "--repair", tmp_path, ranks=2)
    assert "repaired: extforge_checkpoint: lost" in result.stdout
    assert result.stderr.count("the run to t <= 170 is unfinished") == 1
    assert saved_bidegrees(tmp_path) >= committed
    resumed = extforge.resolve(max_t=50, store=tmp_path)
    assert resumed.digest() == extforge.resolve("S_2", max_t=50).digest()


@pytest.fixture(scope="module")
def _with_unit(tmp_path_factory):
    store = tmp_path_factory.mktemp("moore") / "c2.zarr"
    extforge.resolve("C2", stem=10, max_s=6, store=store)
    extforge.resolve("S_2", stem=4, max_s=2, store=store / "unit.zarr", qi_min_bytes=8)
    _moore(store)
    return store


@pytest.fixture
def with_unit(_with_unit, tmp_path):
    return shutil.copytree(_with_unit, tmp_path / "c2.zarr")


def _shorten(unit):
    shutil.rmtree(unit)
    extforge.resolve("S_2", stem=3, store=unit)


UNIT_HARMS = {
    "deleted": shutil.rmtree,
    "destroyed": lambda unit: [(unit / name).write_bytes(b"junk") for name in contents(unit)],
    "damaged": lambda unit: (unit / SHARD).unlink(),
    "shortened": _shorten,
}


@pytest.mark.parametrize("harm", UNIT_HARMS)
def test_harm_to_the_unit_is_a_fault_and_is_repaired(harm, with_unit):
    def digests():
        unit = extforge.load(with_unit / "unit.zarr")
        return extforge.load(with_unit).digest(), unit.digest(stage="resolve")

    before = digests()
    UNIT_HARMS[harm](with_unit / "unit.zarr")
    for deep in (False, True):
        (problem,) = extforge.verify(with_unit, deep=deep).problems
        assert problem.path.startswith("unit.zarr")
    assert repair(with_unit, deep=True).repaired == [problem]
    assert digests() == before


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_wrong_map_goes_with_what_was_lifted_from_it(is_lost, with_unit):
    before = extforge.load(with_unit).digest()
    arrays = {shard.array for shard in open_snapshot(with_unit).shards()}
    flip(with_unit, BidegreeKey(BidegreeKind.CHAIN_MAP, 0, 0, Group.product("x_0_0_0")))
    assert extforge.verify(with_unit).problems == []
    if is_lost:
        lose(with_unit)
    dropped = {problem.path for problem in repair(with_unit, deep=True).dropped}
    assert "products/x_0_0_0/chain_map" in dropped
    assert dropped == {array for array in arrays if "x_0_0_0" in array}
    assert {shard.array for shard in open_snapshot(with_unit).shards()} == arrays - dropped
    _moore(with_unit)
    assert extforge.load(with_unit).digest() == before


def test_a_wrong_map_of_the_unit_takes_the_homotopies_with_it(with_unit):
    before, unit = extforge.load(with_unit).digest(), with_unit / "unit.zarr"
    flip(unit, BidegreeKey(BidegreeKind.CHAIN_MAP, 1, 1, Group.product("h1")))
    dropped = {problem.path for problem in repair(with_unit, deep=True).dropped}
    assert "unit.zarr/products/h1/chain_map" in dropped
    assert any(path.startswith("homotopies/") for path in dropped)
    _moore(with_unit)
    assert extforge.load(with_unit).digest() == before


def test_a_named_map_into_another_store_is_known_only_by_the_spare_notes(tmp_path):
    sphere = extforge.resolve("S_2", stem=6, store=tmp_path)
    sphere.induced_map(extforge.resolve("C2", stem=6), "x0 -> x1", name="pinch")
    digest = extforge.load(tmp_path).digest()
    lose(tmp_path)
    repair(tmp_path)
    assert extforge.load(tmp_path).digest() == digest
    lose(tmp_path, spare=False)
    with pytest.raises(DamageError, match=r"products/pinch/chain_map.*--force"):
        extforge.verify(tmp_path, repair=True)


def test_ranks_rebuild_a_store_and_its_unit_together(with_unit):
    digest = extforge.load(with_unit).digest()
    lose(with_unit)
    UNIT_HARMS["destroyed"](with_unit / "unit.zarr")
    assert "is sound" in run("verify", "--repair", with_unit, ranks=2).stdout
    assert extforge.load(with_unit).digest() == digest


def test_maps_into_another_unit_go_only_by_force(with_unit):
    shutil.rmtree(with_unit / "unit.zarr")
    extforge.resolve("S_2@adem", stem=10, max_s=6, store=with_unit / "unit.zarr")
    with pytest.raises(DamageError, match=r"not the resolution that .* goes into.*--force"):
        extforge.verify(with_unit, repair=True)
    assert repair(with_unit, force=True).dropped
    assert _moore(with_unit)[0].csv() == _moore(None)[0].csv()


def test_a_unit_elsewhere_or_left_out_of_a_copy_is_not_missed(with_unit, tmp_path):
    ext = extforge.resolve("C2", stem=8, store=tmp_path / "other")
    ext.products("c0", unit=tmp_path / "sphere", save_maps=True)
    extforge.import_store(with_unit, tmp_path / "copy")
    for name in ("other", "copy"):
        assert extforge.verify(tmp_path / name, deep=True).problems == []
    digest = extforge.load(tmp_path / "other").digest()
    lose(tmp_path / "other", spare=False)
    repair(tmp_path / "other")
    extforge.load(tmp_path / "other").products("c0", unit=tmp_path / "sphere", save_maps=True)
    assert extforge.load(tmp_path / "other").digest() == digest


def stream_bytes(store):
    return sum(len(data) for name, data in contents(store).items() if "_qi" in name)


def test_prune_includes_the_unit(with_unit):
    size = stream_bytes(with_unit / "unit.zarr")
    assert extforge.prune(with_unit) == size > 0
    assert stream_bytes(with_unit) == 0
    assert extforge.verify(with_unit).problems == []


@pytest.mark.parametrize("step", ["rename", "unlink"])
def test_a_prune_that_was_killed_after_its_commit_is_finished(step, small_store):
    run(small_store, step, program=python("pruning.py"), code=-9)
    assert open_snapshot(small_store).stream_keys() == []
    left = stream_bytes(small_store)
    assert extforge.prune(small_store) >= left > 0
    assert stream_bytes(small_store) == extforge.prune(small_store) == 0
    assert extforge.verify(small_store).problems == []


def test_verify_keeps_to_the_cap(tmp_path):
    with open_service(tmp_path) as service:
        service.put(KEY, bytes(60 << 20))
    message = refusal("verify", tmp_path, "--memory", "200M")
    assert "does not fit" in message
    assert "kernel/c/128/0" in message
    assert "is sound" in run("verify", tmp_path, "--memory", "400M").stdout


def test_a_store_that_is_moved_during_a_run_says_so_and_resumes(tmp_path):
    old, new = tmp_path / "folder/old", tmp_path / "new"
    command = "resolve", "S_2", "--max-t", 170, "--store", old, "--checkpoint-every", 0.05
    job = start(*command, ranks=2)
    wait_for(lambda: saved_bidegrees(old), job)
    old.rename(new)
    assert "was moved or deleted" in finish(job, 1).stderr
    assert not old.exists()
    resumed = extforge.resolve(stem=3, max_s=200, store=new)
    assert resumed.digest() == extforge.resolve("S_2", stem=3, max_s=200).digest()


@pytest.mark.parametrize("is_deleted", [False, True])
def test_nothing_comes_back_if_the_store_goes_in_the_middle_of_a_write(
    is_deleted, tmp_path, monkeypatch
):
    old, new = tmp_path / "old", tmp_path / "new"

    def go(_):
        if old.exists():
            shutil.rmtree(old) if is_deleted else old.rename(new)

    service = open_service(old)
    service.put(KEY, b"x")
    with monkeypatch.context() as patch:
        patch.setattr("extforge.store.files.sync_descriptor", go)
        with pytest.raises(StoreError, match="was moved or deleted"):
            service.close()
    assert not old.exists()
    assert not list(new.glob("**/holder.json"))


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP, errno.EIO])
def test_only_a_folder_may_be_impossible_to_sync(code, tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode) or fails_on_files:
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    for fails_on_files in (False, True):
        store = tmp_path / str(fails_on_files)
        if fails_on_files or code == errno.EIO:
            with pytest.raises(StoreError, match=os.strerror(code)):
                extforge.resolve("C2", stem=3, store=store)
        else:
            assert extforge.resolve("C2", stem=3, store=store).dimension(1, 1) == 1


def test_a_full_sync_is_used_where_there_is_one(tmp_path, monkeypatch):
    def full_sync(_, command):
        calls.append(command)
        if len(calls) > 1:
            raise OSError(errno.ENOTSUP, "not on this file system")

    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", full_sync)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    sync_folder(tmp_path)
    sync_folder(tmp_path)
    assert calls == [51, 51, "fsync"]


def test_new_arrays_name_their_axes(small_store):
    documents = (json.loads(path.read_text()) for path in small_store.rglob("zarr.json"))
    names = {tuple(d["dimension_names"]) for d in documents if d["node_type"] == "array"}
    assert names == {("stem", "filtration"), ("column",), ("row", "byte"), ("copy",)}
