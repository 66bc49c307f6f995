"""Who writes what and when, and what a crash at any step leaves."""

import json
import random
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from disk_model import Disk, materialise
from support import python, run, saved_bidegrees

import extforge
from extforge.service import (
    BidegreeKey,
    BidegreeKind,
    StreamKey,
    StreamKind,
    open_service,
    open_snapshot,
)

pytestmark = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="tracing needs /proc")


def trace(folder, job, *sabotage):
    log, store = folder / "log", folder / "store"
    run(
        log,
        store,
        job,
        *sabotage,
        program=python("traced.py"),
        ranks=2,
        code=None if sabotage else 0,
    )
    return Disk(store), log


def violations(disk, log):
    writers, found, chunks = defaultdict(set), set(), defaultdict(set)
    for _, path in Disk(disk.store).replay(log):
        if path and "/c/" in str(path) and "qi" in path.parts:
            name = str(path.relative_to(disk.store))
            chunks["/".join(name.split("/")[:3])].add(name)
    for rank, path in disk.replay(log):
        if path is not None:
            name, data = str(path.relative_to(disk.store)), disk.visible[path][0]
            writers[name].add(rank)
            if path.name == "zarr.json" and json.loads(data).get("attributes", {}).get("finished"):
                safe, now = disk.after_power_loss(), disk.after_kill()
                stream = chunks[name.removesuffix("/zarr.json")]
                assert stream
                if any(chunk not in safe or safe[chunk] != now.get(chunk) for chunk in stream):
                    found.add("finished too early")
    shard_writers = [
        ranks
        for name, ranks in writers.items()
        if "/c/" in name and not name.startswith(("qi", "ext"))
    ]
    assert chunks
    assert set().union(*shard_writers) == {0, 1}
    return found | {"two writers" for ranks in writers.values() if len(ranks) > 1}


@pytest.mark.parametrize("job", ["resolve", "service"])
def test_each_file_has_one_writer_and_finished_comes_last(job, tmp_path):
    assert violations(*trace(tmp_path, job)) == set()


@pytest.mark.parametrize(
    ("sabotage", "seen"), [("no-routing", "two writers"), ("no-barrier", "finished too early")]
)
def test_that_check_fails_without_the_protocol(sabotage, seen, tmp_path):
    assert seen in violations(*trace(tmp_path, "service", sabotage))


def crashed_stores(disk, log, folder):
    chance, seen = random.Random(0), []
    for _ in disk.replay(log):
        for files in (disk.after_kill(), disk.after_power_loss(), disk.after_power_loss(chance)):
            if (files, disk.acknowledged) not in seen:
                seen.append((files, disk.acknowledged))
                yield materialise(files, folder / str(len(seen)))
    assert len(seen) > 60
    # Once the job has returned, a loss of power takes nothing that it wrote.
    assert disk.after_kill().items() <= disk.after_power_loss().items()


@pytest.mark.slow
def test_two_ranks_resume_from_a_kill_or_power_loss_at_any_step(tmp_path):
    clean = extforge.resolve("C2", max_t=14, max_s=3).digest()
    for store in crashed_stores(*trace(tmp_path, "resolve"), tmp_path):
        if (store / "extforge_checkpoint/c/0").exists():
            assert extforge.verify(store).problems == []
        assert extforge.resolve("C2", max_t=14, max_s=3, store=store).digest() == clean
        assert extforge.verify(store).problems == []


@pytest.mark.slow
def test_a_checkpoint_that_is_lost_with_shards_ahead_of_it_is_rebuilt(tmp_path):
    def is_ahead(store):
        shards = {str(path.relative_to(store)) for path in store.glob("*differential/c/*/*")}
        shards = {path for path in shards if not path.startswith("partial")}
        return shards and shards - open_snapshot(store).checkpoint.shards.keys()

    clean = extforge.resolve("C2", max_t=14, max_s=3).digest()
    ahead = list(filter(is_ahead, crashed_stores(*trace(tmp_path, "resolve"), tmp_path)))
    assert ahead
    for store in ahead[:: len(ahead) // 4 + 1]:
        committed = saved_bidegrees(store)
        shutil.rmtree(store / "extforge_checkpoint")
        assert extforge.verify(store, repair=True).problems == []
        assert saved_bidegrees(store) > committed
        assert extforge.resolve(max_t=14, max_s=3, store=store).digest() == clean


@pytest.mark.slow
def test_replacing_and_deleting_is_all_or_nothing_at_any_step(tmp_path):
    states = [
        [None] * 12,
        [b"1 %d" % n for n in range(12)],
        [b"2 %d" % n for n in range(7)] + [None] * 5,
    ]
    reached = set()
    for store in crashed_stores(*trace(tmp_path, "service"), tmp_path):
        with open_service(store) as service:
            records = [service.get(BidegreeKey(BidegreeKind.KERNEL, n, 0)) for n in range(12)]
            stream = service.stream(StreamKey(StreamKind.RES_QI, 0, 0))
            rows = stream and {byte for block in stream.rows() for byte in block.tobytes()}
        reached.add((states.index(records), rows and min(rows)))
        assert rows in (None, {1}, {2})
        assert extforge.verify(store).problems == []
    assert reached == {(0, None), (1, None), (1, 1), (2, None), (2, 2)}


def test_a_log_keeps_what_was_acknowledged_at_any_step_and_without_any_one_file(tmp_path):
    keys = [BidegreeKey(BidegreeKind.KERNEL, n // 4, n % 4) for n in range(40)]
    states = [[None] * 40]
    for epoch, count in enumerate([40, 1, 2, 1, 1, 30, 1], 1):
        states.append([bytes([epoch])] * count + states[-1][count:])

    def epoch_of(store):
        snapshot = open_snapshot(store)
        return states.index([snapshot.get(key) for key in keys])

    disk, log = trace(tmp_path, "log")
    reached, log_sizes = set(), set()
    for store in crashed_stores(disk, log, tmp_path):
        if not (store / "zarr.json").exists():
            assert disk.acknowledged == 0
            continue
        reached.add(epoch := epoch_of(store))
        assert epoch >= disk.acknowledged
        assert extforge.verify(store).problems == []
        parts = list(store.glob("extforge_checkpoint/log/*"))
        log_sizes.add(len(parts))
        for path in [*parts, *store.glob("extforge_checkpoint/c/*")]:
            path.rename(tmp_path / "aside")
            assert epoch_of(store) >= disk.acknowledged
            (tmp_path / "aside").rename(path)
        open_service(store).close()
        assert epoch_of(store) == epoch
        assert not (store / "extforge_checkpoint/log").exists()
    assert reached == set(range(8))
    assert log_sizes >= {0, 2, 4, 6}
    assert not any("/log" in path for path in disk.after_kill())


@pytest.mark.parametrize("fan_out", [1, 2])
def test_late_messages_lose_no_write_and_commit_no_effect_before_its_cause(fan_out, tmp_path):
    lengths = json.loads(run(tmp_path, fan_out, program=python("relay.py"), ranks=4).stdout)
    assert len(set(lengths)) > 3
    assert lengths[-1] == 80


@pytest.mark.slow
def test_a_process_that_really_dies_at_each_step_resumes(tmp_path):
    clean = extforge.resolve("C2", max_t=10, max_s=2).digest()
    *crashes, last = run(tmp_path, program=python("crashing.py")).stdout.splitlines()
    assert len(crashes) > 100
    assert set(crashes) == {f"9 {clean} 0"}
    assert last == f"0 {clean} 0"
