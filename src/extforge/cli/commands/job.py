"""This module has the commands that take a job file, and the one that checks a machine."""

import json
import logging
import re
import shlex
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from extforge.cli.allocation import limited_in_time
from extforge.cli.controller import submit_script
from extforge.cli.display import describe_plan
from extforge.cli.doctor import examine_machine
from extforge.cli.jobs import scripts
from extforge.cli.jobs.checks import check_job
from extforge.cli.jobs.file import PINNED, JobFile, read_job_file
from extforge.cli.jobs.memory import cpus_of, memory_verdict, ranks_of, share_of
from extforge.cli.jobs.stages import run_stage
from extforge.cli.options import LIMITS, AddCommand, add_overwrite, add_run_options
from extforge.errors import ExtforgeError
from extforge.mpi.world import World
from extforge.operations.plan import MAX_RANKS, fit_rates, plan_job
from extforge.operations.resolve import ResolveRequest
from extforge.records.saved import SavedResolution
from extforge.schedule.cost_model import RATES, Rates
from extforge.store.snapshot import open_snapshot

_log = logging.getLogger("extforge")


class Declined(ExtforgeError):
    """A batch script asked whether to go on, and the answer is no. This is not a fault."""


def _checked(options: Namespace) -> tuple[JobFile, list[ResolveRequest]]:
    job_file = read_job_file(options.job)
    if getattr(options, "overwrite", False):
        job_file = replace(job_file, overwrite=True)
    check_job(job_file, jobs := job_file.chosen(getattr(options, "index", None)))
    return job_file, jobs


def run(options: Namespace, world: World) -> None:
    """Run the stages of a job file; run it again to resume."""
    job_file, jobs = world.from_root(lambda: _checked(options))
    limits = {name: value for name in LIMITS if (value := getattr(options, name))}
    settings = replace(jobs[0].settings, **limits)
    with limited_in_time(world, settings.time_limit):
        for job in jobs:
            for stage in job_file.stages:
                run_stage(stage, replace(job, settings=settings), job_file, world)


def _plan(
    job_file: JobFile,
    job: ResolveRequest,
    ranks: int,
    threads: int | None = None,
    rates: Rates = RATES,
) -> dict[str, Any]:
    if threads is None:
        threads = job.settings.threads or cpus_of(job_file)
    facts, stages = plan_job(job, ranks, threads, rates), list(dict.fromkeys(job_file.stages))
    facts["stages_covered"] = ["resolve"]
    facts["stages_left_out"] = [stage for stage in stages if stage != "resolve"]
    return facts | memory_verdict(job_file, job, facts)


def _check_memory(job_file: JobFile) -> None:
    for job in job_file.jobs:
        if share_of(job_file, job) is not None:
            facts = _plan(job_file, job, min(ranks_of(job_file), MAX_RANKS))
            if facts["fits"] is False:
                raise ExtforgeError(f"{job_file.path}: {facts['memory_advice']}")
            if facts["memory_advice"]:
                _log.warning("warning: %s", facts["memory_advice"])


def _with_pinned_paths(job_file: JobFile) -> JobFile:
    """Fix the paths' variables, so that each run of the job finds the store that was checked."""
    setup = job_file.slurm.get("setup", [])
    for name in job_file.variables:
        if any(re.search(rf"\b{name}=", line) for line in setup):
            raise ExtforgeError(
                f"{job_file.path}: slurm.setup sets {name}, but paths take its value from the "
                "shell that submits the job; set it there alone"
            )
    pins = [f"export {PINNED}{k}={shlex.quote(v)}" for k, v in job_file.variables.items()]
    return replace(job_file, slurm=job_file.slurm | {"setup": [*pins, *setup]})


def submit(options: Namespace, _: World) -> None:
    """Submit a job file to SLURM, as a job that goes on by itself until it is done."""
    job_file = _with_pinned_paths(read_job_file(options.job))
    check_job(job_file, job_file.jobs)
    _check_memory(job_file)
    script = scripts.batch_script(job_file)
    sys.stdout.write(script if options.dry_run else submit_script(script))


def plan(options: Namespace, _: World) -> None:
    """Predict the time, memory and disk that a job file's resolutions will take."""
    job_file, jobs = _checked(options)
    ranks = ranks_of(job_file) if options.ranks is None else options.ranks
    rates = RATES if options.fit is None else fit_rates(SavedResolution(open_snapshot(options.fit)))
    plans = [_plan(job_file, job, ranks, options.threads, rates) for job in jobs]
    print(json.dumps(plans, indent=2) if options.json else "\n\n".join(map(describe_plan, plans)))


def doctor(options: Namespace, world: World) -> None:
    """Check the MPI library, the launcher, the file system and the kernel cache."""

    def say(line: str) -> None:
        if world.rank == 0:
            print(line, flush=True)

    if failures := examine_machine(world, options.folder, say):
        raise ExtforgeError(f"{failures} check(s) failed")


def batch_mark(options: Namespace, _: World) -> None:
    """For batch scripts: print a mark that changes whenever the job makes progress."""
    print(scripts.progress_mark(read_job_file(options.job)))


def batch_continue(options: Namespace, _: World) -> None:
    """For batch scripts: succeed if the job should be started again."""
    job_file = read_job_file(options.job)
    if reason := scripts.why_not_continue(
        job_file, options.code, options.mark, options.restarts_left
    ):
        raise Declined(f"not going on: {reason}")
    _log.info("going on in another run, with at most %d restart(s) left", options.restarts_left - 1)


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""
    run_parser = add(run, "job")
    add_run_options(run_parser, LIMITS)
    add_overwrite(run_parser)
    run_parser.add_argument("--index", type=int, help="only this one of a list of modules, from 0")
    submit_parser = add(submit, "job")
    submit_parser.add_argument(
        "--dry-run", action="store_true", help="print the batch script instead"
    )
    plan_parser = add(plan, "job")
    plan_parser.add_argument(
        "--ranks", type=int, metavar="N", help="(default: as many as submit asks for)"
    )
    plan_parser.add_argument(
        "--threads", type=int, metavar="N", help="of each rank (default: as submit asks for)"
    )
    plan_parser.add_argument(
        "--fit", metavar="STORE", help="take this machine's speed from a store's runs"
    )
    plan_parser.add_argument("--json", action="store_true", help="for programs")
    add(doctor, None).add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="where stores will be"
    )
    add(batch_mark, "job")
    continue_parser = add(batch_continue, "job")
    continue_parser.add_argument("code", type=int, help="the exit code of the run")
    continue_parser.add_argument("mark", help="what batch-mark printed before it")
    continue_parser.add_argument("restarts_left", type=int)
