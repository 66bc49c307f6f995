"""What only speeds a resolution up: blocks of degrees, skipped columns and kept coproducts."""

import os
import signal
import struct

import numpy as np
import pytest

import extforge
from extforge.algebra.binary import horner
from extforge.algebra.profiles import profile_of
from extforge.compute import blocks
from extforge.compute.context import RankContext
from extforge.degrees import Bidegree
from extforge.records.partial_state import state_key
from extforge.records.saved import SavedResolution
from extforge.resolution import rules
from extforge.resolution.correction import BatchCorrection, Correction
from extforge.resolution.lifting import Rounds
from extforge.resolution.runs import Runs
from extforge.schedule import cost_model
from extforge.schedule.placement import Coverage
from extforge.schedule.resolution import ResolutionStage
from extforge.service import BidegreeKind, open_service, open_snapshot

CASES = [
    ("S_2", None, 52, 9),
    ("Joker[-3]", None, 40, 8),
    ("RP_inf", None, 40, 7),
    ("S_2", "A(3)", 60, 8),
    ("S_3", None, 130, 9),
    ("C5v1", None, 330, 7),
]


@pytest.fixture
def spans(monkeypatch):
    """For each search that has work, how many of its degrees have generators."""
    seen, begin, odd_block = [], Correction.__init__, Runs.odd_block

    def noted(search, resolution, s, profile, cycles, *rest):
        seen.append(sum(len(rows) > 0 for rows in cycles.values()))
        begin(search, resolution, s, profile, cycles, *rest)

    def noted_at_once(*arguments):
        seen.append(len(new := odd_block(*arguments)))
        return new

    monkeypatch.setattr(Correction, "__init__", noted)
    monkeypatch.setattr(Runs, "odd_block", noted_at_once)
    monkeypatch.setattr(
        "extforge.resolution.subalgebra_choice._SMALL_QUOTIENT", {True: 4, False: 2}
    )
    return seen


@pytest.mark.slow
@pytest.mark.parametrize(("name", "over", "stem", "max_s"), CASES)
def test_a_block_gives_what_its_degrees_give_alone(name, over, stem, max_s, spans, monkeypatch):
    def digest():
        spans.clear()
        return extforge.resolve(name, over=over, stem=stem, max_s=max_s).digest()

    swept = digest()
    assert max(spans) > 1
    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", 1)
    assert digest() == swept
    assert max(spans) > 1
    monkeypatch.setattr(cost_model, "_WIDEST_BLOCK", 0)
    assert digest() == swept
    assert max(spans) == 1


@pytest.mark.parametrize("large_bytes", [0, 1 << 22])
def test_a_batch_of_several_words_gives_what_its_degrees_give_alone(large_bytes, monkeypatch):
    sizes, begin = [], Rounds.__init__

    def noted(rounds, *given):
        sizes.append(given[5])
        begin(rounds, *given)

    def digest():
        return extforge.resolve(" + ".join(["S_2", *["S_2[1]"] * 25]), stem=56, max_s=5).digest()

    monkeypatch.setattr(Rounds, "__init__", noted)
    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", 1)
    monkeypatch.setattr(horner, "_LARGE_BYTES", large_bytes)
    monkeypatch.setitem(rules._FIRST_STEM_WITHOUT_TOWER, 2, 11)
    together = digest()
    assert max(map(sum, sizes)) > 128
    assert max(map(max, sizes)) <= 64
    monkeypatch.setattr(cost_model, "_WIDEST_BLOCK", 0)
    assert digest() == together


@pytest.mark.parametrize(("before", "after"), [(16, 0), (0, 16), (16, 2)])
def test_a_half_done_block_goes_on_whatever_the_width_is_now(before, after, tmp_path, monkeypatch):
    bounds, run_slice, restore = {"stem": 47, "max_s": 5}, blocks.run_slice, BatchCorrection.restore
    clean, restored = extforge.resolve("S_2", **bounds).digest(), []

    def stopping(work):
        if (work.s, work.drop) == (4, 9) and work.coefficients.t > 44:
            os.kill(os.getpid(), signal.SIGUSR1)
        return run_slice(work)

    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", 1)
    monkeypatch.setattr(BatchCorrection, "restore", lambda *both: restored.append(restore(*both)))
    with monkeypatch.context() as first_run:
        first_run.setattr(cost_model, "_WIDEST_BLOCK", before)
        first_run.setattr(blocks, "run_slice", stopping)
        with pytest.raises(extforge.Stopped):
            extforge.resolve("S_2", store=tmp_path, threads=1, **bounds)
    monkeypatch.setattr(cost_model, "_WIDEST_BLOCK", after)
    assert extforge.resolve(store=tmp_path, **bounds).digest() == clean
    assert restored
    assert not list(open_snapshot(tmp_path).keys(BidegreeKind.PARTIAL_DIFFERENTIAL))


