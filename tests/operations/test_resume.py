"""Real ranks, real signals and real kills."""

import random
import signal
import time

import psutil
import pytest
from support import (
    AFTER_SIGTERM,
    contents,
    finish,
    python,
    rank_processes,
    read_table,
    refusal,
    run,
    saved_bidegrees,
    start,
    wait_for,
)

import extforge

MAX_T = 100
BIDEGREES = (MAX_T + 1) * (MAX_T + 2) // 2


def job(store, every=0.1, max_t=MAX_T):
    # Open MPI 4 kills a second after it terminates, too soon to sync thousands of small streams.
    options = ["--checkpoint-every", every, "--qi-min-bytes", 3000 if max_t <= 150 else 50_000]
    return ["resolve", "S_2", "--max-t", max_t, "--store", store, *options]


@pytest.fixture(scope="module")
def clean():
    return extforge.resolve("S_2", max_t=MAX_T)


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
def test_any_number_of_ranks_gives_the_same_bytes(ranks, clean, tmp_path):
    run(*job(tmp_path, max_t=70), ranks=ranks)
    assert extforge.load(tmp_path).digest() == clean.digest(max_t=70)
    assert not extforge.verify(tmp_path).problems


def test_more_ranks_than_filtrations(tmp_path):
    result = run("resolve", "Joker", "--stem", 20, "--max-s", 1, ranks=5)
    assert read_table(result.stdout) == extforge.resolve("Joker", stem=20, max_s=1).table()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "ranks", "target"),
    [
        (signal.SIGINT, 1, "launcher"),
        (signal.SIGTERM, 2, "launcher"),
        (signal.SIGUSR1, 3, "one rank"),
    ],
)
def test_a_signal_checkpoints_and_exits_with_75(number, ranks, target, clean, tmp_path):
    process = start(*job(tmp_path, every=3600, max_t=170), ranks=ranks)
    next(line for line in process.stderr if "bidegrees" in line)
    assert saved_bidegrees(tmp_path) == 0
    (process if target == "launcher" else rank_processes(process)[-1]).send_signal(number)
    code = AFTER_SIGTERM if number == signal.SIGTERM else 75
    assert "run the same again" in finish(process, code).stderr
    assert saved_bidegrees(tmp_path) > 0

    table = run("table", tmp_path)
    assert "warning: the run to t <= 170 is unfinished" in table.stderr
    done = extforge.load(tmp_path).status()["complete"][0]["max_t"]
    assert f"complete for t <= {done};" in table.stderr
    assert max(n + s for n, s in read_table(table.stdout)) == done
    assert extforge.resolve(max_t=MAX_T, store=tmp_path).digest() == clean.digest()


@pytest.mark.slow
def test_kills_on_changing_ranks_lose_nothing_committed(clean, tmp_path):
    chance, saved = random.Random(0), 0
    for ranks in (2, 1, 4, 3):
        process = start(*job(tmp_path, max_t=150), ranks=ranks)
        wait_for(lambda before=saved: saved_bidegrees(tmp_path) > before, process)
        saved = saved_bidegrees(tmp_path)
        time.sleep(chance.random() / 5)
        members = rank_processes(process)
        chance.choice([process, *members]).kill()
        assert finish(process, None).returncode != 0
        psutil.wait_procs(members, timeout=2)
        assert saved_bidegrees(tmp_path) >= saved
        assert not extforge.verify(tmp_path).problems
    run(*job(tmp_path), ranks=2)
    assert extforge.load(tmp_path).digest(max_t=MAX_T) == clean.digest()


@pytest.mark.slow
def test_a_live_store_can_be_read_but_not_taken(clean, tmp_path):
    process = start(*job(tmp_path, max_t=170), ranks=2)
    wait_for(lambda: saved_bidegrees(tmp_path) > 500, process)
    holders = [f"in use by process {member.pid} on " for member in rank_processes(process)]
    message = refusal(*job(tmp_path, max_t=170), ranks=2)
    assert any(holder in message for holder in holders)
    for _ in range(5):
        assert extforge.load(tmp_path).digest(max_t=20) == clean.digest(max_t=20)
        assert not extforge.verify(tmp_path).problems
    assert process.poll() is None
    process.terminate()
    finish(process, AFTER_SIGTERM)
    assert not [path for path in contents(tmp_path) if "/jobs/" in path]


@pytest.mark.slow
@pytest.mark.parametrize("where", ["compute", "disk"])
def test_a_failure_on_one_rank_ends_all_with_its_rank_and_cause(where, clean, tmp_path):
    result = run(where, *job(tmp_path), program=python("failing.py"), ranks=3, code=1)
    (message,) = (line for line in result.stderr.splitlines() if "error:" in line)
    assert "rank 1 on " in message
    assert {"compute": "out of memory", "disk": "Disk quota exceeded"}[where] in message
    assert "Traceback" not in result.stderr
    assert not extforge.verify(tmp_path).problems
    assert extforge.resolve(max_t=60, store=tmp_path).digest() == clean.digest(max_t=60)


def test_waiting_ranks_sleep(tmp_path):
    """One rank is frozen, and the other must then be found asleep nearly whenever we look."""
    process = start(*job(tmp_path, max_t=170), ranks=2)
    wait_for(lambda: saved_bidegrees(tmp_path) > 0, process)
    frozen, waiting = rank_processes(process)
    frozen.suspend()
    wait_for(
        lambda: all(
            time.sleep(0.01) or waiting.status() == psutil.STATUS_SLEEPING for _ in range(10)
        )
    )
    before = waiting.cpu_times(), waiting.num_ctx_switches().voluntary
    wait_for(lambda: waiting.num_ctx_switches().voluntary > before[1] + 100)
    frozen.resume()
    process.terminate()
    finish(process, AFTER_SIGTERM)
