"""Verifying a store on all ranks. It writes nothing, so the store may be live or read-only."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from extforge.compute.memory import MemoryCap
from extforge.errors import Stopped
from extforge.mpi.world import World
from extforge.operations.counts import read_counts
from extforge.records.saved import SavedResolution
from extforge.stopping import StopRequest
from extforge.store.audit import Announce, Problem, audit
from extforge.store.snapshot import Snapshot, open_snapshot

_LIVE_ATTEMPTS = 3


@dataclass(frozen=True)
class Verdict:
    """What `verify` found."""

    problems: list[Problem]
    """Empty for a sound store. Each prints as a line that names its file and bidegrees."""
    summary: str
    """What was checked, in words."""
    checkpoint_number: int
    repaired: list[Problem] = field(default_factory=list)
    dropped: list[Problem] = field(default_factory=list)
    """What a repair discarded besides the damaged records, each with the reason."""
    unfinished: list[str] = field(default_factory=list)
    """The ranges, in words, that a run began and has not finished."""
    wrong_maps: list[str] = field(default_factory=list)
    """The arrays of the maps that fail their equations."""


class Checked(NamedTuple):
    problems: list[Problem]
    summary: str


def _listing(snapshot: Snapshot, problem: Problem) -> object:
    checkpoint = snapshot.checkpoint
    return (
        checkpoint.streams.get(problem.stream.path)
        if problem.stream
        else checkpoint.shards.get(problem.path)
    )


@dataclass(frozen=True)
class Checks:
    """The checks of one store, within `memory` bytes a rank. All but `watch` are collective."""

    world: World
    stop: StopRequest
    memory: int | None

    def watch(self, root: Path | str) -> tuple[Announce, Callable[[], None]]:
        """What to call before reading a file, and between steps. Each may raise."""
        cap = MemoryCap(self.memory)

        def pause() -> None:
            if self.stop.made:
                raise Stopped(f"stopped before {root} was verified")
            cap.check("the checks")

        return (lambda size, path: cap.require(size, f"{root}/{path}")), pause

    def _audit(self, snapshot: Snapshot) -> list[Problem]:
        def own_part() -> list[Problem]:
            (announce, pause), problems = self.watch(snapshot.files.name), []
            for found in audit(snapshot, self.world.rank, self.world.size, announce):
                pause()
                problems += found
            return problems

        parts = self.world.gather(own_part)
        return sorted((problem for part in parts for problem in part), key=str)

    def resolution(self, saved: SavedResolution, damaged: list[Problem]) -> Checked:
        """The mathematics of the differentials that depend on nothing damaged."""
        if not saved.closed:
            return Checked([], "")
        from extforge.operations.verify_exactness import check_deeply

        sound = read_counts(self.world, saved, damaged)
        _, pause = self.watch(saved.snapshot.files.name)
        findings = check_deeply(self.world, saved, sound, pause, self.memory)
        return Checked(
            findings.problems,
            f"d d = 0, minimality and exactness at {findings.eliminated} bidegrees, "
            f"{findings.independently} of them modulo another subalgebra than the run's",
        )

    def maps(self, saved: SavedResolution, damaged: list[Problem]) -> Checked:
        """The equations of the maps that depend on nothing damaged."""
        if not (saved.closed and saved.map_arrays):
            return Checked([], "")
        from extforge.operations.verify_maps import check_maps

        sound = read_counts(self.world, saved, damaged)
        _, pause = self.watch(saved.snapshot.files.name)
        return Checked(*check_maps(self.world, saved, sound, damaged, self.memory, pause))

    def store(self, root: Path, deep: bool) -> Verdict:
        """Its files against its checkpoint, and if `deep`, its mathematics."""
        latest = self.world.from_root(lambda: open_snapshot(root))
        for _ in range(_LIVE_ATTEMPTS):
            snapshot, problems = latest, self._audit(latest)
            # A live job may have deleted what an older checkpoint listed.
            latest = self.world.from_root(lambda: open_snapshot(root))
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
        if not deep:
            return Verdict(problems, summary, checkpoint.number)
        own = self.resolution(saved := SavedResolution(snapshot), problems)
        maps = self.maps(saved, problems + own.problems)
        wrong = {key.group.prefix + key.kind for p in maps.problems for key in p.records}
        return Verdict(
            problems + own.problems + maps.problems,
            "; ".join(filter(None, [summary, own.summary, maps.summary])),
            checkpoint.number,
            wrong_maps=sorted(wrong),
        )
