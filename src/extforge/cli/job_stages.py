"""The stages of a job file, each as the command that it stands for."""

from argparse import Namespace
from typing import Any

from extforge.cli import commands, structure_commands
from extforge.cli.jobfile import JobFile
from extforge.run.resolve import Job
from extforge.service.world import World


def run_stage(stage: str, job: Job, job_file: JobFile, world: World) -> None:
    if stage == "resolve":
        commands.run_resolve(job, world)
    elif stage == "prune":
        commands.prune(Namespace(store=str(job.store)), world)
    elif stage.startswith("verify"):
        deep = stage == "verify-deep"
        commands.verify(
            Namespace(store=str(job.store), deep=deep, repair=False, force=False), world
        )
    else:
        _run_question(stage, job, job_file, world)


def _run_question(stage: str, job: Job, job_file: JobFile, world: World) -> None:
    """Answers go into files beside the store, which are named after it."""
    store, asked = job.store, job_file.structure
    assert store is not None

    def options(ending: str, **more: Any) -> Namespace:
        return Namespace(
            store=str(store),
            output=store.with_name(store.name.removesuffix(".zarr") + ending),
            stem=job.stem,
            max_t=job.max_t,
            max_s=job.max_s,
            unit=job_file.located(asked["unit"]) if "unit" in asked else None,
            secondary=asked.get("secondary", False),
            checkpoint_every=job.settings.checkpoint_every,
            memory=job.settings.memory,
            time_limit=None,
            **more,
        )

    if stage == "products":
        is_all = [word.lower() for word in asked.get("products", [])] == ["all"]
        by = [] if is_all else asked.get("products", [])
        structure_commands.products(
            options("-products.csv", by=by, all=is_all, in_range=False), world
        )
    elif stage == "massey":
        for number, (a, b, *c) in enumerate(asked["massey"], 1):
            third = c[0] if c else None
            structure_commands.massey(options(f"-massey-{number}.csv", a=a, b=b, c=third), world)
    elif stage == "maps":
        for number, (target, text) in enumerate(asked["maps"], 1):
            chosen = options(
                f"-map-{number}.csv", target=job_file.located(target), map=text, name=None
            )
            structure_commands.map_(chosen, world)
    elif stage == "d2":
        structure_commands.d2(options("-d2.csv"), world)
    else:
        for kind in asked.get("chart", ["html"]):
            structure_commands.chart(options(f".{kind}", page=2, d2=False), world)
