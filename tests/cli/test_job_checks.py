"""A job's paths, its outputs, and what is refused before any work."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from support import contents, refusal, write_module

import extforge
from extforge import ExtforgeError
from extforge.cli.arguments import parse
from extforge.mpi.world import World

BASE = {"module": "C2", "store": "x.zarr", "stem": 12}
COMMANDS = [["run"], ["submit", "--dry-run"], ["plan"]]


def write_job(folder, slurm=None, **keys):
    def lines(table):
        return [f"{key} = {json.dumps(value)}\n" for key, value in table.items()]

    stages = [stage for stage in ("products", "massey", "maps", "chart") if stage in keys]
    keys = BASE | {"stages": ["resolve", *stages]} | keys
    (folder / "job.toml").write_text("".join([*lines(keys), "[slurm]\n", *lines(slurm or {})]))
    return folder / "job.toml"


def command(*words):
    options = parse(list(map(str, words)))
    options.command(options, World(None))


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    for name in ("S_2", "S_3", "Ceta", "C4"):
        extforge.resolve(name, stem=12, store=folder / name)
    return folder


@pytest.fixture
def folder(stores, tmp_path, monkeypatch):
    """A job's folder with some stores, while the working folder is another."""
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return shutil.copytree(stores, tmp_path / "job")


def test_no_path_of_a_job_counts_from_the_working_folder(folder, tmp_path):
    write_module(tmp_path / "elsewhere/C2.json", {"y": 7})
    (tmp_path / "elsewhere/f.map").write_text("x0 -> 0")
    (folder / "f.map").write_bytes(b"\xef\xbb\xbfx0 -> x0\r\nx1 -> 0\r\n")
    before = contents(tmp_path / "elsewhere")
    command("run", write_job(folder, maps=[["S_2", "f.map"]], products="h1", unit="u"))
    assert contents(tmp_path / "elsewhere") == before
    (tmp_path / "elsewhere/C2.json").unlink()
    moore = extforge.resolve("C2", stem=12)
    expected = moore.induced_map(extforge.load(folder / "S_2"), "x0 -> x0").csv()
    assert (folder / "x-map-1.csv").read_text() == expected
    assert extforge.load(folder / "x.zarr").table() == moore.table()
    assert extforge.load(folder / "u").dimension(3, 3) == 1


def test_variables_are_expanded_in_every_path(folder, monkeypatch):
    (far := folder.parent / "far $away").mkdir()
    monkeypatch.setenv("FAR", str(far))
    write_module(far / "m.json", {"x0": 0, "x1": 1}, "Sq1 x0 = x1")
    (far / "f.map").write_text("x0 -> x0")
    paths = {"module": "$FAR/m.json", "store": "${FAR}/$${module}", "unit": "$FAR/u"}
    command("run", write_job(folder, **paths, products="h1", maps=["$FAR/u", "$FAR/f.map"]))
    made = {"$m", "$m-products.csv", "$m-map-1.csv", "u"}
    assert {path.name for path in far.iterdir()} == {"m.json", "f.map", *made}


def test_every_run_of_a_submitted_job_finds_the_same_store(folder, monkeypatch, capsys):
    monkeypatch.setenv("SCRATCH", str(scratch := folder / "it's $here"))
    job = write_job(folder, store="$SCRATCH/x.zarr", slurm={"continue_by": "none"})
    command("submit", job, "--dry-run")
    monkeypatch.setenv("SCRATCH", str(folder / "other"))
    srun = f'srun() {{ {sys.executable} -m extforge run "${{@: -1}}"; }}\n'
    subprocess.run(["bash", "-c", srun + capsys.readouterr().out], check=True)
    assert extforge.load(scratch / "x.zarr").dimension(0, 0) == 1
    assert not (folder / "other").exists()
    write_job(folder, store="$SCRATCH/x.zarr", slurm={"setup": "export SCRATCH=/work"})
    with pytest.raises(ExtforgeError, match="setup sets SCRATCH"):
        command("submit", job, "--dry-run")


def test_a_json_chart_takes_the_place_of_no_module(folder):
    before = write_module(folder / "mine.json", {"x": 0}).read_text()
    job = write_job(folder, module=["mine.json", "C2"], store="{module}.zarr", chart=["json"] * 2)
    for _ in range(2):
        command("run", job)
    names = sorted(path.name for path in folder.glob("*.json"))
    assert names == ["C2-chart.json", "mine-chart.json", "mine.json"]
    assert (folder / "mine.json").read_text() == before


