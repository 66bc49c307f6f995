"""What an output may replace, and what a replaced folder keeps."""

import logging
import os
import shutil
import signal
import sys
from itertools import count

import pytest
from support import contents, refusal, run, write_module

import extforge
from extforge import ExtforgeError, Stopped, bpat
from extforge.cli.arguments import parse
from extforge.mpi.world import World
from extforge.render import signatures
from extforge.store.atomic_output import AtomicOutput, write_text
from extforge.store.destinations import Destination, FolderKind

COMMANDS = {
    "products": ["products", "s.zarr", "-o", "out.svg"],
    "massey": ["massey", "s.zarr", "h0", "h1", "h0", "-o", "out.svg"],
    "map": ["map", "s.zarr", "s.zarr", "x0 -> x0", "-o", "out.svg"],
    "d2": ["d2", "s.zarr", "-o", "out.svg"],
    "chart": ["chart", "s.zarr", "-o", "out.svg"],
    "timeline": ["status", "s.zarr", "--timeline", "out.svg"],
}


def command(*words):
    options = parse(list(map(str, words)))
    options.command(options, World(None))


@pytest.fixture(scope="module")
def sphere(tmp_path_factory):
    store = tmp_path_factory.mktemp("outputs") / "s.zarr"
    extforge.resolve("S_2", stem=16, store=store)
    return store


@pytest.fixture
def here(sphere, tmp_path, monkeypatch):
    shutil.copytree(sphere, tmp_path / "s.zarr")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_only_its_own_kind_unasked(name, here):
    words, out = COMMANDS[name], here / "out.svg"
    out.write_text("my thesis")
    before = contents(here)
    with pytest.raises(ExtforgeError, match=r"exists, and is no .*--overwrite"):
        command(*words)
    assert contents(here) == before
    command(*words, "--overwrite")
    answer = out.read_text()
    for earlier in (answer + "more\n" * (name != "d2"), ""):
        out.write_text(earlier)
        out.chmod(0o600)
        command(*words)
        assert (out.read_text(), out.stat().st_mode & 0o777) == (answer, 0o600)
    for other in COMMANDS.keys() - {name}:
        with pytest.raises(ExtforgeError, match="exists, and is no"):
            command(*COMMANDS[other])
    out.chmod(0o400)
    with pytest.raises(ExtforgeError, match="write-protected"):
        command(*words)
    command(*words, "--overwrite")


@pytest.mark.parametrize("name", COMMANDS)
def test_no_command_writes_inside_a_store(name, here):
    shutil.copytree("s.zarr", "other")
    shutil.rmtree(shutil.copytree("s.zarr", here / "damaged") / "extforge_checkpoint")
    (here / "door").symlink_to("other/nassau_differential")
    (here / "link.svg").symlink_to("other/zarr.json")
    (here / "scratch").mkdir()
    (here / "other/qi").symlink_to("../scratch")
    before = contents(here)
    for path in ("s.zarr/zarr.json", "door/a.svg", "link.svg", "other/qi/a.svg", "damaged/a.svg"):
        with pytest.raises(ExtforgeError, match="inside the store"):
            command(*COMMANDS[name][:-1], path, "--overwrite")
    assert contents(here) == before
    command(*COMMANDS[name][:-1], "s.zarr/../beside.svg")


def test_exports_and_imports_keep_out_of_stores_and_off_their_inputs(here):
    extforge.export_store("s.zarr", "files", "bruner")
    module = write_module(shutil.copytree("s.zarr", here / "old") / "m.json", {"x0": 0})
    before = contents(here)
    for call, words, cause in [
        (extforge.export_store, ["s.zarr", "s.zarr/zarr.json", "hdf5"], "inside the store"),
        (extforge.export_store, ["s.zarr", "old/qi", "bruner"], "inside the store"),
        (extforge.import_store, ["s.zarr", "old/products"], "inside the store"),
        (extforge.import_store, ["files", "old", module], "which is read"),
        (bpat.write, ["s.zarr/zarr.json", []], "inside the store"),
    ]:
        with pytest.raises(ExtforgeError, match=cause):
            call(*words, overwrite=True)
    assert contents(here) == before


def test_a_map_file_is_never_replaced_under_any_name(here):
    (file := here / "f.map").write_text("x0 -> x0")
    (here / "soft").symlink_to(file)
    (here / "hard").hardlink_to(file)
    for name in ("f.map", "soft", "hard"):
        with pytest.raises(ExtforgeError, match=r"would replace f\.map"):
            command("map", "s.zarr", "s.zarr", "f.map", "-o", name, "--overwrite")
    assert file.read_text() == "x0 -> x0"


