"""Motivic stores: ranks, kills, damage, and what they are bound to."""

from functools import cache

import numpy as np
import pytest
from support import contents, finish, module, python, refusal, run, saved_bidegrees, start, wait_for

import extforge
from extforge import ExtforgeError, StoreError, resolve
from extforge.degrees import Bidegree
from extforge.records.payloads import Payloads
from extforge.service import open_service

PAYLOADS = Payloads(2, is_nassau=False, has_weights=True)


@cache
def digest(max_t):
    return resolve("S_2", motivic=True, max_t=max_t, threads=1).digest()


@pytest.fixture
def store(tmp_path):
    resolve("S_2", motivic=True, max_t=36, store=tmp_path / "m.zarr")
    return tmp_path / "m.zarr"


def test_a_killed_run_resumes_on_other_ranks(tmp_path):
    words = "resolve", "S_2", "--motivic", "--max-t", 84, "--store", tmp_path / "s"
    process = start(*words, "--checkpoint-every", 0.05)
    wait_for(lambda: saved_bidegrees(tmp_path / "s") > 1500, process)
    process.kill()
    finish(process, None)
    killed = extforge.load(tmp_path / "s")
    assert killed.unfinished == ["t <= 84"]
    run(*words, ranks=3)
    whole = extforge.load(tmp_path / "s")
    assert whole.digest() == digest(84)
    assert killed.table() == {k: c for k, c in whole.table().items() if killed.is_computed(*k[:2])}


def test_a_block_that_is_stopped_goes_on_from_its_round(tmp_path):
    words = "resolve", "S_2", "--motivic", "--max-t", 44, "--store", tmp_path, "--threads", 2
    run(*words, program=python("heavy.py"), env={"STOP_AFTER_SLICES": "150"}, code=75)
    assert extforge.load(tmp_path).status()["kinds"]["partial_differential"]["bytes"]
    run(*words, program=python("heavy.py"))
    assert extforge.load(tmp_path).digest() == digest(44)


def test_a_store_extends_and_is_bound_to_being_motivic(store, tmp_path):
    assert resolve(max_t=40, store=store, qi_min_bytes=200).status()["kinds"]["quotient_qi"][
        "files"
    ]
    assert resolve(max_t=44, store=store).digest() == digest(44)
    resolve("S_2", stem=3, store=tmp_path / "classical")
    status, before = extforge.load(store).status(), contents(store)
    assert (status["motivic"], status["format_version"]) == (True, 2)
    with pytest.raises(StoreError, match="holds a motivic resolution; give --motivic"):
        resolve("S_2", max_t=50, store=store)
    with pytest.raises(StoreError, match="holds a classical"):
        resolve(max_t=50, motivic=True, store=tmp_path / "classical")
    for other in "Ctau", module({"x0": 0}, weights={"x0": 1}):
        with pytest.raises(StoreError, match="different complex"):
            resolve(other, motivic=True, max_t=50, store=store)
    for format in "hdf5", "bpat", "sseq", "bruner":
        with pytest.raises(ExtforgeError, match="cannot hold weights"):
            extforge.export_store(store, tmp_path / format, format=format)
        assert not (tmp_path / format).exists()
    with pytest.raises(ExtforgeError, match="classically"):
        resolve(max_t=44, store=store, qi="full")
    assert contents(store) == before
    verdict = extforge.verify(store, deep=True)
    assert verdict.problems == []
    assert "Euler characteristic for t <= 44" in verdict.summary


@pytest.mark.parametrize("shard", ["128/0", "129/0", "130/1"])
def test_a_damaged_shard_is_computed_again(shard, store):
    (store / "differential/c" / shard).write_bytes(b"")
    assert "differential" in refusal("table", store)
    assert extforge.verify(store, repair=True).repaired
    assert extforge.load(store).digest() == digest(36)


def without_unit(new):
    vectors = new.vectors.copy()
    vectors[-1, (new.length - 1) // 64] ^= np.uint64(1 << (new.length - 1) % 64)
    return new._replace(vectors=vectors)


@pytest.mark.parametrize(
    ("place", "change", "fault"),
    [
        ((4, 4), without_unit, "d d is not zero"),
        ((14, 4), lambda new: new._replace(weights=new.weights - 1), "not homogeneous"),
        ((14, 4), lambda new: new._replace(weights=new.weights + 1), "not minimal"),
        ((0, 0), lambda new: new._replace(weights=new.weights + 1), "weights are not those"),
        ((5, 3), lambda new: new._replace(weights=new.weights + 1), "not minimal"),
    ],
)
def test_a_deep_check_finds_wrong_weights_and_lifts(place, change, fault, store):
    key = PAYLOADS.key(at := Bidegree(n=place[0], s=place[1]))
    with open_service(store) as service:
        service.put(key, PAYLOADS.encode(at.s, change(PAYLOADS.decode(at.s, service.get(key)))))
    (problem,) = extforge.verify(store, deep=True).problems
    assert fault in str(problem)
    assert str(problem).endswith(f"(n, s) = {place}")
    assert extforge.verify(store, deep=True, repair=True, force=True).problems == []
    assert extforge.load(store).digest() == digest(36)


def test_a_lost_checkpoint_is_rebuilt(store):
    for copy in (store / "extforge_checkpoint/c").iterdir():
        copy.write_bytes(b"")
    assert extforge.verify(store, repair=True).problems == []
    assert extforge.load(store).digest() == digest(36)
    assert extforge.load(store).coverage == "t <= 36"


def test_a_job_file_and_a_module_file_can_ask_for_it(tmp_path):
    (job := tmp_path / "job.toml").write_text(
        'module = ["S_2", "C2"]\nmotivic = true\nstem = 12\nstore = "{module}.zarr"\n'
        'stages = ["resolve", "products", "massey", "chart", "verify-deep"]\n'
        'massey = [["h1", "h0"]]\n'
    )
    run("run", job)
    expected = resolve(module({"x": 0}, motivic=True), stem=12)
    assert extforge.load(tmp_path / "S_2.zarr").digest() == expected.digest()
    assert repr(expected) == "Motivic Ext of from Python, complete for n <= 12, s <= 13"
    assert "x_1_1_0,x_0_1_0,x_0_0_0," in (tmp_path / "C2-massey-1.csv").read_text()
    job.write_text(job.read_text().replace('"massey",', '"ring", "massey",'))
    assert "not supported for motivic Ext" in refusal("run", job)
