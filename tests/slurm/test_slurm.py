"""The batch scripts on a real SLURM. Run by: tests/slurm/cluster.sh python -m pytest tests/slurm"""

import os
import re
import sys
import time
from pathlib import Path

import psutil
import pytest
from support import EXTFORGE, PROJECT, run, saved_bidegrees, wait_for

import extforge

pytestmark = pytest.mark.skipif(
    "EXTFORGE_TEST_SLURM" not in os.environ,
    reason="needs the SLURM that tests/slurm/cluster.sh starts",
)

MAX_T = 115
ENDLESS = 200
"""A range that outlasts any test. Its job file is cut to MAX_T before the last restart."""
SMALL = ["--ntasks-per-node=1", "--time=10"]


@pytest.fixture(scope="module")
def clean():
    return extforge.resolve("S_2", max_t=MAX_T).digest()


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    yield
    slurm("scancel", "--user=root")
    wait_for(lambda: not slurm("squeue", "--noheader"))


def slurm(*command):
    return run(program=command).stdout.strip()


def write_job(max_t=MAX_T, more=""):
    text = f'module = "S_2"\nstore = "s.zarr"\nmax_t = {max_t}\ncheckpoint_every = 0.5\n{more}'
    Path("job.toml").write_text(text)


def sbatch(template, *options):
    return slurm(
        "sbatch", "--parsable", *options, PROJECT / "slurm" / f"{template}.sbatch", "job.toml"
    )


def submit():
    return run("submit", "job.toml").stdout.split()[-1]


def logs():
    return "".join(path.read_text() for path in sorted(Path().glob("*.log")))


def await_progress():
    before = saved_bidegrees("s.zarr")
    wait_for(lambda: saved_bidegrees("s.zarr") > before or not slurm("squeue", "--noheader"))
    assert slurm("squeue", "--noheader"), logs()


def await_the_end():
    wait_for(lambda: time.sleep(0.3) or not slurm("squeue", "--noheader"))


def facts(job):
    return dict(re.findall(r"(\w+)=(\S*)", slurm("scontrol", "show", "job", job)))


def kill_a_rank(job):
    wanted = {"SLURM_JOB_ID": job, "SLURM_PROCID": "1", "SLURM_CONF": os.environ["SLURM_CONF"]}

    def is_rank(process):
        try:
            return wanted.items() <= process.environ().items()
        except psutil.Error:
            return False

    (rank,) = filter(is_rank, psutil.Process(1).children(recursive=True))
    rank.kill()


def test_one_node():
    write_job(60)
    job = sbatch("single-node", "--ntasks-per-node=2")
    await_the_end()
    assert facts(job)["JobState"] == "COMPLETED"
    assert "on 2 ranks" in logs()
    assert extforge.load("s.zarr").digest() == extforge.resolve("S_2", max_t=60).digest()


def test_open_mpi_under_pmix_is_stopped_and_requeued(clean):
    if "pmix" not in run(program=["srun", "--mpi=list"]).stderr + slurm("srun", "--mpi=list"):
        pytest.skip("srun has no type pmix")
    # Both nodes are one host here, which Open MPI's shared memory does not expect.
    settings = "MPI4PY_LIBMPI=libmpi.so.40 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=lo"
    table = f'[slurm]\nnodes = 2\ntasks_per_node = 1\nmpi = "pmix"\nsetup = "export {settings}"'
    write_job(ENDLESS, table)
    job = submit()
    await_progress()
    write_job(more=table)
    slurm("scancel", "--signal=USR1", job)
    await_the_end()
    assert (facts(job)["Restarts"], facts(job)["JobState"]) == ("1", "COMPLETED"), logs()
    assert "on 2 ranks" in logs()
    assert extforge.load("s.zarr").digest(max_t=MAX_T) == clean


def test_slurms_own_warning_requeues(clean):
    """SLURM looks every 30 seconds, so this job is warned after 10 to 40 of them."""
    write_job(ENDLESS + 10)
    job = sbatch("requeue", "--ntasks-per-node=1", "--time=1", "--signal=USR1@20")
    await_progress()
    wait_for(lambda: "going on" in logs())
    write_job()
    await_the_end()
    assert int(facts(job)["Restarts"]) >= 1
    assert facts(job)["JobState"] == "COMPLETED", logs()
    assert extforge.load("s.zarr").digest(max_t=MAX_T) == clean


