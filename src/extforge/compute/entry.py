"""This module runs a stage on this rank. Only this part of a run imports the kernels."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from extforge.compute.full_inverses import StreamStage
from extforge.compute.maps import MapStage
from extforge.compute.precompile import fill_cache, load_kernels, resolving_purpose
from extforge.compute.resolving import ResolutionWorker
from extforge.compute.settings import Settings
from extforge.compute.splitting import summands_for
from extforge.compute.wedges import WedgeStage
from extforge.errors import ExtforgeError
from extforge.maps.base import MapKind, MapTask
from extforge.progress import Progress
from extforge.records.run_log import encode_log, log_key, next_run
from extforge.schedule.loop import Cancelled, Scheduler
from extforge.schedule.meter import ProgressMeter
from extforge.schedule.placement import Placement
from extforge.schedule.resolution import ResolutionStage
from extforge.service.service import Service
from extforge.store.keys import StreamKey

Reporter = Callable[[Progress], None] | None

_LEAST_LOG_INTERVAL = 2.0
_LIGHT_SAVE_BYTES = 1 << 22


@contextmanager
def _scheduling(
    service: Service, settings: Settings, report: Reporter, run: int
) -> Iterator[Scheduler]:
    """Give a scheduler that ends quietly at a stop, and keep this rank's log in the store."""
    logged = time.monotonic()

    def save_log() -> None:
        nonlocal logged
        service.put(
            log_key(run, service.rank), encode_log(scheduler.watch.log(service.bytes_written))
        )
        logged = time.monotonic()

    def upkeep() -> None:
        if time.monotonic() - logged > max(_LEAST_LOG_INTERVAL, settings.checkpoint_every / 2):
            save_log()

    threads = settings.threads or 1
    scheduler = Scheduler(
        service, ProgressMeter(service.rank, service.send, report), threads, upkeep
    )
    with suppress(Cancelled):
        yield scheduler
        if settings.memory and service.bytes_written > _LIGHT_SAVE_BYTES:
            # Merging large shards takes memory too, which the cap must still see.
            service.checkpoint()
            scheduler.check_memory()
    save_log()


def _prepare_kernels(prime: int, scheduler: Scheduler, purpose: str = "resolving") -> None:
    scheduler.after_root(lambda: fill_cache(prime, scheduler.pause, purpose))
    # One rank loads only what it comes to need. Several would wait for each other's loads in turn.
    if scheduler.link.size > 1:
        load_kernels(prime, scheduler.pause, purpose)


def _wedge_stage(
    service: Service, placement: Placement, settings: Settings, scheduler: Scheduler
) -> WedgeStage | None:
    if summands := summands_for(placement, service.size):
        stage = WedgeStage(placement, summands, settings, service, scheduler)
        if stage.start():
            return stage
    return None


def compute(
    service: Service, placement: Placement, settings: Settings, report: Reporter
) -> ExtforgeError | None:
    """Resolve what is missing, and return why this rank gave up, if it did."""
    with _scheduling(service, settings, report, next_run(service.opening)) as scheduler:
        _prepare_kernels(placement.module.prime, scheduler, resolving_purpose(placement.module))
        if wedge := _wedge_stage(service, placement, settings, scheduler):
            scheduler.run(wedge)
        else:
            worker = ResolutionWorker(placement, settings, service, scheduler)
            try:
                scheduler.run(ResolutionStage(placement, scheduler, worker))
            except Cancelled:
                worker.suspend()
                raise
    return scheduler.reason


def write_streams(
    service: Service, done: Placement, keys: list[StreamKey], settings: Settings, report: Reporter
) -> ExtforgeError | None:
    """Write these quasi-inverses, and return why this rank gave up, if it did."""
    with _scheduling(service, settings, report, next_run(service.opening)) as scheduler:
        _prepare_kernels(done.module.prime, scheduler)
        scheduler.run(StreamStage(done, settings, service, scheduler, keys))
    return scheduler.reason


def compute_maps(
    service: Service, pieces: list[MapTask], settings: Settings, report: Reporter
) -> ExtforgeError | None:
    """Compute these values of maps, and return why this rank gave up, if it did."""
    with _scheduling(service, settings, report, next_run(service.opening)) as scheduler:
        f, _, _ = pieces[0]
        is_secondary = any(g.kind in (MapKind.COMPOSITE, MapKind.SECONDARY) for g, _, _ in pieces)
        _prepare_kernels(f.source.prime, scheduler, "secondary" if is_secondary else "maps")
        scheduler.run(MapStage(pieces, settings, service, scheduler))
    return scheduler.reason
