"""Maps, streams and checks on real threads."""

import os
import signal
import sys
import threading
from collections import Counter

import pytest
from support import contents, module, python, refusal, run

import extforge
from extforge.compute import maps, memory, reporting
from extforge.compute.settings import Settings
from extforge.compute.splitting import summands_for
from extforge.mpi.world import World
from extforge.operations import verify_exactness, verify_files, verify_maps
from extforge.records.saved import SavedResolution
from extforge.schedule import cost_model
from extforge.schedule.placement import Coverage
from extforge.service import open_service, open_snapshot


@pytest.fixture(autouse=True)
def _threads_race(monkeypatch):
    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", 5)
    monkeypatch.setattr(verify_files, "_LONG_SHARD_BYTES", 0)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def threads_calling(monkeypatch, owner, name):
    seen, real = set(), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a: seen.add(threading.get_ident()) or real(*a))
    return seen


@pytest.mark.parametrize(
    ("name", "stem", "ask"),
    [
        ("S_2", 24, lambda ext, n: ext.massey("h3", "λ h0 h3", "h1", secondary=True, threads=n)),
        ("ko", 20, lambda ext, n: ext.products(all=True, threads=n, save_maps=True)),
        (
            "C3v1",
            50,
            lambda ext, n: ext.massey("h0", "h0", "h0 x_0_0_0", threads=n, save_maps=True),
        ),
    ],
)
def test_maps_have_the_same_bytes_while_caches_are_evicted(name, stem, ask, tmp_path, monkeypatch):
    alone = extforge.resolve(name, stem=stem, max_s=6, threads=1)
    expected = ask(alone, 1).csv()
    ext = extforge.resolve(name, stem=stem, max_s=6, store=tmp_path, threads=1)

    def evict_everything(cap, *_):
        for listed in cap.evictors:
            for evict in listed():
                evict()

    monkeypatch.setattr(memory.MemoryCap, "check", evict_everything)
    computing = threads_calling(monkeypatch, maps, "lift")
    assert ask(ext, 4).csv() == expected
    assert ext.digest() == alone.digest()
    checking = threads_calling(monkeypatch, verify_maps, "is_lift")
    assert extforge.verify(tmp_path, deep=True, threads=4).problems == []
    assert computing - {threading.get_ident()}
    assert checking - {threading.get_ident()}


def test_full_streams_have_the_same_bytes(tmp_path):
    for threads in (1, 4):
        store = tmp_path / str(threads)
        extforge.resolve("C2", stem=26, max_s=4, store=store, qi="full", threads=threads)
    assert contents(tmp_path / "1/qi") == contents(tmp_path / "4/qi") != {}


def spoil(store, keys):
    """Zero the last word of some records, with right checksums."""
    with open_service(store) as service:
        for key in keys:
            service.put(key, service.get(key)[:-8] + bytes(8))


def test_findings_are_the_same_for_any_ranks_and_threads(tmp_path):
    ext = extforge.resolve("S_2", stem=20, max_s=9, store=tmp_path)
    ext.products(["h0", "h1", "h2"], save_maps=True)
    snapshot = open_snapshot(tmp_path)
    keys = snapshot.keys()
    places = {(15, 1), (14, 2), (9, 5), (8, 3), (0, 8)}
    wrong = [key for key in snapshot.keys("nassau_differential") if (key.n, key.s) in places]
    wrong += [key for key in keys if key.group.names and (key.n, key.s) == (3, 2)]
    spoil(tmp_path, wrong)
    before, command = contents(tmp_path), ["verify", "--deep", tmp_path, "--threads"]
    alone = extforge.verify(tmp_path, deep=True, threads=1)
    assert len({problem.records for problem in alone.problems}) >= 5
    assert len(alone.wrong_maps) >= 2
    assert extforge.verify(tmp_path, deep=True, threads=5) == alone
    lines = run(*command, 2, ranks=3, program=python("heavy.py"), code=1).stdout.splitlines()
    assert lines == [f"damaged: {problem}" for problem in alone.problems]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("threads", [1, 3])