def test_a_half_done_bidegree_in_an_older_layout_is_done_again(tmp_path, monkeypatch):
    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", 1)
    extforge.resolve("S_2", stem=29, max_s=4, store=tmp_path)
    with open_service(tmp_path) as service:
        service.put(state_key(Bidegree(n=30, s=2)), struct.pack("<7Q", 1, 1, 1, 3, 0, 1, 5))
    resumed = extforge.resolve(stem=34, max_s=4, store=tmp_path)
    assert resumed.digest() == extforge.resolve("S_2", stem=34, max_s=4).digest()
    assert not list(open_snapshot(tmp_path).keys(BidegreeKind.PARTIAL_DIFFERENTIAL))


def test_a_large_matrix_is_cleared_wherever_the_filtration_below_has_the_same_b(monkeypatch):
    reduce, whole, stem = RankContext.reduce, [], 70

    def noted(context, s, t, profile, columns=None):
        is_large = context.resolution.quotient_dimension(s, t, profile) > 40
        if is_large and s > 1 and t - s <= stem and context.choice.subalgebra(s, t) == profile:
            whole.append(columns is None)
        return reduce(context, s, t, profile, columns)

    monkeypatch.setattr(RankContext, "reduce", noted)
    # Each filtration then presses on the one below, as those with the dearest blocks do.
    monkeypatch.setattr(ResolutionStage, "priority", lambda _, s, t: -s)
    monkeypatch.setattr(cost_model, "_LARGE_QUOTIENT", 20)
    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", 1)
    extforge.resolve("S_2", stem=stem, max_s=12, threads=1)
    assert len(whole) > 40
    assert not any(whole)


def loaded(store, cache_bytes):
    saved = SavedResolution(open_snapshot(store))
    context = RankContext(saved, Coverage.of(saved.module, saved.ends, saved.counts), None)
    resolution = context.resolution
    resolution.algebra.cache_bytes = cache_bytes
    for s in range(len(saved.ends)):
        context.load(s)
    return resolution


@pytest.mark.parametrize(
    ("name", "stem", "b"), [("C2", 40, profile_of(2, (1,))), ("S_3", 90, profile_of(3, (), 1))]
)
@pytest.mark.parametrize("cache_bytes", [0, 3000])
def test_fewer_columns_and_no_room_for_coproducts_change_nothing(
    name, stem, b, cache_bytes, tmp_path, monkeypatch
):
    monkeypatch.setattr("extforge.linalg.binary.columns._MOST_DENSE_BYTES", cache_bytes // 20)
    monkeypatch.setattr("extforge.linalg.binary.columns._FEWEST_COLUMNS", 7)
    extforge.resolve(name, stem=stem, max_s=5, store=tmp_path)
    plain, lean, skipped = loaded(tmp_path, 1 << 20), loaded(tmp_path, cache_bytes), 0
    for s in range(2, 6):
        for t in range(stem - 12 + s, stem + s):
            ends = lean.reduce(s - 1, t, b).cycle_ends
            whole, cut = plain.reduce(s, t, b), lean.reduce(s, t, b, ends)
            skipped += (~ends).sum()
            assert np.array_equal(whole.pivots, cut.pivots)
            assert np.array_equal(whole.cycles(whole.cycle_ends), cut.cycles(cut.cycle_ends))
            both = plain.quasi_inverse(s, t, b, whole), lean.quasi_inverse(s, t, b, cut)
            first, second = (inverse.dense() for inverse in both)
            assert np.array_equal(first.pivots, second.pivots)
            assert np.array_equal(first.rows, second.rows)
    assert skipped > 100