def test_a_map_is_told_from_a_file(here, capsys):
    def answer(text):
        command("map", "s.zarr", "s.zarr", text)
        return capsys.readouterr().out

    identity, times_h1 = answer("x0 -> x0"), answer("h1")
    for name in ("h1", "x0", "inclusion", "n=2.map"):
        (here / name).write_text("x0 -> x0")
    assert answer("./h1") == answer("inclusion") == answer("n=2.map") == identity
    assert answer("h1;") == times_h1 != identity
    for text in ("h1", "x0"):
        with pytest.raises(ExtforgeError, match="both a map and a file"):
            answer(text)
    for text in ("f.map", "maps/f", "n=3/f"):
        with pytest.raises(ExtforgeError, match="no such file"):
            answer(text)


def test_charts_and_timelines_are_known_by_their_content(sphere, tmp_path):
    resolution, path = extforge.load(sphere), tmp_path / "file"
    texts = {kind: resolution.chart(kind) for kind in ("svg", "tex", "json", "html")}
    texts |= {"timeline": resolution.timeline(), "third page": resolution.chart(page=3)}
    texts["thesis"] = "\\documentclass{book}\n" + texts["tex"]
    texts["drawing"] = '<svg xmlns="http://www.w3.org/2000/svg" width="1">\n<rect />\n<text />'
    found = {}
    for name, text in texts.items():
        path.write_text(text)
        found[name] = signatures.CHART.describes(path), signatures.TIMELINE.describes(path)
    neither = {"thesis": (False, False), "drawing": (False, False)}
    assert found == dict.fromkeys(texts, (True, False)) | {"timeline": (False, True)} | neither


RELEASED_SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="760">\n<rect />\n<text x="24">'
RELEASED_CHARTS = [
    RELEASED_SVG,
    "\\documentclass[tikz,border=4pt]{standalone}\n\\begin{document}\n"
    "\\begin{tikzpicture}[x=0.6cm,y=0.6cm]\n\\node[right] at (-1,4.5) {",
    '{\n "header": {\n  "metadata": {\n   "htmltitle": "',
    '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<meta name="viewport">\n'
    '<title>Adams chart</title>\n<script id="data" type="application/json">{"title":"',
]


def test_the_drawings_of_the_first_release_are_known(tmp_path):
    for beginning in RELEASED_CHARTS:
        (path := tmp_path / "file").write_text(f"{beginning}C2: the Adams E2 page at p = 2")
        assert signatures.CHART.describes(path)
    path.write_text(f"{RELEASED_SVG}What each rank did for C2")
    assert signatures.TIMELINE.describes(path)


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    def lines():
        yield "class,image\n"
        (tmp_path / "out").write_text("mine")

    with pytest.raises(ExtforgeError, match="exists, and is no table"):
        write_text(Destination(tmp_path / "out", signatures.INDUCED_MAP), lines())
    assert contents(tmp_path) == {"out": b"mine"}


def test_a_refusal_on_ranks_is_one_message(here):
    assert "inside the store" in refusal("chart", "s.zarr", "-o", "s.zarr/zarr.json", ranks=2)


def test_exports_and_imports_keep_to_their_memory(here):
    for words in (["export", "s.zarr", "s.h5"], ["import", "s.zarr", "copy"]):
        with pytest.raises(ExtforgeError, match="does not fit in"):
            command(*words, "--memory", "10M")
        assert list(here.iterdir()) == [here / "s.zarr"]


def add_own_files(folder):
    (folder / "drafts").mkdir()
    own = {"notes.txt": b"notes", ".hidden": b"", "drafts/paper.tex": b"paper"}
    for name, data in own.items():
        (folder / name).write_bytes(data)
    (folder / "dangling").symlink_to("nowhere")
    return own


