"""Real threads in a rank: their results, their number, their failures and their memory."""

import gc
import itertools
import re
import threading
import time
import weakref

import pytest
from support import python, refusal, run

import extforge
from extforge.compute import blocks, resolving
from extforge.compute.memory import MemoryCap
from extforge.degrees import Bidegree
from extforge.mpi import cores
from extforge.schedule import cost_model


@pytest.fixture
def everything_is_heavy(monkeypatch):
    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", 30)
    monkeypatch.setattr(cost_model, "_LARGE_QUOTIENT", 0)


@pytest.mark.slow
@pytest.mark.usefixtures("everything_is_heavy")
@pytest.mark.parametrize(
    ("name", "stem"), [("S_2", 60), ("RP_inf", 44), ("j", 60), ("C3v1", 130), ("tmf2", 50)]
)
def test_any_number_of_threads_gives_the_same_bytes(name, stem, tmp_path, monkeypatch):
    run_slice, threads = blocks.run_slice, set()
    alone = extforge.resolve(name, stem=stem, max_s=9, threads=1).digest()
    monkeypatch.setattr(
        blocks, "run_slice", lambda *a: threads.add(threading.get_ident()) or run_slice(*a)
    )
    for count in (2, 7):
        options = {"store": tmp_path / str(count), "threads": count, "qi_min_bytes": 3000}
        assert extforge.resolve(name, stem=stem, max_s=9, **options).digest() == alone
        assert extforge.verify(options["store"]).problems == []
    assert name in ("j", "tmf2") or len(threads) > 2


@pytest.mark.parametrize("dimension", [1, 8000])
def test_no_quasi_inverse_is_saved_before_its_generators_are_known(
    dimension, tmp_path, monkeypatch
):
    monkeypatch.setattr(cost_model, "_DIMENSION_FOR_A_THREAD", dimension)
    monkeypatch.setattr(
        "extforge.resolution.subalgebra_choice._SMALL_QUOTIENT", {True: 4, False: 2}
    )
    extforge.resolve("S_2", stem=29, max_s=7, store=tmp_path, qi_min_bytes=0)
    stems = {int(n) for path in tmp_path.glob("qi/n*_s*") for n in re.findall(r"n(\d+)", path.name)}
    assert max(stems) == 29


def test_ranks_and_threads_together_are_stopped_and_resumed(tmp_path):
    command = ["resolve", "C2", "--max-t", 60, "--store", tmp_path, "--threads"]
    heavy = {"program": python("heavy.py")}
    run(*command, 3, **heavy, ranks=2, env={"STOP_AFTER_SLICES": "150"}, code=75)
    run(*command, 4, **heavy)
    assert extforge.load(tmp_path).digest() == extforge.resolve("C2", max_t=60, threads=1).digest()


@pytest.mark.usefixtures("everything_is_heavy")
def test_an_error_on_a_thread_ends_the_call_and_its_threads(monkeypatch):
    run_slice, calls = blocks.run_slice, itertools.count()

    def failing(*given):
        if threading.current_thread() is not threading.main_thread() and next(calls) == 20:
            raise ZeroDivisionError
        return run_slice(*given)

    before = set(threading.enumerate())
    monkeypatch.setattr(blocks, "run_slice", failing)
    with pytest.raises(ZeroDivisionError):
        extforge.resolve("S_2", max_t=60, threads=3)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


@pytest.mark.usefixtures("everything_is_heavy")
def test_a_finished_block_is_freed_without_the_garbage_collector(monkeypatch):
    finish, corrections = resolving.ResolutionWorker.finish, []

    def noting(worker, s, degrees):
        corrections.append(weakref.ref(worker._heavy[s].correction))
        return finish(worker, s, degrees)

    monkeypatch.setattr(resolving.ResolutionWorker, "finish", noting)
    gc.disable()
    try:
        extforge.resolve("S_2", max_t=50, threads=2)
        assert corrections
        assert not any(reference() for reference in corrections)
    finally:
        gc.enable()


def test_kernels_that_do_not_fit_together_take_turns(monkeypatch):
    monkeypatch.setattr(MemoryCap, "_wanted", lambda _, needed: needed)
    cap, running, most = MemoryCap(5 << 30), [], []

    def kernel():
        running.append(None)
        time.sleep(0.05)
        most.append(len(running))
        running.pop()

    given = 2 << 30, "products", Bidegree(n=0, s=0), kernel
    threads = [threading.Thread(target=cap.run, args=given) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(most), max(most)) == (6, 2)


class Host:
    def __init__(self, others):
        self._others = others

    def gather(self, work):
        host, node, _ = own = work()
        return [own, *((host, node, set(theirs)) for theirs in self._others)]


@pytest.mark.parametrize(
    ("own", "others", "variables", "share"),
    [
        (range(8), [], {}, 8),
        (range(9), [range(9)] * 2, {}, 3),
        (range(4), [range(4, 8)], {}, 4),
        (range(2), [range(2)] * 5, {}, 1),
        (range(64), [range(64)], {"SLURM_CPUS_PER_TASK": "6"}, 6),
        (range(64), [range(64)] * 3, {"SLURM_CPUS_ON_NODE": "4"}, 1),
        (range(2), [], {"SLURM_CPUS_PER_TASK": "6", "SLURM_CPUS_ON_NODE": "6"}, 2),
    ],
)
def test_a_rank_takes_its_share_of_the_cores(own, others, variables, share, monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: set(own))
    monkeypatch.setattr(cores.os, "environ", variables)
    assert cores.share_of_cores(Host(others)) == share


def test_a_wrong_number_of_threads_is_refused():
    assert "must be from 1 to 1024" in refusal("resolve", "S_2", "--stem", 3, "--threads", 0)