def test_preemption_and_then_a_killed_rank(clean):
    write_job(ENDLESS, '[slurm]\nnodes = 2\ntasks_per_node = 2\ntime = "10m"')
    job = submit()
    await_progress()
    slurm("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
    wait_for(lambda: facts(job)["Restarts"] == "1" and facts(job)["JobState"] == "RUNNING")
    assert "run the same again" in logs()
    await_progress()
    write_job()
    kill_a_rank(job)
    await_the_end()
    assert (facts(job)["Restarts"], facts(job)["JobState"]) == ("2", "COMPLETED"), logs()
    assert extforge.load("s.zarr").digest(max_t=MAX_T) == clean


def test_a_chain_goes_on_after_a_warning_a_kill_and_a_preemption(clean):
    write_job(ENDLESS)
    job = sbatch("chain", *SMALL)
    events = [
        lambda job: slurm("scancel", "--signal=USR1", job),
        kill_a_rank,
        lambda _: slurm("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true"),
    ]
    for number, event in enumerate(events):
        await_progress()
        if event is events[-1]:
            write_job()
        event(job)
        wait_for(lambda: logs().count("Submitted") > number or "not going on" in logs())  # noqa: B023
        job = max(re.findall(r"Submitted batch job (\d+)", logs()), key=int)
        assert "not going on" not in logs(), logs()
    await_the_end()
    assert facts(job)["JobState"] == "COMPLETED", logs()
    assert (facts(job)["NumTasks"], facts(job)["TimeLimit"]) == ("2", "00:10:00")
    assert extforge.load("s.zarr").digest(max_t=MAX_T) == clean


@pytest.mark.parametrize("template", ["requeue", "chain"])
def test_scancel_checkpoints_and_is_the_end(template):
    write_job(ENDLESS)
    job = sbatch(template, *SMALL)
    await_progress()
    slurm("scancel", job)
    await_the_end()
    assert (facts(job)["Restarts"], facts(job)["JobState"]) == ("0", "CANCELLED")
    assert "run the same again" in logs()
    assert "Submitted" not in logs()


@pytest.mark.parametrize(
    ("more", "reason", "restarts"),
    [
        ('time_limit = "0.1s"\n[slurm]\ntasks_per_node = 1', "no progress", "0"),
        (
            'time_limit = "8s"\n[slurm]\ntasks_per_node = 1\nmax_restarts = 1',
            "all its restarts",
            "1",
        ),
        ('memory = "10M"\n[slurm]\ntasks_per_node = 1', "exit code 1", "0"),
    ],
)
def test_requeues_are_bounded(more, reason, restarts):
    write_job(ENDLESS, more)
    job = submit()
    await_the_end()
    assert facts(job)["Restarts"] == restarts
    assert re.search(f"not going on: .*{reason}", logs())


def test_an_array_requeues_only_the_task_that_needs_it():
    text = (
        'module = ["S_2[128]", "S_2"]\nstore = "{module}.zarr"\nmax_t = 140\ncheckpoint_every = 0.5'
    )
    Path("job.toml").write_text(text)
    job = sbatch("array", "--array=0-1", *SMALL)
    wait_for(lambda: saved_bidegrees("S_2.zarr"))
    slurm("scancel", "--signal=USR1", f"{job}_1")
    await_the_end()
    assert [facts(f"{job}_{task}")["Restarts"] for task in (0, 1)] == ["0", "1"], logs()
    for store, name in (("S_2_128.zarr", "S_2[128]"), ("S_2.zarr", "S_2")):
        assert extforge.load(store).digest() == extforge.resolve(name, max_t=140).digest()


def test_the_time_limit_is_read_from_slurm():
    probe = "from extforge.cli.allocation import seconds_left; print(seconds_left(None))"
    assert 400 < float(slurm("srun", "--time=8", sys.executable, "-c", probe)) <= 480


@pytest.mark.parametrize("mpi", ["none", "pmix"])
def test_a_wrong_mpi_type_is_caught_before_anything_is_written(mpi):
    if mpi not in run(program=["srun", "--mpi=list"]).stderr + slurm("srun", "--mpi=list"):
        pytest.skip(f"srun has no type {mpi}")
    write_job()
    result = run(
        program=["srun", "-K", "-N2", "-n4", f"--mpi={mpi}", *EXTFORGE, "run", "job.toml"],
        code=None,
    )
    assert result.returncode != 0
    assert result.stderr.count("extforge: error") == result.stderr.count("--mpi=pmi2") == 1, (
        result.stderr
    )
    assert not Path("s.zarr").exists()
