"""This module computes the maps that products, brackets and d2 need, and saves the long ones."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from extforge.compute.memory import MemoryCap
from extforge.compute.settings import Settings
from extforge.errors import Stopped, StoreError
from extforge.ext.groups import Ext
from extforge.maps.base import Map, MapKind, ResolutionView
from extforge.maps.definitions import Request, dependencies, depth
from extforge.maps.short_plan import split_by_length
from extforge.mpi.world import World
from extforge.operations.counts import read_counts
from extforge.operations.session import Outcome, WriteSession
from extforge.progress import Progress
from extforge.records.complexes import Complex, complex_of
from extforge.records.map_registry import MapRegistry
from extforge.records.map_values import StoredView, stored_view
from extforge.records.run_log import SCRATCH_KINDS, damaged_scratch
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.records.scratch import WithScratch, check_binding, with_scratch
from extforge.render.table import Row, Table
from extforge.resolution.regions import Region
from extforge.service.opening import Prepare
from extforge.stopping import StopRequest
from extforge.store.checkpoint import Checkpoint
from extforge.store.files import DiskFiles
from extforge.store.lease import InUse, is_read_only
from extforge.store.snapshot import Snapshot

if TYPE_CHECKING:
    from extforge.compute.short_maps import ShortStage

Result = TypeVar("Result")
_Pass = tuple[int, bool, ResolutionView, ResolutionView]
"""Maps are computed together if they share depth, being composites, source and target."""
_Change = Callable[[Snapshot], Checkpoint]
SCRATCH_HINT = "give --scratch DIR to keep them"
_log = logging.getLogger("extforge")


def root_of(saved: SavedResolution) -> Path | None:
    """Return the folder of a store, or None for one in memory."""
    files = saved.snapshot.files
    return Path(files.name) if isinstance(files, DiskFiles) else None


def home_of(saved: SavedResolution) -> Snapshot:
    """Return the store in which a resolution's new maps and names are kept."""
    snapshot = saved.snapshot
    return snapshot.own if isinstance(snapshot, WithScratch) else snapshot


