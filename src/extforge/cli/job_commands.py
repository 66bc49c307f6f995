"""The commands that take a job file, and the one that checks a machine before a job."""

import json
import logging
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from extforge.cli import commands, slurm
from extforge.cli.display import describe_plan
from extforge.cli.doctor import examine_machine
from extforge.cli.job_stages import run_stage
from extforge.cli.jobfile import JobFile, read_job_file
from extforge.cli.options import AddCommand, add_limits
from extforge.errors import ExtforgeError
from extforge.records.saved import SavedResolution
from extforge.run.forecast import RATES
from extforge.run.planning import fit_rates, plan_job
from extforge.run.resolve import Job
from extforge.service.world import World
from extforge.store.snapshot import open_snapshot

_log = logging.getLogger("extforge")


class Declined(ExtforgeError):
    """Not a fault: the answer to a batch script's question is no."""


def _checked(options: Namespace) -> tuple[JobFile, list[Job]]:
    job_file = read_job_file(options.job)
    job_file.check(jobs := job_file.chosen(getattr(options, "index", None)))
    return job_file, jobs


def run(options: Namespace, world: World) -> None:
    """Run the stages of a job file; run it again to resume."""
    job_file, jobs = world.from_root(lambda: _checked(options))
    with commands.limited_in_time(world, options.time_limit or job_file.time_limit):
        for job in jobs:
            memory = options.memory or job.settings.memory
            limited = replace(job, settings=replace(job.settings, memory=memory))
            for stage in job_file.stages:
                run_stage(stage, limited, job_file, world)


def submit(options: Namespace, _: World) -> None:
    """Submit a job file to SLURM, as a job that goes on by itself until it is done."""
    script = slurm.batch_script(_checked(options)[0])
    sys.stdout.write(script if options.dry_run else slurm.submit_script(script))


def plan(options: Namespace, _: World) -> None:
    """Predict the time, memory and disk that a job file's resolutions will take."""
    job_file, jobs = _checked(options)
    ranks = options.ranks
    if ranks is None:
        ranks = job_file.slurm.get("nodes", 1) * job_file.slurm.get("tasks_per_node", 1)
    rates = RATES if options.fit is None else fit_rates(SavedResolution(open_snapshot(options.fit)))
    plans = [plan_job(job, ranks, rates) for job in jobs]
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
    print(slurm.progress_mark(read_job_file(options.job)))


def batch_continue(options: Namespace, _: World) -> None:
    """For batch scripts: succeed if the job should be started again."""
    job_file = read_job_file(options.job)
    if reason := slurm.why_not_continue(
        job_file, options.code, options.mark, options.restarts_left
    ):
        raise Declined(f"not going on: {reason}")
    _log.info("going on in another run, with at most %d restart(s) left", options.restarts_left - 1)


def declare(add: AddCommand) -> None:
    """Add these commands, with their options, to the parser."""
    run_parser = add(run, "job")
    add_limits(run_parser)
    run_parser.add_argument("--index", type=int, help="only this one of a list of modules, from 0")
    submit_parser = add(submit, "job")
    submit_parser.add_argument(
        "--dry-run", action="store_true", help="print the batch script instead"
    )
    plan_parser = add(plan, "job")
    plan_parser.add_argument(
        "--ranks", type=int, metavar="N", help="(default: the [slurm] table's, or 1)"
    )
    plan_parser.add_argument(
        "--fit", metavar="STORE", help="take this machine's speed from a store's runs"
    )
    plan_parser.add_argument("--json", action="store_true", help="for programs")
    add(doctor, None).add_argument(
        "folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="where stores will be"
    )
    add(batch_mark, "job")
    question = add(batch_continue, "job")
    question.add_argument("code", type=int, help="the exit code of the run")
    question.add_argument("mark", help="what batch-mark printed before it")
    question.add_argument("restarts_left", type=int)
