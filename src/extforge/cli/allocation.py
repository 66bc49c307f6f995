"""How much time and memory this job has been given."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from extforge.cli.quantities import duration
from extforge.service.world import World

_SLURM_PATIENCE_SECONDS = 20
_LIBRARY_BYTES = 100_000_000
"""Shared libraries count in every rank's resident size, but are in a node's memory only once."""


def slurm_job_id() -> str | None:
    """An array's last task has the number of the whole array, so tasks are named in full."""
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return f"{os.environ.get('SLURM_ARRAY_JOB_ID')}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def ask_slurm(*command: str) -> str:
    """Its output, or nothing if SLURM does not answer."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=_SLURM_PATIENCE_SECONDS
        ).stdout.strip()
    return ""


def seconds_left(time_limit: float | None) -> float | None:
    """What remains of this limit, counted from the start of the process, or of SLURM's if less."""
    limits = (
        [] if time_limit is None else [time_limit - (time.time() - psutil.Process().create_time())]
    )
    if (job := slurm_job_id()) is not None:
        try:
            limits.append(
                duration(ask_slurm("squeue", "--noheader", "--format=%L", f"--jobs={job}"))
            )
        except ValueError:
            # Where squeue is missing or the job has no limit.
            if (end := os.environ.get("SLURM_JOB_END_TIME", "")).isdecimal():
                limits.append(int(end) - time.time())
    return min(limits, default=None)


def _node_bytes() -> int:
    limits = [psutil.virtual_memory().total]
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))

    def number(name: str) -> int:
        return int(value) if (value := os.environ.get(name, "")).isdecimal() else 0

    megabytes = number("SLURM_MEM_PER_NODE") or number("SLURM_MEM_PER_CPU") * number(
        "SLURM_CPUS_ON_NODE"
    )
    return int(min([*limits, megabytes << 20] if megabytes else limits))


def memory_for_a_rank(world: World) -> int:
    """Collective. An equal share of what this node, container or SLURM allocation has."""
    node = os.environ.get("SLURMD_NODENAME"), socket.gethostname()
    ranks = world.gather(lambda: node).count(node)
    return (_node_bytes() + (ranks - 1) * _LIBRARY_BYTES) // ranks
