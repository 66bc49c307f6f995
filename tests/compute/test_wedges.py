"""Wide direct sums, which are resolved a summand at a time, and the memory cap on wide modules."""

import itertools
import os
import random
import signal
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pytest
from support import module

import extforge
from extforge.compute import entry as engine
from extforge.compute import memory, splitting, wedges
from extforge.compute.memory import MemoryCap
from extforge.linalg.packing import nonzero_entries, pack, pack_entries, unpack
from extforge.operations import verify_exactness as deep
from extforge.records.payloads import Payloads
from extforge.resolution.partial import PartialResolution
from extforge.resolution.summands import Interleaving

PIECES = {
    2: [
        ([0], []),
        ([0, 1], ["Sq1 {0} = {1}"]),
        ([0, 2], ["Sq2 {0} = {1}"]),
        ([0, 1, 1], ["Sq1 {0} = {1} + {2}"]),
        (
            [0, 1, 2, 3, 4],
            ["Sq1 {0} = {1}", "Sq2 {0} = {2}", "Sq2 {1} = {3}", "Sq2 {2} = {4}", "Sq1 {3} = {4}"],
        ),
    ],
    3: [([0], []), ([0, 1], ["b {0} = 2 {1}"]), ([0, 0, 4], ["P1 {0} = {2}", "P1 {1} = 2 {2}"])],
}


def wedge(p, count, seed):
    """Random pieces in random degrees, with their classes shuffled among each other."""
    rng, gens, actions = random.Random(seed), [], []
    for i in range(count):
        (degrees, lines), shift = rng.choice(PIECES[p]), rng.randrange(-2, 3)
        names = [f"x{i}_{k}" for k in range(len(degrees))]
        gens += [(name, degree + shift) for name, degree in zip(names, degrees, strict=True)]
        actions += [line.format(*names) for line in lines]
    rng.shuffle(gens)
    return {"p": p, "type": "finite dimensional module", "gens": dict(gens), "actions": actions}


def spheres(count):
    return module({f"x{i}": 0 for i in range(count)})


def whole_digest(source, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "summands_for", lambda *_: None)
        return extforge.resolve(source, **options).digest()


@pytest.fixture
def merges(monkeypatch):
    """Makes small modules count as wide, and lists the bidegrees that are merged."""
    places, merge = [], Interleaving.merge
    monkeypatch.setattr(splitting, "_best_size", lambda *_: 5)
    monkeypatch.setattr(
        Interleaving, "merge", lambda *args: places.append(args[1:3]) or merge(*args)
    )
    return places


@pytest.mark.parametrize(
    ("p", "options"),
    [(2, {"stem": 26}), (2, {"max_t": 15}), (2, {"stem": 14, "over": "A(1)"}), (3, {"stem": 60})],
)
def test_summands_give_the_bytes_of_the_whole_module(p, options, merges):
    source = wedge(p, 16, seed=len(options) + p)
    assert extforge.resolve(source, **options).digest() == whole_digest(source, **options)
    assert merges


@pytest.mark.parametrize("p", [2, 3])
def test_a_wedge_is_stopped_resumed_and_extended(p, merges, tmp_path, monkeypatch):
    source, advance, turns = wedge(p, 14, seed=7), wedges._SummandWorker.advance, itertools.count()

    def stopping(*args):
        if next(turns) == 60:
            os.kill(os.getpid(), signal.SIGUSR1)
        return advance(*args)

    whole_digest(source, stem=3, max_s=2, store=tmp_path)
    monkeypatch.setattr(wedges._SummandWorker, "advance", stopping)
    with pytest.raises(extforge.Stopped):
        extforge.resolve(stem=12, store=tmp_path)
    extforge.resolve(stem=12, store=tmp_path)
    assert extforge.resolve(stem=20, store=tmp_path).digest() == whole_digest(source, stem=20)
    assert len(merges) == len(set(merges)) > 100


def alter(monkeypatch, change):
    """Changes the generators h_0 x_i of a wedge of spheres as they are saved."""
    encode = Payloads.encode

    def altered(payloads, s, new):
        if s == 1 and len(new.vectors) == new.length:
            new = new._replace(vectors=change(new.vectors.copy()))
        return encode(payloads, s, new)

    monkeypatch.setattr(Payloads, "encode", altered)