class MapSolver:
    """This is the `Solver` for stores. All is collective but `reserve` and `capped`.

    What a store cannot take, being read-only or in use, goes to a scratch store in memory, unless
    it `must_save`.
    """

    def __init__(
        self,
        world: World,
        settings: Settings,
        stop: StopRequest,
        report: Callable[[Progress], None] | None = None,
        saves_all: bool = False,
        must_save: bool = False,
    ) -> None:
        self.world, self.settings, self.stop, self.report = world, settings, stop, report
        self.saves_all, self.must_save = saves_all, must_save
        self._registry, self._cap = MapRegistry(), MemoryCap(settings.memory)
        self._done: dict[Map, list[Region]] = defaultdict(list)

    def open(self, saved: SavedResolution, region: Region, complex_: Complex | None = None) -> Ext:
        """Return the Ext of a saved resolution in a range, or that of another complex on it."""
        return (complex_ or complex_of(saved)).open(saved, region, read_counts(self.world, saved))

    def follow(self, resolution: StoredView, saved: SavedResolution) -> None:
        """Go on from a state of a store that other calls have made, and that may lack old maps."""
        if resolution.saved is not saved:
            resolution.follow(saved)
            self._done.clear()

    def _pause(self) -> None:
        if self.stop.made:
            raise Stopped("stopped before the answer was ready; the maps that were found are kept")

    def once(self, work: Callable[[], Result]) -> Result:
        """Run work that only reads on rank 0, within the memory cap, and share its result."""
        return self.world.from_root(lambda: self._cap.watch("the answer", work, self._pause))

    def each(self, work: Callable[[], Result]) -> Result:
        """Run work that only reads on every rank, within the memory cap."""
        own = list[Result]()
        self.world.gather(lambda: own.append(self._cap.watch("the answer", work, self._pause)))
        return own[0]

    def reserve(self, size: int, what: str = "the answer") -> None:
        """Refuse, on this rank alone, to take this many more bytes if they do not fit."""
        self._cap.require(size, what)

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
            self._write(resolution, lambda found: amended(found) or found.checkpoint, _commit)
            self._done.clear()

    def create_scratch(self, resolution: StoredView) -> None:
        """Make the folder of a scratch store, if one was named and is not there yet."""
        home = home_of(resolution.saved)
        if isinstance(home.files, DiskFiles) and not home.checkpoint.number:
            self._write(resolution, lambda found: found.checkpoint, _commit)

    def _write(
        self,
        resolution: StoredView,
        change: _Change,
        stage: Callable[[WriteSession, Prepare], Outcome],
    ) -> None:
        """Change the checkpoint of the store that keeps a resolution's maps, and run a stage."""
        if stage is not _commit:
            self.create_scratch(resolution)
        before, root = resolution.saved.snapshot, root_of(resolution.saved)
        files = home_of(resolution.saved).files
        store = Path(files.name) if isinstance(files, DiskFiles) else files
        session = WriteSession(self.world, store, self.settings, self.stop, self.report)
        if isinstance(before, WithScratch):
            prepare = partial(_preparing_scratch, before, resolution.region, change)
            outcome = stage(session, prepare)
            resolution.follow(SavedResolution(WithScratch(before.base, outcome.snapshot)))
        else:
            try:
                if root and self.world.from_root(lambda: is_read_only(root)):
                    raise InUse(f"{root} is read-only")
                outcome = stage(session, partial(_preparing, before, change))
            except InUse as reason:
                if self.must_save:
                    raise
                if self.world.rank == 0:
                    _log.info("%s, so new maps and names stay in memory; %s", reason, SCRATCH_HINT)
                resolution.follow(SavedResolution(with_scratch(before, None)))
                return self._write(resolution, change, stage)
            resolution.follow(SavedResolution(outcome.snapshot))
        outcome.result()
        return None

    @cached_property
    def _short(self) -> "ShortStage":
        from extforge.compute.short_maps import ShortStage

        return ShortStage(self.world, self.settings.with_threads(self.world).threads, self._cap)

    def lift(self, requests: Iterable[Request], purpose: str) -> None:
        """Find the pairings of maps into the unit, and save only those maps that are not short."""
        batches, long = ([], requests) if self.saves_all else split_by_length(requests, purpose)
        self.compute(long, purpose)
        if batches:
            self._short.run(batches, self._pause, self.report)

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

        self._write(source, with_notes, lambda session, prepare: session.map(prepare, tasks))
        if not all(source.has(*task) for task in tasks):
            if not isinstance(files := home_of(source.saved).files, DiskFiles):
                if root_of(source.saved):
                    raise Stopped(f"stopped, and the new maps were not saved; {SCRATCH_HINT}")
                raise Stopped("stopped; nothing was saved, because no store was named")
            raise Stopped(
                f"stopped, with {purpose} unfinished in {files.name}; run the same again to go on"
            )


def _commit(session: WriteSession, prepare: Prepare) -> Outcome:
    return session.resolve(prepare, [])


def _latest(before: Snapshot, found: Snapshot | None) -> Snapshot:
    """Return the state of a store that is about to be written, unless it has lost something."""
    if not (isinstance(before.files, DiskFiles) and (found or before.checkpoint.number)):
        return before
    if found is None or not _continues(found, before):
        raise StoreError(f"another job changed {before.files.name} meanwhile; try again")
    return found


def _preparing(before: Snapshot, change: _Change, found: Snapshot | None) -> Checkpoint:
    return change(_latest(before, found))


def _preparing_scratch(
    before: WithScratch, region: Region, change: _Change, found: Snapshot | None
) -> Checkpoint:
    if found and found.checkpoint.number != before.own.checkpoint.number:
        check_binding(before.base, found)
    both = WithScratch(before.base, _latest(before.own, found))
    return both.own_part(change(both), region).without(damaged_scratch(both.own), [])


def _continues(later: Snapshot, earlier: Snapshot) -> bool:
    """Tell whether a snapshot still has every result of an earlier one."""
    return all(
        listing.items() <= later.checkpoint.shards.get(path, {}).items()
        for path, listing in earlier.checkpoint.shards.items()
        if not path.startswith(SCRATCH_KINDS)
    )
