"""This module checks that a machine can run a job."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from extforge.errors import ExtforgeError
from extforge.mpi.launch import find_launcher
from extforge.mpi.world import World
from extforge.service.opening import bound_to, open_for_writing
from extforge.stopping import StopRequest
from extforge.units import size_text

_PATIENCE_SECONDS = 60
_LIBRARY_PROBE = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
name, version = MPI.get_vendor()
print(name, ".".join(map(str, version)))
"""
_LAUNCH_PROBE = """
from extforge.mpi.world import World
try:
    world = World.of()
    world.check_threads()
except Exception as error:
    raise SystemExit(error)
print(world.size)
"""


def _probe(*command: str) -> list[str]:
    """Return the output of a command. A probe needs its own process, as a broken MPI aborts."""
    try:
        done = subprocess.run(
            command,
            # In a shell from srun, mpiexec's own srun would wait for the CPUs of that shell.
            env=os.environ | {"SLURM_OVERLAP": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise ExtforgeError(
            f"{command[0]} did not end within {_PATIENCE_SECONDS} seconds"
        ) from error
    if done.returncode:
        said = [line for line in done.stderr.splitlines() if any(map(str.isalpha, line))]
        errors = [line for line in said if "Error" in line or "started" in line]
        raise ExtforgeError(f"{command[0]} failed: {[*errors, *said, 'no message'][0].strip()}")
    return done.stdout.splitlines()


def _library(world: World) -> str:
    if world.size > 1:
        from mpi4py import MPI

        name, version = MPI.get_vendor()
        return f"{name} {'.'.join(map(str, version))}"
    try:
        return _probe(sys.executable, "-c", _LIBRARY_PROBE)[0]
    except ExtforgeError as error:
        raise ExtforgeError(
            "none can be loaded, so only one process can run. "
            'Load your MPI module, set MPI4PY_LIBMPI, or install the extra "mpich"'
        ) from error


def _launcher(world: World) -> str:
    world.check_threads()
    if world.size > 1:
        return f"this one started {world.size} ranks, and they reach each other"
    launcher = find_launcher()
    srun = "; to check srun, run: srun -n 2 extforge doctor" if shutil.which("srun") else ""
    if launcher is None:
        if not srun:
            raise ExtforgeError("there is neither mpiexec nor srun on the PATH")
        return f"there is no mpiexec{srun}"
    # The output of the two ranks may be interleaved.
    if "".join(_probe(launcher, "-n", "2", sys.executable, "-c", _LAUNCH_PROBE)) != "22":
        raise ExtforgeError(f"{launcher} does not start one job of two ranks")
    other = shutil.which("mpiexec")
    is_same = other is not None and Path(other).resolve() == Path(launcher).resolve()
    return f"{launcher} works{'' if is_same else ', but is not the mpiexec on the PATH'}{srun}"


def _file_system(world: World, folder: Path) -> str:
    """Open a scratch store, which needs mkdir, rename and fsync, and that every rank sees it."""

    def make() -> str:
        try:
            return tempfile.mkdtemp(prefix="extforge-doctor-", dir=folder)
        except OSError as error:
            raise ExtforgeError(f"cannot write to {folder}: {error.strerror}") from error

    scratch = Path(world.from_root(make))
    try:
        opened = open_for_writing(world, scratch, bound_to({}), StopRequest(), lambda _: None)
        if opened.lease is not None:
            opened.lease.release()
    finally:
        if world.rank == 0:
            shutil.rmtree(scratch, ignore_errors=True)
    free = size_text(shutil.disk_usage(folder).free)
    return f"a store can be made in {folder.absolute()}, with {free} free"


def _kernel_cache(world: World) -> str:
    def prepare() -> Path:
        from extforge.compute.precompile import fill_cache, load_kernels
        from extforge.jit import KernelCache, cache_folder

        if (folder := cache_folder()) is None:
            raise ExtforgeError(
                "it cannot be written, so every run will compile; set EXTFORGE_CACHE_DIR"
            )
        fill_cache(2, lambda: None)
        load_kernels(2, lambda: None)
        if KernelCache.has_failed:
            raise ExtforgeError(
                f"the kernels cannot be saved in {folder}, so every run will compile; "
                "make room there or set EXTFORGE_CACHE_DIR"
            )
        return folder

    world.from_root(prepare)
    return f"the kernels run, from {world.gather(prepare)[0]}"


def examine_machine(world: World, folder: Path, say: Callable[[str], None]) -> int:
    """Run every check on all ranks, say a line for each, and return how many failed."""
    checks: dict[str, Callable[[], str]] = {
        "MPI library": lambda: _library(world),
        "launcher": lambda: _launcher(world),
        "file system": lambda: _file_system(world, folder),
        "kernel cache": lambda: _kernel_cache(world),
    }
    failures = 0
    for name, check in checks.items():
        try:
            say(f"ok    {name}: {check()}")
        except ExtforgeError as error:
            say(f"FAIL  {name}: {error}")
            failures += 1
    return failures
