"""Checking the mathematics of a saved resolution. Filtration s is checked on rank s mod size."""

from collections.abc import Callable
from typing import NamedTuple

from extforge.algebra.profiles import Profile
from extforge.errors import DamageError
from extforge.records.saved import Bidegree, SavedResolution
from extforge.resolution.checks import checking_subalgebra, fault, shape_fault
from extforge.resolution.choice import Chooser
from extforge.resolution.complex import Complex
from extforge.run.assignment import assign
from extforge.run.kernels import fill_cache, load_kernels
from extforge.run.loading import capped_complex, load_differentials, record_bytes
from extforge.run.memory import MemoryCap
from extforge.service.world import World
from extforge.store.audit import Problem
from extforge.store.shards import locate


class Findings(NamedTuple):
    problems: list[Problem]
    eliminated: int
    """The bidegrees whose exactness was computed, as no theorem settles them."""
    independently: int
    """Those of them for which another subalgebra than the run's was used."""


def _problem(saved: SavedResolution, place: Bidegree, what: str) -> Problem:
    key = saved.payloads.key(*place)
    return Problem(locate(key, saved.snapshot.checkpoint.stem_offset)[0].path, what, (key,))


def _misshapen(
    world: World,
    saved: SavedResolution,
    sound: dict[Bidegree, int],
    cap: MemoryCap,
    pause: Callable[[], None],
) -> list[Problem]:
    done = assign(saved.module, saved.ends, sound)
    known, problems = capped_complex(done, 0, cap), []
    for n, s in saved.listed(world.rank, world.size):
        stem = n - saved.module.bottom
        if s < len(done.starts) and 0 <= stem < done.starts[s]:
            pause()
            cap.announce(record_bytes(known, s, stem + s, sound[n, s]), "differentials", (n, s))
            try:
                what = shape_fault(
                    known, s, stem + s, saved.payloads.decode(s, saved.payload(n, s))
                )
            except DamageError as error:
                what = str(error)
            if what:
                problems.append(_problem(saved, (n, s), what))
    return problems


def _checking_bytes(known: Complex, s: int, t: int, profile: Profile) -> int:
    """The steps of `fault` come one after another."""
    products = known.apply_bytes(s - 1, t) if known.count(s, t) else 0
    matrices = (known.reduce_bytes(row, t, profile) for row in (s - 1, s))
    return record_bytes(known, s, t, known.count(s, t)) + max(products, *matrices)


def _check_filtrations(
    world: World,
    saved: SavedResolution,
    sound: dict[Bidegree, int],
    cap: MemoryCap,
    pause: Callable[[], None],
) -> Findings:
    done = assign(saved.module, saved.ends, sound)
    known, problems, eliminated, independently = capped_complex(done, 0, cap), [], 0, 0
    chooser = Chooser(known, pause)
    for s in range(world.rank, len(done.starts), world.size):
        for row in (s - 1, s):
            load_differentials(known, cap, saved, done, row)
        for stem in range(done.starts[s]):
            pause()
            t, place = stem + s, (saved.module.bottom + stem, s)
            profile = known.trivial
            if s > 0 and not known.rules.must_vanish(s, t):
                profile = checking_subalgebra(known, s, t, used := chooser.subalgebra(s, t))
                eliminated += 1
                independently += profile != used
                cap.announce(_checking_bytes(known, s, t, profile), "matrices", place)
            if what := fault(known, s, t, saved.payloads.decode(s, saved.payload(*place)), profile):
                problems.append(_problem(saved, place, what))
                # Everything further along was computed from this.
                break
        for row in (s - 1, s):
            known.forget_differentials(row)
    return Findings(problems, eliminated, independently)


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

    shares = world.gather(lambda: _misshapen(world, saved, sound, cap, pause_and_check))
    problems = sorted((problem for share in shares for problem in share), key=str)
    misshapen = {(key.n, key.s) for problem in problems for key in problem.records}
    sound = {place: count for place, count in sound.items() if place not in misshapen}
    parts = world.gather(lambda: _check_filtrations(world, saved, sound, cap, pause_and_check))
    problems += [problem for part in parts for problem in part.problems]
    # A fault shows again in what was computed from it, so only the first ones are named.
    places = [problem.records[0] for problem in problems]
    first = [
        problem
        for problem, key in zip(problems, places, strict=True)
        if not any(other != key and other.n <= key.n and other.s <= key.s for other in places)
    ]
    return Findings(
        first, sum(part.eliminated for part in parts), sum(part.independently for part in parts)
    )
