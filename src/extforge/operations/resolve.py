"""This module is a whole run: it checks the store, takes it, and computes what is missing."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from extforge.compute.settings import Settings
from extforge.errors import ExtforgeError, Stopped
from extforge.ext.cofibre import CofibreExt
from extforge.maps.base import ResolutionView, Seeds
from extforge.maps.definitions import listed
from extforge.modules.algebras import AlgebraSource
from extforge.modules.base import max_stem_span
from extforge.modules.composite import TensorProduct
from extforge.modules.finite import FiniteModule
from extforge.modules.instability import check_unstable
from extforge.modules.lookup import ModuleSource, find_spec
from extforge.modules.parsing import build_module
from extforge.modules.spec import ModuleSpec
from extforge.mpi.world import World
from extforge.operations.compute_maps import MapSolver
from extforge.operations.counts import read_counts
from extforge.operations.session import WriteSession
from extforge.progress import Progress
from extforge.records.attributes import check_binding, check_root, root_attributes, stored_spec
from extforge.records.cofibres import COFIBRE_NOTE, cofibre_requests, resolved_region
from extforge.records.map_values import stored_view
from extforge.records.payloads import Payloads
from extforge.records.run_log import damaged_scratch
from extforge.records.saved import FOREIGN_RULES, REQUESTS_NOTE, RULES_NOTE, SavedResolution
from extforge.resolution.regions import Region, check_limits, region_for
from extforge.resolution.rules import LAST_COMMON_STEM, RULES_VERSION
from extforge.stopping import StopRequest
from extforge.store.checkpoint import LABEL_ATTRIBUTE, Checkpoint
from extforge.store.keys import StreamKey, StreamKind
from extforge.store.snapshot import Snapshot, find_snapshot
from extforge.store.upkeep import wrong_metadata

_GO_ON = "run the same again to go on"
_log = logging.getLogger("extforge")


@dataclass(frozen=True)
class ResolveRequest:
    """A request names a module, a range and a store. Without a module, the store's is taken."""

    module: ModuleSource | None
    store: Path | None
    stem: int | None
    max_t: int | None
    max_s: int | None
    settings: Settings
    over: AlgebraSource | None = None
    is_unstable: bool = False
    is_motivic: bool = False

    def variant_of(self, spec: ModuleSpec) -> ModuleSpec:
        """Return a module as unstable or as motivic, if that is asked for."""
        spec = spec.as_unstable() if self.is_unstable else spec
        return spec.as_motivic() if self.is_motivic else spec


def examine(job: ResolveRequest) -> tuple[ModuleSpec, Region, Snapshot | None]:
    """Return the module, the range and the store if it exists, or raise if they do not fit."""
    job.settings.check()
    if job.settings.qi == "full" and job.store is None:
        raise ExtforgeError("full quasi-inverses are only for saving, so they need a store")
    spec = None if job.module is None else find_spec(job.module, job.over)
    found = None if job.store is None else find_snapshot(job.store)
    if found is not None:
        check_root(found)
        spec = spec or find_spec(stored_spec(found), job.over)
    if spec is None:
        where = "" if job.store is None else f": there is no store at {job.store} to take it from"
        raise ExtforgeError(f"name a module{where}")
    spec = job.variant_of(spec)
    if found is not None:
        check_binding(found, spec)
    module = build_module(spec)
    region = region_for(module, job.stem, job.max_t, job.max_s)
    if module.is_motivic and region.max_t - module.bottom > (limit := max_stem_span(module)):
        raise ExtforgeError(
            f"motivic Ext for {region} needs every stem up to t = {region.max_t}, which is past "
            f"the limit of {limit} above the module's bottom degree {module.bottom}"
        )
    check_limits(module, resolved_region(module, region))
    if module.is_unstable:
        check_unstable(spec, region.stem + 2)
    if job.settings.qi == "full" and not Payloads.of(spec).is_nassau:
        raise spec.error(
            "full quasi-inverses are for sseq's Nassau algorithm, which takes only finite "
            "dimensional modules at p = 2, in the Milnor basis, with no profile or cofiber, stably "
            "and classically"
        )
    return spec, region, found


def _examine_if_finished(job: ResolveRequest) -> tuple[ModuleSpec, Region, Snapshot | None]:
    """Do as `examine`, but return the store only if nothing needs to be written to it."""
    spec, region, found = examine(job)
    if found is not None:
        saved = SavedResolution(found)
        is_noted = not saved.module.cofiber or region in cofibre_requests(saved)
        is_done = is_noted and saved.has(resolved_region(saved.module, region))
        if not is_done or any(wrong_metadata(found.files, found.checkpoint)):
            found = None
    return spec, region, found


