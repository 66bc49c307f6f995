"""Damaged files, wrong mathematics and full disks."""

import os
import random
import resource
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from support import EXTFORGE, contents, refusal, run, use_subalgebras

import extforge
from extforge import DamageError, ExtforgeError
from extforge.degrees import Bidegree
from extforge.records.payloads import Payloads
from extforge.resolution.generators import Generators
from extforge.resolution.subalgebra_choice import SubalgebraChoice
from extforge.service import BidegreeKey, BidegreeKind, open_service, open_snapshot

PAYLOADS = Payloads(2, is_nassau=True)
RANGE = {"max_t": 36, "max_s": 11}
SHARD = "nassau_differential/c/129/0"


def flip(path, chance):
    data = bytearray(path.read_bytes())
    places = [at for at, byte in enumerate(data) if path.name != "zarr.json" or chr(byte).isalnum()]
    data[chance.choice(places)] ^= 1
    path.write_bytes(data)


def swap(path, chance):
    store = next(parent for parent in path.parents if parent.suffix == ".zarr")
    others = [
        data
        for name, data in contents(store).items()
        if name.endswith("json") == (path.suffix == ".json")
    ]
    path.write_bytes(chance.choice([data for data in others if data != path.read_bytes()]))


HARMS = {
    "flipped": flip,
    "truncated": lambda path, chance: os.truncate(path, chance.randrange(1, path.stat().st_size)),
    "emptied": lambda path, _: path.write_bytes(b""),
    "deleted": lambda path, _: path.unlink(),
    "swapped": swap,
}


@pytest.mark.slow
@pytest.mark.parametrize("harm", HARMS)
def test_harm_to_any_file_is_found_never_misleads_and_is_repaired(harm, small_store):
    clean, chance = extforge.load(small_store), random.Random(harm)
    table, digest, files = clean.table(), clean.digest(), contents(small_store)
    stream = open_snapshot(small_store).stream_keys()[0].path
    names = [
        name
        for name in files
        if not name.startswith("qi/n") or name.startswith(stream.rpartition("/")[0] + "/")
    ]
    for name in names:
        HARMS[harm](small_store / name, chance)
        try:
            assert extforge.load(small_store).table() == table
        except DamageError as error:
            assert name in str(error) and "--repair" in str(error)  # noqa: PT017, PT018
        assert [problem.path for problem in extforge.verify(small_store).problems] == [name]
        verdict = extforge.verify(small_store, repair=True)
        assert (verdict.problems, len(verdict.repaired)) == ([], 1)
        assert extforge.load(small_store).digest() == digest
        repaired = contents(small_store)
        assert [
            path
            for path in files
            if not path.startswith(("run_log/c", "extforge_checkpoint/c"))
            and files[path] != repaired[path]
        ] == []


def test_resolve_heals_metadata_and_streams_and_points_to_repair_for_records(small_store):
    clean = extforge.resolve("Joker", max_t=44, max_s=11).digest()
    for path in [
        *small_store.glob("qi/*/*/rows/c/0/0"),
        *small_store.glob("**/*differential/zarr.json"),
    ]:
        path.write_bytes(b"")
    (small_store / "zarr.json").unlink()
    assert extforge.resolve(max_t=44, max_s=11, store=small_store).digest() == clean
    assert all(problem.stream for problem in extforge.verify(small_store).problems)
    (small_store / SHARD).unlink()
    for command in (["resolve", "--max-t", 20, "--store"], ["table"], ["digest"]):
        message = refusal(*command, small_store)
        assert SHARD in message
        assert f"extforge verify --repair {small_store}" in message


def test_verify_and_repair_on_ranks_compute_only_what_is_damaged(small_store, monkeypatch):
    digest, payload = (
        extforge.load(small_store).digest(),
        open_snapshot(small_store).get(PAYLOADS.key(Bidegree(n=14, s=4))),
    )
    data = (small_store / SHARD).read_bytes()
    assert data.count(payload) == 1
    (small_store / SHARD).write_bytes(data.replace(payload, payload[::-1]))
    (small_store / "differential/c/128/0").unlink()
    report = run("verify", small_store, ranks=3, code=1).stdout
    assert f"damaged: {SHARD}: not what was committed, at (n, s) = (14, 4)\n" in report
    assert "damaged: differential/c/128/0: missing, at (n, s) = (0, 0), (1, 0)" in report
    copy = shutil.copytree(small_store, small_store.parent / "copy")
    assert "is sound" in run("verify", "--repair", "--deep", copy, ranks=3).stdout
    assert extforge.load(copy).digest() == digest

    computed, compute = [], SubalgebraChoice.subalgebra
    monkeypatch.setattr(
        SubalgebraChoice, "subalgebra", lambda *a: computed.append(a[1:3]) or compute(*a)
    )
    extforge.verify(small_store, repair=True)
    assert set(computed) == {(4, 18)}


