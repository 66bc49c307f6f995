"""This module checks that a saved resolution has d d = 0, and is minimal and exact.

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
from extforge.operations.findings import Findings, wrong_record
from extforge.records.saved import SavedResolution
from extforge.resolution.checks import checking_subalgebra, fault, shape_fault
from extforge.resolution.generators import Generators
from extforge.resolution.partial import PartialResolution
from extforge.resolution.summands import Interleaving, submodules
from extforge.schedule.placement import Coverage
from extforge.store.audit import Problem


class _Tally(NamedTuple):
    """A tally is what one rank found. `eliminated` has the bidegrees that no theorem settles."""

    faults: dict[Bidegree, str]
    eliminated: set[Bidegree]
    with_same_subalgebra: set[Bidegree]


def _misshapen(
    world: World,
    saved: SavedResolution,
    sound: dict[Bidegree, int],
    memory: int | None,
    pause: Callable[[], None],
) -> dict[Bidegree, str]:
    """Return the faults in this rank's share of the records that need no algebra to be seen."""
    done = Coverage.of(saved.module, saved.ends, sound)
    context, faults = RankContext(saved, done, memory), {}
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
                faults[place] = what
    return faults


def _checking_bytes(resolution: PartialResolution, s: int, t: int, profile: Profile) -> int:
    """Return the memory that `fault` needs, whose steps come one after another."""
    products = resolution.apply_bytes(s - 1, t) if resolution.count(s, t) else 0
    matrices = (resolution.reduce_bytes(row, t, profile) for row in (s - 1, s))
    return max(products, *matrices)


class _Checker:
    """A checker makes one rank's share of the checks."""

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
        """Check filtration s of the whole resolution or a summand's, up to its first fault."""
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
        """Check each summand, or return False if the resolution is not the sum of theirs."""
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
    """Check, on all ranks, each bidegree that depends only on `sound` ones.

    `sound` gives dim Ext at the undamaged records. A rank may use `memory` bytes.
    """
    world.from_root(lambda: fill_cache(saved.module.prime, pause))
    world.gather(lambda: load_kernels(saved.module.prime, pause))
    cap = MemoryCap(memory)

    def pause_and_check() -> None:
        pause()
        cap.check("the checks")

    shares = world.gather(lambda: _misshapen(world, saved, sound, memory, pause_and_check))
    misshapen = {place: what for share in shares for place, what in share.items()}
    sound = {place: count for place, count in sound.items() if place not in misshapen}
    parts = world.gather(lambda: _Checker(world, saved, sound, memory, pause_and_check).tally())
    inexact = {place: what for part in parts for place, what in part.faults.items()}
    places = [*misshapen, *inexact]

    def first_of(faults: dict[Bidegree, str]) -> list[Problem]:
        """Leave out what was computed from another faulty record, whose fault shows again."""
        return [
            wrong_record(saved, place, what)
            for place, what in faults.items()
            if not any(p != place and p.n <= place.n and p.s <= place.s for p in places)
        ]

    eliminated = {place for part in parts for place in part.eliminated}
    independent = eliminated.difference(*(part.with_same_subalgebra for part in parts))
    return Findings(
        sorted(first_of(misshapen), key=str) + first_of(inexact),
        f"d d = 0, minimality and exactness at {len(eliminated)} bidegrees, "
        f"{len(independent)} of them modulo another subalgebra than the run's",
    )
