"""This module finds how many cores a rank has to itself."""

import os
import socket
from collections import Counter

from extforge.mpi.world import World


def usable_cores() -> set[int]:
    """Return the cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def share_of_cores(world: World) -> int:
    """Return this rank's share of the cores that it may use. Every rank must call this.

    Each core counts equally for all the ranks that may run on it. SLURM need not bind a task to
    what it has granted, so that is a limit too.
    """
    host, cores = socket.gethostname(), usable_cores()
    node = os.environ.get("SLURMD_NODENAME")
    ranks = world.gather(lambda: (host, node, cores))
    users = Counter(core for name, _, theirs in ranks if name == host for core in theirs)
    limits = [int(sum(1 / users[core] for core in cores) + 1e-6)]
    if (for_a_task := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdecimal():
        limits.append(int(for_a_task))
    if (on_node := os.environ.get("SLURM_CPUS_ON_NODE", "")).isdecimal():
        limits.append(int(on_node) // sum(rank[:2] == (host, node) for rank in ranks))
    return max(1, min(limits))


def cores_at_work(world: World, threads: int | None) -> int:
    """Return how many cores all the ranks' threads can keep busy. Every rank must call this."""
    own = share_of_cores(world)
    ranks = world.gather(lambda: (socket.gethostname(), usable_cores(), threads or own))
    cores = {(host, core) for host, theirs, _ in ranks for core in theirs}
    return min(len(cores), sum(count for *_, count in ranks))
