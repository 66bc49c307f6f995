"""This module rebuilds a lost checkpoint from the records, which it checks before it writes."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from extforge.degrees import Bidegree
from extforge.errors import DamageError, Stopped, StoreError
from extforge.modules.spec import ModuleSpec
from extforge.operations.repair import RECOMPUTABLE, Discard, dependents, refusal
from extforge.operations.resolve import run_job
from extforge.operations.verify import Checks
from extforge.operations.workspace import job_covering
from extforge.records.cofibres import COFIBRE_NOTE
from extforge.records.map_recovery import computed_from, is_map_array, needs_unit, recovered_notes
from extforge.records.map_registry import UNIT_FOLDER, unit_spec
from extforge.records.payloads import KINDS
from extforge.records.ranges import bounding_region, covering_regions
from extforge.records.run_log import SCRATCH_KINDS
from extforge.records.saved import (
    FOREIGN_RULES,
    IMPORTED_NOTE,
    MAPS_NOTE,
    REQUESTS_NOTE,
    RULES_NOTE,
    SavedResolution,
    array_holding,
    bidegree_of,
)
from extforge.records.unit import bound_to_unit
from extforge.resolution.regions import Region
from extforge.store.audit import Problem
from extforge.store.checkpoint import CHECKPOINT, COPIES, Checkpoint
from extforge.store.commits import commit, read_copy
from extforge.store.files import DiskFiles
from extforge.store.keys import BidegreeKind
from extforge.store.lease import Lease
from extforge.store.salvage import INDEX_LOST, contents, listing, salvage
from extforge.store.snapshot import Snapshot, find_snapshot
from extforge.store.spare import with_spare
from extforge.store.upkeep import tidy

_RULES_BEFORE_SPARE_NOTES = 1


@dataclass(frozen=True)
class Rebuilt:
    """This says what the rebuilding of a checkpoint restored, and what it left out."""

    repaired: list[Problem]
    dropped: list[Problem]
    is_checked: bool
    """This is False if there were gaps, as what lay beyond them could not be checked beforehand."""


def resolve_range(
    checks: Checks, spec: ModuleSpec, store: Path | None, region: Region
) -> SavedResolution:
    """Resolve a module through a range that a repair needs, into a store or in memory."""
    job = job_covering(spec, store, region, checks.settings)
    return run_job(checks.world, job, checks.stop, None)[0]


def _ends(bottom: int, places: set[Bidegree]) -> list[int]:
    """Count the stems that each filtration needs, to hold these bidegrees and their inputs."""
    widths = [0] * (max((place.s for place in places), default=-1) + 1)
    for place in places:
        widths[place.s] = max(widths[place.s], place.n - bottom + 1)
    return [end for end in reversed([*accumulate(reversed(widths), max)]) if end]


class _Reconstruction:
    """A reconstruction begins with every record whose checksum holds, and strikes the doubtful.

    Every rank takes the same steps, on its own copy of the checkpoint to be.
    """

    def __init__(self, checks: Checks, root: Path, blank: Checkpoint, force: bool) -> None:
        self._checks, self._root, self._force = checks, root, force
        self._files, world = DiskFiles(root), checks.world
        items = world.from_root(lambda: contents(self._files, blank.stem_offset))
        share, watch = items[world.rank :: world.size], checks.watch(root)
        parts = world.gather(lambda: salvage(self._files, blank, share, *watch))
        self.checkpoint = world.from_root(lambda: listing(blank, parts))
        self._damaged = sorted((problem for part in parts for problem in part.damaged), key=str)
        # The spare notes may have survived. Without them, run logs tell a run from an import.
        self._has_notes = bool(blank.notes)
        self._was_run = bool(self._files.children(BidegreeKind.RUN_LOG))
        self.ends: list[int] = []
        self.dropped: list[Problem] = []

    @property
    def _snapshot(self) -> Snapshot:
        return Snapshot(self._files, self.checkpoint)

    @property
    def _arrays(self) -> set[str]:
        return {shard.array for shard in self._snapshot.shards()}

    def _note(self, notes: dict[str, Any]) -> None:
        self.checkpoint = replace(self.checkpoint, notes=self.checkpoint.notes | notes)

    def _require_force(self, cause: str, loss: str) -> None:
        if not self._force:
            raise refusal(self._root, cause, loss)

    def _drop_arrays(self, arrays: set[str], why: str) -> None:
        snapshot = self._snapshot
        keys = [key for array in arrays for key in snapshot.keys(array)]
        self.checkpoint = self.checkpoint.without(keys, [])
        self.dropped += [Problem(array, why) for array in sorted(arrays) if why]

    def run(self) -> None:
        # Nothing could vouch for a half-done bidegree.
        self._drop_arrays({BidegreeKind.PARTIAL_DIFFERENTIAL}, "")
        self._sort_out_damage()
        if not isinstance(self.checkpoint.attributes.get("module_spec"), dict):
            self._require_force(
                "it holds no resolution, so its records cannot be checked",
                "the guarantee that each was committed, and keep all whose checksums hold",
            )
            return
        self._note_ranges()
        self._check_resolution()
        self._check_maps()

    def _sort_out_damage(self) -> None:
        """Drop what is damaged, which takes --force if extforge cannot compute it again."""
        for problem in self._damaged:
            array = array_holding(problem.records[0]) if problem.records else ""
            is_stream = problem.stream is not None and problem.stream.kind in RECOMPUTABLE
            if not (is_stream or array in (*KINDS, *SCRATCH_KINDS) or is_map_array(array)):
                self._require_force(f"extforge cannot compute {problem.path}", "its damaged part")
            if array not in KINDS:
                self.dropped.append(problem._replace(records=()))

    def _note_ranges(self) -> None:
        """Find how far the resolution went, counting its damaged records, and note the ranges."""
        saved = SavedResolution(self._snapshot)
        places, module = set(saved.bidegrees), saved.module
        for problem in self._damaged:
            lost = {bidegree_of(key) for key in problem.records if array_holding(key) in KINDS}
            if problem.fault == INDEX_LOST:
                lost = {p for p in lost if any(r.holds(p.n, p.s) for r in saved.requests)}
            places |= lost
        self.ends = _ends(module.bottom, places)
        if self._has_notes:
            return
        regions = covering_regions(module.bottom, self.ends)
        rules = [_RULES_BEFORE_SPARE_NOTES] * self._was_run
        self._note({REQUESTS_NOTE: list(map(list, regions)), RULES_NOTE: rules})
        if module.cofiber:
            nearer = (r._replace(max_t=r.max_t - 1, max_s=r.max_s - 1) for r in regions if r.max_s)
            self._note({COFIBRE_NOTE: [list(region.within(region)) for region in nearer]})

    def _check_resolution(self) -> None:
        """Discard what may depend on a wrong record, or on a lost one that may change."""
        saved = SavedResolution(self._snapshot)
        problems = self._checks.resolution(saved, []).problems
        wrong = sorted(bidegree_of(key) for problem in problems for key in problem.records)
        cause = str(problems[0]) if problems else ""
        rules = self.checkpoint.notes.get(RULES_NOTE) or [FOREIGN_RULES]
        if rules != [saved.rules_version] and len(saved.closed) < len(saved.bidegrees):
            # Computed again, a missing record need not fit those that were computed from it.
            closed = [*saved.closed_ends, *[0] * len(self.ends)]
            rows = (s for s, end in enumerate(self.ends) if closed[s] < end)
            gaps = [Bidegree(n=saved.module.bottom + closed[s], s=s) for s in rows]
            wrong += gaps
            cause = cause or f"{gaps[0]} is lost, and may not come out the same again"
        if wrong:
            discard = dependents(self._snapshot, wrong)
            loss = f"{len(discard.records)} records and {len(discard.streams)} streams"
            self._require_force(cause, f"the {loss} that may depend on it")
            self.checkpoint = discard(self._snapshot)
            self.dropped.append(Problem(saved.payloads.kind(wrong[0].s), f"{loss}, as {cause}"))

    def _own_unit(self) -> SavedResolution | None:
        with suppress(StoreError):
            if (found := find_snapshot(self._root / UNIT_FOLDER)) and SavedResolution.is_in(found):
                return SavedResolution(found)
        return None

    def _unit_in_memory(self, saved: SavedResolution) -> SavedResolution:
        """Resolve the sphere as far as the module goes, to stand for a unit kept elsewhere."""
        bottom = saved.module.bottom
        region = bounding_region(bottom, saved.closed).moved(0, 0, bottom)
        assert region is not None
        return resolve_range(self._checks, unit_spec(saved.module), None, region)

    def _recover_notes(self, arrays: list[str]) -> None:
        """Work out from their records what maps these arrays hold, and note that."""
        saved, once = SavedResolution(self._snapshot), self._checks.world.from_root
        own = unit = once(self._own_unit)
        if own is None and saved.closed and once(lambda: needs_unit(saved, arrays)):
            unit = self._unit_in_memory(saved)
        notes = once(lambda: recovered_notes(saved, unit, arrays)) if saved.closed else {}
        self._note({MAPS_NOTE: self.checkpoint.notes.get(MAPS_NOTE, {}) | notes})
        if not (self._has_notes or self._was_run):
            self._note({IMPORTED_NOTE: sorted(notes)})
        if own is not None:
            self.checkpoint = bound_to_unit(self.checkpoint, notes, own.spec.basis)

    def _check_maps(self) -> None:
        """Drop the maps that fail their equations, and those that cannot be identified."""
        noted = set(self.checkpoint.notes.get(MAPS_NOTE, {}))
        arrays = set(filter(is_map_array, self._arrays))
        if not arrays:
            return
        if unnoted := arrays - noted:
            self._recover_notes(sorted(unnoted))
        notes = self.checkpoint.notes
        maps, imported = notes[MAPS_NOTE], {*notes.get(IMPORTED_NOTE, [])}
        problems = self._checks.maps(SavedResolution(self._snapshot), []).problems
        wrong = {array_holding(key) for problem in problems for key in problem.records}
        # Only a map of extforge's own is sure to come out the same where it has a gap.
        with_gaps = {array_holding(key) for problem in self._damaged for key in problem.records[:1]}
        wrong |= with_gaps & (unnoted | imported)
        wrong = computed_from(wrong, arrays & maps.keys())
        unknown = (wrong & unnoted) | (arrays - maps.keys())
        self._note({MAPS_NOTE: {array: maps[array] for array in maps if array not in unknown}})
        # Notes that survive and do not name an array show that another program put it there.
        if unknown and not self._has_notes:
            self._require_force(
                f"the records of {min(unknown)} do not tell what map they are, or into which "
                f"resolution it goes (a sphere that is elsewhere can be linked as {UNIT_FOLDER})",
                f"the {len(unknown)} such array(s)",
            )
            self._drop_arrays(unknown, "nothing tells what map it is")
        if lost := (wrong - unknown) & imported:
            self._require_force(
                f"{min(lost)} was imported, and is damaged", f"{len(wrong - unknown)} array(s)"
            )
        self._drop_arrays(wrong - unknown, "it, or a map that it was lifted from, is wrong")


def rebuild_store(checks: Checks, root: Path, blank: Checkpoint, force: bool) -> Rebuilt:
    """Rebuild a checkpoint on all ranks, and then compute the records that are missing.

    `blank` has the root attributes, and the notes if they are known.
    """
    world = checks.world
    with ExitStack() as stack:
        files: DiskFiles

        def take() -> None:
            nonlocal files
            lease = Lease(root, checks.stop)
            stack.callback(lease.release)
            files = DiskFiles(root, lease.staging)
            if any(read_copy(files, path) for path in COPIES):
                raise DamageError(f"another job has rebuilt {root} meanwhile; try again")

        def write() -> None:
            commit(files, checkpoint)
            tidy(files, checkpoint)

        world.from_root(take)
        (work := _Reconstruction(checks, root, blank, force)).run()
        checkpoint = with_spare(work.checkpoint)
        world.from_root(write)
    records = sum(map(len, checkpoint.shards.values()))
    repaired = [Problem(CHECKPOINT, f"lost, and rebuilt from {records} records")]
    if not work.ends:
        return Rebuilt(repaired, work.dropped, True)
    saved = SavedResolution(Snapshot(DiskFiles(root), checkpoint))
    if gaps := sum(work.ends) - len(saved.bidegrees):
        snapshot = checks.session(root).resolve(Discard(checkpoint.number), work.ends).result()
        if SavedResolution(snapshot).closed_ends != work.ends:
            raise Stopped(f"stopped, with the checkpoint of {root} rebuilt; resolve does the rest")
        repaired.append(Problem(saved.payloads.kind(1), f"{gaps} missing record(s) were computed"))
    return Rebuilt(repaired, work.dropped, not gaps)
