"""The stages of a job file, each as the command that it stands for."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from extforge.cli.commands import store as store_commands
from extforge.cli.commands import structure as structure_commands
from extforge.cli.jobs.file import JobFile
from extforge.modules.lookup import module_file
from extforge.mpi.world import World
from extforge.operations.resolve import ResolveRequest
from extforge.store import destinations
from extforge.store.destinations import Destination, Inputs, real_path

QUESTIONS = {
    "products": destinations.PRODUCTS,
    "massey": destinations.BRACKETS,
    "maps": destinations.INDUCED_MAP,
    "d2": destinations.D2,
    "chart": destinations.CHART,
}
"""The stages that write files, each with the kind of its files."""
_PERMISSION = "set overwrite = true in the job file"


def inputs_of(job_file: JobFile, jobs: Sequence[ResolveRequest]) -> Inputs:
    """Every file and store that these modules of the job read."""
    asked = job_file.structure
    named = [asked.get("unit"), *(text for row in asked.get("maps", []) for text in row)]
    return Inputs(
        job_file.path,
        *(job_file.located(text) for text in named if text),
        *(job.store for job in jobs),
        *(module_file(job.module) for job in jobs if job.module),
    )


def outputs_of(
    stage: str, job: ResolveRequest, job_file: JobFile, inputs: Inputs
) -> list[Destination]:
    """The files of a stage. They lie beside the store, and are named after it."""
    asked, store = job_file.structure, job.store
    assert store is not None
    if stage == "chart":
        # As x.json, it would take the place of the module x.
        formats = dict.fromkeys(asked.get("chart", ["html"]))
        endings = ["-chart.json" if kind == "json" else f".{kind}" for kind in formats]
    elif stage in ("massey", "maps"):
        endings = [f"-{stage.rstrip('s')}-{i + 1}.csv" for i in range(len(asked[stage]))]
    else:
        endings = [f"-{stage}.csv"]
    store = real_path(store) if store.name in ("", "..") else store
    paths = (store.parent / (store.name.removesuffix(".zarr") + ending) for ending in endings)
    return [
        Destination(path, QUESTIONS[stage], job_file.overwrite, inputs, True, _PERMISSION)
        for path in paths
    ]


def run_stage(stage: str, job: ResolveRequest, job_file: JobFile, world: World) -> None:
    if stage == "resolve":
        store_commands.run_resolve(job, world)
    elif stage == "prune":
        store_commands.prune(Namespace(store=str(job.store)), world)
    elif stage.startswith("verify"):
        deep = stage == "verify-deep"
        options = Namespace(store=str(job.store), deep=deep, repair=False, force=False)
        options.memory = job.settings.memory
        store_commands.verify(options, world)
    else:
        _run_question(stage, job, job_file, world)


def _run_question(stage: str, job: ResolveRequest, job_file: JobFile, world: World) -> None:
    asked = job_file.structure
    outputs = world.from_root(lambda: outputs_of(stage, job, job_file, inputs_of(job_file, [job])))

    def options(destination: Destination, **more: Any) -> Namespace:
        return Namespace(
            store=str(job.store),
            output=destination.path,
            destination=destination,
            folder=job_file.path.parent,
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
        by = job_file.multipliers
        chosen = options(outputs[0], by=by or [], all=by is None, in_range=False)
        structure_commands.products(chosen, world)
    elif stage == "massey":
        for output, (a, b, *c) in zip(outputs, asked["massey"], strict=True):
            structure_commands.massey(options(output, a=a, b=b, c=c[0] if c else None), world)
    elif stage == "maps":
        for output, (target, text) in zip(outputs, asked["maps"], strict=True):
            chosen = options(output, target=job_file.located(target), map=text, name=None)
            structure_commands.map_(chosen, world)
    elif stage == "d2":
        structure_commands.d2(options(outputs[0]), world)
    else:
        for output in outputs:
            structure_commands.chart(options(output, page=2, d2=False), world)
