"""This module checks that a saved resolution has d d = 0, and is minimal and exact.

The ranks take the filtrations in turn, or else the summands of a wide direct sum.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import NamedTuple

from extforge.algebra.profiles import Profile
from extforge.compute.checking import checking
from extforge.compute.context import RankContext
from extforge.compute.precompile import fill_cache, load_kernels, resolving_purpose
from extforge.compute.settings import Settings
from extforge.compute.splitting import occupied_in_order, summands_for
from extforge.degrees import Bidegree
from extforge.errors import DamageError
from extforge.modules.finite import FiniteModule
from extforge.mpi.world import World
from extforge.operations.findings import Findings, Sample, wrong_record
from extforge.progress import ProgressCallback, WorkCount
from extforge.records.saved import SavedResolution
from extforge.resolution.boundaries import boundary_bytes
from extforge.resolution.checks import checking_subalgebra, fault, shape_fault
from extforge.resolution.generators import Generators
from extforge.resolution.partial import PartialResolution
from extforge.resolution.summands import Interleaving, submodules
from extforge.schedule import cost_model
from extforge.schedule.loop import Scheduler
from extforge.schedule.placement import Coverage
from extforge.schedule.tasks import Input, Task
from extforge.store.audit import Problem

_Part = dict[tuple[int, int], Generators]
"""A part has a summand's generators, by s and t."""


class _Tally(NamedTuple):
    """A tally is what some checks found. `eliminated` has the bidegrees that no theorem settles."""

    faults: list[tuple[Bidegree, str]]
    eliminated: set[Bidegree]
    with_same_subalgebra: set[Bidegree]

    def add(self, other: "_Tally") -> None:
        self.faults.extend(other.faults)
        self.eliminated.update(other.eliminated)
        self.with_same_subalgebra.update(other.with_same_subalgebra)


def _misshapen(world: World, context: RankContext, scheduler: Scheduler) -> dict[Bidegree, str]:
    """Return the faults in this rank's share of the records that need no algebra to be seen."""
    saved, done, resolution, faults = context.saved, context.coverage, context.resolution, {}
    for place in saved.listed(world.rank, world.size):
        s, stem = place.s, place.n - saved.module.bottom
        if s < len(done.starts) and 0 <= stem < done.starts[s]:
            scheduler.pause()
            needed = context.record_bytes(s, stem + s, done.sound[place])
            context.cap.announce(needed, "differentials", place)
            try:
                what = shape_fault(resolution, s, stem + s, saved.generators(place))
            except DamageError as error:
                what = str(error)
            if what:
                faults[place] = what
    return faults


def _checking_bytes(resolution: PartialResolution, s: int, t: int, profile: Profile) -> int:
    """Return the memory that `fault` needs, whose steps come one after another."""
    products = boundary_bytes(resolution, s - 1, t) if resolution.count(s, t) else 0
    matrices = (resolution.reduce_bytes(row, t, profile) for row in (s - 1, s))
    return max(products, *matrices)


