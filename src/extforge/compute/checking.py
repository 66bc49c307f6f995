"""This module sets a rank up to check a saved resolution, or the maps into it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from extforge.compute.context import RankContext
from extforge.compute.settings import Settings
from extforge.records.saved import SavedResolution
from extforge.schedule.local import local_tasks
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Coverage


@contextmanager
def checking(
    saved: SavedResolution, coverage: Coverage, settings: Settings, pause: Callable[[], None]
) -> Iterator[tuple[RankContext, Scheduler]]:
    """Give a context and a scheduler, whose tasks run when the block ends, as `local_tasks`."""
    with local_tasks(settings.threads, pause) as scheduler:
        context = RankContext(saved, coverage, settings.memory, scheduler)
        yield context, scheduler
    # They refer back to the context, whose tables would otherwise outlast the next check.
    context.cap.evictors.clear()