def test_a_replaced_folder_keeps_the_files_of_the_user(here):
    extforge.resolve("C2", stem=9, store="old").products("h1", save_maps=True)
    extforge.export_store("old", "sseq", "sseq")
    extforge.import_store("s.zarr", "fresh")
    extforge.export_store("s.zarr", "fresh-sseq", "sseq")
    own, _ = add_own_files(here / "old"), add_own_files(here / "sseq")
    (in_unit := here / "old/unit.zarr/notes.txt").touch()
    with pytest.raises(ExtforgeError, match=r"would delete .*notes\.txt"):
        extforge.import_store("s.zarr", "old", overwrite=True)
    in_unit.unlink()
    extforge.import_store("s.zarr", "old", overwrite=True)
    extforge.export_store("s.zarr", "sseq", "sseq", overwrite=True)
    for folder, fresh in (("old", "fresh"), ("sseq", "fresh-sseq")):
        assert contents(here / folder) == contents(here / fresh) | own
        assert (here / folder / "dangling").is_symlink()
    assert not list(here.glob(".*"))


def test_another_zarr_group_is_no_export_for_sseq(here):
    (here / "data").mkdir()
    (here / "data/zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    with pytest.raises(ExtforgeError, match="other contents"):
        extforge.export_store("s.zarr", "data", "sseq", overwrite=True)


KILLED_AT_A_STEP = """
import os, signal, sys
from pathlib import Path
from extforge.store.destinations import Destination, FolderKind
from extforge.store.atomic_output import AtomicOutput

def replace(folder, steps):
    def step(event, arguments):
        nonlocal steps
        # The search for a store around the folder takes more steps in a deeper one.
        if event == "open" and str(arguments[0]).endswith("zarr.json"):
            return
        if event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "open"):
            if not (steps := steps - 1):
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(step)
    output = AtomicOutput(Destination(folder, FolderKind(bool, "data".__eq__), True))
    output.path.mkdir()
    (output.path / "data").write_text("new")
    output.commit()
    output.discard()

for folder in sorted(Path(sys.argv[1]).iterdir()):
    # The second kill falls in the clearing up after the first.
    for steps in folder.name.split("-"):
        if not os.fork():
            replace(folder / "out", int(steps))
            os._exit(0)
        print(folder.name, os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def test_a_kill_at_any_step_of_a_replacement_loses_nothing(tmp_path):
    kills = [f"{first}" for first in range(1, 60)]
    kills += [f"{first}-{second}" for first in range(8, 28, 2) for second in range(1, 8)]
    for name in kills:
        (out := tmp_path / name / "out").mkdir(parents=True)
        (out / "data").write_text("old")
        own = add_own_files(out)
    said = run(tmp_path, program=[sys.executable, "-c", KILLED_AT_A_STEP]).stdout
    assert {"1 -9", "59 0"} <= set(said.splitlines())
    wholes, states = [own | {"data": data} for data in (b"old", b"new")], set()
    for name in kills:
        out = tmp_path / name / "out"
        states.add(contents(out).get("data"))
        assert not out.exists() or contents(out) in wholes
        # Even a run that is refused puts the old folder back.
        with pytest.raises(ExtforgeError, match="add --overwrite"):
            AtomicOutput(Destination(out, FolderKind(bool, "data".__eq__)))
        assert contents(out) in wholes
        assert (out / "dangling").is_symlink()
    assert states == {b"old", None, b"new"}


def test_an_error_at_any_rename_leaves_the_old_store_or_the_new(here, monkeypatch):
    extforge.resolve("C2", stem=3, store="old")
    own, rename = add_own_files(here / "old"), os.rename
    for failing in count():
        calls = count()

        def flaky(*paths, failing=failing, calls=calls):
            if ".swap" in str(paths) and next(calls) == failing:
                raise PermissionError(13, "Permission denied")
            rename(*paths)

        monkeypatch.setattr(os, "rename", flaky)
        with pytest.raises(ExtforgeError, match="Permission denied"):
            extforge.import_store("s.zarr", "old", overwrite=True)
        assert contents(here / "old").items() >= own.items()
        assert not extforge.verify("old").problems
        if extforge.load("old").digest() == extforge.load("s.zarr").digest():
            break
    assert failing > len(own)


def test_chart_and_export_say_that_a_run_is_unfinished(here, caplog):
    def warnings():
        caplog.clear()
        command("chart", "s.zarr", "-o", "s.svg")
        extforge.export_store("s.zarr", "s.bpat", overwrite=True)
        return [record.message for record in caplog.records if record.levelno == logging.WARNING]

    assert warnings() == []
    with pytest.raises(Stopped):
        extforge.resolve(
            max_t=150, store="s.zarr", progress=lambda _: os.kill(os.getpid(), signal.SIGTERM)
        )
    assert warnings() == ["warning: the run to t <= 150 is unfinished"] * 2
