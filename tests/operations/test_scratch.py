"""Questions about stores that cannot be written: read-only ones, live ones, and with --scratch."""

import pytest
from support import (
    contents,
    finish,
    refusal,
    run,
    saved_bidegrees,
    start,
    use_subalgebras,
    wait_for,
)

import extforge
from extforge import ExtforgeError, Module, StoreError
from extforge.store.snapshot import open_snapshot

RANGE = {"stem": 20, "max_s": 8}
SPHERE = [
    lambda ext, **more: ext.eval("eta = h1", "d2(h4)", "eta^2", **more),
    lambda ext, **more: ext.d2(**more).csv(),
    lambda ext, **more: ext.products("c0", save_maps=True, **more).csv(),
    lambda ext, **more: ext.massey("h0", "h1", secondary=True, **more).csv(),
    lambda ext, **more: ext.induced_map(ext, "h1", **more).csv(),
    lambda ext, **more: ext.chart(page=3, **more),
]
MODULE = [
    lambda ext, **more: ext.products("c0", save_maps=True, **more).csv(),
    lambda ext, **more: ext.products("h0", secondary=True, **more).csv(),
    lambda ext, **more: ext.ring(relations=True, **more).csv(),
]


def read_only(name, store):
    extforge.resolve(name, store=store, **RANGE)
    store.chmod(0o555)
    return contents(store)


def records(store):
    return sum(map(len, open_snapshot(store).checkpoint.shards.values()))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "questions"), [("S_2", SPHERE), ("C2", MODULE)])
@pytest.mark.parametrize("scratch", [None, "scratch"])
def test_every_question_works_on_a_read_only_store(name, questions, scratch, tmp_path):
    before, free = read_only(name, tmp_path / "base"), extforge.resolve(name, **RANGE)
    scratch = scratch and tmp_path / scratch
    ext = extforge.load(tmp_path / "base", scratch=scratch)
    expected = [ask(free) for ask in questions]
    assert [ask(ext) for ask in questions] == expected
    assert ext.digest() == free.digest(stage="resolve")
    assert contents(tmp_path / "base") == before
    if scratch:
        kept = contents(scratch)
        again = extforge.load(tmp_path / "base", scratch=scratch)
        assert [ask(again) for ask in questions] == expected
        assert contents(scratch) == kept
        assert extforge.verify(scratch).problems == []


@pytest.mark.slow
def test_a_scratch_store_builds_on_what_its_base_has(tmp_path):
    base, scratch = tmp_path / "base", tmp_path / "scratch"
    expected = extforge.resolve("S_2", store=tmp_path / "whole", **RANGE).d2().csv()
    extforge.resolve("S_2", store=base, **RANGE).d2(stem=16, max_s=8)
    extforge.load(base)["eta"] = "h1"
    before = contents(base)
    assert run("d2", base, "--scratch", scratch, ranks=3).stdout == expected
    assert records(scratch) < records(base) - saved_bidegrees(base)
    assert (
        run("eval", base, "nu = h2", "eta^2", "--scratch", scratch).stdout.split()[1] == "x_2_2_0"
    )
    assert run("eval", base, "nu", "--scratch", scratch).stdout == "x_3_1_0\n"
    assert "is no name" in refusal("eval", base, "nu")
    assert "not in its scratch" in refusal("names", base, "--forget", "eta", "--scratch", scratch)
    assert contents(base) == before
    # It also serves a copy that has no maps, and a base that has grown.
    extforge.resolve("S_2", store=tmp_path / "bare", stem=24, max_s=8)
    assert extforge.load(tmp_path / "bare", scratch=scratch).d2(**RANGE).csv() == expected

    next((scratch / "secondary_homotopy/c").glob("*/*")).write_bytes(b"")
    assert f"verify --repair {scratch}" in refusal("d2", tmp_path / "bare", "--scratch", scratch)
    assert extforge.verify(scratch, repair=True).problems == []
    assert extforge.load(tmp_path / "bare", scratch=scratch).d2(**RANGE).csv() == expected


