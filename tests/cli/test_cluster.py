"""Setup lines, memory limits and a silent controller. tests/slurm has what needs a real SLURM."""

import json
import os

import pytest
from support import python, run

from extforge.cli import allocation, cgroups, controller
from extforge.cli.jobs import scripts as slurm
from extforge.cli.jobs.file import read_job_file
from extforge.errors import ExtforgeError
from extforge.mpi.world import World

MB = 1_000_000


def job_file(folder, setup=()):
    table = f'[slurm]\ncontinue_by = "none"\nsetup = {json.dumps(list(setup))}'
    (folder / "job.toml").write_text(f'module = "C2"\nstore = "s.zarr"\nstem = 5\n{table}')
    return read_job_file(folder / "job.toml")


def run_setup(folder, lines, code):
    script = 'srun() { false | true && echo "ran $word"; }\n'
    script += slurm.batch_script(job_file(folder, lines))
    return run(program=["bash", "-c", script], cwd=folder, code=code)


@pytest.mark.parametrize(
    "line",
    [
        "source ./absent && echo loaded",
        "true && false",
        "false | cat",
        "false; true",
        "! true",
        "(false)",
        "word=$(false)",
        "load() { false; true; }; load",
        'false && echo "it\'s {not} $(run)" # a comment',
    ],
)
def test_a_failing_setup_line_ends_the_job_and_is_named(line, tmp_path):
    result = run_setup(tmp_path, ["set +e", line], code=1)
    assert result.stdout == ""
    assert result.stderr.count("this setup line failed") == 1
    assert result.stderr.endswith(f": {line}\n")


def test_a_setup_line_that_is_no_shell_code_is_refused_at_once(tmp_path):
    with pytest.raises(ExtforgeError, match='begins with "echo \'unclosed"'):
        slurm.batch_script(job_file(tmp_path, ["true", "echo 'unclosed", "true"]))


def test_setup_lines_share_the_shell_and_a_command_may_span_several(tmp_path):
    lines = [
        "# a comment",
        "trap 'echo tidied' EXIT",
        "false || declare word=$(false; echo a)",
        "if false; then",
        "word=no",
        "fi",
        "true &&",
        "export \\",
        "word+=b",
        "read -r more << END",
        "c",
        "END",
        "word+=$more",
    ]
    result = run_setup(tmp_path, lines, code=0)
    assert (result.stdout, result.stderr) == ("ran abc\ntidied\n", "")


