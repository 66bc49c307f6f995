"""This module runs the stages of a job file, and names the files that they write."""

from collections.abc import Sequence
from functools import partial
from typing import cast

from extforge.api import SpectralSequence
from extforge.api.options import StructureOptions
from extforge.cli import actions
from extforge.cli.jobs.file import JobFile
from extforge.compute.settings import MAP_OPTIONS
from extforge.modules.lookup import module_files
from extforge.mpi.world import World
from extforge.operations.resolve import ResolveRequest
from extforge.render import signatures
from extforge.store.destinations import Destination, Inputs, real_path

OUTPUT_KINDS = {
    "products": signatures.PRODUCTS,
    "massey": signatures.BRACKETS,
    "maps": signatures.INDUCED_MAP,
    "d2": signatures.D2,
    "ring": signatures.RING,
    "page": signatures.PAGE,
    "chart": signatures.CHART,
}
"""These stages write files, each of its own kind."""
_PERMISSION = "set overwrite = true in the job file"


def inputs_of(job_file: JobFile, jobs: Sequence[ResolveRequest]) -> Inputs:
    """Return every file and store that these modules of the job read."""
    asked = job_file.structure
    named = [asked.get("unit"), *asked.get("known", [])]
    named += (text for row in asked.get("maps", []) for text in row)
    return Inputs(
        job_file.path,
        *(job_file.located(text) for text in named if text),
        *(job.store for job in jobs),
        *(path for job in jobs if job.module for path in module_files(job.module)),
    )


def outputs_of(
    stage: str, job: ResolveRequest, job_file: JobFile, inputs: Inputs
) -> list[Destination]:
    """List the files of a stage. They lie beside the store, and are named after it."""
    asked, store = job_file.structure, job.store
    assert store is not None
    if stage == "chart":
        # As x.json, it would take the place of the module x.
        formats = dict.fromkeys(asked.get("chart", ["html"]))
        endings = ["-chart.json" if kind == "json" else f".{kind}" for kind in formats]
    elif stage in ("massey", "maps"):
        endings = [f"-{stage.rstrip('s')}-{i + 1}.csv" for i in range(len(asked[stage]))]
    elif stage == "ring":
        endings = ["-ring.csv", "-relations.csv"]
    elif stage == "page":
        endings = ["-page.csv", "-differentials.csv"]
    else:
        endings = [f"-{stage}.csv"]
    store = real_path(store) if store.name in ("", "..") else store
    paths = (store.parent / (store.name.removesuffix(".zarr") + ending) for ending in endings)
    return [
        Destination(path, OUTPUT_KINDS[stage], job_file.overwrite, inputs, True, _PERMISSION)
        for path in paths
    ]


def run_stage(stage: str, job: ResolveRequest, job_file: JobFile, world: World) -> None:
    """Run one stage for one module of a job file, on every rank."""
    if stage == "resolve":
        actions.resolve(world, job)
    elif stage == "prune":
        actions.prune(world, str(job.store))
    elif stage == "verify":
        actions.verify(world, str(job.store), job.settings, deep=False)
    elif stage == "verify-deep":
        drawn = {
            key: job_file.structure[key] for key in ("sample", "seed") & job_file.structure.keys()
        }
        actions.verify(world, str(job.store), job.settings, deep=True, **drawn)
    else:
        _write_outputs(stage, job, job_file, world)


def _write_outputs(stage: str, job: ResolveRequest, job_file: JobFile, world: World) -> None:
    asked, store = job_file.structure, str(job.store)
    outputs = world.from_root(lambda: outputs_of(stage, job, job_file, inputs_of(job_file, [job])))
    unit = job_file.located(asked["unit"]) if "unit" in asked else None
    options = StructureOptions(stem=job.stem, max_t=job.max_t, max_s=job.max_s, unit=unit)
    options |= cast(StructureOptions, {name: getattr(job.settings, name) for name in MAP_OPTIONS})
    options |= StructureOptions(
        names=asked.get("names", False), save_maps=asked.get("save_maps", False)
    )
    stores = actions.Stores(store)
    secondary, by, known = asked.get("secondary", False), job_file.multipliers, job_file.known

    def write(number: int, output: Destination) -> None:
        table = partial(actions.write_table, world, stores, options, output)
        if stage == "products":
            table(
                lambda ext, given: ext.products(
                    by or [], all=by is None, secondary=secondary, **given
                )
            )
        elif stage == "massey":
            classes = asked["massey"][number]
            table(lambda ext, given: ext.massey(*classes, secondary=secondary, **given))
        elif stage == "maps":
            path, typed = asked["maps"][number]
            target, text, _ = actions.load_map(
                world, store, job_file.located(path), typed, job_file.path.parent
            )
            table(lambda ext, given: ext.induced_map(target, text, **given))
        elif stage == "d2":
            table(lambda ext, given: ext.d2(**given))
        elif stage == "ring":
            table(lambda ext, given: ext.ring(relations=number > 0, **given))
        elif stage == "page":
            ask = SpectralSequence.differentials if number else SpectralSequence.page
            table(lambda ext, given: ask(ext.adams(known, **given), asked.get("page", "inf")))
        else:
            choices = {"known": known, "page": asked.get("page", 2)}
            actions.write_chart(world, stores, options, output, choices)

    for number, output in enumerate(outputs):
        write(number, output)
