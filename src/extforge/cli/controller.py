"""This module asks SLURM's controller, which on a busy cluster often fails to answer in time."""

import logging
import os
import re
import secrets
import subprocess
import time
from collections.abc import Iterator

from extforge.errors import ExtforgeError

_log = logging.getLogger("extforge")

_CALL_SECONDS = 20
_LONGEST_PAUSE = 30
_SUBMIT_PATIENCE_SECONDS = 120
_NO_SUCH_JOB = "Invalid job id"
_NO_CONTACT = re.compile(
    "timed out|unable to contact|zero bytes|connect(ion)? failure|temporarily|standby mode"
    "|(send|receive) failure|message receive",
    re.IGNORECASE,
)
_OF_THIS_JOB = (
    "SLURM_STEP", "SLURM_PTY_", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_CPU_BIND",
    "SLURM_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_DISTRIBUTION", "SLURM_MEM_",
    "SLURM_ARRAY_", "SLURM_RESTART_COUNT", "SLURM_JOB_END_TIME",
)  # fmt: skip
"""SLURM sets these only where they apply, so a new job would keep those of its submitter's job."""


class NoAnswer(ExtforgeError):
    """SLURM could not be asked, so nothing is known."""


def _attempts(patience: float) -> Iterator[None]:
    """Yield at once, and then after ever longer pauses until this many seconds have passed."""
    deadline, pause = time.monotonic() + patience, 1
    yield
    while time.monotonic() + pause < deadline:
        time.sleep(pause)
        yield
        pause = min(2 * pause, _LONGEST_PAUSE)


def ask_slurm(command: list[str], patience: float, expected: str = "") -> str:
    """Return the output of a query, which is repeated for `patience` seconds while it fails.

    Output that lacks `expected` is a failure too. A job that SLURM does not know gives none.
    """
    for attempt, _ in enumerate(_attempts(patience)):
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                check=False,
                timeout=_CALL_SECONDS,
            )
        except OSError as error:
            raise NoAnswer(f"cannot run {command[0]}: {error.strerror}") from error
        except subprocess.TimeoutExpired:
            cause = f"no reply in {_CALL_SECONDS} seconds"
        else:
            if _NO_SUCH_JOB in done.stderr:
                return ""
            if not done.returncode and expected in done.stdout:
                return done.stdout.strip()
            cause = " ".join(done.stderr.split()) or f"exit code {done.returncode}"
        if not attempt and patience:
            _log.info("%s failed (%s); asking again", command[0], cause)
    raise NoAnswer(f"{command[0]} did not answer: {cause}")


def _job_with_comment(comment: str) -> str | None:
    query = ["squeue", "--me", "--noheader", "--states=all", "--format=%F %k"]
    found = re.search(rf"^(\d+) {comment}$", ask_slurm(query, _SUBMIT_PATIENCE_SECONDS), re.M)
    return found[1] if found else None


def submit_script(script: str) -> str:
    """Submit a batch script once, and return what sbatch says.

    A call that timed out may yet have been carried out. So the job has a comment of its own, which
    is looked for before another try.
    """
    comment = f"extforge-{secrets.token_hex(8)}"
    has_comment = re.search("^#SBATCH .*--comment", script, re.MULTILINE)
    command = ["sbatch"] if has_comment else ["sbatch", f"--comment={comment}"]
    env = dict(os.environ)
    if "SLURM_JOB_ID" in env:
        env = {name: value for name, value in env.items() if not name.startswith(_OF_THIS_JOB)}
    cause = ""
    try:
        for _ in _attempts(_SUBMIT_PATIENCE_SECONDS):
            if cause and (job := _job_with_comment(comment)):
                return f"Submitted batch job {job}\n"
            done = subprocess.run(
                command, input=script, env=env, capture_output=True, text=True, check=False
            )
            if not done.returncode:
                return done.stdout
            if not _NO_CONTACT.search(cause := " ".join(done.stderr.split())):
                raise ExtforgeError(f"sbatch refused the job: {cause}")
            if has_comment:
                break
    except NoAnswer as error:
        cause = f"{cause}; {error}"
    except OSError as error:
        raise ExtforgeError(
            f"cannot run sbatch: {error.strerror}; --dry-run prints the script"
        ) from error
    raise NoAnswer(
        f"sbatch did not answer ({cause}). The job may have been submitted: "
        "look at squeue before you submit it again"
    )
