"""Checking the mathematics of a saved resolution.

Filtration s is checked on rank s mod size. Of a wide direct sum, summand i is on rank i mod size.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from extforge.algebra.profiles import Profile
from extforge.compute.context import RankContext
from extforge.compute.memory import MemoryCap
from extforge.compute.precompile import fill_cache, load_kernels
from extforge.compute.splitting import occupied_in_order, summands_for
from extforge.degrees import Bidegree
from extforge.errors import DamageError
from extforge.modules.finite import FiniteModule
from extforge.mpi.world import World
from extforge.records.saved import SavedResolution
from extforge.resolution.checks import checking_subalgebra, fault, shape_fault
from extforge.resolution.generators import Generators
from extforge.resolution.partial import PartialResolution
from extforge.resolution.summands import Interleaving, submodules
from extforge.schedule.placement import Coverage
from extforge.store.audit import Problem
from extforge.store.shards import locate


class Findings(NamedTuple):
    problems: list[Problem]
    eliminated: int
    """The bidegrees whose exactness was computed, as no theorem settles them."""
    independently: int
    """Those of them for which another subalgebra than the run's was used."""


class _Tally(NamedTuple):
    faults: dict[Bidegree, str]
    eliminated: set[Bidegree]
    with_same_subalgebra: set[Bidegree]


def _problem(saved: SavedResolution, place: Bidegree, what: str) -> Problem:
    key = saved.payloads.key(place)
    return Problem(locate(key, saved.snapshot.checkpoint.stem_offset)[0].path, what, (key,))


def _misshapen(
    world: World,
    saved: SavedResolution,
    sound: dict[Bidegree, int],
    memory: int | None,
    pause: Callable[[], None],
) -> list[Problem]:
    done = Coverage.of(saved.module, saved.ends, sound)
    context, problems = RankContext(saved, done, memory), []
    resolution, cap = context.resolution, context.cap
    for place in saved.listed(world.rank, world.size):
        s, stem = place.s, place.n - saved.module.bottom
        if s < len(done.starts) and 0 <= stem < done.starts[s]:
            pause()
            cap.announce(context.record_bytes(s, stem + s, sound[place]), "differentials", place)
            try:
                what = shape_fault(resolution, s, stem + s, saved.generators(place))
            except DamageError as error:
                what = str(error)
            if what:
                problems.append(_problem(saved, place, what))
    return problems


def _checking_bytes(resolution: PartialResolution, s: int, t: int, profile: Profile) -> int:
    """The steps of `fault` come one after another."""
    products = resolution.apply_bytes(s - 1, t) if resolution.count(s, t) else 0
    matrices = (resolution.reduce_bytes(row, t, profile) for row in (s - 1, s))
    return max(products, *matrices)