class _Checker:
    """A checker adds one rank's share of the checks to its tasks, and tallies their results.

    A bidegree's check assumes that the earlier ones of its filtration have passed. So a task takes
    a whole filtration, or a whole summand, and threads work on different ones.
    """

    def __init__(
        self, world: World, context: RankContext, scheduler: Scheduler, sample: Sample | None
    ) -> None:
        self._world, self._context = world, context
        self._saved, self._done = context.saved, context.coverage
        self._whole, self._cap, self._place = context.resolution, context.cap, context.place
        self._graph, self._pause = scheduler.graph, scheduler.pause
        self.tally = _Tally([], set(), set())
        self._degrees = [list(range(s, s + width)) for s, width in enumerate(self._done.starts)]
        """These are the degrees to check in each filtration."""
        if sample:
            rows, vanishes = enumerate(self._degrees), self._whole.rules.must_vanish
            open_ = [(s, t) for s, row in rows for t in row if s and not vanishes(s, t)]
            self._degrees[1:] = ([] for _ in self._degrees[1:])
            for s, t in sample.of(open_):
                self._degrees[s].append(t)
        self.count = WorkCount(sum(map(len, self._degrees)))

    def add_tasks(self) -> None:
        # Whatever the number of ranks, so that the findings do not depend on it.
        if summands := summands_for(self._done, 1):
            then = partial(self._check_summands, summands)
            self._graph.add(Task(0, partial(self._split, summands), then=then))
        else:
            self._check_filtrations()

    def _is_long(self, s: int, summands: int = 1) -> bool:
        dimensions = (self._whole.decomposables(s - 1, t) for t in self._degrees[s])
        return s > 0 and cost_model.threads_worth(max(dimensions, default=0) / summands) > 0

    def _work(self, s: int, t: int) -> float:
        is_eliminated = s > 0 and not self._whole.rules.must_vanish(s, t)
        return cost_model.relative_work(self._whole.decomposables(s - 1, t) if is_eliminated else 0)

    def _plan(self, rows: Iterable[int]) -> None:
        for s in rows:
            for t in self._degrees[s]:
                self.count.plan(self._work(s, t))

    def _read(self, s: int, t: int) -> Generators:
        place, count = self._place(s, t), self._whole.count(s, t)
        if s > 0 and not count:
            return self._whole.no_generators(s, t)
        self._cap.announce(self._context.record_bytes(s, t, count), "differentials", place)
        return self._saved.generators(place)

    def _check(
        self, resolution: PartialResolution, s: int, generators: Callable[[int], Generators]
    ) -> _Tally:
        """Check filtration s of the whole resolution or a summand's, up to its first fault."""
        tally = _Tally([], set(), set())
        for t in self._degrees[s]:
            self._pause()
            place, profile, needed = self._place(s, t), resolution.trivial, 0
            if s > 0 and not resolution.rules.must_vanish(s, t):
                profile = checking_subalgebra(
                    resolution, s, t, used := self._context.choice.subalgebra(s, t)
                )
                tally.eliminated.add(place)
                if profile == used:
                    tally.with_same_subalgebra.add(place)
                needed = _checking_bytes(resolution, s, t, profile)
            check = partial(fault, resolution, s, t, generators(t), profile)
            if what := self._cap.run(needed, "matrices", place, check):
                tally.faults.append((place, what))
                # Everything further along was computed from this.
                break
            self.count.finish(self._work(s, t))
        return tally

    def _check_filtrations(self) -> None:
        graph, context = self._graph, self._context
        rows = [s for s, degrees in enumerate(self._degrees) if degrees]
        own = rows[self._world.rank :: self._world.size]
        is_long = {s: self._is_long(s) for s in own}
        self._plan(own)

        def reach(name: Hashable, _: None) -> None:
            graph.reach(name)

        def finish(s: int, tally: _Tally) -> None:
            self.tally.add(tally)
            graph.reach(("checked", s))

        for row in sorted({row for s in own for row in (s - 1, s)}):
            users = [s for s in (row, row + 1) if s in own]
            # In the queue of its first check, so that it is not read long before it is needed.
            load, loaded = partial(context.load, row), partial(reach, ("loaded", row))
            graph.add(Task(users[0], load, (), loaded, is_long[users[0]]))
            checked = [Input(("checked", s)) for s in users]
            graph.add(Task(-1, partial(context.forget, row), checked))
        for s in own:
            check = partial(self._check, self._whole, s, partial(self._read, s))
            inputs = [Input(("loaded", s - 1)), Input(("loaded", s))]
            graph.add(Task(s, check, inputs, partial(finish, s), is_long[s]))

    def _split(self, summands: list[list[int]]) -> dict[int, _Part] | None:
        """Return the generators of this rank's summands, or None if they mix summands."""
        module, world = self._saved.module, self._world
        assert isinstance(module, FiniteModule)
        interleaving = Interleaving(self._whole, module, summands)
        own = range(world.rank % len(summands), len(summands), world.size)
        parts: dict[int, _Part] = {i: {} for i in own}
        for s, t in occupied_in_order(self._saved, self._done):
            self._pause()
            if (split := interleaving.split(s, t, self._read(s, t))) is None:
                return None
            for i in parts.keys() & split.keys():
                parts[i][s, t] = split[i]
        return parts

    def _check_summands(self, summands: list[list[int]], parts: dict[int, _Part] | None) -> None:
        if parts is None:
            self._check_filtrations()
            return
        module, world, add = self._saved.module, self._world, self.tally.add
        assert isinstance(module, FiniteModule)
        if world.rank == 0:
            self._plan([0])
            check = partial(self._check, self._whole, 0, partial(self._read, 0))
            self._graph.add(Task(-1, check, then=add))
        # With more ranks than summands, those that have the same one share its filtrations.
        peers = range(world.rank % len(summands), world.size, len(summands))
        rows = range(1 + peers.index(world.rank), len(self._done.starts), len(peers))
        is_long = any(self._is_long(s, len(summands)) for s in rows)
        for i, classes in enumerate(submodules(module, summands)):
            if i in parts:
                self._plan(rows)
                check = partial(self._check_summand, classes, parts.pop(i), rows)
                self._graph.add(Task(i, check, (), add, is_long))

    def _check_summand(self, classes: FiniteModule, part: _Part, rows: range) -> _Tally:
        resolution, tally = self._whole.of_summand(classes), _Tally([], set(), set())

        def generators(s: int, t: int) -> Generators:
            return part.get((s, t)) or resolution.no_generators(s, t)

        for (s, t), new in part.items():
            resolution.add_generators(s, t, new)
        for s in rows:
            tally.add(self._check(resolution, s, partial(generators, s)))
        return tally


