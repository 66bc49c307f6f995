"""This module fills in the batch scripts, and decides whether a job that has ended goes on."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from importlib import metadata, resources
from typing import Any

from extforge.cli.allocation import slurm_job_id
from extforge.cli.controller import NoAnswer, ask_slurm
from extforge.cli.jobs.file import JobFile
from extforge.cli.jobs.memory import cpus_of
from extforge.errors import ExtforgeError
from extforge.records.map_registry import UNIT_FOLDER
from extforge.store.keys import BidegreeKind
from extforge.store.snapshot import find_snapshot
from extforge.units import slurm_duration

_TEMPLATES = {"requeue": "requeue", "chain": "chain", "none": "single-node"}
_DEFAULT_RESTARTS = 100
_LONGEST_WARNING = 120
_FIRST_SIGNAL_CODE = 128
_PATIENCE_SECONDS = 900
"""This is long enough for a controller to be restarted. The nodes are idle meanwhile."""
_SETUP = """\
setup_failed() {{
    ((BASH_SUBSHELL)) && return
    echo "not starting: this setup line failed, with exit code $1: $setup_line" >&2
    exit 1
}}
setup_lines=(
{lines}
)
# By itself, set -e would pass over a failure on the left of &&.
for setup_line in "${{setup_lines[@]}}"; do
    set -eE -o pipefail
    trap 'setup_failed $?' ERR
    eval "$setup_line"
done
trap - ERR
set +eE +o pipefail"""


def _default_mpi_type() -> str | None:
    """PyPI's MPICH speaks only PMI-2. For a cluster's own MPI, the site's default is best."""
    return "pmi2" if any(metadata.distributions(name="mpich")) else None


def _directives(job_file: JobFile) -> dict[str, Any]:
    slurm = job_file.slurm
    name = re.sub(r"[^\w.-]", "_", job_file.path.stem, flags=re.ASCII)
    directives = {"job-name": name} | {
        key: slurm[key] for key in ("account", "partition", "qos", "nodes") if key in slurm
    }
    directives["ntasks-per-node"] = slurm["tasks_per_node"]
    directives["cpus-per-task"] = cpus_of(job_file)
    if "memory" in slurm:
        directives["mem"] = f"{-(-slurm['memory'] >> 20)}M"
    if "time" in slurm:
        directives["time"] = slurm_duration(slurm["time"])
        directives["signal"] = f"USR1@{int(min(_LONGEST_WARNING, 1 + slurm['time'] / 10))}"
    if len(job_file.jobs) > 1:
        directives["array"] = f"0-{len(job_file.jobs) - 1}"
    return directives


def _setup_script(lines: list[str]) -> str:
    """Return shell code that runs these lines, and ends the job at the first that fails."""
    commands, is_whole = list[str](), True
    for line in lines:
        # A command such as `if` may go on over several lines.
        commands.append(line if is_whole else f"{commands.pop()}\n{line}")
        check = ["bash", "-O", "extglob", "-nc", commands[-1]]
        parsed = subprocess.run(check, capture_output=True, check=False)
        is_whole = (
            not parsed.returncode and b"here-doc" not in parsed.stderr and not line.endswith("\\")
        )
    if not is_whole:
        first = commands[-1].partition("\n")[0]
        raise ExtforgeError(
            f"slurm.setup: bash cannot parse the command that begins with {first!r}"
        )
    return _SETUP.format(lines="\n".join(f"    {shlex.quote(command)}" for command in commands))


def batch_script(job_file: JobFile) -> str:
    """Return the script that `submit` gives to sbatch, from one of the templates in slurm/."""
    slurm = job_file.slurm
    how, is_array = slurm.get("continue_by", "requeue"), len(job_file.jobs) > 1
    name = "array" if is_array and how == "requeue" else _TEMPLATES[how]
    template = resources.files("extforge").joinpath("slurm", f"{name}.sbatch").read_text()
    defaults = dict(re.findall(r"^#SBATCH --([\w-]+)=?(.*)$", template, re.MULTILINE))
    if is_array:
        defaults["output"] = "%x-%A_%a.log"
    options = [
        f"--{key}={value}".rstrip("=") for key, value in (defaults | _directives(job_file)).items()
    ]
    mpi = slurm.get("mpi", _default_mpi_type())
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH {option}" for option in [*options, *slurm.get("sbatch", [])]),
        "",
        *([_setup_script(slurm["setup"])] if slurm.get("setup") else []),
        f"job={shlex.quote(str(job_file.path.absolute()))}",
        f"extforge=({shlex.join([sys.executable, '-m', 'extforge'])})",
        *([f"export SLURM_MPI_TYPE={shlex.quote(mpi)}"] if mpi else []),
        f"max_restarts={slurm.get('max_restarts', _DEFAULT_RESTARTS)}",
    ]
    return "\n".join(lines) + template.partition("# End of settings.")[2]


def progress_mark(job_file: JobFile) -> str:
    """Return a hash that changes when the stores gain anything but a log, even half a bidegree."""
    contents, jobs, unit = [], job_file.chosen(None), job_file.structure.get("unit")
    others = [job_file.located(unit)] if unit else []
    stores = [job.store for job in jobs if job.store is not None]
    for snapshot in map(
        find_snapshot, [*stores, *(store / UNIT_FOLDER for store in stores), *others]
    ):
        if snapshot is not None:
            shards = snapshot.checkpoint.shards.items()
            contents += [
                [path, sorted(slots.items())]
                for path, slots in sorted(shards)
                if not path.startswith(BidegreeKind.RUN_LOG)
            ]
            contents += [[path] for path in sorted(snapshot.checkpoint.streams)]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]


def _job_facts() -> dict[str, str]:
    """Return what the controller says of this job, which includes the JobState."""
    try:
        if (job := slurm_job_id()) is None:
            raise NoAnswer("SLURM_JOB_ID is not set")
        answer = ask_slurm(["scontrol", "show", "job", job], _PATIENCE_SECONDS, "JobState=")
        if not answer:
            raise NoAnswer(f"SLURM knows no job {job}")
    except NoAnswer as error:
        raise NoAnswer(
            f"cannot tell whether the job was cancelled: {error}. Submit it again to go on"
        ) from error
    return dict(re.findall(r"(\w+)=(\S*)", answer))


def why_not_continue(job_file: JobFile, code: int, mark: str, restarts_left: int) -> str | None:
    """Say why a job whose run ended with this code should stop, or return None to go on."""
    if code != os.EX_TEMPFAIL and code <= _FIRST_SIGNAL_CODE:
        return "the job is done" if code == 0 else f"the run failed, with exit code {code}"
    # Ranks cannot tell scancel from a time limit, as both send SIGTERM. The controller can.
    facts = _job_facts()
    was_preempted = facts.get("PreemptTime", "None") != "None" and facts.get("Requeue") == "0"
    if facts["JobState"] != "RUNNING" and not was_preempted and facts.get("Reason") != "TimeLimit":
        return f"SLURM has taken charge of the job, whose state is {facts['JobState']}"
    if restarts_left <= 0:
        return "the job has used all its restarts"
    if progress_mark(job_file) == mark and not was_preempted:
        return "the run made no progress; it may need more time or memory"
    return None