def _rules_to_note(saved: SavedResolution) -> list[int]:
    """Return the rules of a store that is extended. It keeps its own once they have mattered."""
    checkpoint = saved.snapshot.checkpoint
    earlier = checkpoint.notes.get(RULES_NOTE) or [FOREIGN_RULES] * bool(checkpoint.shards)
    has_mattered = max(saved.ends, default=0) > LAST_COMMON_STEM + 1
    own = {*earlier} - {FOREIGN_RULES} if has_mattered else set()
    return sorted({*earlier} & {FOREIGN_RULES} | (own or {RULES_VERSION}))


def _prepare(spec: ModuleSpec, region: Region, found: Snapshot | None) -> Checkpoint:
    """Return the checkpoint that a run begins from, with its range and its rules noted."""
    if found is None:
        checkpoint, requests = Checkpoint.first(root_attributes(spec, build_module(spec))), []
    else:
        check_binding(found, spec)
        checkpoint = found.checkpoint.without(damaged_scratch(found), [])
        requests = SavedResolution(found).requests
    notes = checkpoint.notes
    if (module := build_module(spec)).cofiber:
        others = (bounds for bounds in notes.get(COFIBRE_NOTE, []) if Region(*bounds) != region)
        notes = notes | {COFIBRE_NOTE: [*others, list(region)]}
    region = resolved_region(module, region)
    requests = [*(other for other in requests if other != region), region]
    rules = [RULES_VERSION] if found is None else _rules_to_note(SavedResolution(found))
    return replace(
        checkpoint,
        attributes=checkpoint.attributes | {LABEL_ATTRIBUTE: spec.name},
        notes=notes | {REQUESTS_NOTE: list(map(list, requests)), RULES_NOTE: rules},
    )


def _missing_streams(region: Region, snapshot: Snapshot) -> list[StreamKey]:
    keys = (StreamKey(StreamKind.NASSAU_QI, p.n, p.s) for p in region.bidegrees() if p.s > 0)
    return [key for key in keys if snapshot.stream(key) is None]


def run_job(
    world: World, job: ResolveRequest, stop: StopRequest, report: Callable[[Progress], None] | None
) -> tuple[SavedResolution, Region]:
    """Resolve on all ranks, and return the resolution and the range that was asked for.

    This raises Stopped if a stop request came before the range was done.
    """
    spec, asked, snapshot = world.from_root(partial(_examine_if_finished, job))
    region = world.from_root(lambda: resolved_region(build_module(spec), asked))
    settings = replace(job.settings, qi="none") if job.store is None else job.settings
    session = WriteSession(world, job.store, settings, stop, report)
    prepare = partial(_prepare, spec, asked)
    if snapshot is None:
        saved = SavedResolution(session.resolve(prepare, region.widths).result())
    else:
        # Nothing is left to do, but a damaged store must not pass for a finished one.
        read_counts(world, saved := SavedResolution(snapshot))
    if not saved.has(region):
        done = saved.done_part(region)
        if job.store is None:
            raise Stopped("stopped; nothing was saved, because no store was named")
        raise Stopped(f"stopped, with {job.store} complete for {done or 'no range yet'}; {_GO_ON}")
    missing = partial(_missing_streams, region)
    if settings.qi == "full" and world.from_root(lambda: bool(missing(saved.snapshot))):
        saved = SavedResolution(session.write_streams(prepare, region.widths, missing).result())
        if missing(saved.snapshot):
            raise Stopped(f"stopped, with some nassau_qi missing from {job.store}; {_GO_ON}")
    if saved.module.cofiber:
        solver = MapSolver(world, settings, stop, report, must_save=True)
        saved = _with_attaching_map(solver, saved, asked)
    return saved, asked


def _with_attaching_map(
    solver: MapSolver, saved: SavedResolution, region: Region
) -> SavedResolution:
    ext = solver.open(saved, region)
    assert isinstance(ext, CofibreExt)
    f, chain = ext.attaching, stored_view(ext.resolution)
    if isinstance(module := saved.module, TensorProduct):
        seeds = f.seeds | _tensored_seeds(solver, module, chain)
        f.seeds, f.definition[2] = seeds, listed(seeds)
    elif solver.world.rank == 0 and (count := chain.count(f.shift.s, chain.bottom + f.shift.t)) > 1:
        _log.warning(
            'warning: "idx" counts among %d classes in our basis, which need not be sseq\'s',
            count,
        )
    solver.compute([(ext.attaching, chain.region)], "the cofibre")
    return chain.saved


def _tensored_seeds(solver: MapSolver, module: TensorProduct, chain: ResolutionView) -> Seeds:
    """Return the seeds of f ⊗ 1, where f is the attaching map of the first factor."""
    # It loads the kernels.
    from extforge.maps.tensored import tensored_seeds

    cone = module.parts[0]
    assert isinstance(cone, FiniteModule)
    assert cone.cofiber is not None
    s, t, _ = cone.cofiber
    job = ResolveRequest(module.spec.parts[0], None, cone.top + t - s, None, s, solver.settings)
    first = solver.open(*run_job(solver.world, job, solver.stop, None))
    assert isinstance(first, CofibreExt)
    return solver.once(partial(tensored_seeds, first.attaching, chain, solver.reserve))
