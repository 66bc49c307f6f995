"""A lease lets one job at a time write a store, by atomic mkdir and rename alone.

Parallel file systems may lack `flock`, or keep it local to a node. So a job holds the store by
owning the highest numbered folder under `jobs/`, and stages every write inside that folder. Its
successor removes the folder before reading anything, so a surviving rank's renames fail.
"""

import errno
import json
import logging
import os
import shutil
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from extforge.errors import Stopped, StoreError
from extforge.stopping import StopRequest
from extforge.store.checkpoint import CHECKPOINT
from extforge.store.files import DiskFiles, moved, sync_descriptor, sync_folder
from extforge.store.snapshot import read_document

HEARTBEAT_SECONDS = 0.5
LAPSE_SECONDS = 30.0
HANDOVER_SECONDS = 600.0
"""A requeued job waits this long for its earlier self, while that still beats."""

JOBS = f"{CHECKPOINT}/jobs"
_log = logging.getLogger("extforge")


def _process_space() -> str:
    """Return a text that two processes share only if they see the same process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return f"{socket.gethostname()} {psutil.boot_time()}"


def _this_holder() -> dict[str, Any]:
    return {
        "host": socket.gethostname(),
        "pid": os.getpid(),
        "process_space": _process_space(),
        "since": time.strftime("%Y-%m-%d %H:%M:%S %Z"),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
        "slurm_restarts": os.environ.get("SLURM_RESTART_COUNT", "0"),
    }


def _is_dead(holder: dict[str, Any], this: dict[str, Any]) -> bool:
    """Return whether the holder is provably dead. If its id was reused, the heartbeat decides."""
    if holder.get("process_space") != this["process_space"]:
        return False
    try:
        return bool(psutil.Process(holder["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def _is_earlier_self(holder: dict[str, Any], this: dict[str, Any]) -> bool:
    same_job = this["slurm_job"] is not None and holder.get("slurm_job") == this["slurm_job"]
    return same_job and holder.get("slurm_restarts") != this["slurm_restarts"]


def _describe(holder: dict[str, Any]) -> str:
    job = f", SLURM job {holder['slurm_job']}" if holder.get("slurm_job") else ""
    return f"process {holder.get('pid')} on {holder.get('host')}{job}, since {holder.get('since')}"


class InUse(StoreError):
    """A live job holds the store."""


def _newest(files: DiskFiles) -> int:
    return max((int(name) for name in files.children(JOBS) if name.isdecimal()), default=0)


def _outwait(files: DiskFiles, number: int, stop: StopRequest) -> None:
    """Return once this holder is gone. Only our own clock is used, as nodes' clocks differ."""
    holder_path, beat_path = f"{JOBS}/{number}/holder.json", f"{JOBS}/{number}/heartbeat"
    holder, this = read_document(files, holder_path), _this_holder()
    last_beat = files.read(beat_path)
    began = heard = time.monotonic()
    patience = HANDOVER_SECONDS if _is_earlier_self(holder, this) else 0
    announced = False
    while holder and not _is_dead(holder, this) and files.size(holder_path):
        now, beat = time.monotonic(), files.read(beat_path)
        if beat is not None and beat != last_beat:
            last_beat, heard = beat, now
            if now - began >= patience:
                raise InUse(f"{files.name} is in use by {_describe(holder)}")
        if now - heard > LAPSE_SECONDS:
            return
        if now - began > 4 * HEARTBEAT_SECONDS and not announced:
            announced = True
            _log.info("waiting for %s to give up %s", _describe(holder), files.name)
        if stop.made:
            raise Stopped(f"stopped while waiting for {files.name}")
        time.sleep(HEARTBEAT_SECONDS / 5)


def check_free(root: Path, stop: StopRequest) -> None:
    """Raise InUse if a live job holds a store. This only reads."""
    if newest := _newest(files := DiskFiles(root)):
        _outwait(files, newest, stop)


def is_read_only(root: Path) -> bool:
    """Tell whether a store cannot be written, or is marked so, which binds even the superuser."""
    folders = (folder for folder in (root, root / CHECKPOINT, root / JOBS) if folder.exists())
    return not all(
        os.access(folder, os.W_OK) and folder.stat().st_mode & 0o222 for folder in folders
    )


class Lease:
    """A lease holds the store until `release`. It raises InUse if a live job has it."""

    def __init__(self, root: Path, stop: StopRequest) -> None:
        self._files, self._jobs = DiskFiles(root), root.absolute() / JOBS
        self._this, self._stop = _this_holder(), stop
        self._token = uuid.uuid4().hex
        with self._files.explained("write to", ""):
            made = [folder for folder in (root, *root.parents) if not folder.exists()]
            self._jobs.mkdir(parents=True, exist_ok=True)
            for folder in made:
                sync_folder(folder.parent)
            while not self._take():
                if not self._jobs.exists():
                    raise StoreError(moved(root))
            self._descriptor = os.open(self._folder, os.O_RDONLY)
        self.staging = self._folder / self._token
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="extforge-lease", daemon=True)
        self._heart.start()

    def _take(self) -> bool:
        """Try to take the store. Return False if another job was quicker, and must be outwaited."""
        if newest := _newest(self._files):
            _outwait(self._files, newest, self._stop)
        candidate, self._folder = self._jobs / f"new-{self._token}", self._jobs / str(newest + 1)
        try:
            candidate.mkdir()
            (candidate / self._token).mkdir()
            (candidate / "holder.json").write_text(json.dumps(self._this))
            candidate.rename(self._folder)
        except OSError as error:
            shutil.rmtree(candidate, ignore_errors=True)
            if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                return False
            raise
        if _newest(self._files) != newest + 1:
            self._discard(self._folder)
            return False
        for name in self._files.children(JOBS):
            if name != self._folder.name:
                self._discard(self._jobs / name)
        return True

    def _discard(self, folder: Path) -> None:
        """Remove a job's folder. Renaming it first fences at once, whatever a survivor does."""
        doomed = self._jobs / f"old-{uuid.uuid4().hex}"
        with suppress(FileNotFoundError):
            folder.rename(doomed)
        shutil.rmtree(doomed, ignore_errors=True)

    def _beat(self) -> None:
        # Written in place, as NFS shows changed content sooner than a changed name.
        with suppress(OSError), (self.staging / ".." / "heartbeat").open("wb", buffering=0) as file:
            count = 0
            while not self._released.is_set():
                count += 1
                with suppress(OSError):
                    os.pwrite(file.fileno(), b"%020d" % count, 0)
                    sync_descriptor(file.fileno())
                self._released.wait(HEARTBEAT_SECONDS)

    def release(self) -> None:
        """Give up the store, if that is not done yet."""
        if self._released.is_set():
            return
        self._released.set()
        self._heart.join()
        # The number may belong to a later job by now; the staging folder's name cannot.
        with suppress(OSError):
            if self.staging.exists():
                self._discard(self._folder)
            else:
                # The descriptor finds the folder also in a store that was moved.
                os.unlink("holder.json", dir_fd=self._descriptor)
        os.close(self._descriptor)
