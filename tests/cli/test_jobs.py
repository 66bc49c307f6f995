"""Job files, limits, plans, timelines and the doctor."""

import json
import re
import shlex
import subprocess
import xml.etree.ElementTree as ET

import psutil
import pytest
from support import PROJECT, contents, python, refusal, run, write_module

import extforge
from extforge import ExtforgeError
from extforge import units as quantities
from extforge.cli import allocation
from extforge.cli.jobs.checks import check_job
from extforge.cli.jobs.file import read_job_file
from extforge.cli.jobs.scripts import batch_script
from extforge.mpi.world import World
from extforge.records.run_log import Activity, read_logs
from extforge.service import open_snapshot

BASE = 'module = "C2"\nstore = "c2.zarr"\nstem = 20\n'


def job_file(folder, text, name="job.toml"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.slow
def test_a_job_runs_its_stages_for_each_module_from_any_folder(tmp_path):
    write_module(tmp_path / "mine.json", {"x": 0, "y": 4}, "Sq4 x = y")
    text = """
        module = ["mine[1]", "Ceta"]
        store = "out/{module}.zarr"
        max_t = 30
        qi_min_bytes = 0
        stages = ["resolve", "verify-deep", "prune"]
    """
    job = job_file(tmp_path, text)
    run("run", job, "--index", 1, cwd="/")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["Ceta.zarr"]
    assert run("run", job, ranks=2, cwd="/").stdout.count("is sound") == 2
    assert (
        extforge.load(tmp_path / "out/mine_1.zarr").digest()
        == extforge.resolve("Cnu[1]", max_t=30).digest()
    )
    assert not (tmp_path / "out/Ceta.zarr/qi").exists()


def test_a_job_file_as_people_save_it(tmp_path):
    clean = BASE + 'checkpoint_every = 90\nqi = "none"\n[slurm]\ntime = "2h"\nmemory = "4G"\n'
    typed = '\ufeffModule=" C2 "\nSTORE = "c2.zarr"\nstem = "20"\ncheckpoint-every = "1m 30s"\n'
    typed += 'qi = "None"\nstages = "Resolve"\n[SLURM]\nTime = 120\nmemory = 4096\n'
    assert read_job_file(job_file(tmp_path, typed.replace("\n", "\r\n"))) == read_job_file(
        job_file(tmp_path, clean)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "max_ss = 3", 'the key "max_ss" is unknown; did you mean "max_s"?'),
        (BASE + "nodes = 3", "it belongs under the line [slurm]"),
        (BASE + "[slurm]\nmax_s = 3", "it belongs above the line [slurm]"),
        (BASE + "[slrum]\nnodes = 3", 'did you mean "slurm"?'),
        (BASE + "[slurm]\nacount = 'a'", 'did you mean "account"?'),
        (BASE + "stages = ['resolv']", 'did you mean "resolve"?'),
        (BASE + "stages = ['export']", "the choices are: resolve, products"),
        (BASE + "products = 'all'", '"stages" lacks "products"'),
        (BASE + "stages = ['massey']\nmassey = ['h0']", "is not a list such as"),
        (BASE + "max_s = 1.5", "max_s: 1.5 is not an integer"),
        (BASE + "max_s = true", "max_s: True is not an integer"),
        (BASE + "Stem = 3", 'the key "stem" is given twice'),
        (BASE + "max_t = 3", 'give one of the keys "stem" and "max_t"'),
        (BASE + "time_limit = 'soon'", "no positive duration"),
        (BASE + "[slurm]\nnodes = 0", "slurm.nodes: 0 is less than 1"),
        (BASE + "[slurm]\naccount = 'a b; c'", "may hold only letters"),
        (BASE + '[slurm]\nsbatch = ["--x\\necho"]', "not one line"),
        (BASE + "[slurm]\nsbatch = ['echo']", "is no option of sbatch"),
        (BASE + "max_s = ", "end of document"),
        (BASE.replace('"C2"', '["C2", "Cnu"]'), "a store of its own"),
        (BASE.replace("store", "#"), 'the key "store" is missing'),
        (BASE.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: "",
)
def test_a_wrong_job_file_is_refused_with_a_suggestion(text, message, tmp_path):
    with pytest.raises(ExtforgeError, match=f"job.toml.*{re.escape(message)}"):
        read_job_file(job_file(tmp_path, text))


@pytest.mark.parametrize("command", ["run", "submit", "plan"])
def test_a_bad_later_module_is_refused_before_any_work(command, tmp_path):
    job = job_file(tmp_path, 'module = ["C2", "nowhere"]\nstore = "{module}"\nstem = 9')
    assert "module nowhere" in refusal(command, job)
    assert list(tmp_path.iterdir()) == [job]


@pytest.mark.parametrize(
    "path", sorted((PROJECT / "jobs").glob("*.toml")), ids=lambda path: path.name
)
def test_the_examples_are_valid(path):
    example = read_job_file(path)
    check_job(example, example.jobs)
    subprocess.run(["bash", "-n"], input=batch_script(example), text=True, check=True)


def test_durations_and_sizes():
    durations = {
        "90": 90,
        "1.5h": 5400,
        "2:30": 150,
        "1:00:00": 3600,
        "1-2": 93600,
        "1-0:01:01": 86461,
    }
    assert {text: quantities.duration(text) for text in durations} == durations
    assert quantities.duration(quantities.slurm_duration(200_000)) == 200_000
    sizes = {"7": 7, "2k": 2048, "1.5 GiB": 3 << 29, "500MB": 500 << 20}
    assert {text: quantities.size(text) for text in sizes} == sizes


@pytest.mark.parametrize("how", ["requeue", "chain", "none"])
def test_submit_fills_in_a_script_and_a_path_stays_a_path(how, tmp_path):
    (folder := tmp_path / "a b'$(touch pwned)\n#SBATCH").mkdir()
    slurm = f"""[slurm]
        account = 42
        partition = "big"
        qos = "long"
        time = "1-12"
        nodes = 3
        tasks_per_node = 16
        cpus_per_task = 3
        memory = "1.5G"
        mpi = "pmix"
        continue_by = "{how}"
        sbatch = ["--mail-type=END", "#SBATCH --exclusive"]
        setup = ["greeting=hello"]
    """
    job = job_file(folder, BASE + slurm, "my `job`.toml")
    script = run("submit", job, "--dry-run").stdout
    assert set(re.findall(r"#SBATCH (--\S+)", script)) >= {
        "--account=42", "--partition=big", "--qos=long", "--time=1-12:00:00", "--nodes=3",
        "--ntasks-per-node=16", "--cpus-per-task=3",
        "--mem=1536M", "--signal=USR1@120", "--mail-type=END",
        "--exclusive", "--job-name=my__job_", "--requeue" if how == "requeue" else "--no-requeue",
    }  # fmt: skip
    fake_srun = 'srun() { printf "%s|" "$greeting" "$SLURM_MPI_TYPE" "${@: -1}"; }\n'
    result = run(program=["bash", "-c", fake_srun + script], cwd=tmp_path)
    assert result.stdout == f"hello|pmix|{job}|"
    assert not list(tmp_path.rglob("pwned"))
    assert shlex.quote(str(job)) in script


@pytest.mark.slow
def test_a_time_limit_checkpoints_and_exits_with_75(tmp_path):
    result = run(
        "resolve",
        "S_2",
        "--max-t",
        200,
        "--store",
        tmp_path,
        "--time-limit",
        "6s",
        ranks=2,
        code=75,
    )
    assert "run the same again" in result.stderr
    assert not extforge.verify(tmp_path).problems
    with pytest.raises(extforge.Stopped):
        extforge.resolve(max_t=200, store=tmp_path, time_limit=3)
    assert extforge.load(tmp_path).unfinished == ["t <= 200"]


def test_limits_are_read_from_slurm(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(allocation, "ask_slurm", lambda *_: "1-00:00:05")
    assert allocation.seconds_left(None) == allocation.seconds_left(10**9) == 86405
    monkeypatch.setattr(allocation, "ask_slurm", lambda *_: "UNLIMITED")
    assert allocation.seconds_left(None) is None
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "3")
    assert allocation.memory_for_a_rank(World(None)) == 300 << 20
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    monkeypatch.delenv("SLURM_MEM_PER_CPU")
    assert 0 < allocation.memory_for_a_rank(World(None)) <= psutil.virtual_memory().total


def test_a_job_that_cannot_fit_says_so(tmp_path):
    message = refusal(
        "resolve", "S_2", "--stem", 380, "--store", tmp_path, "--memory", "1G", ranks=2
    )
    assert re.search(
        r"does not fit in 1.07GB a rank: with the tables of the algebra, a rank needs [\d.]+GB",
        message,
    )


@pytest.mark.parametrize(
    ("env", "fix"),
    [
        ({"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}, "--mpi=pmi"),
        ({"PMI_SIZE": "2", "PMI_RANK": "0", "MPI4PY_LIBMPI": "/nonexistent"}, "no MPI library"),
    ],
)
def test_processes_that_cannot_reach_each_other_write_nothing(env, fix, tmp_path):
    assert fix in refusal("resolve", "S_2", "--stem", 3, "--store", tmp_path / "store", env=env)
    assert not list(tmp_path.iterdir())


def test_the_doctor(tmp_path):
    assert [line[:2] for line in run("doctor", tmp_path, ranks=2).stdout.splitlines()] == ["ok"] * 4
    assert not contents(tmp_path)
    (tmp_path / "file").touch()
    env = {"MPI4PY_LIBMPI": "/nonexistent", "EXTFORGE_CACHE_DIR": str(tmp_path / "file")}
    report = run("doctor", tmp_path / "absent", env=env, code=1).stdout
    assert [line[:4] for line in report.splitlines()] == ["FAIL"] * 4


def test_each_run_logs_its_tasks_and_the_timeline_draws_them(tmp_path):
    store, module = tmp_path / "store", write_module(tmp_path / "<a&b>.json", {"x": 0})
    run("resolve", module, "--max-t", 30, "--store", store)
    run("resolve", "--max-t", 70, "--store", store, ranks=3)
    runs = json.loads(run("status", store, "--json", "--timeline", tmp_path / "t.svg").stdout)[
        "runs"
    ]
    assert [(facts["ranks"], facts["bytes_sent"] > 0) for facts in runs] == [(1, False), (3, True)]
    logs = read_logs(open_snapshot(store))[1].values()
    assert all(log.timeline.sum() == pytest.approx(log.seconds, rel=1e-3) for log in logs)
    multiplied = {
        (int(t - s), int(s))
        for log in logs
        for s, t, what, _ in log.tasks
        if what == Activity.MULTIPLY
    }
    # A block is logged at one of its bidegrees, and has at most 8 here.
    found = {(n, s) for n, s in extforge.load(store).table() if n + s > 30 and n > 0}
    assert multiplied <= found <= {(n + i, s) for n, s in multiplied for i in range(-7, 8)}
    texts = [node.text for node in ET.parse(tmp_path / "t.svg").iter() if node.text]
    assert [text for text in texts if text.startswith("rank")] == [
        "rank 0",
        "rank 0",
        "rank 1",
        "rank 2",
    ]
    assert any("<a&b>" in text for text in texts)


@pytest.mark.slow
def test_a_plan_predicts_the_store_and_writes_nothing(tmp_path):
    job = job_file(tmp_path, 'module = "S_2"\nstore = "s.zarr"\nmax_t = 100\nqi_min_bytes = "8K"')

    def plan(*options):
        return json.loads(run("plan", job, "--json", *options).stdout)[0]

    alone, together = plan("--ranks", 1), plan()
    assert list(tmp_path.iterdir()) == [job]
    assert alone["efficiency"] > 0.95
    assert alone["bidegrees_left"] == 5151
    assert alone["seconds"] / 4 < together["seconds"] < alone["seconds"]
    run("run", job)
    status = extforge.load(tmp_path / "s.zarr").status()
    assert 1 / 1.5 < alone["store_bytes"] / status["bytes"] < 1.5
    assert 1 / 1.5 < alone["store_files"] / status["files"] < 1.5
    assert plan("--fit", tmp_path / "s.zarr")["bidegrees_left"] == 0
    assert "wall time" in run("plan", job).stdout


@pytest.mark.slow
def test_heavy_bidegrees_are_stopped_and_go_on_with_other_ranks(tmp_path):
    """With every search taken for a heavy one."""
    command = ["resolve", "Joker", "--max-t", 64, "--max-s", 4, "--store", tmp_path]
    run(*command, program=python("heavy.py"), ranks=4, env={"STOP_AFTER_SLICES": "100"}, code=75)
    assert list(open_snapshot(tmp_path).keys("partial_differential"))
    run(*command, program=python("heavy.py"), ranks=3)
    assert not list(open_snapshot(tmp_path).keys("partial_differential"))
    assert extforge.load(tmp_path).digest() == extforge.resolve("Joker", max_t=64, max_s=4).digest()
