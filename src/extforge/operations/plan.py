"""This module predicts what a job will take, and fits the cost model to a store's run logs."""

from dataclasses import replace
from typing import Any

import numpy as np

from extforge.arrays import Floats
from extforge.compute.settings import Settings, least_saved_bytes
from extforge.errors import ExtforgeError
from extforge.linalg.packing import entry_bits
from extforge.modules.base import SteenrodModule
from extforge.modules.finite import FiniteModule
from extforge.modules.lookup import find_spec
from extforge.modules.parsing import build_module
from extforge.operations.resolve import ResolveRequest, examine
from extforge.records.cofibres import resolved_region
from extforge.records.run_log import Activity, read_logs
from extforge.records.saved import SavedResolution
from extforge.schedule.cost_model import (
    RATES,
    ROUTING_SECONDS,
    CostModel,
    Rates,
    RowForecast,
    table_bytes,
    widest_block,
)
from extforge.schedule.placement import Coverage, Placement, place_on_ranks
from extforge.schedule.simulation import predict
from extforge.store.shards import SIDE

MAX_RANKS = 4096
_LEAST_TIMED = 500
_POOLED_STEMS = 16
_COMPRESSION = 0.18
_BYTES_FOR_A_STREAM = 3000
_FILES_FOR_A_STREAM = 6
_OTHER_FILES = 12
_LEAST_OF_A_SPHERE = 0.5
"""To t = 80, each built-in finite module has at least 0.73 of the sphere's free modules' size."""
_INTERPRETER_BYTES = 100e6
_SPHERE = {"p": 2, "type": "finite dimensional module", "gens": {"x0": 0}, "actions": []}


def _non_negative_fit(counts: Floats, seconds: Floats) -> tuple[float, ...]:
    """Fit by least squares, dropping a column while its rate comes out negative."""
    scales, used = counts.max(axis=0).clip(1e-30), np.ones(counts.shape[1], np.bool_)
    # Long tasks matter most, but should not drown the rest.
    weights = 1 / np.sqrt(seconds + seconds.mean())
    while True:
        rates = np.zeros(len(used))
        columns = (counts / scales)[:, used] * weights[:, np.newaxis]
        rates[used] = np.linalg.lstsq(columns, seconds * weights)[0]
        if rates.min() >= 0:
            return tuple((rates / scales).tolist())
        used[rates.argmin()] = False


def logged_seconds(saved: SavedResolution) -> Floats:
    """Return the seconds that a store's runs logged, by filtration, stem and activity."""
    ends = saved.ends
    times = np.zeros((len(ends), max(ends, default=0), len(Activity)))
    for logs in read_logs(saved.snapshot).values():
        for log in logs.values():
            for s, t, activity, seconds in log.tasks.tolist():
                if s < len(ends) and t - s < ends[int(s)]:
                    times[int(s), int(t - s), int(activity)] += seconds
    return times


def true_sizes(saved: SavedResolution) -> list[RowForecast]:
    """Return the cost model's rows for a store, from its true numbers of generators."""
    ends = saved.ends
    counts = np.zeros((len(ends) + 2, max(ends) + 2))
    for place, count in saved.counts.items():
        counts[place.s + 2, place.n - saved.module.bottom] = count
    model = CostModel(saved.module, max(ends), widest_block(saved.module.prime))
    return [model.row(s, list(counts[s : s + 3])) for s in range(len(ends))]


def fit_rates(saved: SavedResolution) -> Rates:
    """Fit the rates to the tasks that a store's runs timed, with its true numbers of generators."""
    ends, times = saved.ends, logged_seconds(saved)
    timed = times[..., Activity.SOLVE] > 0
    if timed.sum() < _LEAST_TIMED:
        raise ExtforgeError(
            f"{saved.snapshot.files.name} has too few timed tasks to fit; resolve it further"
        )
    rows = true_sizes(saved)

    def pooled(values: Floats) -> Floats:
        """Sum runs of stems, since a block's time is logged at only one of its degrees."""
        firsts = np.arange(0, max(ends), _POOLED_STEMS)
        sums: Floats = np.add.reduceat(values * timed[..., np.newaxis], firsts, axis=1)
        kept: Floats = sums[np.logical_or.reduceat(timed, firsts, axis=1)]
        return kept

    seconds = pooled(times)
    fits = (
        _non_negative_fit(
            pooled(np.stack([getattr(row, name) for row in rows])),
            seconds[:, Activity[name.upper()]],
        )
        for name in Rates._fields
    )
    return Rates(*fits)


