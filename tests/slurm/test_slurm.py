"""The batch scripts on a real SLURM. Run by: tests/slurm/cluster.sh python -m pytest tests/slurm"""

import os
import pty
import re
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import EXTFORGE, PROJECT, finish, run, saved_bidegrees, start, wait_for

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


@pytest.mark.parametrize("cpus", [1, 2])
def test_a_rank_has_a_thread_for_each_cpu_of_its_task(cpus):
    probe = "from extforge.mpi import cores, world; print(cores.share_of_cores(world.World(None)))"
    share = slurm("srun", "-n1", f"-c{cpus}", sys.executable, "-c", probe)
    assert int(share) == min(cpus, len(os.sched_getaffinity(0)))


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
    table = '[slurm]\nnodes = 2\ntasks_per_node = 2\ncpus_per_task = 2\ntime = "10m"'
    write_job(ENDLESS, f"threads = 2\n{table}")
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
    # `submit` would refuse a job that does not fit.
    job = sbatch("requeue", *SMALL) if "memory" in more else submit()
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


OPEN_MPI = {"MPI4PY_LIBMPI": "libmpi.so.40", "OMPI_MCA_oob_tcp_if_include": "lo"}
TINY = "extforge resolve C2 --stem 5"


def in_a_terminal(options, typed="", env=None):
    """What `srun --pty` shows, when this is typed into it."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = start(program=["timeout", "120", "srun", "--pty", *options], env=env, **streams)
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "r+b", buffering=0) as terminal, suppress(OSError):
        terminal.write(f"{typed}; exit\n".encode() if typed else b"")
        while more := terminal.read(4096):
            shown += more
    assert finish(process, None).returncode == 0, shown.decode()
    return shown.decode()


def ranks_of_runs(output):
    return [int(ranks) for ranks in re.findall(r" s on (\d+) rank", output)]


@pytest.mark.parametrize(
    ("options", "env", "mpiexec"),
    [
        ("-n1 --mpi=pmi2", {}, None),
        ("-n1 --mpi=none", OPEN_MPI, None),
        ("-n3 --mpi=pmi2", {}, "SLURM_OVERLAP=1 mpiexec"),
        ("-n3 --mpi=pmix", {}, "mpiexec -launcher fork"),
        ("-n3 --mpi=pmix", OPEN_MPI, "SLURM_OVERLAP=1 mpiexec.openmpi --allow-run-as-root"),
    ],
)
def test_commands_in_a_shell_run_alone_unless_a_launcher_starts_them(options, env, mpiexec):
    typed = f'{TINY} --store s.zarr && extforge verify s.zarr && table="$({TINY})"'
    typed += f" && {mpiexec} -n 2 {TINY} < /dev/null" if mpiexec else ""
    output = in_a_terminal([*options.split(), "bash", "--norc"], typed, env)
    assert ranks_of_runs(output) == ([1, 1, 2] if mpiexec else [1, 1]), output


def test_a_script_under_pty_runs_on_all_tasks():
    output = in_a_terminal(["-n2", "--mpi=pmi2", "bash", "-c", f"{TINY}; true"])
    assert ranks_of_runs(output) == [2], output


@pytest.mark.parametrize("options", ["-n1 --mpi=pmi2", "-n3 --mpi=pmix"])
def test_a_job_from_a_shell_inherits_nothing_that_misleads_it(options):
    Path("job.sh").write_text(
        f"""#!/bin/bash
        {TINY}
        srun --mpi=pmi2 {TINY}
        srun -K --mpi=none {TINY} --store s.zarr
        exec {TINY}
        """
    )
    in_a_terminal([*options.split(), "bash", "--norc"], "sbatch -n2 --output=job.log job.sh")
    await_the_end()
    assert ranks_of_runs(logs()) == [1, 2, 1], logs()
    assert logs().count("each is rank 0 of its own job. Give srun --mpi=") == 1, logs()
    assert not Path("s.zarr").exists()


def test_open_mpi_without_pmi_gets_one_message_under_pmi2():
    srun = ["srun", "-K", "-n2", "--mpi=pmi2"]
    result = run(program=[*srun, *TINY.split()], env=OPEN_MPI, code=None)
    assert result.stderr.count("does not suit Open MPI") == 1, result.stderr
    assert "MPI_Init" not in result.stderr


def test_open_mpi_with_pmi_runs_under_pmi2():
    if not (settings := os.environ.get("EXTFORGE_TEST_OMPI_PMI")):
        pytest.skip("EXTFORGE_TEST_OMPI_PMI selects no Open MPI that was built --with-pmi")
    env = dict(word.split("=", 1) for word in settings.split())
    result = run(program=["srun", "-K", "-n2", "--mpi=pmi2", *TINY.split()], env=env)
    assert ranks_of_runs(result.stderr) == [2]


def time_out_once(command, pattern, is_carried_out):
    """Put a command on the PATH whose first call with matching arguments reports a time-out."""
    real = shutil.which(command)
    (wrapper := Path("bin", command).absolute()).parent.mkdir(exist_ok=True)
    wrapper.write_text(
        f"""#!/bin/bash
        for pattern in {pattern}; do
            [[ $* == *$pattern* ]] && mkdir "{wrapper}-$pattern" 2> /dev/null || continue
            {f'{real} "$@" > /dev/null' if is_carried_out else ""}
            echo "{command}: error: Socket timed out on send/recv operation" >&2
            exit 1
        done
        exec {real} "$@"
        """
    )
    wrapper.chmod(0o755)


@pytest.mark.parametrize("how", ["requeue", "chain"])
def test_a_job_goes_on_exactly_once_though_calls_time_out(how):
    time_out_once("scontrol", "show requeue", is_carried_out=False)
    time_out_once("squeue", "%L %l", is_carried_out=False)
    time_out_once("sbatch", "--comment --dependency", is_carried_out=True)
    table = f'[slurm]\ntasks_per_node = 1\ncontinue_by = "{how}"'
    write_job(ENDLESS, table)
    path = {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
    job = run("submit", "job.toml", env=path).stdout.split()[-1]
    assert slurm("squeue", "--noheader", "--format=%i") == job
    await_progress()
    write_job(40, table)
    slurm("scancel", "--signal=USR1", job)
    await_the_end()
    assert ranks_of_runs(logs()) == [1], logs()
    assert logs().count("not going on") == logs().count("the job is done") == 1, logs()
    assert len(list(Path("bin").glob("*-*"))) == {"requeue": 4, "chain": 5}[how]