class _Checker:
    """One rank's share of the checks, and what they found."""

    def __init__(
        self,
        world: World,
        saved: SavedResolution,
        sound: dict[Bidegree, int],
        memory: int | None,
        pause: Callable[[], None],
    ) -> None:
        self._world, self._saved, self._pause = world, saved, pause
        self._done = Coverage.of(saved.module, saved.ends, sound)
        self._context = context = RankContext(saved, self._done, memory, pause=pause)
        self._whole, self._cap, self._place = context.resolution, context.cap, context.place
        self._tally = _Tally({}, set(), set())

    def _read(self, s: int, t: int) -> Generators:
        place, whole = self._place(s, t), self._whole
        self._cap.announce(
            self._context.record_bytes(s, t, whole.count(s, t)), "differentials", place
        )
        return self._saved.generators(place)

    def _check(
        self, resolution: PartialResolution, s: int, generators: Callable[[int], Generators]
    ) -> None:
        for t in range(s, s + self._done.starts[s]):
            self._pause()
            place, profile = self._place(s, t), resolution.trivial
            if s > 0 and not resolution.rules.must_vanish(s, t):
                profile = checking_subalgebra(
                    resolution, s, t, used := self._context.choice.subalgebra(s, t)
                )
                self._tally.eliminated.add(place)
                if profile == used:
                    self._tally.with_same_subalgebra.add(place)
                needed = self._context.record_bytes(s, t, self._whole.count(s, t))
                needed += _checking_bytes(resolution, s, t, profile)
                self._cap.announce(needed, "matrices", place)
            if what := fault(resolution, s, t, generators(t), profile):
                self._tally.faults[place] = what
                # Everything further along was computed from this.
                return

    def _check_filtrations(self) -> None:
        for s in range(self._world.rank, len(self._done.starts), self._world.size):
            for row in (s - 1, s):
                self._context.load(row)
            self._check(self._whole, s, partial(self._read, s))
            for row in (s - 1, s):
                self._context.forget(row)

    def _check_summands(self, summands: list[list[int]]) -> bool:
        """False, with nothing checked, if the resolution is not the sum of the summands' own."""
        module, world = self._saved.module, self._world
        assert isinstance(module, FiniteModule)
        interleaving = Interleaving(self._whole, module, summands)
        parts: dict[int, dict[tuple[int, int], Generators]] = {
            i: {} for i in range(world.rank, len(summands), world.size)
        }
        for s, t in occupied_in_order(self._saved, self._done):
            self._pause()
            if (split := interleaving.split(s, t, self._read(s, t))) is None:
                return False
            for i in parts.keys() & split.keys():
                parts[i][s, t] = split[i]
        if world.rank == 0:
            self._check(self._whole, 0, partial(self._read, 0))
        for i, classes in enumerate(submodules(module, summands)):
            if i in parts:
                self._check_summand(self._whole.of_summand(classes), parts.pop(i))
        return True

    def _check_summand(
        self, resolution: PartialResolution, part: dict[tuple[int, int], Generators]
    ) -> None:
        def generators(s: int, t: int) -> Generators:
            return part.get((s, t)) or resolution.no_generators(s, t)

        for (s, t), new in part.items():
            resolution.add_generators(s, t, new)
        for s in range(1, len(self._done.starts)):
            self._check(resolution, s, partial(generators, s))

    def tally(self) -> _Tally:
        summands = summands_for(self._done, self._world.size)
        if summands is None or not self._check_summands(summands):
            self._check_filtrations()
        return self._tally


def check_deeply(
    world: World,
    saved: SavedResolution,
    sound: dict[Bidegree, int],
    pause: Callable[[], None],
    memory: int | None = None,
) -> Findings:
    """Collective. Covers each bidegree that depends only on `sound` ones.

    Raises ExtforgeError if a rank needs more than `memory` bytes.
    """
    world.from_root(lambda: fill_cache(saved.module.prime, pause))
    world.gather(lambda: load_kernels(saved.module.prime, pause))
    cap = MemoryCap(memory)

    def pause_and_check() -> None:
        pause()
        cap.check("the checks")

    shares = world.gather(lambda: _misshapen(world, saved, sound, memory, pause_and_check))
    problems = sorted((problem for share in shares for problem in share), key=str)
    misshapen = {Bidegree(n=key.n, s=key.s) for problem in problems for key in problem.records}
    sound = {place: count for place, count in sound.items() if place not in misshapen}
    parts = world.gather(lambda: _Checker(world, saved, sound, memory, pause_and_check).tally())
    faults = {place: what for part in parts for place, what in part.faults.items()}
    problems += [_problem(saved, place, what) for place, what in faults.items()]
    # A fault shows again in what was computed from it, so only the first ones are named.
    places = [problem.records[0] for problem in problems]
    first = [
        problem
        for problem, key in zip(problems, places, strict=True)
        if not any(other != key and other.n <= key.n and other.s <= key.s for other in places)
    ]
    eliminated = {place for part in parts for place in part.eliminated}
    independent = eliminated.difference(*(part.with_same_subalgebra for part in parts))
    return Findings(first, len(eliminated), len(independent))
