"""This module verifies one store on all ranks. It writes nothing, so the store may be live."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from extforge.compute.memory import MemoryCap
from extforge.compute.reporting import ProgressReporter
from extforge.compute.settings import Settings
from extforge.errors import Stopped
from extforge.mpi.world import World
from extforge.operations.counts import read_counts
from extforge.operations.findings import Findings, Sample
from extforge.operations.session import WriteSession
from extforge.operations.verify_euler import check_euler
from extforge.operations.verify_files import check_files
from extforge.progress import Progress, ProgressCallback
from extforge.records.saved import SavedResolution, array_holding
from extforge.stopping import StopRequest
from extforge.store.audit import Announce, Problem
from extforge.store.snapshot import Snapshot, open_snapshot

_LIVE_ATTEMPTS = 3


@dataclass(frozen=True)
class Verdict:
    """A verdict is what `verify` found in a store.

    Attributes:
        problems: The faults, none in a sound store. Each has a `path`, and prints as one line.
        repaired: The faults that a repair put right.
        dropped: What a repair discarded besides the damaged records, each with the reason.
        summary: What was checked, in words.
        unfinished: The ranges, in words, that a run began and has not finished.

    >>> ext = extforge.resolve("S_2", stem=8, store="s.zarr")
    >>> extforge.verify("s.zarr").problems
    []
    """

    problems: list[Problem]
    summary: str
    checkpoint_number: int
    repaired: list[Problem] = field(default_factory=list)
    dropped: list[Problem] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    wrong_maps: list[str] = field(default_factory=list)
    """The maps in these arrays fail their equations."""
    fails_euler: bool = False
    """One of the problems is then a wrong Euler characteristic, which names no record."""


def _listing(snapshot: Snapshot, problem: Problem) -> object:
    """Return the checkpoint's entry for the stream or shard that has a problem."""
    if problem.stream:
        return snapshot.checkpoint.streams.get(problem.stream.path)
    return snapshot.checkpoint.shards.get(problem.path)


@dataclass(frozen=True)
class Checks:
    """The checks of a store run on every rank of `world`.

    A rank takes at most `memory` bytes. With `threads` None it takes its share of the cores.
    """

    world: World
    stop: StopRequest
    memory: int | None
    threads: int | None = None
    sample: Sample | None = None
    """If there is one, the deep checks take only that."""
    progress: Callable[[Progress], None] | None = None
    """It follows each deep check in turn."""

    @property
    def settings(self) -> Settings:
        """These are the run options of the checks, and of what they compute again."""
        return Settings(memory=self.memory, threads=self.threads)

    def _pause(self, root: Path | str) -> None:
        if self.stop.made:
            raise Stopped(f"stopped; {root} was not verified")

    def _advance(self, saved: SavedResolution) -> ProgressCallback:
        report = self.progress if self.world.rank == 0 else None
        loss = f"{saved.snapshot.files.name} was not verified"
        return ProgressReporter(self.stop, report, loss).phase()

    def watch(self, root: Path | str) -> tuple[Announce, Callable[[], None]]:
        """Return what a rank calls before it reads a file, and what it calls between steps.

        Both raise past the memory limit, and the second also after a stop request.
        """
        cap = MemoryCap(self.memory)

        def pause() -> None:
            self._pause(root)
            cap.check("the checks")

        return (lambda size, path: cap.require(size, f"{root}/{path}")), pause

    def session(self, root: Path) -> WriteSession:
        """Return a session in which the same ranks repair a store."""
        return WriteSession(self.world, root, replace(self.settings, qi="none"), self.stop)

    def _audit(self, snapshot: Snapshot) -> list[Problem]:
        world, settings = self.world, self.settings.with_threads(self.world)
        pause = partial(self._pause, snapshot.files.name)
        parts = world.gather(lambda: check_files(snapshot, world, settings, pause))
        return sorted((problem for part in parts for problem in part), key=str)

    def _files(self, root: Path) -> tuple[Snapshot, list[Problem]]:
        """Check the files against a checkpoint, and return it with their problems."""
        latest = self.world.from_root(lambda: open_snapshot(root))
        for _ in range(_LIVE_ATTEMPTS):
            snapshot, problems = latest, self._audit(latest)
            # A live job may have deleted what an older checkpoint listed.
            latest = self.world.from_root(lambda: open_snapshot(root))
            if not problems or latest.checkpoint.number == snapshot.checkpoint.number:
                return snapshot, problems
        # The job is busy, so only what is listed the same before and after counts.
        return snapshot, [p for p in problems if _listing(snapshot, p) == _listing(latest, p)]

    def resolution(self, saved: SavedResolution, damaged: list[Problem]) -> Findings:
        """Check that what depends on nothing damaged is a minimal resolution."""
        if not saved.closed:
            return Findings([], "")
        from extforge.operations.verify_exactness import check_deeply

        counts = read_counts(self.world, saved, damaged)
        settings = self.settings.with_threads(self.world)
        return check_deeply(self.world, saved, counts, self._advance(saved), settings, self.sample)

    def euler(self, snapshot: Snapshot, damaged: list[Problem]) -> Findings:
        """Check the Euler characteristic, in the degrees that depend on nothing damaged."""
        if not SavedResolution.is_in(snapshot):
            return Findings([], "")
        saved = SavedResolution(snapshot)
        return check_euler(saved, read_counts(self.world, saved, damaged))

    def maps(self, saved: SavedResolution, damaged: list[Problem]) -> Findings:
        """Check the equations of the maps, wherever they depend on nothing damaged."""
        if not (saved.closed and saved.map_arrays):
            return Findings([], "")
        from extforge.operations.verify_maps import check_maps

        counts = read_counts(self.world, saved, damaged)
        settings, advance = self.settings.with_threads(self.world), self._advance(saved)
        return check_maps(self.world, saved, counts, damaged, settings, advance, self.sample)

    def store(self, root: Path, deep: bool) -> Verdict:
        """Check a store's files and its Euler characteristic, and if `deep`, all its equations."""
        snapshot, problems = self._files(root)
        checkpoint = snapshot.checkpoint
        records = sum(map(len, checkpoint.shards.values()))
        summary = (
            f"{records} records in {len(checkpoint.shards)} shards, "
            f"and {len(checkpoint.streams)} streams"
        )
        own = maps = Findings([], "")
        if deep:
            own = self.resolution(saved := SavedResolution(snapshot), problems)
            maps = self.maps(saved, problems + own.problems)
        euler = self.euler(snapshot, problems + own.problems)
        return Verdict(
            problems + euler.problems + own.problems + maps.problems,
            "; ".join(filter(None, [summary, euler.summary, own.summary, maps.summary])),
            checkpoint.number,
            wrong_maps=sorted({array_holding(key) for p in maps.problems for key in p.records}),
            fails_euler=bool(euler.problems),
        )
