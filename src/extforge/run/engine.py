"""Running a stage on this rank. Only this part of a run imports the kernels."""

from collections.abc import Callable

from extforge.run.assignment import Assignment
from extforge.run.filtrations import ResolutionStage
from extforge.run.kernels import fill_cache, load_kernels
from extforge.run.progress import Meter, Progress
from extforge.run.scheduler import Scheduler, Stage
from extforge.run.streams import StreamStage
from extforge.service.service import Service
from extforge.store.keys import StreamKey

Report = Callable[[Progress], None] | None


def _run(service: Service, report: Report, make_stage: Callable[[Scheduler], Stage]) -> None:
    scheduler = Scheduler(service, Meter(service, report))

    def begin() -> Stage:
        scheduler.after_root(lambda: fill_cache(scheduler.pause))
        load_kernels(scheduler.pause)
        return make_stage(scheduler)

    scheduler.run(begin)


def compute(service: Service, assignment: Assignment, report: Report) -> list[tuple[int, int]]:
    """Returns the damaged bidegrees that this rank could not reproduce."""
    changed: list[tuple[int, int]] = []
    _run(service, report, lambda scheduler: ResolutionStage(assignment, scheduler, changed))
    return changed


def write_streams(
    service: Service, done: Assignment, keys: list[StreamKey], report: Report
) -> None:
    _run(service, report, lambda scheduler: StreamStage(done, scheduler, keys))
