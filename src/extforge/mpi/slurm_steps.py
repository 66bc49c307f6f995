"""This module tells the tasks of a SLURM step from processes that only inherited their variables.

A step is one call of srun. Its variables reach all that is typed in `srun --pty bash`, and all jobs
that are submitted from there.
"""

import os
import re

import psutil

_MPIEXEC_VARIABLES = {
    "OMPI_COMM_WORLD_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_SIZE",
    "FLUX_TASK_RANK",
}
_PMI_VARIABLES = ("PMI_FD", "PMI_RANK", "PMI_SIZE", "PMI_JOBID")


def is_under_srun() -> bool:
    """Return whether the nearest launcher is srun. An mpiexec may run in a step, or use srun."""
    return "SLURM_STEP_NUM_TASKS" in os.environ and not _MPIEXEC_VARIABLES & os.environ.keys()


def _is_batch_script(task: psutil.Process) -> bool:
    if any(word.endswith("/slurm_script") for word in task.cmdline()[:3]):
        return True
    # After `exec`, only the title of its parent tells: "slurmstepd: [12.batch]".
    parent = task.parent()
    return parent is not None and ".batch" in "".join(parent.cmdline())


def _is_interactive(task: psutil.Process) -> bool:
    """Return whether the task takes its commands from a terminal, which only the first has."""
    if "SLURM_PTY_PORT" not in os.environ or task.terminal() is None:
        return False
    # `srun --pty script.sh` runs on all tasks. A shell for people has no script among its
    # arguments, and gives its commands process groups of their own.
    has_script = any(not word.startswith("-") for word in task.cmdline()[1:])
    return not has_script or os.getpgrp() != os.getpgid(task.pid)


def has_no_peers() -> bool:
    """Return whether no other task of this srun runs this command."""
    if os.environ["SLURM_STEP_NUM_TASKS"] == "1":
        return True
    try:
        task = psutil.Process(int(os.environ["SLURM_TASK_PID"]))
        return _is_interactive(task) or _is_batch_script(task)
    except (KeyError, ValueError, OSError, psutil.Error):
        return False


def drop_inherited_pmi() -> None:
    """Unset the PMI and PMIx variables of another step, to which MPI would try to connect."""
    env, by_srun = os.environ, is_under_srun()
    this_step = f"{env.get('SLURM_JOB_ID')}.{env.get('SLURM_STEP_ID')}"

    def is_another(step: re.Match[str] | None) -> bool:
        # The parts of a heterogeneous job share one name, which is not each part's own.
        return step is not None and step[1] != this_step and "SLURM_HET_SIZE" not in env

    if by_srun and is_another(re.fullmatch(r"(\d+\.\d+)", env.get("PMI_JOBID", ""))):
        for name in _PMI_VARIABLES:
            env.pop(name, None)
    step = re.fullmatch(r"slurm\.pmix\.(\d+\.\d+)", env.get("PMIX_NAMESPACE", ""))
    if is_another(step) or (step and not by_srun):
        for name in [name for name in env if re.match("PMIX_(?!MCA_)", name)]:
            del env[name]
