"""One job for each store, with no help from flock."""

import errno
import fcntl
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import contents, finish, saved_bidegrees, start, wait_for

import extforge
from extforge import StoreError
from extforge.service import BidegreeKey, BidegreeKind, open_service, open_snapshot
from extforge.store import lease

KEY = BidegreeKey(BidegreeKind.KERNEL, 0, 0)


@pytest.fixture(autouse=True)
def _no_locks(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    for name in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, name, refuse)


def test_a_second_job_is_refused_and_told_who_holds_the_store(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "4711")
    with open_service(tmp_path) as first:
        with pytest.raises(StoreError, match=r"in use by process \d+ on .*, SLURM job 4711, since"):
            open_service(tmp_path)
        first.put(KEY, b"first")
    with open_service(tmp_path) as second:
        assert second.get(KEY) == b"first"


def test_of_jobs_that_start_together_one_wins(tmp_path):
    together = threading.Barrier(6)

    def attempt(store):
        together.wait()
        try:
            return open_service(store)
        except StoreError as error:
            return str(error)

    open_service(tmp_path / "old").close()
    for store in (tmp_path / "old", tmp_path / "new"):
        with ThreadPoolExecutor(6) as pool:
            outcomes = list(pool.map(attempt, [store] * 6))
        (winner,) = (outcome for outcome in outcomes if not isinstance(outcome, str))
        assert sum("in use by" in str(outcome) for outcome in outcomes) == 5
        winner.put(KEY, b"won")
        winner.close()
        assert open_snapshot(store).get(KEY) == b"won"


def test_a_requeued_job_waits_for_its_earlier_self(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "extforge")
    monkeypatch.setenv("SLURM_JOB_ID", "4711")
    dying = open_service(tmp_path)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    with ThreadPoolExecutor(1) as pool:
        requeued = pool.submit(open_service, tmp_path)
        wait_for(lambda: "waiting for process" in caplog.text or requeued.done())
        dying.put(KEY, b"last words")
        dying.close()
        with requeued.result() as service:
            assert service.get(KEY) == b"last words"


def test_a_silent_holder_on_another_machine_lapses(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 0.3)
    open_service(tmp_path).close()
    (held := tmp_path / "extforge_checkpoint/jobs/7").mkdir()
    (held / "holder.json").write_text(json.dumps({"host": "far", "pid": 1, "process_space": "far"}))
    (held / "half-written").write_bytes(b"x")
    open_service(tmp_path).close()
    assert not list(held.parent.iterdir())


def test_a_survivor_of_a_dead_job_cannot_write(tmp_path, monkeypatch):
    """A frozen job looks dead, loses the store, and then wakes."""
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1)
    survivor = start(
        "resolve", "S_2", "--max-t", 170, "--store", tmp_path, "--checkpoint-every", 0.05
    )
    wait_for(lambda: saved_bidegrees(tmp_path), survivor)
    survivor.send_signal(signal.SIGSTOP)
    digest = extforge.resolve(stem=3, max_s=200, store=tmp_path).digest()
    before = contents(tmp_path)
    survivor.send_signal(signal.SIGCONT)
    assert "another job has taken over" in finish(survivor, 1).stderr
    assert contents(tmp_path) == before
    assert digest == extforge.resolve("S_2", stem=3, max_s=200).digest()
    assert not extforge.verify(tmp_path).problems
