"""The log of deltas: that it gives the checkpoint, at what cost, and after what damage."""

import json
import random
import shutil
import tarfile
from contextlib import suppress

import pytest
import zarr
from support import PROJECT

import extforge
from extforge.service import BidegreeKey, BidegreeKind, open_service, open_snapshot
from extforge.store import commits
from extforge.store.checkpoint import COPIES, Changes, Checkpoint, StreamEntry
from extforge.store.commits import LOG, CommitLog, commit, damaged_checkpoint_files, read_copy
from extforge.store.files import MemoryFiles
from extforge.store.overlay import updated
from extforge.store.streams import rows_layout

KEYS = [BidegreeKey(BidegreeKind.KERNEL, n, 0) for n in range(40)]
RECORDS = [b"3"] + [b"2"] * 4 + [b"1"] * 35


@pytest.fixture
def always_log(monkeypatch):
    monkeypatch.setattr(commits, "LOG_THRESHOLD", 0)


class Writer:
    """Commits random changes, and keeps what they should come to in plain dictionaries."""

    def __init__(self, files, seed):
        self.chance, self.records, self.streams = random.Random(seed), {}, {}
        self.checkpoint, self.log = Checkpoint.first({}), CommitLog(files)
        commit(files, self.checkpoint)

    def step(self, count, shards=60):
        chance, changes = self.chance, Changes()
        for _ in range(count):
            print_ = chance.randbytes(16).hex() if chance.random() < 0.8 else None
            if chance.random() < 0.1:
                path = f"qi/n{chance.randrange(20)}_s0/res_qi"
                entry = print_ and StreamEntry(rows_layout(1, 1, 1, 2), {"zarr.json": print_})
                changes.streams[path] = self.streams[path] = entry
            else:
                path, slot = f"kernel/c/{chance.randrange(shards)}/0", chance.randrange(8)
                changes.shards.setdefault(path, {})[slot] = self.records[path, slot] = print_
        self.checkpoint = self.checkpoint.after(changes)
        self.log.append(self.checkpoint, changes)

    def agrees_with(self, checkpoint):
        listed = {(p, slot): h for p, own in checkpoint.shards.items() for slot, h in own.items()}
        return (
            listed == {place: print_ for place, print_ in self.records.items() if print_}
            and dict(checkpoint.streams) == {p: entry for p, entry in self.streams.items() if entry}
            and all(checkpoint.shards.values())
            and checkpoint.number == self.checkpoint.number
        )


def test_updates_equal_those_of_a_dictionary_and_leave_earlier_versions_alone():
    chance, versions = random.Random(0), [({}, {})]
    for step in range(400):
        mapping, plain = versions[-1]
        keys = [str(chance.randrange(300)) for _ in range(chance.randrange(4))]
        changes = {key: chance.choice([None, 0, step, step]) for key in keys}
        plain = {key: value for key, value in (plain | changes).items() if value is not None}
        versions.append((updated(mapping, changes), plain))
    assert {type(mapping).__name__ for mapping, _ in versions} == {"dict", "Overlay"}
    for mapping, plain in versions:
        assert all(mapping.get(str(key), "no") == plain.get(str(key), "no") for key in range(300))
        assert (dict(mapping), len(mapping)) == (plain, len(plain))


