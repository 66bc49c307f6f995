"""This module takes a store for writing, and runs one stage on it with every rank."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from extforge.compute.settings import Settings
from extforge.errors import ExtforgeError, StoreError
from extforge.maps.base import Map
from extforge.mpi.cores import cores_at_work
from extforge.mpi.world import World
from extforge.operations.counts import read_counts
from extforge.progress import Progress
from extforge.records.map_registry import UNIT_FOLDER
from extforge.records.map_values import StoredView, array_of
from extforge.records.saved import SavedResolution
from extforge.records.unit import bound_to_unit
from extforge.schedule.placement import Coverage, Placement, place_on_ranks
from extforge.service.opening import Prepare, open_for_writing
from extforge.service.service import DEFAULT_BUFFER_BYTES, Service
from extforge.stopping import StopRequest
from extforge.store.audit import Problem
from extforge.store.checkpoint import Checkpoint
from extforge.store.files import Files, moved
from extforge.store.keys import StreamKey
from extforge.store.snapshot import Snapshot


class Outcome(NamedTuple):
    """An outcome is the store after a stage, and the errors with which ranks gave up."""

    snapshot: Snapshot
    errors: list[ExtforgeError]

    def result(self) -> Snapshot:
        """Return the store, or raise the first error."""
        if self.errors:
            raise self.errors[0]
        return self.snapshot


@dataclass(frozen=True)
class WriteSession:
    """A write session runs stages on a store. All ranks must make each call.

    `prepare` gives the checkpoint to begin from, and `ends` counts the stems of each filtration.
    """

    world: World
    store: Path | Files | None
    settings: Settings
    stop: StopRequest
    report: Callable[[Progress], None] | None = None

    def resolve(
        self, prepare: Prepare, ends: list[int], damage: Sequence[Problem] | None = None
    ) -> Outcome:
        """Compute the missing bidegrees, and in a repair also the records that `damage` names."""
        settings = self.settings.with_threads(self.world)

        def work(service: Service, placement: Placement | None) -> ExtforgeError | None:
            if damage and service.rank == 0:
                _rewrite_shards(service, {problem.path for problem in damage})
            if placement is None or (damage is not None and placement.starts == ends):
                return None
            from extforge.compute.entry import compute

            return compute(service, placement, settings, self.report)

        return self._run(prepare, ends, damage, work)

    def write_streams(
        self, prepare: Prepare, ends: list[int], choose: Callable[[Snapshot], list[StreamKey]]
    ) -> Outcome:
        """Compute and save the quasi-inverses that `choose` picks."""
        settings = self.settings.with_threads(self.world)

        def work(service: Service, done: Placement | None) -> ExtforgeError | None:
            from extforge.compute.entry import write_streams

            assert done is not None
            return write_streams(service, done, choose(service.opening), settings, self.report)

        return self._run(self._existing(prepare), ends, None, work)

    def map(self, prepare: Prepare, pieces: list[tuple[Map, int, int]]) -> Outcome:
        """Compute and save each of these maps at its (s, t)."""
        settings = self.settings.with_threads(self.world)

        def work(service: Service, _: Placement | None) -> ExtforgeError | None:
            from extforge.compute.entry import compute_maps

            return compute_maps(service, pieces, settings, self.report)

        def noting_the_unit(found: Snapshot | None) -> Checkpoint:
            checkpoint, maps = prepare(found), {f for f, _, _ in pieces}
            for target in {f.target for f in maps}:
                if isinstance(target, StoredView) and self._is_own_unit(target.saved):
                    arrays = (array_of(f.names, f.kind) for f in maps if f.target is target)
                    checkpoint = bound_to_unit(checkpoint, arrays, target.saved.spec.basis)
            return checkpoint

        return self._run(self._existing(noting_the_unit), [], None, work)

    def _is_own_unit(self, saved: SavedResolution) -> bool:
        folder = Path(saved.snapshot.files.name).resolve()
        return isinstance(self.store, Path) and folder == (self.store / UNIT_FOLDER).resolve()

    def _existing(self, prepare: Prepare) -> Prepare:
        """Refuse to begin afresh in place of a store that was there a moment ago."""

        def checked(found: Snapshot | None) -> Checkpoint:
            if found is None and isinstance(self.store, Path):
                raise StoreError(moved(self.store))
            return prepare(found)

        return checked

    def _run(
        self,
        prepare: Prepare,
        ends: list[int],
        damage: Sequence[Problem] | None,
        work: Callable[[Service, Placement | None], ExtforgeError | None],
    ) -> Outcome:
        world, settings = self.world, self.settings

        def survey(snapshot: Snapshot) -> Placement | None:
            if not ends:
                return None
            saved = SavedResolution(snapshot)
            counts = read_counts(world, saved, damage or ())
            cores = cores_at_work(world, settings.threads)
            return world.from_root(
                lambda: place_on_ranks(Coverage.of(saved.module, ends, counts), world.size, cores)
            )

        opened = open_for_writing(world, self.store, prepare, self.stop, survey)
        # Records wait twice, with their sender and with their owner.
        buffer = min(DEFAULT_BUFFER_BYTES, (settings.memory or 1 << 40) // 32)
        interval, level, is_repair = (
            settings.checkpoint_every,
            settings.zstd_level,
            damage is not None,
        )
        with Service(world, opened, interval, level, buffer, self.stop, is_repair) as service:
            error = work(service, opened.survey)
        errors = list(filter(None, world.gather(lambda: error)))
        # A store in memory is rank 0's alone.
        is_shared = isinstance(self.store, Path)
        snapshot = service.snapshot if is_shared else world.from_root(lambda: service.snapshot)
        return Outcome(snapshot, errors)


def _rewrite_shards(service: Service, paths: set[str]) -> None:
    """Make the owners write these shards afresh, by putting a sound record back in each."""
    snapshot = service.snapshot
    for shard in snapshot.shards():
        if shard.path in paths:
            for slot, payload in list(snapshot.read_shard(shard).items())[:1]:
                service.put(shard.key(slot, snapshot.checkpoint.stem_offset), payload)
