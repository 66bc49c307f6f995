"""The commands, as a user runs them."""

import json
import os
import pty
import re
import select
import subprocess

import pytest
from support import contents, finish, read_table, refusal, run, start, write_module

import extforge


def edit_root(store, **attributes):
    document = json.loads((store / "zarr.json").read_text())
    document["attributes"] |= attributes
    (store / "zarr.json").write_text(json.dumps(document))


@pytest.mark.parametrize("ranks", [1, 3])
def test_without_a_store_the_table_goes_to_stdout_once(ranks, tmp_path):
    result = run("resolve", "C2", "--stem", 3, ranks=ranks, cwd=tmp_path)
    assert result.stdout == "n,s,dim\n0,0,1\n1,1,1\n2,1,1\n2,2,1\n3,1,1\n3,2,1\n"
    assert "complete for n <= 3, s <= 4" in result.stderr
    assert not list(tmp_path.iterdir())


def test_table_status_and_digest(small_store):
    table = run("table", small_store)
    assert read_table(table.stdout) == extforge.resolve("Joker", max_t=36, max_s=11).table()
    assert "complete for t <= 36, s <= 11" in table.stderr
    assert "unfinished" not in table.stderr

    status, files = json.loads(run("status", small_store, "--json").stdout), contents(small_store)
    assert (status["module"], status["complete"][0]["max_t"]) == ("Joker", 36)
    assert (status["files"], status["bytes"]) == (len(files), sum(map(len, files.values())))
    assert set(status["kinds"]) == {
        "differential",
        "nassau_differential",
        "quotient_qi",
        "metadata",
        "run_log",
    }
    assert re.search(r"complete +t <= 36, s <= 11", run("status", small_store).stdout)

    whole = run("digest", small_store).stdout
    assert re.fullmatch(r"[0-9a-f]{64}\n", whole)
    assert run("digest", small_store, "--stage", "resolve").stdout == whole
    part = run("digest", small_store, "--stem", 9, "--max-s", 4).stdout.strip()
    assert part == extforge.resolve("Joker", stem=9, max_s=4).digest() != whole.strip()
    assert "not complete for t <= 37" in refusal("digest", small_store, "--max-t", 37)
    assert "give --max-s 11," in refusal("digest", small_store, "--max-t", 30, "--max-s", 20)


def test_the_grid_tells_zero_from_not_computed(tmp_path):
    extforge.resolve("S_2", max_t=4, store=tmp_path)
    assert run("table", tmp_path, "--grid").stdout.splitlines() == [
        "4 | 1 ? ? ? ?",
        "3 | 1 . ? ? ?",
        "2 | 1 . 1 ? ?",
        "1 | 1 1 . 1 ?",
        "0 | 1 . . . .",
        "  +----------",
        "    0",
    ]
    assert extforge.load(tmp_path).dimension(1, 2) == 0
    with pytest.raises(extforge.ExtforgeError, match="outside the computed range"):
        extforge.load(tmp_path).dimension(3, 2)


def test_a_smaller_range_only_reads(small_store):
    before = {path: path.stat().st_mtime_ns for path in small_store.rglob("*")}
    run("resolve", "--stem", 5, "--store", small_store, ranks=2)
    run("resolve", "joker", "--max-t", 36, "--max-s", 11, "--store", small_store)
    assert {path: path.stat().st_mtime_ns for path in small_store.rglob("*")} == before


def test_the_store_is_bound_to_the_mathematics_not_the_labels(tmp_path):
    store, cells = tmp_path / "store", {"a": 0, "b": 1, "c": 1}
    first = write_module(tmp_path / "m.json", cells, "Sq1 a = b", shift=2)
    extforge.resolve(first, stem=5, store=store)
    same = write_module(tmp_path / "n.json", {"y": 3, "z": 3, "x": 2}, "P1  x=y", name="other")
    assert (
        extforge.resolve(same, stem=7, store=store).digest()
        == extforge.resolve(first, stem=7).digest()
    )
    before = contents(store)

    swapped = write_module(tmp_path / "o.json", {"a": 0, "c": 1, "b": 1}, "Sq1 a = b", shift=2)
    cone = write_module(
        tmp_path / "c.json", cells, "Sq1 a = b", shift=2, cofiber={"s": 1, "t": 2, "idx": 0}
    )
    for other in (swapped, f"{first}[1]", "C2", cone):
        message = refusal("resolve", other, "--stem", 9, "--store", store)
        assert all(
            part in message for part in ("different complex", str(store), "Sq1 a = b", str(other))
        )
    odd = write_module(tmp_path / "p.json", {"x": 0}, p=3)
    sub = write_module(tmp_path / "q.json", {"x": 0}, profile={"truncated": True, "p_part": [1]})
    for other, magic in ((odd, "229376"), (sub, "163841"), (f"{first}@adem", "131072")):
        message = refusal("resolve", other, "--stem", 9, "--store", store, ranks=2)
        assert all(part in message for part in ("different algebra", str(store), "163840", magic))
    assert contents(store) == before