def test_a_job_replaces_another_file_only_if_it_is_told_to(folder):
    for keys, options in (({"overwrite": True}, []), ({}, ["--overwrite"])):
        (folder / "x.tex").write_text("my thesis")
        command("run", write_job(folder, chart="tex", **keys), *options)
        assert (folder / "x.tex").read_text() == extforge.load(folder / "x.zarr").chart("tex")


LIST = {"store": "{module}.zarr"}
BAD_JOBS = [
    ({"store": "$UNSET/x"}, "store: the variable UNSET"),
    ({"module": "${EMPTY}C2"}, "module: the variable EMPTY"),
    ({"maps": ["S_2", "$UNSET/f.map"]}, "maps: the variable UNSET"),
    ({"store": "${EMPTY:-a}/x"}, "write $NAME"),
    ({"store": "~no-such-user/x"}, "home folder of no user"),
    ({"store": "thesis.tex/x"}, "not a writable folder"),
    ({"store": "thesis.zarr", "chart": "tex"}, "set overwrite = true"),
    ({"store": "S_2/x", "chart": "svg", "overwrite": True}, "inside the store"),
    ({"module": "x-chart", "chart": "json", "overwrite": True}, "which is read"),
    ({"module": ["x.json", "x-chart"], **LIST, "chart": "json", "overwrite": True}, "is read"),
    ({"massey": ["h0", "h1"], "unit": "x-massey-1.csv"}, "which is read"),
    ({"store": "linked", "chart": ["svg", "tex"]}, "two outputs"),
    ({"products": "nonsense"}, 'products: class "nonsense"'),
    ({"products": "d0"}, "needs (n, s) = (14, 4), outside the range"),
    ({"products": "x_3_1_1"}, "there is no x_3_1_1"),
    ({"products": "λ h1"}, "needs --secondary"),
    ({"products": "all", "secondary": True}, "does not go with secondary"),
    ({"products": "h1", "unit": "Ceta"}, "unit: "),
    ({"products": "h1", "unit": "x.zarr"}, "not of the sphere"),
    ({"products": "h1", "unit": "thesis.tex"}, "is a file"),
    ({"massey": ["h0", "h1", "h0"]}, "for a class of a module"),
    ({"massey": ["x_0_0_0", "h1"]}, "need s >= 1"),
    ({"massey": ["h3", "h3"]}, "needs (n, s) = (14, 2)"),
    ({"massey": ["h2", "h1", "x_8_2_0"]}, "needs (n, s) = (13, 3)"),
    ({"massey": ["h1", "h1"]}, "undefined"),
    ({"massey": ["h0", "h1", "x_0_0_0"]}, "undefined"),
    ({"massey": ["h0", "h1"], "secondary": True}, "needs all three"),
    ({"module": "C4", "maps": ["C4", "x0 -> x0"]}, "only one side"),
    ({"module": "S_2[3]", "unstable": True, "massey": ["h0", "h1"]}, "unstable Ext"),
    ({"module": "S_2[3]", "unstable": True, "maps": ["S_2", "x0 -> x0"]}, "another unstable"),
    ({"module": "C2", "unstable": True}, "not unstable"),
    ({"maps": ["nowhere", "x0 -> x0"]}, "no store at"),
    ({"module": ["C2", "S_2"], **LIST, "maps": ["S_2.zarr", "x0 -> x0"]}, "makes none in time"),
    ({"maps": ["S_3", "x0 -> x0"]}, "algebras differ"),
    ({"maps": ["S_2", "f.map"]}, "no such file"),
    ({"maps": ["S_2", "x0 -> y9"]}, "y9"),
    ({"maps": ["S_2", "x_20_4_0 -> x0"]}, "needs (n, s) = (20, 4)"),
    ({"maps": ["S_2", "x_1_1_3"]}, "there is no x_1_1_3"),
    ({"module": "Ceta", "maps": ["S_2", "x2 -> x0; x0 -> x0"]}, "change degrees differently"),
    ({"module": "S_2", "maps": ["Ceta", "x0 -> x0"]}, 'map "x0 -> x0"'),
    ({"module": "j", "maps": ["x.zarr", "x_0_0_0"]}, "no map of modules"),
    ({"stages": ["d2"]}, 'put "resolve" before "d2"'),
    ({"stages": ["verify", "resolve"]}, 'put "resolve" before "verify"'),
    ({"module": "Ceta", "store": "Ceta", "stem": 13, "stages": ["chart"]}, "is not complete"),
]


