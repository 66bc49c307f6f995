"""This module checks a store's maps and secondary data against their equations.

The records whose values lie in filtration s of their target are checked on rank s mod size.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, reduce

from extforge.compute.checking import checking
from extforge.compute.context import RankContext
from extforge.compute.maps import is_worth_a_thread, record_work
from extforge.compute.precompile import fill_cache, load_kernels
from extforge.compute.settings import Settings
from extforge.degrees import Bidegree
from extforge.errors import DamageError, ModuleError, StoreError
from extforge.maps.base import Map, MapKind, MapTask
from extforge.maps.equations import is_lift, lifts_seeds
from extforge.maps.evaluation import KEPT_VALUE_BYTES, Evaluator, Values
from extforge.maps.sizes import working_bytes
from extforge.mpi.world import World
from extforge.operations.compute_maps import root_of
from extforge.operations.counts import read_counts
from extforge.operations.findings import Findings, Sample
from extforge.operations.resolve import run_job
from extforge.operations.workspace import job_covering
from extforge.progress import ProgressCallback, WorkCount
from extforge.records.map_recursions import Note, NotedMaps, Unavailable
from extforge.records.map_registry import UNIT_FOLDER, target_spec
from extforge.records.map_values import StoredView, encode_composite, record_keys, stored_view
from extforge.records.ranges import bounding_region, row_width
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.resolution.partial import PartialResolution
from extforge.resolution.regions import Region, closed_widths
from extforge.schedule.placement import Coverage
from extforge.schedule.tasks import Task
from extforge.stopping import stop_on_signals
from extforge.store.audit import Problem
from extforge.store.shards import locate
from extforge.store.snapshot import find_snapshot


class _Resolutions:
    """These are a store's resolution and those that its maps go into. Methods are collective."""

    def __init__(
        self, world: World, saved: SavedResolution, counts: dict[Bidegree, int], settings: Settings
    ) -> None:
        self._world, self._saved, self._settings = world, saved, settings
        self._places: dict[StoredView, set[Bidegree]] = {}
        self.own = self._open(saved, counts)
        self._others = [self._open(*unit) for unit in self._unit()]
        self._targets: dict[str, NotedMaps | None] = {}

    def _open(self, saved: SavedResolution, counts: dict[Bidegree, int]) -> NotedMaps:
        """Keep the bidegrees that are sound with all that they depend on."""
        bottom = saved.module.bottom
        widths = (row_width(bottom, s, counts, end) for s, end in enumerate(saved.ends))
        rows = enumerate(closed_widths(saved.module, widths))
        places = (Bidegree(n=bottom + n, s=s) for s, width in rows for n in range(width))
        closed = {place: counts[place] for place in places}
        resolution = StoredView(saved, bounding_region(bottom, closed), closed)
        self._places[resolution] = set(closed)
        return NotedMaps(resolution, self._target)

    def _unit(self) -> Iterator[tuple[SavedResolution, dict[Bidegree, int]]]:
        """Yield the unit unless it is damaged, which its own verification reports."""
        with suppress(StoreError):
            root = root_of(self._saved)
            if root and (found := self._world.from_root(lambda: find_snapshot(root / UNIT_FOLDER))):
                yield (unit := SavedResolution(found)), read_counts(self._world, unit)

    def _is_bound(self, note: Note, maps: NotedMaps) -> bool:
        saved, digests = (
            maps.resolution.saved,
            [(Region(*r), digest) for r, digest in note["targets"]],
        )
        return self._world.from_root(
            lambda: all(
                region.bottom == maps.resolution.bottom
                and saved.has(region)
                and saved.digest(region) == digest
                for region, digest in digests
            )
        )

    def _resolved(self, note: Note) -> Iterator[NotedMaps]:
        """Yield the target, computed again in memory, as its store may be anywhere."""
        region = reduce(Region.joined, (Region(*bounds) for bounds, _ in note["targets"]))
        with suppress(ModuleError), stop_on_signals() as stop:
            spec = target_spec(note, self._saved.module)
            job = job_covering(spec, None, region, self._settings)
            saved, _ = run_job(self._world, job, stop, None)
            self._others.append(self._open(saved, saved.counts))
            yield self._others[-1]

    def _target(self, note: Note) -> NotedMaps:
        if (key := str(note["targets"])) not in self._targets:
            bound = [maps for maps in self._others if self._is_bound(note, maps)]
            bound = bound or [maps for maps in self._resolved(note) if self._is_bound(note, maps)]
            self._targets[key] = next(iter(bound), None)
        if (target := self._targets[key]) is None:
            raise Unavailable
        return target

    def fixes_layout(self, f: Map, s: int, t: int) -> bool:
        """Tell whether both resolutions are sound as far as a record reaches."""
        own, image = f.extent(s, t)
        return own in self._places[stored_view(f.source)] and (
            image.n < f.target.bottom or image in self._places[stored_view(f.target)]
        )


def _is_right(resolution: PartialResolution, evaluator: Evaluator, f: Map, s: int, t: int) -> bool:
    """Tell whether a record satisfies its equation. Raise DamageError if an input is not there."""
    if f.kind is MapKind.COMPOSITE:
        payloads = map(stored_view(f.source).saved.snapshot.get, record_keys(f, s, t))
        with suppress(ArithmeticError):
            return [*payloads] == [*encode_composite(f, s, t, evaluator.composite(f, s, t))]
        return False
    try:
        f.source.values(f, s, t)
    except DamageError:
        return False
    if s == f.shift.s:
        return lifts_seeds(resolution.augmentation, f, s, t)
    return is_lift(evaluator, f, s, t)