def test_a_scratch_store_is_bound_to_its_base(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    extforge.resolve("S_2", store=tmp_path / "base", **RANGE)
    extforge.load(tmp_path / "base", scratch=scratch).d2()
    extforge.resolve("C2", store=tmp_path / "moore", **RANGE)
    extforge.resolve("S_2", store=tmp_path / "short", stem=10)
    use_subalgebras(monkeypatch, [])
    extforge.resolve("S_2", store=tmp_path / "other", **RANGE)
    for store in ("moore", "short", "other"):
        with pytest.raises(StoreError, match="is not that one"):
            extforge.load(tmp_path / store, scratch=scratch)
    assert "no scratch store" in refusal("d2", tmp_path / "base", "--scratch", tmp_path / "base")
    assert "holds no resolution" in refusal("table", scratch)


def test_maps_of_one_name_in_both_stores_are_not_mixed(tmp_path):
    base, scratch = tmp_path / "base", tmp_path / "scratch"
    ext = extforge.resolve("S_2", store=base, **RANGE)
    mine = extforge.load(base, scratch=scratch).induced_map(ext, "h1", name="f", stem=8).csv()
    ext.induced_map(ext, "h2", name="f")
    both = extforge.load(base, scratch=scratch)
    assert both.induced_map(both, "h1", name="f", stem=8).csv() == mine
    assert list(both.induced_map(both, "h1", name="f")) == list(ext.induced_map(ext, "h1"))


def test_a_longer_range_revises_an_inherited_d2(tmp_path):
    base = tmp_path / "base"
    extforge.resolve("RP_inf", stem=20, max_s=4, store=base).d2()
    extforge.resolve(stem=34, max_s=4, store=base)
    expected = extforge.resolve("RP_inf", stem=34, max_s=4).d2().csv()
    for _ in range(2):
        assert extforge.load(base, scratch=tmp_path / "scratch").d2().csv() == expected


def test_a_group_shares_one_sphere_as_the_unit(tmp_path):
    sphere, before = tmp_path / "sphere", read_only("S_2", tmp_path / "sphere")
    expected = [ask(extforge.resolve("C2", **RANGE)) for ask in MODULE]
    own = extforge.resolve("C2", store=tmp_path / "own", **RANGE)
    assert [ask(own, unit=sphere) for ask in MODULE] == expected
    kept = extforge.load(tmp_path / "own", scratch=tmp_path / "scratch", unit=sphere)
    assert [ask(kept) for ask in MODULE] == expected
    assert kept["g[0]"] != 0
    assert contents(sphere) == before
    assert not list(tmp_path.glob("*/unit.zarr"))
    larger = extforge.resolve(Module("C2"), stem=25)
    with pytest.raises(ExtforgeError, match="is read-only, and is not complete for n <= 25"):
        larger.products("h1", unit=sphere)


def test_a_name_that_cannot_be_saved_is_said_to_be_in_memory(tmp_path):
    read_only("S_2", tmp_path / "base")
    result = run("eval", tmp_path / "base", "eta = h1", "eta^2", ranks=2)
    assert result.stdout == "x_1_1_0\nx_2_2_0\n"
    assert result.stderr.count("is read-only, so new maps and names stay in memory") == 1


@pytest.mark.slow
def test_questions_leave_a_live_job_alone(tmp_path):
    store, bounds = tmp_path / "live", ["--max-t", 30]
    clean = extforge.resolve("S_2", max_t=30)
    process = start(
        "resolve",
        "S_2",
        "--max-t",
        230,
        "--store",
        store,
        "--checkpoint-every",
        0.2,
        "--threads",
        1,
    )
    try:
        wait_for(
            lambda: saved_bidegrees(store) and extforge.load(store).is_computed(30, 0), process
        )
        holders = sorted((store / "extforge_checkpoint/jobs").iterdir())
        result = run("d2", store, *bounds, ranks=2)
        assert result.stdout == clean.d2().csv()
        assert "is in use by process" in result.stderr
        assert run("d2", store, *bounds, "--scratch", tmp_path / "scratch").stdout == result.stdout
        assert extforge.load(store)["h4"].d2() == clean["h0 h3^2"]
        assert sorted((store / "extforge_checkpoint/jobs").iterdir()) == holders
        assert process.poll() is None
    finally:
        process.terminate()
    finish(process, 75)
    assert extforge.verify(store).problems == []
    assert "secondary_homotopy" not in extforge.load(store).status()["kinds"]
    kept = contents(tmp_path / "scratch")
    assert run("d2", store, *bounds, "--scratch", tmp_path / "scratch").stdout == result.stdout
    assert contents(tmp_path / "scratch") == kept
