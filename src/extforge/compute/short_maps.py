"""This module shares batches of short maps among the ranks and their threads."""

from collections.abc import Callable
from functools import partial

from extforge.compute.memory import MemoryCap
from extforge.maps.base import PairingRow, ResolutionView, Unsaved
from extforge.maps.short import KEPT_TAIL_BYTES, ShortMaps
from extforge.maps.short_plan import Batch
from extforge.mpi.world import World
from extforge.progress import Progress
from extforge.records.map_values import stored_view
from extforge.schedule.local import local_tasks
from extforge.schedule.meter import ProgressMeter
from extforge.schedule.tasks import Task

_DIMENSION_FOR_A_THREAD = 40
"""Where the algebra is smaller, most of a batch's time is Python's."""


def _last_dimension(batch: Batch) -> int:
    """Return the algebra's dimension in the last stem that a batch reaches."""
    f = batch.maps[0]
    return int(f.target.dims[max(0, *(region.stem - f.shift.n for region in batch.needed[f]))])


class ShortStage:
    """This computes short maps on every rank, and keeps for later ones what they share."""

    def __init__(self, world: World, threads: int | None, cap: MemoryCap) -> None:
        self._world, self._threads, self._cap = world, threads, cap
        self._by_unit: dict[ResolutionView, ShortMaps] = {}
        self._sources: set[ResolutionView] = set()
        cap.evictors.append(self._evictors)

    def _evictors(self) -> list[Callable[[], None]]:
        sources = [stored_view(source).evict for source in self._sources]
        return [*sources, *(maps.evict for maps in self._by_unit.values())]

    def _own_share(
        self,
        batches: list[Batch],
        pause: Callable[[], None],
        report: Callable[[Progress], None] | None,
    ) -> dict[int, list[PairingRow]]:
        found: dict[int, list[PairingRow]] = {}
        meter = ProgressMeter(
            0, lambda _, done: meter.add(done), None if self._world.rank else report
        )
        meter.expect(0, [1.0] * len(batches))
        meter.start()

        def check() -> None:
            pause()
            self._cap.check("the short maps")

        def keep(number: int, rows: list[PairingRow]) -> None:
            found[number] = rows
            meter.count(1, 1.0)
            if meter.is_due:
                meter.tick()

        with local_tasks(self._threads if len(batches) > 1 else 1, check) as scheduler:
            for number, batch in enumerate(batches):
                f = batch.maps[0]
                if f.target not in self._by_unit:
                    self._by_unit[f.target] = ShortMaps(f.target, self._cap.share(KEPT_TAIL_BYTES))
                if f.source not in self._sources:
                    self._sources.add(f.source)
                    stored_view(f.source).limit_cache(self._cap.share)
                work = partial(self._by_unit[f.target].pairings, batch, scheduler.pause)
                is_long = _last_dimension(batch) >= _DIMENSION_FOR_A_THREAD
                scheduler.graph.add(Task(number, work, (), partial(keep, number), is_long))
        return found

    def run(
        self,
        batches: list[Batch],
        pause: Callable[[], None],
        report: Callable[[Progress], None] | None,
    ) -> None:
        """Give each map its pairings, on all ranks."""
        # Neighbours read the same differentials.
        batches = sorted(batches, key=lambda batch: (batch.maps[0].shift.s, batch.maps[0].shift.t))
        rank, size = self._world.rank, self._world.size
        shares = self._world.gather(lambda: self._own_share(batches[rank::size], pause, report))
        for number, batch in enumerate(batches):
            rows, regions = shares[number % size][number // size], batch.needed[batch.maps[0]]
            for lane, f in enumerate(batch.maps):
                f.unsaved = Unsaved(regions, rows, lane)