@pytest.mark.parametrize(("keys", "message"), BAD_JOBS, ids=[message for _, message in BAD_JOBS])
def test_a_bad_job_is_refused_before_any_work(keys, message, folder, monkeypatch):
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.delenv("UNSET", raising=False)
    (folder / "thesis.tex").write_text("mine")
    (folder / "linked.svg").symlink_to("linked.tex")
    for name in ("x.json", "x-chart.json"):
        write_module(folder / name, {"x": 0})
    job = write_job(folder, **keys)
    before = sorted(folder.parent.rglob("*")), contents(folder)
    for words in COMMANDS:
        with pytest.raises(ExtforgeError, match=f"job.toml: .*{re.escape(message)}"):
            command(*words, job)
    assert (sorted(folder.parent.rglob("*")), contents(folder)) == before


@pytest.mark.parametrize(
    "keys",
    [
        {"module": ["S_2", "C2"], **LIST, "maps": ["S_2.zarr", "x0 -> x0"]},
        {"products": "h1", "maps": ["x.zarr/unit.zarr", "x0 -> x0"]},
        {"module": "C2[-5]", "stem": 2, "products": "h3", "massey": ["h1", "h0", "x_-5_0_0"]},
        {"module": "S_2", "stem": 8, "max_s": 3, "massey": ["h1", "h2", "h1"]},
        {"module": "S_2", "stem": 3, "max_s": 4, "massey": ["h0", "h1", "h0"], "secondary": True},
        {"module": "S_3", "stem": 10, "max_s": 2, "massey": ["h0", "h0", "h0"]},
        {"module": "C4", "products": "h1"},
        {"module": "S_2", "maps": [["Ceta", "x0 -> x2"], ["S_2", "h1"]]},
        {"module": "RP_inf", "maps": ["x.zarr", "x1 -> x1; x3 -> x3; x7 -> x7; x15 -> x15"]},
        {"module": "j", "maps": ["x.zarr", "x0 -> x0; x7 -> x7"]},
        {"module": "Ceta", "maps": ["S_2", "x0 ->" + " " * 300 + "x0"]},
        {"module": "Ceta", "store": "Ceta", "stages": ["chart", "verify"]},
    ],
    ids=lambda keys: "",
)
def test_a_job_at_the_edge_of_the_checks_runs(keys, folder):
    command("run", write_job(folder, **keys))
    assert [*folder.glob("*.csv"), *folder.glob("*.html")]


def test_a_refusal_on_ranks_is_one_message(folder):
    assert "outside the range" in refusal("run", write_job(folder, products="d0"), ranks=2)


def test_a_plan_has_the_ranks_that_submit_asks_for_and_names_its_stages(tmp_path, capsys):
    job = write_job(tmp_path, slurm={"nodes": 3}, chart="svg")
    command("submit", job, "--dry-run")
    tasks = int(re.search(r"--ntasks-per-node=(\d+)", capsys.readouterr().out)[1])
    command("plan", job)
    said = capsys.readouterr().out
    assert f"on {3 * tasks} rank(s)" in said
    assert "stages covered  resolve\nstages left out chart\n" in said


@pytest.mark.parametrize(
    ("keys", "slurm", "fits", "advice"),
    [
        ({}, {}, None, None),
        ({}, {"memory": 0}, None, None),
        ({}, {"memory": "16G"}, True, None),
        ({}, {"memory": "1G"}, False, "raise slurm.memory to .*slurm.tasks_per_node from 4"),
        ({}, {"memory": "1G", "sbatch": "--ntasks-per-node=1"}, None, None),
        ({"memory": "250M"}, {"memory": "16G"}, False, "raise memory to"),
        ({"module": "DA1"}, {"memory": "2G"}, None, "may need"),
        ({"module": "DA1"}, {"memory": "500M"}, False, "need .*MB to "),
        ({"module": "j"}, {"memory": "1G"}, None, "may need"),
    ],
)
def test_submit_refuses_a_job_only_if_it_cannot_fit(keys, slurm, fits, advice, tmp_path, capsys):
    job = write_job(tmp_path, slurm, **{"module": "S_2", "stem": 170, "max_s": 12} | keys)
    command("plan", job, "--json")
    (plan,) = json.loads(capsys.readouterr().out)
    assert plan["fits"] is fits
    assert re.search(advice, plan["memory_advice"]) if advice else plan["memory_advice"] is None
    if fits is False:
        with pytest.raises(ExtforgeError, match=advice):
            command("submit", job, "--dry-run")
    else:
        command("submit", job, "--dry-run")
        assert capsys.readouterr().out.startswith("#!/bin/bash")
