"""This module checks a store's files against its checkpoint, in a task for each."""

from collections.abc import Callable, Iterator
from functools import partial

from extforge.compute.memory import MemoryCap
from extforge.compute.settings import Settings
from extforge.mpi.world import World
from extforge.schedule.local import local_tasks
from extforge.schedule.tasks import Task
from extforge.store.audit import Problem, audit_metadata, audit_shard, audit_stream, shard_bytes
from extforge.store.snapshot import Snapshot

_LONG_SHARD_BYTES = 1 << 20
"""With a smaller `shard_bytes`, most of the time is Python's, which threads cannot share."""


def check_files(
    snapshot: Snapshot, world: World, settings: Settings, pause: Callable[[], None]
) -> list[Problem]:
    """Return the problems in this rank's share of the files, in no fixed order."""
    problems: list[Problem] = []
    with local_tasks(settings.threads, pause) as scheduler:
        cap = MemoryCap(settings.memory, scheduler=scheduler)

        def read(audit: Iterator[Problem], needed: int, path: str) -> list[Problem]:
            with cap.reserving(needed, f"{snapshot.files.name}/{path}"):
                return list(audit)

        def add(check: Callable[[], list[Problem]], is_long: bool) -> None:
            scheduler.graph.add(Task(0, check, (), problems.extend, is_long))

        if world.rank == 0:
            add(partial(list, audit_metadata(snapshot)), is_long=False)
        for shard in snapshot.shards()[world.rank :: world.size]:
            scheduler.pause()
            needed = shard_bytes(snapshot.files, shard)
            check = partial(read, audit_shard(snapshot, shard), needed, shard.path)
            add(check, is_long=needed > _LONG_SHARD_BYTES)
        for key in snapshot.stream_keys()[world.rank :: world.size]:
            add(partial(list, audit_stream(snapshot, key)), is_long=True)
    return problems
