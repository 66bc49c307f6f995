"""This module takes a store for writing: it gets the lease, commits, and clears up after a kill."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from extforge.errors import StoreError
from extforge.mpi.world import World
from extforge.stopping import StopRequest
from extforge.store.checkpoint import (
    BINDING_ATTRIBUTES,
    CHECKPOINT,
    LABEL_ATTRIBUTE,
    Checkpoint,
)
from extforge.store.commits import commit
from extforge.store.files import DiskFiles, Files, MemoryFiles
from extforge.store.lease import Lease
from extforge.store.metadata import encode
from extforge.store.snapshot import Snapshot, find_snapshot
from extforge.store.spare import SPARE, SPARE_FILE, with_spare
from extforge.store.upkeep import tidy

Survey = TypeVar("Survey")
Prepare = Callable[[Snapshot | None], Checkpoint]
"""This takes the last checkpoint, or None for a new store, and returns the one to go on from."""


def bound_to(attributes: dict[str, Any]) -> Prepare:
    """Return a `Prepare` that gives a new store these root attributes, and requires them of an old.

    Only the store's label may differ, and is replaced.
    """
    wanted = json.loads(json.dumps(attributes))

    def prepare(found: Snapshot | None) -> Checkpoint:
        if found is None:
            return Checkpoint.first(wanted)
        for name, value in wanted.items():
            if name != LABEL_ATTRIBUTE and found.attributes.get(name) != value:
                what = BINDING_ATTRIBUTES.get(name, name)
                raise StoreError(
                    f"{found.files.name} belongs to a different {what}: its {name} is "
                    f"{json.dumps(found.attributes.get(name))}, not {json.dumps(value)}"
                )
        return replace(found.checkpoint, attributes=found.attributes | wanted)

    return prepare


@dataclass(frozen=True)
class Opened(Generic[Survey]):
    """This is a store that the job holds, with what the caller's survey found in it."""

    snapshot: Snapshot
    lease: Lease | None
    """Only rank 0 has it, and must release it."""
    survey: Survey


def open_for_writing(
    world: World,
    store: Path | Files | None,
    prepare: Prepare,
    stop: StopRequest,
    survey: Callable[[Snapshot], Survey],
) -> Opened[Survey]:
    """Take a store and commit what `prepare` returns, then run `survey`, all collectively.

    A store that is no path is in memory, and with None it is new.
    """
    world.check_threads()
    world.measure_crowding()
    leases: list[Lease] = []
    root = store if isinstance(store, Path) else None

    def take() -> Snapshot:
        files: Files = MemoryFiles() if store is None or isinstance(store, Path) else store
        found = None
        if root is not None:
            # Whatever can be refused is refused before the folder is touched.
            prepare(find_snapshot(root))
            leases.append(Lease(root, stop))
            files, found = DiskFiles(root, leases[0].staging), find_snapshot(root)
        checkpoint = prepare(found)
        checkpoint = with_spare(replace(checkpoint, number=checkpoint.number + 1))
        spare = checkpoint.arrays.get(SPARE)
        if found is not None and spare and spare != found.checkpoint.arrays.get(SPARE):
            files.write(SPARE_FILE, encode(spare))
            files.sync()
        commit(files, checkpoint)
        tidy(files, checkpoint)
        return Snapshot(files, checkpoint)

    def join() -> None:
        if root is not None and not snapshot.files.children(CHECKPOINT):
            raise StoreError(f"{root} is not the folder that rank 0 sees; use a shared file system")

    try:
        snapshot = world.from_root(take)
        world.gather(join)
        surveyed = survey(snapshot)
    except BaseException:
        for lease in leases:
            lease.release()
        raise
    return Opened(snapshot, next(iter(leases), None), surveyed)
