"""This module computes and saves the maps that products, brackets and d2 need."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from extforge.compute.memory import MemoryCap
from extforge.compute.settings import Settings
from extforge.errors import Stopped, StoreError
from extforge.ext.groups import Ext
from extforge.maps.base import Map, MapKind, ResolutionView
from extforge.maps.definitions import Request, dependencies, depth
from extforge.mpi.world import World
from extforge.operations.counts import read_counts
from extforge.operations.session import WriteSession
from extforge.progress import Progress
from extforge.records.cofibres import open_ext
from extforge.records.map_registry import MapRegistry
from extforge.records.map_values import StoredView, stored_view
from extforge.records.run_log import SCRATCH_KINDS, damaged_scratch
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.render.tables import Row, Table
from extforge.resolution.regions import Region
from extforge.stopping import StopRequest
from extforge.store.checkpoint import Checkpoint
from extforge.store.files import DiskFiles
from extforge.store.snapshot import Snapshot

Result = TypeVar("Result")
_Pass = tuple[int, bool, ResolutionView, ResolutionView]
"""Maps are computed together if they share depth, being composites, source and target."""


def root_of(saved: SavedResolution) -> Path | None:
    """Return the folder of a store, or None for one in memory."""
    files = saved.snapshot.files
    return Path(files.name) if isinstance(files, DiskFiles) else None


class MapSolver:
    """This is the `Solver` for stores. All is collective but `reserve` and `capped`."""

    def __init__(
        self,
        world: World,
        settings: Settings,
        stop: StopRequest,
        report: Callable[[Progress], None] | None = None,
    ) -> None:
        self.world, self.settings, self.stop, self.report = world, settings, stop, report
        self._registry, self._cap = MapRegistry(), MemoryCap(settings.memory)
        self._done: dict[Map, list[Region]] = defaultdict(list)

    def open(self, saved: SavedResolution, region: Region) -> Ext:
        """Return the Ext of a saved resolution in a range."""
        return open_ext(saved, region, read_counts(self.world, saved))

    def _pause(self) -> None:
        if self.stop.made:
            raise Stopped("stopped before the answer was ready; the maps that were found are kept")

    def once(self, work: Callable[[], Result]) -> Result:
        """Run work that only reads on rank 0, within the memory cap, and share its result."""
        return self.world.from_root(lambda: self._cap.watch("the answer", work, self._pause))

    def reserve(self, size: int) -> None:
        """Refuse, on this rank alone, to take this many more bytes if they do not fit."""
        self._cap.require(size, "the answer")

    def capped(self, table: Table) -> Table:
        """Return the table, with its rows made within the memory cap."""

        def rows() -> Iterator[Row]:
            for row in table:
                self._cap.check("the answer")
                yield row

        return Table(table.header, table.coverage, rows)

    def amend(
        self, resolution: StoredView, amended: Callable[[Snapshot], Checkpoint | None]
    ) -> None:
        """Commit a change to a store's checkpoint, unless `amended` finds none to make."""
        if self.once(lambda: amended(resolution.saved.snapshot) is not None):
            prepare = partial(
                _preparing, resolution, lambda found: amended(found) or found.checkpoint
            )
            resolution.follow(SavedResolution(self._session(resolution).resolve(prepare, [])[0]))

    def _session(self, resolution: StoredView) -> WriteSession:
        store = root_of(resolution.saved) or resolution.saved.snapshot.files
        return WriteSession(self.world, store, self.settings, self.stop, self.report)

    def compute(self, requests: Iterable[Request], purpose: str) -> None:
        """Save what is missing of these maps, and of all that they are computed from."""
        passes = defaultdict[_Pass, dict[Map, list[Region]]](dict)
        for f, regions in dependencies(requests, purpose).items():
            new = [r for r in regions if not any(done.covers(r) for done in self._done[f])]
            if new:
                passes[depth(f), f.kind is MapKind.COMPOSITE, f.source, f.target][f] = new
        order = sorted(passes, key=lambda key: (*key[:2], key[2].name, key[3].name))
        # A name that is taken is refused before any work.
        for key in order:
            self.once(
                partial(self._registry.entries, passes[key], stored_view(key[2]).saved.snapshot)
            )
        for key in order:
            self._run(stored_view(key[2]), passes[key], purpose)
            for f, regions in passes[key].items():
                self._done[f] += regions

    def _run(self, source: StoredView, wanted: dict[Map, list[Region]], purpose: str) -> None:
        tasks = [
            (f, s, t)
            for f, regions in wanted.items()
            for s, t in dict.fromkeys((at.s, at.t) for r in regions for at in source.occupied(r))
            if f.is_stored(s, t) and not source.has(f, s, t)
        ]
        if not tasks:
            return

        def with_notes(found: Snapshot) -> Checkpoint:
            checkpoint = found.checkpoint.without(damaged_scratch(found), [])
            notes = checkpoint.notes.get(MAPS_NOTE, {}) | self._registry.entries(wanted, found)
            return replace(checkpoint, notes=checkpoint.notes | {MAPS_NOTE: notes})

        prepare = partial(_preparing, source, with_notes)
        snapshot, reasons = self._session(source).map(prepare, tasks)
        source.follow(SavedResolution(snapshot))
        if reasons:
            raise reasons[0]
        if not all(source.has(*task) for task in tasks):
            if (root := root_of(source.saved)) is None:
                raise Stopped("stopped; nothing was saved, because no store was named")
            raise Stopped(
                f"stopped, with {purpose} unfinished in {root}; run the same again to go on"
            )


def _preparing(
    resolution: StoredView, change: Callable[[Snapshot], Checkpoint], found: Snapshot | None
) -> Checkpoint:
    before = resolution.saved.snapshot
    found = found if root_of(resolution.saved) else before
    if found is None or not _continues(found, before):
        raise StoreError(f"another job changed {resolution.name} meanwhile; try again")
    return change(found)


def _continues(later: Snapshot, earlier: Snapshot) -> bool:
    """Tell whether a snapshot still has every result of an earlier one."""
    return all(
        listing.items() <= later.checkpoint.shards.get(path, {}).items()
        for path, listing in earlier.checkpoint.shards.items()
        if not path.startswith(SCRATCH_KINDS)
    )
