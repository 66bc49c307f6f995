"""Computing an assignment. Only this part of a run imports the kernels."""

from collections.abc import Callable

from extforge.run.assignment import Assignment
from extforge.run.filtrations import ResolutionStage
from extforge.run.kernels import fill_cache, load_kernels
from extforge.run.progress import Meter, Progress
from extforge.run.scheduler import Scheduler
from extforge.service.service import Service


def compute(
    service: Service, assignment: Assignment, report: Callable[[Progress], None] | None
) -> list[tuple[int, int]]:
    """Do this rank's part. Returns the damaged bidegrees that it could not reproduce."""
    changed: list[tuple[int, int]] = []
    scheduler = Scheduler(service, Meter(service, sum(assignment.starts), assignment.work, report))

    def begin() -> ResolutionStage:
        scheduler.after_root(lambda: fill_cache(scheduler.pause))
        load_kernels(scheduler.pause)
        return ResolutionStage(assignment, scheduler, changed)

    scheduler.run(begin)
    return changed