def _check_row(
    context: RankContext,
    evaluator: Evaluator,
    records: list[MapTask],
    pause: Callable[[], None],
    count: WorkCount,
) -> dict[MapTask, bool]:
    """Tell whether each record is right. Leave out a map from where its inputs are missing."""
    verdicts, skipped, resolution = {}, set[Map](), context.resolution
    for f, s, t in (record for record in records if record[0] not in skipped):
        pause()
        what = f"the check of a map at {Bidegree.at(s=s, t=t)}"
        try:
            with context.cap.reserving(working_bytes(resolution, [(f, s, t)]), what):
                verdicts[f, s, t] = _is_right(resolution, evaluator, f, s, t)
        except DamageError:
            skipped.add(f)
            # What it had half read would pass for zero.
            evaluator.evict()
        count.finish(record_work(f, s, t))
    evaluator.evict()
    return verdicts


def _check_records(
    records: list[MapTask], settings: Settings, pause: Callable[[], None], count: WorkCount
) -> dict[MapTask, bool]:
    """Check records with one target, in a task for each of its filtrations."""
    source, target = stored_view(records[0][0].source), stored_view(records[0][0].target)
    spans = ((t - s - source.bottom, f.image(s, t), target.bottom) for f, s, t in records)
    stems = max(max(own, degree - row - bottom) for own, (row, degree), bottom in spans)
    rows, verdicts = defaultdict(list), dict[MapTask, bool]()
    for f, s, t in records:
        rows[s - f.shift.s].append((f, s, t))
    coverage = Coverage.of(target.module, [stems + 1], {})
    with checking(target.saved, coverage, settings, pause) as (context, scheduler):
        cap, algebra = context.cap, context.resolution.algebra
        values = Values(algebra, cap.share(KEPT_VALUE_BYTES))
        evictors = [source.evict, target.evict, values.evict]
        cap.evictors.append(lambda: evictors)
        for row, own in rows.items():
            evaluator = Evaluator(algebra, values, scheduler.pause)
            evictors.append(evaluator.evict)
            check = partial(_check_row, context, evaluator, own, scheduler.pause, count)
            is_long = any(is_worth_a_thread(*record) for record in own)
            scheduler.graph.add(Task(row, check, (), verdicts.update, is_long))
    return verdicts


def _problems(saved: SavedResolution, wrong: list[MapTask]) -> list[Problem]:
    """Name each map's first wrong record, as a fault shows again in what was lifted from it."""
    firsts = {f: (s, t) for f, s, t in sorted(wrong, key=lambda task: task[1:], reverse=True)}
    keys = (record_keys(f, *place) for f, place in firsts.items())
    offset = saved.snapshot.checkpoint.stem_offset
    return [
        Problem(locate(own[0], offset)[0].path, "a map's values fail its equation", tuple(own))
        for own in keys
    ]


def check_maps(
    world: World,
    saved: SavedResolution,
    counts: dict[Bidegree, int],
    damaged: list[Problem],
    settings: Settings,
    advance: ProgressCallback,
    sample: Sample | None = None,
) -> Findings:
    """Check, on all ranks, each record of a map that no problem names, if its inputs are there.

    `counts` gives dim Ext at the sound bidegrees of the resolution. `advance` is called often, and
    may raise.
    """
    snapshot, bad = saved.snapshot, {key for problem in damaged for key in problem.records}
    places = {
        array: sorted({(key.s, key.n + key.s) for key in snapshot.keys(array)})
        for array in sorted(snapshot.checkpoint.notes.get(MAPS_NOTE, {}))
    }
    if not (total := sum(map(len, places.values()))):
        return Findings([], "")
    if saved.module.is_mod_tau:
        return Findings([], f"not the equations of {len(places)} map(s), which hold only modulo τ")
    counts = {p: count for p, count in counts.items() if saved.payloads.key(p) not in bad}
    resolutions, tasks = _Resolutions(world, saved, counts, settings), list[MapTask]()
    for array, own in places.items():
        with suppress(Unavailable):
            f = resolutions.own.of_array(array)
            tasks += [
                (f, s, t)
                for s, t in own
                if resolutions.fixes_layout(f, s, t) and bad.isdisjoint(record_keys(f, s, t))
            ]
    passed_over = len(tasks) - len(tasks := sample.of(tasks) if sample else tasks)
    is_secondary = any(f.kind is MapKind.COMPOSITE for f, _, _ in tasks)
    prime, purpose = saved.module.prime, "secondary" if is_secondary else "maps"
    count = WorkCount(len(tasks))
    pause = partial(count.report, advance)
    world.from_root(lambda: fill_cache(prime, pause, purpose))

    def own_share() -> dict[int, bool]:
        load_kernels(prime, pause, purpose)
        by_target, verdicts = defaultdict(list), dict[MapTask, bool]()
        for f, s, t in tasks:
            if (s - f.shift.s) % world.size == world.rank:
                by_target[f.target].append((f, s, t))
                count.plan(record_work(f, s, t))
        for own in by_target.values():
            verdicts |= _check_records(own, settings, pause, count)
        return {number: verdicts[task] for number, task in enumerate(tasks) if task in verdicts}

    found = sorted(item for share in world.gather(own_share) for item in share.items())
    wrong, checked = [tasks[number] for number, is_right in found if not is_right], len(found)
    summary = f"the equations of {len(places)} map(s) at {checked} bidegrees"
    summary += f" drawn from {total}" * bool(passed_over)
    if missing := total - checked - passed_over:
        summary += f", but not at {missing} whose inputs are missing or in another store"
    return Findings(_problems(saved, wrong), summary)