def test_saved_generators_that_mix_summands_are_gone_on_from_whole(merges, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        alter(patch, np.bitwise_xor.accumulate)
        extforge.resolve(spheres(30), stem=0, max_s=1, store=tmp_path)
    merges.clear()
    assert extforge.resolve(stem=4, store=tmp_path).dimension(3, 3) == 30
    assert not merges
    assert not extforge.verify(tmp_path, deep=True).problems


@pytest.mark.parametrize("is_sound", [True, False])
def test_deep_checks_go_by_summands(is_sound, merges, tmp_path, monkeypatch):
    if not is_sound:
        alter(monkeypatch, lambda vectors: vectors[[*range(29), 28]])
    extforge.resolve(spheres(30), stem=7, store=tmp_path)
    monkeypatch.setattr(deep._Checker, "_check_filtrations", None)
    problems = extforge.verify(tmp_path, deep=True).problems
    places = {(key.n, key.s) for problem in problems for key in problem.records}
    assert places == (set() if is_sound else {(0, 1)})


def test_ten_times_the_wedge_takes_ten_times_the_matrix_entries(monkeypatch):
    entries, reduce = [], PartialResolution.reduce

    def counting(*args):
        reduced = reduce(*args)
        entries[-1] += len(reduced.pivots) * (len(reduced.pivots) + reduced.target_dim)
        return reduced

    monkeypatch.setattr(PartialResolution, "reduce", counting)
    monkeypatch.setattr(splitting, "_best_size", lambda *_: 50)
    for count in (200, 2000):
        entries.append(0)
        assert extforge.resolve(spheres(count), stem=3).dimension(3, 3) == count
    assert 0 < entries[1] <= 11 * entries[0]


@pytest.mark.parametrize("p", [2, 3, 5, 251])
def test_sparse_entries_agree_with_packing(p, monkeypatch):
    monkeypatch.setattr("extforge.linalg.packing._SLICE_BYTES", 5000)
    rng = np.random.default_rng(p)
    entries = (rng.integers(0, p, (9, 150)) * (rng.random((9, 150)) < 0.1)).astype(np.uint8)
    vectors, places = pack(p, entries), np.nonzero(entries)
    found, rebuilt = nonzero_entries(p, vectors), np.zeros_like(vectors)
    assert np.array_equal(found, [*places, entries[places]])
    pack_entries(p, rebuilt, *found)
    assert np.array_equal(unpack(p, rebuilt, 150), entries)


def test_d2_of_a_wedge_does_not_unpack_all_its_composites(tmp_path):
    """The largest bidegree's records are 10 MB, which is 80 MB at a byte for each bit."""
    extforge.resolve(spheres(2), stem=8).d2()
    resolution = extforge.resolve(spheres(150), stem=8, store=tmp_path)
    tracemalloc.start()
    try:
        resolution.d2()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_peak_that_nobody_announced_stops_the_run_and_keeps_its_work(tmp_path, monkeypatch):
    calls, reduce = [], PartialResolution.reduce
    monkeypatch.setattr(PartialResolution, "reduce", lambda *args: calls.append(0) or reduce(*args))
    monkeypatch.setattr(memory, "peak_bytes", lambda: (len(calls) > 200) << 41)
    with pytest.raises(extforge.ExtforgeError, match="does not fit"):
        extforge.resolve("S_2", stem=30, store=tmp_path, memory=1 << 40)
    assert extforge.load(tmp_path).dimension(0, 0) == 1
    assert extforge.resolve(stem=30, store=tmp_path).digest() == whole_digest("S_2", stem=30)


def test_watched_work_is_broken_off_at_the_cap_or_at_a_stop():
    def grow():
        blocks = []
        for _ in range(1000):
            blocks.append(np.ones(1 << 20, np.uint8))
            time.sleep(0.002)
        pytest.fail("it was not broken off")

    def pause():
        raise extforge.Stopped("stopped")

    limit = MemoryCap(None)._wanted(30 << 20)
    with pytest.raises(extforge.ExtforgeError, match=r"does not fit .* with the blocks"):
        MemoryCap(limit).watch("the blocks", grow)
    with pytest.raises(extforge.Stopped):
        MemoryCap(None).watch("the blocks", grow, pause)
    assert MemoryCap(1 << 40).watch("a sum", lambda: 1 + 1) == 2


def test_watching_works_under_a_profiler():
    program = (
        "import cProfile; from extforge.compute.memory import MemoryCap\n"
        "def twice(): return [MemoryCap(None).watch('a sum', lambda: n + n) for n in (1, 2)]\n"
        "assert cProfile.Profile().runcall(twice) == [2, 4]"
    )
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
