"""This module frees space by dropping the saved quasi-inverses, which can be computed again."""

import errno
import shutil
from pathlib import Path

from extforge.errors import StoreError
from extforge.mpi.world import World
from extforge.operations.repair import Discard, recomputable_streams
from extforge.records.attributes import stored_spec
from extforge.records.map_registry import UNIT_FOLDER
from extforge.service.opening import open_for_writing
from extforge.stopping import StopRequest
from extforge.store.checkpoint import CHECKPOINT
from extforge.store.files import REMOVED, Files, files_under
from extforge.store.lease import JOBS
from extforge.store.snapshot import Snapshot, open_snapshot
from extforge.store.upkeep import unlisted


def _bytes_in(files: Files, path: str) -> int:
    paths = files_under(files, path) if files.children(path) else [path]
    return sum(files.size(p) or 0 for p in paths if not Path(files.name, p).is_dir())


def _leftovers(snapshot: Snapshot) -> list[str]:
    """Return what a prune that was killed after its commit had not removed, or was removing."""
    files = snapshot.files
    streams = (path for path in unlisted(files, snapshot.checkpoint) if path.split("/")[0] == "qi")
    half_removed = Path(files.name).glob(f"{JOBS}/*/*/*/{REMOVED}")
    return [*streams, *(path.relative_to(files.name).as_posix() for path in half_removed)]


def _prune_store(root: Path, stop: StopRequest) -> int:
    snapshot = open_snapshot(root)
    stored_spec(snapshot)  # Refuses a store that holds no resolution.
    streams = recomputable_streams(snapshot)
    paths = [*(key.path for key in streams), *_leftovers(snapshot)]
    if not paths:
        return 0
    freed = sum(_bytes_in(snapshot.files, path) for path in paths)

    def discard_from(current: Snapshot) -> None:
        """Open the store without the streams, which commits that and deletes their files."""
        discard = Discard(current.checkpoint.number, streams=streams)
        if lease := open_for_writing(World(None), root, discard, stop, lambda _: None).lease:
            lease.release()

    try:
        discard_from(snapshot)
    except StoreError as error:
        if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # There is no room even for a checkpoint. A stream without its files counts as missing.
        for path in paths:
            shutil.rmtree(root / path, ignore_errors=True)
        discard_from(open_snapshot(root))
    return freed


def prune_with_unit(root: Path, stop: StopRequest) -> int:
    """Prune a store and its unit on this rank alone, and return the number of bytes freed."""
    freed, folder = _prune_store(root, stop), root / UNIT_FOLDER
    has_unit = (folder / CHECKPOINT / "c").is_dir()
    return freed + (_prune_store(folder, stop) if has_unit else 0)