def test_a_root_that_names_another_algebra_is_refused(small_store):
    edit_root(small_store, algebra_magic=131072)
    message = refusal("resolve", "Joker", "--stem", 40, "--store", small_store)
    assert all(part in message for part in ("different algebra", "131072", "163840", "--repair"))


@pytest.mark.parametrize("command", [["table"], ["verify"], ["resolve", "--stem", 50, "--store"]])
def test_a_newer_format_is_refused_by_name(command, small_store):
    edit_root(small_store, extforge_format_version=3)
    assert "format version 3" in refusal(*command, small_store)


@pytest.mark.parametrize("name", ["thesis.tex", "zarr.json"])
def test_a_folder_that_is_no_store_is_left_untouched(name, tmp_path):
    (tmp_path / name).write_text('{"attributes": {}}')
    assert "not an extforge store" in refusal(
        "resolve", "S_2", "--stem", 3, "--store", tmp_path, ranks=2
    )
    assert "is a file" in refusal("resolve", "S_2", "--stem", 3, "--store", tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("S_2", 2, "--stem --max-t is required"),
        ("S_2 --stem 3 --max-t 3", 2, "not allowed with"),
        ("S_2 --stem x", 2, "invalid int value"),
        ("--stem 3", 1, "name a module"),
        ("S_2 --stem -1", 1, "below the module's bottom degree 0"),
        ("S_2 --stem 3 --max-s -1", 1, "cannot be negative"),
        ("S_2 --max-t 100000000", 1, "past the limit"),
        ("S_2 --stem 3 --max-s 9999", 1, "past the limit"),
        ("S_2 --stem 3 --checkpoint-every nan", 2, "no positive duration"),
        ("S_2 --stem 3 --memory 4000", 2, "give a unit"),
        ("S_2 --stem 3 --zstd-level 23", 1, "from 1 to 22"),
        ("S_2[ --stem 3", 1, "not closed"),
    ],
)
def test_bad_options_get_one_message_from_all_ranks(words, code, message, tmp_path):
    store = tmp_path / "store"
    assert message in refusal("resolve", *words.split(), "--store", store, code=code, ranks=2)
    assert not store.exists()


@pytest.mark.parametrize("command", ["table", "status", "digest", "verify", "prune"])
def test_a_missing_store_is_named(command, tmp_path):
    assert f"no store at {tmp_path}/nothing" in refusal(command, tmp_path / "nothing")


def test_a_closed_pipe_is_no_traceback(small_store):
    reader, writer = os.pipe()
    os.close(reader)
    assert run("table", small_store, stdout=writer, code=1).stderr == ""
    os.close(writer)


def test_progress_is_plain_lines_in_a_log():
    process = start("resolve", "S_2", "--max-t", 170)
    line = next(line for line in process.stderr if "bidegrees" in line)
    process.terminate()
    assert re.fullmatch(
        r"extforge: \d+% of the work: \d+/14706 bidegrees in [\d:]+, .*left.*\n", line
    )
    assert "nothing was saved" in finish(process, 75).stderr


def test_progress_is_a_bar_on_a_terminal():
    ours, theirs = pty.openpty()
    process = start("resolve", "S_2", "--max-t", 60, stderr=theirs, stdout=subprocess.DEVNULL)
    screen = b""
    while process.poll() is None or select.select([ours], [], [], 0)[0]:
        screen += os.read(ours, 4096) if select.select([ours], [], [], 0.1)[0] else b""
    assert re.search(rb"\r +\d+% \|.*\| \d+/1891 bidegrees", screen)


@pytest.mark.slow
def test_qi_options_and_prune(tmp_path):
    def kinds():
        return set(extforge.load(tmp_path).status()["kinds"]) - {
            "metadata",
            "run_log",
            "differential",
            "nassau_differential",
        }

    run("resolve", "S_2", "--max-t", 16, "--store", tmp_path, "--qi", "none", "--qi-min-bytes", 0)
    assert kinds() == set()
    run("resolve", "--max-t", 20, "--store", tmp_path, "--qi-min-bytes", 0)
    assert kinds() == {"quotient_qi"}
    digest = extforge.load(tmp_path).digest()
    full = run("resolve", "--max-t", 20, "--store", tmp_path, "--qi", "full", ranks=2)
    assert re.search(r"writing 210 nassau_qi streams: an estimated \d+kB", full.stderr)
    assert kinds() == {"quotient_qi", "nassau_qi"}
    assert "freed" in run("prune", tmp_path).stderr
    assert not (tmp_path / "qi").exists()
    assert extforge.load(tmp_path).digest() == digest
    assert not extforge.verify(tmp_path).problems
    assert (
        extforge.resolve(max_t=30, store=tmp_path).digest()
        == extforge.resolve("S_2", max_t=30).digest()
    )
