"""Stopping inside a bidegree, and working under a memory cap."""

import itertools
import os
import signal
import threading

import pytest
from support import module

import extforge
from extforge.algebra.steenrod import Subalgebra
from extforge.compute import blocks, memory
from extforge.compute.inverse_cache import QuasiInverseCache
from extforge.resolution.partial import PartialResolution
from extforge.schedule import cost_model

WEDGE = module(dict.fromkeys([f"x{i}" for i in range(70)], 0))
RANGE = {"max_t": 20, "max_s": 3}


@pytest.fixture(autouse=True)
def _everything_is_heavy(monkeypatch):
    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", 1)


def test_a_stopped_bidegree_goes_on_from_its_last_round(tmp_path, monkeypatch):
    """Each run gets too few slices to finish a bidegree, so starting afresh would never end."""
    bounds, run_slice = {"max_t": 32, "max_s": 2}, blocks.run_slice
    clean = extforge.resolve("S_2", **bounds).digest()
    extforge.resolve("S_2", max_t=31, max_s=2, store=tmp_path)

    def limited(*args):
        if next(slices) == 2:
            os.kill(os.getpid(), signal.SIGUSR1)
        return run_slice(*args)

    monkeypatch.setattr(blocks, "run_slice", limited)
    for stops in range(30):
        slices = itertools.count()
        try:
            assert extforge.resolve(store=tmp_path, threads=1, **bounds).digest() == clean
            assert stops >= 3
            return
        except extforge.Stopped:
            pass
    pytest.fail("the bidegree began again each time")


@pytest.mark.parametrize("after", [7, 23, 41, 58, 90])
@pytest.mark.parametrize("p", [2, 3])
def test_a_stop_between_batches_of_one_bidegree(p, after, tmp_path, monkeypatch):
    wedge = WEDGE | {"p": p}
    monkeypatch.setattr(
        "extforge.resolution.subalgebra_choice._SMALL_QUOTIENT", {True: 0, False: 0}
    )
    clean, slices, run_slice = (
        extforge.resolve(wedge, **RANGE).digest(),
        itertools.count(),
        blocks.run_slice,
    )

    def limited(*args):
        if next(slices) == after:
            os.kill(os.getpid(), signal.SIGUSR1)
        return run_slice(*args)

    monkeypatch.setattr(blocks, "run_slice", limited)
    with pytest.raises(extforge.Stopped):
        extforge.resolve(wedge, store=tmp_path, threads=1, **RANGE)
    assert extforge.resolve(store=tmp_path, **RANGE).digest() == clean


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "kernel"), [(blocks, "run_slice"), (PartialResolution, "reduce")]
)
def test_a_stop_does_not_wait_for_a_kernel_that_never_ends(owner, kernel, tmp_path, monkeypatch):
    released, calls, real = threading.Event(), itertools.count(), getattr(owner, kernel)

    def endless(*args):
        if next(calls) == 100:
            os.kill(os.getpid(), signal.SIGTERM)
            released.wait()
        return real(*args)

    monkeypatch.setattr(memory, "_BRIEF_BYTES", -1)
    monkeypatch.setattr(owner, kernel, endless)
    with pytest.raises(extforge.Stopped):
        extforge.resolve("S_2", max_t=40, store=tmp_path)
    released.set()
    assert (
        extforge.resolve(max_t=40, store=tmp_path).digest()
        == extforge.resolve("S_2", max_t=40).digest()
    )


def test_under_pressure_caches_go_and_batches_shrink_with_the_same_result(tmp_path, monkeypatch):
    """Memory is made up here: each element of a batch takes a gigabyte, and five fit."""
    clean, sizes, evictions, evict = (
        extforge.resolve(WEDGE, **RANGE).digest(),
        set(),
        [],
        QuasiInverseCache.evict,
    )
    run_slice = blocks.run_slice
    monkeypatch.setattr(memory.MemoryCap, "_wanted", lambda _, needed: needed)
    monkeypatch.setattr(Subalgebra, "product_bytes", lambda _, size, degree: size << 30)
    monkeypatch.setattr(
        QuasiInverseCache, "evict", lambda sections: evictions.append(evict(sections))
    )
    monkeypatch.setattr(
        blocks, "run_slice", lambda *a: sizes.add(a[0].coefficients.sizes.sum()) or run_slice(*a)
    )
    assert (
        extforge.resolve(
            WEDGE, store=tmp_path / "a", memory=5 << 30, qi_min_bytes=500, **RANGE
        ).digest()
        == clean
    )
    assert 3 <= max(sizes) <= 5
    assert evictions

    with pytest.raises(
        extforge.ExtforgeError, match=r"does not fit .* the products at \(n, s\) = \(1, 1\)"
    ):
        extforge.resolve(WEDGE, store=tmp_path / "b", memory=1 << 29, **RANGE)
    assert extforge.load(tmp_path / "b").dimension(0, 0) == 70


def test_a_motivic_run_under_pressure_has_the_same_result(tmp_path, monkeypatch):
    """Memory is made up here: each element of a batch takes a gigabyte, and two fit."""
    bounds = {"max_t": 48, "motivic": True}
    clean, sizes, run_slice = extforge.resolve("S_2", **bounds).digest(), set(), blocks.run_slice
    monkeypatch.setattr(memory.MemoryCap, "_wanted", lambda _, needed: needed)
    monkeypatch.setattr(Subalgebra, "product_bytes", lambda _, size, degree: size << 30)
    monkeypatch.setattr(
        blocks, "run_slice", lambda *a: sizes.add(a[0].coefficients.sizes.sum()) or run_slice(*a)
    )
    assert extforge.resolve("S_2", store=tmp_path / "a", memory=2 << 30, **bounds).digest() == clean
    assert max(sizes) == 2
    with pytest.raises(extforge.ExtforgeError, match="does not fit"):
        extforge.resolve("S_2", store=tmp_path / "b", memory=(1 << 30) - 1, **bounds)