def check_deeply(
    world: World,
    saved: SavedResolution,
    sound: dict[Bidegree, int],
    advance: ProgressCallback,
    settings: Settings,
    sample: Sample | None = None,
    stems: int | None = None,
) -> Findings:
    """Check, on all ranks, each bidegree that depends only on `sound` ones, or a sample of them.

    `sound` gives dim Ext at the undamaged records. `advance` is called often, and may raise. Past
    so many `stems`, only the records' shapes are checked.
    """
    count, purpose = WorkCount(), resolving_purpose(saved.module)

    def pause() -> None:
        count.report(advance)

    def own_shapes() -> dict[Bidegree, str]:
        load_kernels(saved.module.prime, pause, purpose)
        done, faults = Coverage.of(saved.module, saved.ends, sound), dict[Bidegree, str]()
        with checking(saved, done, settings, pause) as (context, scheduler):
            check = partial(_misshapen, world, context, scheduler)
            scheduler.graph.add(Task(0, check, then=faults.update))
        return faults

    def own_tally() -> _Tally:
        nonlocal count
        shapely = {place: count for place, count in sound.items() if place not in misshapen}
        done = Coverage.of(saved.module, [min(end, stems or end) for end in saved.ends], shapely)
        with checking(saved, done, settings, pause) as (context, scheduler):
            checker = _Checker(world, context, scheduler, sample)
            count = checker.count
            checker.add_tasks()
        return checker.tally

    world.from_root(lambda: fill_cache(saved.module.prime, pause, purpose))
    misshapen = {place: what for share in world.gather(own_shapes) for place, what in share.items()}
    tally = _Tally([], set(), set())
    for part in world.gather(own_tally):
        tally.add(part)
    inexact = dict(sorted(tally.faults, key=lambda found: (found[0].s, found[0].n, found[1])))
    places = [*misshapen, *inexact]

    def first_of(faults: dict[Bidegree, str]) -> list[Problem]:
        """Leave out what was computed from another faulty record, whose fault shows again."""
        return [
            wrong_record(saved, place, what)
            for place, what in faults.items()
            if not any(p != place and saved.module.depends(place, p) for p in places)
        ]

    drawn = f" drawn with the seed {sample.seed}" if sample else ""
    independent = tally.eliminated - tally.with_same_subalgebra
    return Findings(
        sorted(first_of(misshapen), key=str) + first_of(inexact),
        f"d d = 0, minimality and exactness at {len(tally.eliminated)} bidegrees{drawn}, "
        f"{len(independent)} of them modulo another subalgebra than the run's",
    )
