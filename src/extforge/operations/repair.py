"""This module computes the damaged records and streams of one store again, or discards them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from extforge.degrees import Bidegree
from extforge.errors import DamageError, Irreproducible, Stopped, StoreError
from extforge.operations.verify import Checks, Verdict
from extforge.records.run_log import SCRATCH_KINDS
from extforge.records.saved import MAPS_NOTE, SavedResolution, array_holding, bidegree_of
from extforge.store.checkpoint import Checkpoint
from extforge.store.keys import BidegreeKind, RecordKey, StreamKey, StreamKind
from extforge.store.snapshot import Snapshot, open_snapshot

RECOMPUTABLE = (StreamKind.QUOTIENT_QI, StreamKind.NASSAU_QI)


@dataclass(frozen=True)
class Discard:
    """A discard strikes records and streams from the checkpoint that has this number."""

    number: int
    records: Sequence[RecordKey] = ()
    streams: Sequence[StreamKey] = ()

    def __call__(self, found: Snapshot | None) -> Checkpoint:
        if found is None or found.checkpoint.number != self.number:
            raise StoreError("another job changed the store meanwhile; try again when it has ended")
        return found.checkpoint.without(self.records, self.streams)


def _recomputable_records(snapshot: Snapshot) -> set[RecordKey]:
    """Return the keys of the resolution's records; there are none in another program's store."""
    if not SavedResolution.is_in(snapshot):
        return set()
    saved = SavedResolution(snapshot)
    return set(map(saved.payloads.key, saved.listed()))


def recomputable_streams(snapshot: Snapshot) -> list[StreamKey]:
    """Return the keys of the quasi-inverses that can be computed from the store's resolution."""
    places = {bidegree_of(key) for key in _recomputable_records(snapshot) if key.s > 0}
    keys = snapshot.stream_keys()
    return [key for key in keys if key.kind in RECOMPUTABLE and bidegree_of(key) in places]


def dependents(snapshot: Snapshot, changed: list[Bidegree]) -> Discard:
    """Return the discard of these bidegrees, and of all that may have been computed from them.

    That takes in every record of a map or of another program, whose inputs are not known.
    """

    def follows(key: RecordKey | StreamKey) -> bool:
        return any(module.depends(bidegree_of(key), place) for place in changed)

    own, module = _recomputable_records(snapshot), SavedResolution(snapshot).module
    keys = (key for key in snapshot.keys() if key.kind is not BidegreeKind.RUN_LOG)  # noqa: SIM118
    records = [key for key in keys if key not in own or follows(key)]
    streams = list(filter(follows, snapshot.stream_keys()))
    return Discard(snapshot.checkpoint.number, records, streams)


def refusal(root: Path, cause: str, loss: str) -> DamageError:
    """Return the error of a repair that would lose something, and so needs --force."""
    return DamageError(
        f"{root} cannot be repaired as it was: {cause}. Add --force to discard {loss}"
    )


def _recompute_records(
    checks: Checks, root: Path, discard: Discard, ends: list[int], verdict: Verdict, force: bool
) -> Snapshot:
    """Compute the damaged records again, and with `force` all that follows one that changes."""
    while True:
        outcome = checks.session(root).resolve(discard, ends, verdict.problems)
        # The outcome's snapshot also numbers epochs that changed nothing, and were not written.
        snapshot = checks.world.from_root(lambda: open_snapshot(root))
        changed = [error.args[0] for error in outcome.errors if isinstance(error, Irreproducible)]
        if not changed:
            outcome.result()  # Raises any other error.
            return snapshot
        discard, first = dependents(snapshot, changed), min(changed)
        if not force:
            edge = (
                f"t >= {first.t}"
                if SavedResolution(snapshot).spec.is_motivic
                else f"n >= {first.n}"
            )
            raise refusal(
                root,
                f"the record at {first} comes out differently when computed again",
                f"and compute again everything with {edge} and s >= {first.s}, which "
                f"invalidates {len(discard.records)} records and {len(discard.streams)} streams; "
                "classes there may change their meaning",
            )


def repair_store(checks: Checks, root: Path, verdict: Verdict, force: bool) -> None:
    """Repair the problems of a verdict, on all ranks.

    Without `force`, a record is replaced only by the very bytes that the checkpoint lists.
    """
    snapshot = checks.world.from_root(lambda: open_snapshot(root))
    own_records, own_streams = _recomputable_records(snapshot), set(recomputable_streams(snapshot))
    others = [key for p in verdict.problems for key in p.records if key not in own_records]
    streams = sorted({problem.stream for problem in verdict.problems if problem.stream}, key=str)
    # A map's record is dropped, and the command that made it makes it again.
    maps = snapshot.checkpoint.notes.get(MAPS_NOTE, {})
    lost = [
        *(k for k in others if k.kind not in SCRATCH_KINDS and array_holding(k) not in maps),
        *(key for key in streams if key not in own_streams),
    ]
    if lost and not force:
        cause = f"extforge cannot compute {lost[0].kind} at {bidegree_of(lost[0])}"
        raise refusal(root, cause, f"the {len(lost)} such damaged record(s) or stream(s)")
    discard = Discard(verdict.checkpoint_number, others, streams)
    ends = SavedResolution(snapshot).ends if own_records else []
    snapshot = _recompute_records(checks, root, discard, ends, verdict, force)
    if wanted := [key for key in streams if key in own_streams]:
        saved, nothing = SavedResolution(snapshot), Discard(snapshot.checkpoint.number)
        wanted = [key for key in wanted if bidegree_of(key) in saved.bidegrees]
        checks.session(root).write_streams(nothing, saved.ends, lambda _: wanted).result()
    if any(checks.world.gather(lambda: checks.stop.made)):
        raise Stopped(f"stopped before {root} was repaired")