def write_tree(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


def mount(folder, version, root="/"):
    point = str(folder / "the cgroups").replace(" ", "\\040")
    source = "cgroup cgroup rw,memory" if version == 1 else "cgroup2 cgroup2 rw"
    return f"40 36 0:36 {root} {point} rw,relatime shared:9 - {source}"


@pytest.fixture
def _outside_slurm(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.mark.usefixtures("_outside_slurm")
@pytest.mark.parametrize("version", [1, 2])
def test_each_cgroups_limit_is_shared_among_the_ranks_in_it(version, tmp_path):
    name, unlimited = (
        ("memory.limit_in_bytes", 2**63 - 4096) if version == 1 else ("memory.max", "max")
    )
    limits = {"": unlimited, "job": 1000 * MB, "job/step": unlimited, "job/step/0": 300 * MB}
    limits |= {"job/step/1": unlimited, "other": 900 * MB, "unused": MB}
    write_tree(tmp_path, {f"the cgroups/{path}/{name}": limit for path, limit in limits.items()})
    for rank, path in enumerate(["job/step/0", "job/step/1", "other"]):
        own = f"5:cpu:/unused\n4:memory:/{path}\n0::/unused" if version == 1 else f"0::/{path}"
        write_tree(tmp_path, {f"{rank}/cgroup": own, f"{rank}/mountinfo": mount(tmp_path, version)})
    shares = run(tmp_path, program=python("shares.py"), ranks=3).stdout.split()
    # Ranks that share a limit each count the same 100 MB of libraries.
    assert list(map(int, shares)) == [300 * MB, 550 * MB, 900 * MB]


@pytest.mark.usefixtures("_outside_slurm")
@pytest.mark.parametrize(
    ("version", "own", "files"),
    [
        (2, "0::/pod/box", {"memory.max": 200 * MB}),
        (2, "0::/pod/box/a:b", {"a:b/memory.max": 300 * MB, "a:b/memory.high": 200 * MB}),
        (1, "4:memory:/pod/box", {"memory.stat": f"rss 5\nhierarchical_memory_limit {200 * MB}"}),
    ],
)
def test_the_limit_of_a_container(version, own, files, tmp_path, monkeypatch):
    write_tree(tmp_path / "the cgroups", files)
    write_tree(tmp_path, {"cgroup": own, "mountinfo": mount(tmp_path, version, "/pod/box")})
    monkeypatch.setattr(cgroups, "PROC", tmp_path)
    assert allocation.memory_for_a_rank(World(None)) == 200 * MB


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Makes a stand-in for a SLURM command, which does each step in turn and repeats the last."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.delenv("SLURM_JOB_END_TIME", raising=False)
    monkeypatch.setattr(controller, "_attempts", lambda patience: range(5 if patience else 1))

    def make(name, *steps):
        cases = "".join(f"{number}) {step};;\n" for number, step in enumerate(steps[:-1], 1))
        script = f'echo >> "$0.calls"\ncase $(wc -l < "$0.calls") in\n{cases}*) {steps[-1]};;\nesac'
        write_tree(tmp_path, {name: f"#!/bin/bash\n{script}"})
        (tmp_path / name).chmod(0o755)
        return lambda: len((tmp_path / f"{name}.calls").read_text())

    return make


TIMED_OUT = "echo 'Socket timed out on send/recv operation' >&2; exit 1"


def test_no_kind_of_silence_is_taken_for_a_jobs_state(command, tmp_path, monkeypatch):
    monkeypatch.setattr(controller, "_CALL_SECONDS", 1)
    command("scontrol", TIMED_OUT, "exec sleep 60", "true", "echo JobState=RUNNING")
    assert slurm.why_not_continue(job_file(tmp_path), 75, "old mark", 3) is None
    command("scontrol", TIMED_OUT)
    with pytest.raises(controller.NoAnswer, match=r"cannot tell .* Socket timed out"):
        slurm.why_not_continue(job_file(tmp_path), 75, "old mark", 3)


@pytest.mark.parametrize(("reason", "goes_on"), [("TimeLimit", True), ("None", False)])
def test_a_job_that_slurm_ends_goes_on_only_after_its_limit(reason, goes_on, command, tmp_path):
    command("scontrol", f"echo JobState=COMPLETING Reason={reason} Requeue=1")
    assert (slurm.why_not_continue(job_file(tmp_path), 75, "old mark", 3) is None) == goes_on


def test_the_time_left_is_asked_again_and_is_never_lost_in_silence(command, caplog, monkeypatch):
    command("squeue", TIMED_OUT, "echo 10:00")
    assert allocation.seconds_left(None) == 600
    command("squeue", TIMED_OUT)
    assert allocation.seconds_left(None) is None
    assert "squeue did not answer" in caplog.text
    monkeypatch.setenv("SLURM_JOB_END_TIME", "1000")
    assert allocation.seconds_left(None) < 0


def test_sbatch_is_repeated_only_when_the_job_is_known_to_be_missing(command):
    command("squeue", "true")
    calls = command("sbatch", TIMED_OUT, "echo Submitted batch job 8")
    assert (controller.submit_script(""), calls()) == ("Submitted batch job 8\n", 2)
    command("sbatch", "echo Invalid account >&2; exit 1")
    with pytest.raises(ExtforgeError, match="refused the job: Invalid account"):
        controller.submit_script("")
    assert calls() == 3
    command("sbatch", TIMED_OUT)
    command("squeue", TIMED_OUT)
    with pytest.raises(controller.NoAnswer, match="may have been submitted"):
        controller.submit_script("")
    assert calls() == 4
