"""Verifying a store on all ranks. It writes nothing, so the store may be live or read-only."""

from dataclasses import dataclass, field
from pathlib import Path

from extforge.errors import Stopped
from extforge.records.saved import SavedResolution
from extforge.run.census import sound_counts
from extforge.service.world import World
from extforge.stopping import StopRequest
from extforge.store.audit import Problem, audit
from extforge.store.snapshot import Snapshot, open_snapshot

_LIVE_ATTEMPTS = 3


@dataclass(frozen=True)
class Verdict:
    problems: list[Problem]
    """Empty for a sound store. Each prints as a line that names its file and bidegrees."""
    summary: str
    """What was checked, in words."""
    checkpoint_number: int
    repaired: list[Problem] = field(default_factory=list)


def _listing(snapshot: Snapshot, problem: Problem) -> object:
    checkpoint = snapshot.checkpoint
    return (
        checkpoint.streams.get(problem.stream.path)
        if problem.stream
        else checkpoint.shards.get(problem.path)
    )


def verify_store(world: World, root: Path, deep: bool, stop: StopRequest) -> Verdict:
    """Collective."""

    def pause() -> None:
        if stop.made:
            raise Stopped(f"stopped before {root} was verified")

    def audit_all(snapshot: Snapshot) -> list[Problem]:
        def own_part() -> list[Problem]:
            problems = []
            for found in audit(snapshot, world.rank, world.size):
                pause()
                problems += found
            return problems

        return sorted((problem for part in world.gather(own_part) for problem in part), key=str)

    latest = world.from_root(lambda: open_snapshot(root))
    for _ in range(_LIVE_ATTEMPTS):
        snapshot, problems = latest, audit_all(latest)
        # A live job may have deleted what an older checkpoint listed.
        latest = world.from_root(lambda: open_snapshot(root))
        if not problems or latest.checkpoint.number == snapshot.checkpoint.number:
            break
    else:
        # The job is busy, so only what is listed the same before and after counts.
        problems = [p for p in problems if _listing(snapshot, p) == _listing(latest, p)]
    checkpoint = snapshot.checkpoint
    records = sum(map(len, checkpoint.shards.values()))
    summary = (
        f"{records} records in {len(checkpoint.shards)} shards, "
        f"and {len(checkpoint.streams)} streams"
    )
    if deep and (saved := SavedResolution(snapshot)).bidegrees:
        from extforge.run.deep import check_deeply

        sound = sound_counts(world, saved, problems)
        findings = check_deeply(world, saved, sound, pause)
        problems += findings.problems
        summary += (
            f"; d d = 0, minimality and exactness at {findings.eliminated} bidegrees, "
            f"{findings.independently} of them modulo another subalgebra than the run's"
        )
    return Verdict(problems, summary, checkpoint.number)