@pytest.mark.parametrize("threshold", [0, 300])
def test_a_log_reads_back_as_its_changes_and_compacts_to_the_plain_form(threshold, monkeypatch):
    monkeypatch.setattr(commits, "LOG_THRESHOLD", threshold)
    writer, lengths = Writer(files := MemoryFiles(), threshold), set()
    for _ in range(150):
        writer.step(writer.chance.choice([1, 1, 1, 2, 5, 40]))
        assert writer.agrees_with(writer.checkpoint)
        assert all(writer.agrees_with(read_copy(files, path)) for path in COPIES)
        lengths.add(len(files.children(LOG)) // 2)
    assert 4 <= max(lengths) <= 10
    assert (0 in lengths) == bool(threshold)
    writer.log.compact(writer.checkpoint, Changes())
    commit(plain := MemoryFiles(), writer.checkpoint)
    assert files.children(LOG) == []
    assert [files.read(path) for path in COPIES] == [plain.read(path) for path in COPIES]


def test_the_bytes_of_a_commit_do_not_grow_with_the_store(always_log):
    def bytes_of_small_commits(size):
        writer, written = Writer(files := MemoryFiles(), 0), []
        writer.step(size, shards=size)
        write = files.write
        files.write = lambda path, data: (written.append(len(data)), write(path, data))
        for _ in range(50):
            writer.step(3, shards=size)
        return sum(written)

    assert bytes_of_small_commits(60_000) < 1.2 * bytes_of_small_commits(6_000) < 200_000


def test_a_reader_that_a_writer_overtakes_at_any_read_gets_a_whole_checkpoint(always_log):
    writer, chance = Writer(files := MemoryFiles(), 1), random.Random(1)
    history, read, missed = {0: writer.checkpoint}, files.read, []

    def read_late(path):
        while chance.random() < 0.4:
            writer.step(chance.choice([1, 1, 3, 100]))
            history[writer.checkpoint.number] = writer.checkpoint
        missed.append(read(path) is None)
        return read(path)

    files.read = read_late
    for _ in range(25):
        earliest, found = writer.checkpoint.number, read_copy(files, COPIES[0])
        assert found == history[found.number]
        assert found.number >= earliest
        assert list(damaged_checkpoint_files(files)) == []
    assert sum(missed) > 20


@pytest.fixture
def interrupted(tmp_path, always_log):
    """A store whose job failed with a base and two deltas in its log."""
    with suppress(KeyboardInterrupt), open_service(tmp_path / "store") as service:
        for count, payload in [(40, b"1"), (5, b"2"), (1, b"3")]:
            for key in KEYS[:count]:
                service.put(key, payload)
            service.checkpoint()
        raise KeyboardInterrupt
    assert len(list((tmp_path / "store" / LOG).iterdir())) == 6
    return tmp_path / "store"


def versions(store):
    """As any Zarr reader finds them, and where every release looks."""
    copies = zarr.open_group(store, mode="r")["extforge_checkpoint"][:]
    return [json.loads(copy)["attributes"]["extforge_format_version"] for copy in copies]


def test_only_a_store_with_a_log_has_version_2_and_the_next_job_undoes_that(interrupted):
    assert versions(interrupted) == [2, 2]
    with open_service(interrupted) as service:
        assert versions(interrupted) == [1, 1]
        service.put(KEYS[0], b"4")
        service.checkpoint()
        assert versions(interrupted) == [2, 2]
    assert versions(interrupted) == [1, 1]
    assert not (interrupted / LOG).exists()
    assert list(map(open_snapshot(interrupted).get, KEYS)) == [b"4", *RECORDS[1:]]


@pytest.mark.parametrize("harm", ["deleted", "truncated", "swapped"])
def test_harm_to_any_one_file_of_a_log_is_survived_reported_and_repaired(harm, interrupted):
    parts = sorted((interrupted / LOG).iterdir())
    for name in [*COPIES, *(f"{LOG}/{path.name}" for path in parts)]:
        store = shutil.copytree(interrupted, interrupted.with_name(name.replace("/", "-")))
        data = (store / name).read_bytes()
        (store / name).unlink()
        if harm != "deleted":
            # The largest is the base, which must not pass for a checkpoint of its own.
            other = max({path.read_bytes() for path in parts} - {data}, key=len)
            (store / name).write_bytes(data[:-1] if harm == "truncated" else other)
        assert list(map(open_snapshot(store).get, KEYS)) == RECORDS
        assert [problem.path for problem in extforge.verify(store).problems] == [name]
        assert extforge.verify(store, repair=True).problems == []
        assert list(map(open_snapshot(store).get, KEYS)) == RECORDS


def test_a_part_that_is_lost_twice_is_damage_and_not_an_earlier_checkpoint(interrupted):
    for first in (interrupted / LOG).glob("*.0"):
        store = shutil.copytree(interrupted, interrupted.with_name(first.stem))
        for path in (store / LOG).glob(f"{first.stem}.*"):
            path.unlink()
        for opening in (open_snapshot, open_service):
            with pytest.raises(extforge.DamageError, match="--repair"):
                opening(store)
        assert extforge.verify(store, repair=True, force=True).problems == []
        assert list(map(open_snapshot(store).get, KEYS)) == RECORDS


def test_a_store_of_format_2_opens_whole_and_extends_as_format_1(tmp_path):
    with tarfile.open(PROJECT / "tests/data/format-2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert versions(tmp_path) == [2, 2]
    assert (
        extforge.load(tmp_path).digest()
        == "eb3048922625fd68164e191b3ed8acb58df38797c9f42ca9f116d2e88c4b8b1f"
    )
    assert extforge.verify(tmp_path).problems == []
    expected = extforge.resolve("C2", max_t=36, max_s=5).digest()
    assert extforge.resolve(max_t=36, max_s=5, store=tmp_path).digest() == expected
    assert versions(tmp_path) == [1, 1]
