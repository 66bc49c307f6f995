"""This module finds how much time and memory this job has been given."""

import logging
import os
import shutil
import socket
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress

import psutil

from extforge.cli import cgroups
from extforge.cli.controller import NoAnswer, ask_slurm
from extforge.mpi.world import World
from extforge.stopping import stop_on_signals
from extforge.units import duration

_log = logging.getLogger("extforge")

_PATIENCE_SECONDS = 45
_LIBRARY_BYTES = 100_000_000
"""Shared libraries count in every rank's resident size, but are in a node's memory only once."""


def slurm_job_id() -> str | None:
    """Return this SLURM job's id, or None outside a job.

    An array's last task has the number of the whole array, so tasks are named in full.
    """
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return f"{os.environ.get('SLURM_ARRAY_JOB_ID')}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def _slurm_seconds_left(job: str) -> float | None:
    """Ask the controller first, since a limit can change after the job has begun."""
    end = os.environ.get("SLURM_JOB_END_TIME", "")
    query = ["squeue", "--noheader", "--format=%L", f"--jobs={job}"]
    try:
        # UNLIMITED is no duration.
        with suppress(ValueError):
            return duration(ask_slurm(query, 0 if end.isdecimal() else _PATIENCE_SECONDS))
    except NoAnswer as error:
        if end.isdecimal():
            return int(end) - time.time()
        if shutil.which("squeue"):
            _log.warning("warning: %s. Only a signal will stop this run before its limit", error)
    return None


def seconds_left(time_limit: float | None) -> float | None:
    """Return what is left of this limit, from the process's start, or of SLURM's if less."""
    limits = []
    if (job := slurm_job_id()) is not None and (left := _slurm_seconds_left(job)) is not None:
        limits.append(left)
    if time_limit is not None:
        limits.append(time_limit - (time.time() - psutil.Process().create_time()))
    return min(limits, default=None)


@contextmanager
def limited_in_time(world: World, time_limit: float | None) -> Iterator[None]:
    """Make whatever runs inside stop in time for this limit and for SLURM's, on every rank."""
    with stop_on_signals() as stop:
        if (seconds := world.from_root(lambda: seconds_left(time_limit))) is not None:
            stop.before(seconds)
        yield


def _memory_limits() -> dict[Hashable, int]:
    """Return each limit on this process in bytes, under a name that all who share it use."""

    def number(name: str) -> int:
        return int(value) if (value := os.environ.get(name, "")).isdecimal() else 0

    host = socket.gethostname()
    limits: dict[Hashable, int] = {host: psutil.virtual_memory().total}
    for cgroup, limit in cgroups.memory_limits().items():
        limits[host, cgroup] = limit
    per_cpu = number("SLURM_MEM_PER_CPU") * number("SLURM_CPUS_ON_NODE")
    if megabytes := number("SLURM_MEM_PER_NODE") or per_cpu:
        limits[host, os.environ.get("SLURMD_NODENAME")] = megabytes << 20
    return limits


def memory_for_a_rank(world: World, chosen: int | None = None) -> int:
    """Return the bytes that this rank may use. Every rank must call this.

    Unless the user has `chosen`, it is its least equal share of its host, cgroups and allocation.
    """
    if chosen:
        return chosen
    everyones = world.gather(_memory_limits)
    ranks = Counter(name for limits in everyones for name in limits)
    return min(
        (limit + (ranks[name] - 1) * _LIBRARY_BYTES) // ranks[name]
        for name, limit in everyones[world.rank].items()
    )