def test_rerunning_a_finished_job_heals_its_metadata_and_drops_a_damaged_log(small_store):
    (small_store / "differential/zarr.json").unlink()
    (small_store / "run_log/c/128/0").write_bytes(b"")
    run("resolve", "--max-t", 36, "--max-s", 11, "--store", small_store)
    assert extforge.verify(small_store).problems == []


def test_with_no_checkpoint_nothing_is_trusted_or_touched(small_store):
    shutil.rmtree(small_store / "extforge_checkpoint")
    before = contents(small_store)
    assert "neither copy" in refusal("table", small_store)
    assert "neither copy" in refusal("resolve", "Joker", "--stem", 3, "--store", small_store)
    assert contents(small_store) == before


def replace_record(store, n, s, change):
    """Through the service, so that every checksum is right."""
    with open_service(store) as service:
        length, vectors, _ = PAYLOADS.decode(s, service.get(PAYLOADS.key(Bidegree(n=n, s=s))))
        service.put(
            PAYLOADS.key(Bidegree(n=n, s=s)),
            PAYLOADS.encode(s, Generators(*change(length, vectors))),
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("place", "change", "fault"),
    [
        (
            (32, 4),
            lambda length, x: (length, x ^ np.uint64(4) * (np.arange(x.shape[1]) == 0)),
            "d d is not zero",
        ),
        ((0, 1), lambda length, x: (length, np.ones((1, 1), np.uint64)), "d d is not zero"),
        ((32, 4), lambda length, x: (length, x[1:]), "not exact"),
        ((32, 4), lambda length, x: (length, np.concatenate([x, x[:1]])), "not minimal"),
        (
            (14, 4),
            lambda length, x: (length + 64, np.pad(x, [(0, 0), (0, 1)])),
            "its vectors have length",
        ),
        ((0, 0), lambda length, x: (length, x * np.uint64(0)), "not the generators of the module"),
    ],
)
def test_a_deep_check_finds_wrong_mathematics(place, change, fault, small_store):
    digest = extforge.load(small_store).digest()
    replace_record(small_store, *place, change)
    # Only this change alters a count on a diagonal that is known.
    seen = ["Euler" in problem.fault for problem in extforge.verify(small_store).problems]
    assert seen == [True] * (place == (0, 1))
    (problem,) = extforge.verify(small_store, deep=True).problems
    assert fault in str(problem)
    assert str(problem).endswith(f"(n, s) = {place}")

    wrong = extforge.load(small_store).digest()
    with pytest.raises(DamageError, match=rf"--force.* n >= {place[0]} and s >= {place[1]}"):
        extforge.verify(small_store, deep=True, repair=True)
    assert extforge.load(small_store).digest() == wrong
    assert extforge.verify(small_store, deep=True, repair=True, force=True).problems == []
    assert extforge.load(small_store).digest() == digest


def test_a_deep_check_of_a_sound_store_uses_other_subalgebras(small_store):
    verdict = extforge.verify(small_store, deep=True)
    assert verdict.problems == []
    words = verdict.summary.split()
    assert (
        int(words[words.index("bidegrees,") - 1]) > int(words[words.index("bidegrees,") + 1]) > 200
    )