def _store_size(placement: Placement, settings: Settings) -> tuple[float, int]:
    """Predict the store's bytes and its number of files."""
    size, files, shards = 0.0, _OTHER_FILES, 0
    entry = entry_bits(placement.module.prime) / 8
    for s, row in enumerate(placement.forecast()):
        size += float((row.counts * row.dimension * entry + 70).sum())
        shards += -(-len(row.counts) // SIDE) * (s % SIDE == 0) * (2 if s == 0 else 1)
        inverses = row.rows * row.rows * row.columns / (row.rows + row.columns).clip(1) * entry
        if settings.qi != "none":
            saved = inverses[
                inverses > least_saved_bytes(placement.module.prime, settings.qi_min_bytes)
            ]
            size += float((_COMPRESSION * saved + _BYTES_FOR_A_STREAM).sum())
            files += _FILES_FOR_A_STREAM * len(saved)
    return size, files + shards


def _model_of(module: SteenrodModule) -> str:
    """Say how the cost model stands to the truth for this module."""
    is_like_sphere = module.prime == 2 and module.profile.is_whole and not module.is_unstable
    if not is_like_sphere or not isinstance(module, FiniteModule):
        return "guess"
    return "fitted" if len(module.degrees) == 1 else "upper bound"


def _least_memory(placement: Placement, ranks: int, threads: int, predicted: float) -> float:
    """Return the memory that the fullest rank will need even if the model is too high."""
    module, model = placement.module, _model_of(placement.module)
    if model == "fitted":
        return predicted
    least = _INTERPRETER_BYTES
    if module.prime == 2 and module.profile.is_whole:
        least += table_bytes(module.profile, max(placement.ends) + 1)
    if model == "upper bound":
        sphere = replace(placement, module=build_module(find_spec(_SPHERE)), sound={})
        least = max(least, _LEAST_OF_A_SPHERE * predict(sphere, ranks, threads, RATES).peak_bytes)
    return min(least, predicted)


def plan_job(job: ResolveRequest, ranks: int, threads: int, rates: Rates = RATES) -> dict[str, Any]:
    """Return what `extforge plan` prints: the time for what is missing, and the whole size."""
    if not 1 <= ranks <= MAX_RANKS:
        raise ExtforgeError(f"the number of ranks is {ranks}, but must be from 1 to {MAX_RANKS}")
    replace(job.settings, threads=threads).check()
    spec, region, found = examine(job)
    module, counts = build_module(spec), {} if found is None else SavedResolution(found).counts
    coverage = Coverage.of(module, resolved_region(module, region).widths, counts)
    placement = place_on_ranks(coverage, ranks, ranks * threads)
    run = predict(placement, ranks, threads, rates)
    # What is done only on many cores, such as the extra work of early rounds, is no useful work.
    useful = sum(
        float((np.sum(row.seconds(rates), axis=0) + ROUTING_SECONDS)[start:].sum())
        for row, start in zip(placement.forecast(), placement.starts, strict=True)
    )
    available = ranks * threads * max(run.seconds - run.start_seconds, 1e-9)
    size, files = _store_size(placement, job.settings)
    return {
        "module": spec.name,
        "range": str(region),
        "ranks": ranks,
        "threads": threads,
        "model": _model_of(placement.module),
        "bidegrees_left": sum(placement.ends) - sum(placement.starts),
        "seconds": round(run.seconds, 1),
        "cpu_seconds": round(run.busy_seconds + ranks * run.start_seconds, 1),
        "busiest_rank_seconds": round(run.busiest_seconds, 1),
        "efficiency": round(min(1, useful / available), 3),
        "memory_bytes": int(run.peak_bytes),
        "least_memory_bytes": int(_least_memory(placement, ranks, threads, run.peak_bytes)),
        "store_bytes": int(size),
        "store_files": files,
    }
