"""Repairing and pruning a store."""

import errno
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from extforge.compute.settings import Settings
from extforge.degrees import Bidegree
from extforge.errors import DamageError, Irreproducible, Stopped, StoreError
from extforge.mpi.world import World
from extforge.operations.session import WriteSession
from extforge.operations.verify import Checks, Verdict
from extforge.records.run_log import SCRATCH_KINDS
from extforge.records.saved import MAPS_NOTE, SavedResolution
from extforge.service.opening import Opened, open_for_writing
from extforge.stopping import StopRequest
from extforge.store.checkpoint import Checkpoint
from extforge.store.files import REMOVED, Files, files_under
from extforge.store.keys import BidegreeKind, RecordKey, StreamKey, StreamKind
from extforge.store.lease import JOBS
from extforge.store.snapshot import Snapshot, open_snapshot
from extforge.store.upkeep import unlisted

RECOMPUTABLE = (StreamKind.QUOTIENT_QI, StreamKind.NASSAU_QI)


def _own_records(snapshot: Snapshot) -> set[RecordKey]:
    """Those that belong to a resolution of ours, and so can be computed again."""
    if not SavedResolution.is_in(snapshot):
        return set()
    saved = SavedResolution(snapshot)
    return {saved.payloads.key(place) for place in saved.listed()}


def _is_map(snapshot: Snapshot, key: RecordKey) -> bool:
    """Such a record is dropped, and the command that made it makes it again."""
    return key.group.prefix + key.kind in snapshot.checkpoint.notes.get(MAPS_NOTE, {})


def _own_streams(snapshot: Snapshot) -> list[StreamKey]:
    places = {Bidegree(n=key.n, s=key.s) for key in _own_records(snapshot) if key.s > 0}
    return [
        key
        for key in snapshot.stream_keys()
        if key.kind in RECOMPUTABLE and Bidegree(n=key.n, s=key.s) in places
    ]


@dataclass(frozen=True)
class Discard:
    """What to strike from the checkpoint that a store is known to be at."""

    number: int
    records: Sequence[RecordKey]
    streams: Sequence[StreamKey]

    def __call__(self, found: Snapshot | None) -> Checkpoint:
        if found is None or found.checkpoint.number != self.number:
            raise StoreError("another job changed the store meanwhile; try again when it has ended")
        return found.checkpoint.without(self.records, self.streams)


def _bytes_in(files: Files, path: str) -> int:
    paths = files_under(files, path) if files.children(path) else [path]
    return sum(files.size(p) or 0 for p in paths if not Path(files.name, p).is_dir())


def _leftovers(snapshot: Snapshot) -> list[str]:
    """What a prune that was killed after its commit had not removed, or was removing."""
    files = snapshot.files
    streams = (path for path in unlisted(files, snapshot.checkpoint) if path.split("/")[0] == "qi")
    half_removed = Path(files.name).glob(f"{JOBS}/*/*/*/{REMOVED}")
    return [*streams, *(path.relative_to(files.name).as_posix() for path in half_removed)]


def prune_store(root: Path, stop: StopRequest) -> int:
    """On one rank. Returns the number of bytes freed."""
    snapshot = open_snapshot(root)
    streams = _own_streams(SavedResolution(snapshot).snapshot)
    doomed = [*(key.path for key in streams), *_leftovers(snapshot)]
    if not doomed:
        return 0
    freed = sum(_bytes_in(snapshot.files, path) for path in doomed)
    discard = Discard(snapshot.checkpoint.number, [], streams)

    def strike() -> Opened[None]:
        return open_for_writing(World(None), root, discard, stop, lambda _: None)

    try:
        opened = strike()
    except StoreError as error:
        if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # There is no room even for a checkpoint. A stream without its files counts as missing.
        for path in doomed:
            shutil.rmtree(root / path, ignore_errors=True)
        discard = Discard(open_snapshot(root).checkpoint.number, [], streams)
        opened = strike()
    if opened.lease is not None:
        opened.lease.release()
    return freed


def dependents(snapshot: Snapshot, changed: list[Bidegree]) -> Discard:
    """All that may have been computed from these bidegrees. Other kinds' inputs are not known."""

    def follows(key: RecordKey | StreamKey) -> bool:
        return any(key.n >= place.n and key.s >= place.s for place in changed)

    own = _own_records(snapshot)
    keys = (key for key in snapshot.keys() if key.kind is not BidegreeKind.RUN_LOG)  # noqa: SIM118
    records = [key for key in keys if key not in own or follows(key)]
    return Discard(
        snapshot.checkpoint.number, records, list(filter(follows, snapshot.stream_keys()))
    )


def refusal(root: Path, cause: str, loss: str) -> DamageError:
    return DamageError(
        f"{root} cannot be repaired as it was: {cause}. Add --force to discard {loss}"
    )


def repair_store(checks: Checks, root: Path, verdict: Verdict, force: bool) -> None:
    """Collective. A record is replaced only by the very bytes that the checkpoint lists."""
    world, stop = checks.world, checks.stop
    snapshot = world.from_root(lambda: open_snapshot(root))
    own, own_streams = _own_records(snapshot), set(_own_streams(snapshot))
    records = [key for problem in verdict.problems for key in problem.records]
    streams = sorted({problem.stream for problem in verdict.problems if problem.stream}, key=str)
    foreign = [key for key in records if key not in own]
    lost = [
        *(key for key in foreign if key.kind not in SCRATCH_KINDS and not _is_map(snapshot, key)),
        *(key for key in streams if key not in own_streams),
    ]
    if lost and not force:
        cause = f"extforge cannot compute {lost[0].kind} at (n, s) = ({lost[0].n}, {lost[0].s})"
        raise refusal(root, cause, f"the {len(lost)} such damaged record(s) or stream(s)")
    discard = Discard(verdict.checkpoint_number, foreign, streams)
    ends = SavedResolution(snapshot).ends if own else []
    wanted = [key for key in streams if key in own_streams]
    stages = WriteSession(world, root, Settings(qi="none", memory=checks.memory), stop)
    while True:
        _, reasons = stages.resolve(discard, ends, verdict.problems)
        snapshot = world.from_root(lambda: open_snapshot(root))
        changed = sorted(error.args[0] for error in reasons if isinstance(error, Irreproducible))
        if not changed:
            if reasons:
                raise reasons[0]
            break
        discard = dependents(snapshot, changed)
        if not force:
            n, s = changed[0].n, changed[0].s
            raise refusal(
                root,
                f"the record at (n, s) = ({n}, {s}) comes out differently when computed again",
                f"and compute again everything with n >= {n} and s >= {s}, which invalidates "
                f"{len(discard.records)} records and {len(discard.streams)} streams; "
                "classes there may change their meaning",
            )
    if wanted:
        saved, unchanged = SavedResolution(snapshot), Discard(snapshot.checkpoint.number, [], [])
        wanted = [key for key in wanted if Bidegree(n=key.n, s=key.s) in saved.bidegrees]
        if reasons := stages.write_streams(unchanged, saved.ends, lambda _: wanted)[1]:
            raise reasons[0]
    if any(world.gather(lambda: stop.made)):
        raise Stopped(f"stopped before {root} was repaired")
