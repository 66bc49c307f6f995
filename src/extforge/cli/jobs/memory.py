"""This module compares the memory that a plan predicts with what a job gives each rank."""

import re
from typing import Any

from extforge.cli.jobs.file import JobFile
from extforge.operations.resolve import ResolveRequest
from extforge.units import size_text

_OWN_LAYOUT = re.compile(r"(?:^|\s)(?:--mem|--ntasks|--nodes|-[nN])")


def ranks_of(job_file: JobFile) -> int:
    """Count the ranks that a job file asks SLURM for."""
    return int(job_file.slurm["nodes"] * job_file.slurm["tasks_per_node"])


def cpus_of(job_file: JobFile) -> int:
    """Count the cores that a job file asks SLURM for, for each rank."""
    return int(job_file.slurm.get("cpus_per_task") or job_file.jobs[0].settings.threads or 1)


def share_of(job_file: JobFile, job: ResolveRequest) -> int | None:
    """Return the bytes for each rank, or None if the job file does not tell them."""
    slurm, cap = job_file.slurm, job.settings.memory
    if any(map(_OWN_LAYOUT.search, slurm.get("sbatch", []))):
        return None
    # To SLURM, 0 is all that a node has.
    if not (node := slurm.get("memory")):
        return cap
    return int(min(cap, node) if cap else node // slurm["tasks_per_node"])


def _remedy(job_file: JobFile, job: ResolveRequest, needed: int) -> str:
    slurm, cap = job_file.slurm, job.settings.memory

    def setting(size: int) -> str:
        return f'"{-(-size >> 30)}G"' if size > 1 << 32 else f'"{-(-size >> 20)}M"'

    tasks, node = slurm["tasks_per_node"], slurm.get("memory")
    changes = [f"raise memory to {setting(needed)}"] if cap and cap < needed else []
    if node and node < (needed if cap else needed * tasks):
        fewer = f", or lower slurm.tasks_per_node from {tasks}" * (needed <= node)
        changes.append(f"raise slurm.memory to {setting(needed * tasks)}{fewer}")
    return ", and ".join(changes)


def memory_verdict(job_file: JobFile, job: ResolveRequest, plan: dict[str, Any]) -> dict[str, Any]:
    """Return the share, whether the resolution fits in it (None if open), and what to change."""
    share, most, least = share_of(job_file, job), plan["memory_bytes"], plan["least_memory_bytes"]
    is_idle = not plan["bidegrees_left"] or "resolve" not in job_file.stages
    fits, advice = None, None
    if share is not None and (is_idle or most <= share):
        fits = True if is_idle or plan["model"] != "guess" else None
    elif share is not None:
        need = f"may need {size_text(most)}"
        if least > share:
            amounts = " to ".join(dict.fromkeys(map(size_text, (least, most))))
            fits, need = False, f"is predicted to need {amounts}"
        advice = (
            f"for {plan['module']}, the fullest of {plan['ranks']} rank(s) {need}, but its share "
            f"is {size_text(share)}; {_remedy(job_file, job, most)}"
        )
    return {"memory_share_bytes": share, "fits": fits, "memory_advice": advice}