def test_a_stop_does_not_wait_for_a_check_that_never_ends(threads, tmp_path, monkeypatch):
    extforge.resolve("S_2", stem=14, store=tmp_path)
    released, fault = threading.Event(), verify_exactness.fault

    def endless(resolution, s, t, *rest):
        if (s, t) == (3, 11):
            os.kill(os.getpid(), signal.SIGTERM)
            released.wait()
        return fault(resolution, s, t, *rest)

    monkeypatch.setattr(memory, "_BRIEF_BYTES", -1)
    monkeypatch.setattr(verify_exactness, "fault", endless)
    with pytest.raises(extforge.Stopped, match="was not verified"):
        extforge.verify(tmp_path, deep=True, threads=threads)
    released.set()


def test_checks_that_do_not_fit_together_take_turns(tmp_path, monkeypatch):
    """Memory is made up here: each check takes two gigabytes."""
    extforge.resolve("S_2", stem=20, store=tmp_path)
    running, most, fault = [], [], verify_exactness.fault

    def counting(resolution, s, t, *rest):
        if s == 0 or resolution.rules.must_vanish(s, t):
            return fault(resolution, s, t, *rest)
        running.append(None)
        most.append(len(running))
        found = fault(resolution, s, t, *rest)
        running.pop()
        return found

    monkeypatch.setattr(memory.MemoryCap, "_wanted", lambda _, needed: needed)
    monkeypatch.setattr(verify_exactness, "_checking_bytes", lambda *_: 2 << 30)
    monkeypatch.setattr(verify_exactness, "fault", counting)
    assert extforge.verify(tmp_path, deep=True, threads=6, memory=5 << 30).problems == []
    assert max(most) == 2
    with pytest.raises(extforge.ExtforgeError, match=r"does not fit .* the matrices at"):
        extforge.verify(tmp_path, deep=True, threads=6, memory=1 << 30)


def test_a_wrong_number_of_threads_is_refused_by_verify(tmp_path):
    assert "must be from 1 to 1024" in refusal("verify", tmp_path, "--threads", 0)


def test_more_ranks_than_summands_check_every_filtration(tmp_path):
    class OneOf(World):
        """One rank after another does its share, and the collectives see that share alone."""

        def __init__(self, rank, size):
            super().__init__(None)
            self.rank, self.size = rank, size

    wedge = module(dict.fromkeys([f"x{i}" for i in range(600)], 0))
    extforge.resolve(wedge, stem=7, max_s=4, store=tmp_path)
    saved, checked = SavedResolution(open_snapshot(tmp_path)), Counter()
    summands = summands_for(Coverage.of(saved.module, saved.ends, saved.counts), 1)
    size, check = 2 * len(summands) + 1, verify_exactness._Checker._check
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            verify_exactness._Checker, "_check", lambda *a: checked.update([a[2]]) or check(*a)
        )
        for rank in range(size):
            given = OneOf(rank, size), saved, saved.counts, lambda *_: None, Settings(threads=2)
            assert verify_exactness.check_deeply(*given).problems == []
    assert checked == {0: 1} | dict.fromkeys(range(1, 5), len(summands))


@pytest.mark.parametrize("threads", [1, 3])
def test_the_deep_checks_report_their_share_of_the_work(threads, tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "_REPORT_SECONDS", 0)
    extforge.resolve("S_2", stem=40, store=tmp_path).d2()
    seen, steps = [], {}
    extforge.verify(tmp_path, deep=True, threads=threads, progress=seen.append)
    for now in seen:
        steps.setdefault(now.bidegrees_total, []).append(now)
    _, resolution, records = steps.values()
    assert resolution[0].bidegrees_total == len(SavedResolution(open_snapshot(tmp_path)).closed)
    for step in resolution, records:
        fractions = [now.fraction for now in step]
        assert fractions == sorted(fractions)
        assert 0 <= fractions[0] < fractions[-1] <= 1
        if threads == 1:
            assert fractions[-1] > 0.95
            # The low filtrations come first, and are the dearest.
            half = step[len(step) // 2]
            assert half.fraction > half.bidegrees_done / half.bidegrees_total


def test_a_samples_progress_counts_the_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "_REPORT_SECONDS", 0)
    extforge.resolve("S_2", stem=30, store=tmp_path)
    seen = []
    extforge.verify(tmp_path, sample=7, threads=1, progress=seen.append)
    # Filtration 0 is always checked whole.
    assert seen[-1].bidegrees_total == 7 + SavedResolution(open_snapshot(tmp_path)).ends[0]