@pytest.mark.slow
def test_a_store_made_by_other_rules_extends_but_is_not_silently_mixed(tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        use_subalgebras(earlier, [])
        old = extforge.resolve("S_2", store=tmp_path, **RANGE).digest()
    assert old != extforge.resolve("S_2", **RANGE).digest()
    assert (
        extforge.resolve(max_t=45, store=tmp_path).table()
        == extforge.resolve("S_2", max_t=45).table()
    )
    assert extforge.verify(tmp_path, deep=True).problems == []
    assert extforge.load(tmp_path).digest(**RANGE) == old
    (tmp_path / SHARD).unlink()
    assert "comes out differently" in refusal("verify", "--repair", tmp_path, ranks=2)
    assert "is sound" in run("verify", "--repair", "--force", "--deep", tmp_path, ranks=2).stdout


def test_records_of_other_programs_are_discarded_only_by_force(tmp_path):
    keys = [BidegreeKey(BidegreeKind.KERNEL, n, 0) for n in range(2)]
    with open_service(tmp_path) as service:
        service.put(keys[0], b"lost")
        service.put(keys[1], b"kept")
    shard = tmp_path / "kernel/c/128/0"
    shard.write_bytes(shard.read_bytes().replace(b"lost", b"l0st"))
    with (
        pytest.raises(ExtforgeError, match=r"record at \(n, s\) = \(0, 0\)"),
        open_service(tmp_path) as service,
    ):
        service.put(keys[1], b"merged into damage")
    with pytest.raises(DamageError, match="cannot compute kernel"):
        extforge.verify(tmp_path, repair=True)
    assert extforge.verify(tmp_path, repair=True, force=True).problems == []
    assert [open_snapshot(tmp_path).get(key) for key in keys] == [None, b"kept"]


def test_a_file_size_limit_is_a_clear_error_and_the_store_resumes(small_store):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    command = ["resolve", "--max-t", 70, "--max-s", 11, "--store", small_store]
    assert "File too large" in refusal(*command, preexec_fn=limit)
    run(*command)
    assert (
        extforge.load(small_store).digest()
        == extforge.resolve("Joker", max_t=70, max_s=11).digest()
    )
    assert not [path for path in contents(small_store) if "/jobs/" in path]


def in_own_mounts(script, **paths):
    """The script's output, with `extforge` as a command and each keyword as a variable."""
    if subprocess.run(
        "unshare --mount true", shell=True, capture_output=True, check=False
    ).returncode:
        pytest.skip("mounting needs root")
    prelude = f'extforge() {{ {shlex.join(EXTFORGE)} "$@" 2>&1; echo "exit $?"; }}\n'
    shell = ["unshare", "--mount", "bash", "-c", prelude + script]
    return run(program=shell, env={name: str(path) for name, path in paths.items()}).stdout


@pytest.mark.slow
def test_a_full_disk(tmp_path):
    output = in_own_mounts(
        """
        mount -t tmpfs -o size=4m tmpfs "$disk"
        extforge resolve S_2 --max-t 30 --store "$disk/s" --qi-min-bytes 100
        cat /dev/zero > "$disk/filler" 2> /dev/null
        extforge resolve --max-t 40 --store "$disk/s"
        extforge prune "$disk/s"
        extforge resolve --max-t 90 --store "$disk/s" --qi-min-bytes 100 --checkpoint-every 0.1
        rm "$disk/filler"
        extforge resolve --max-t 90 --store "$disk/s"
        extforge verify "$disk/s"
        extforge digest "$disk/s"
        """,
        disk=tmp_path,
    )
    assert [line[5:] for line in output.splitlines() if line.startswith("exit")] == list("0101000")
    assert output.count("No space left on device") == 2
    assert "Traceback" not in output
    assert extforge.resolve("S_2", max_t=90).digest() in output


def test_a_read_only_store(small_store):
    output = in_own_mounts(
        """
        mount --bind -o ro "$store" "$store"
        for command in table status digest verify; do extforge $command "$store"; done
        extforge resolve --stem 5 --store "$store"
        extforge resolve --stem 50 --store "$store"
        """,
        store=small_store,
    )
    assert [line[5:] for line in output.splitlines() if line.startswith("exit")] == list("000001")
    assert f"error: cannot write to {small_store}: Read-only file system" in output


def test_a_sample_depends_on_its_seed_alone_and_finds_what_it_meets(small_store):
    whole = extforge.verify(small_store, deep=True).summary
    assert (
        extforge.verify(small_store, sample=10**6).summary.replace(" drawn with the seed 0", "")
        == whole
    )
    replace_record(small_store, 32, 4, lambda length, x: (length, x[1:]))
    verdicts = [extforge.verify(small_store, sample=150, seed=seed) for seed in range(6)]
    found = [bool(verdict.problems) for verdict in verdicts]
    assert {*found} == {True, False}
    seed = found.index(False)
    assert f"at 150 bidegrees drawn with the seed {seed}," in verdicts[seed].summary
    printed = run("verify", small_store, "--deep", "--sample", 150, "--seed", seed, ranks=3).stdout
    assert verdicts[seed].summary in printed
    assert "a repair checks every" in refusal("verify", small_store, "--sample", 5, "--repair")
    assert "at least 1" in refusal("verify", small_store, "--sample", 0)


def test_a_sample_takes_as_many_records_of_maps(tmp_path):
    (tmp_path / "job.toml").write_text(
        'module = "S_2"\nstem = 20\nstore = "s.zarr"\nstages = ["resolve", "d2", "verify-deep"]\n'
        "sample = 7\nseed = 3\n"
    )
    summary = run("run", tmp_path / "job.toml").stdout
    assert "at 7 bidegrees drawn with the seed 3" in summary
    assert "map(s) at 7 bidegrees drawn from" in summary
    assert "but not at" not in summary


def test_a_large_shard_is_read_a_record_at_a_time(small_store, monkeypatch):
    expected = extforge.load(small_store)
    digest, products = expected.digest(), expected.products().csv()
    monkeypatch.setattr("extforge.store.snapshot._MOST_BYTES_READ_WHOLE", 0)
    with monkeypatch.context() as only_parts:
        only_parts.setattr("extforge.store.snapshot.decode_shard", None)
        found = extforge.load(small_store)
        assert (found.digest(), found.products().csv()) == (digest, products)
    shard = small_store / "nassau_differential/c/130/0"
    data = shard.read_bytes()
    # Without its index a record is still found by its hash, but not once it is altered.
    shard.write_bytes(data[:-20])
    assert extforge.load(small_store).digest() == digest
    shard.write_bytes(data[:9] + bytes([data[9] ^ 1]) + data[10:])
    with pytest.raises(DamageError, match="lost or altered"):
        extforge.load(small_store).digest()
