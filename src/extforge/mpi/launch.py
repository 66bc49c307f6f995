"""This module starts MPI under mpiexec or srun, and refuses a launcher that does not match."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from extforge.errors import ExtforgeError
from extforge.mpi.slurm_steps import drop_inherited_pmi, has_no_peers, is_under_srun

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_LAUNCHER_VARIABLES = (
    "PMI_", "PMIX_", "OMPI_COMM_WORLD_", "MV2_COMM_WORLD_", "MPIRUN_", "MPI_LOCAL",
    "SLURM_STEP_NUM_TASKS", "PALS_", "ALPS_", "FLUX_TASK_", "JSM_", "MP_CHILD",
)  # fmt: skip
_OWN_LAUNCHER = (
    "Start it with the mpiexec of the MPI library that it loads (with the mpich extra, the one "
    "beside python), or name the launcher's library in MPI4PY_LIBMPI"
)
_SRUN_TYPES = (
    "Give srun --mpi=pmi2 for MPICH or --mpi=pmix for Open MPI; srun --mpi=list shows the choices"
)
_LACKS_PMI = 3
_PMI_PROBE = f"""
import ctypes, os, mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
library, number = ctypes.CDLL(MPI.__file__), ctypes.byref(ctypes.c_int())
library.MPI_T_init_thread(0, number)
has = lambda name: library.MPI_T_category_get_index(b"opal_pmix_" + name, number) == 0
os._exit({_LACKS_PMI} if has(b"base") and not any(map(has, [b"s1", b"s2", b"cray"])) else 0)
"""
"""Open MPI up to 4 has the components s1 and s2 if it was built --with-pmi."""


class LaunchError(ExtforgeError):
    """The processes could not form one job. Each raises this itself, as it can reach no other."""


class Launch(NamedTuple):
    """A launch gives this process's rank, and the number of processes that were started."""

    rank: int
    size: int


def find_launcher() -> str | None:
    """Return the path of mpiexec, preferring this environment's: another's starts singletons."""
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return shutil.which("mpiexec", path=search)


def announced_launch() -> Launch:
    """Return this process's rank and the number of processes, as the nearest launcher set them."""
    names = [("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")]
    if is_under_srun():
        names = [] if has_no_peers() else [("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"), *names]
    for rank, size in ((os.environ.get(name, "") for name in pair) for pair in names):
        if rank.isdecimal() and size.isdecimal():
            return Launch(int(rank), int(size))
    return Launch(0, 1)


def _open_mpi_lacks_pmi() -> bool:
    """Return whether this Open MPI is known to speak only PMIx, by its own list of its parts."""
    probe = subprocess.run(
        [sys.executable, "-c", _PMI_PROBE],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    return probe.returncode == _LACKS_PMI


def _prepare_for_srun(vendor: str, major_version: int, is_wheel: bool) -> None:
    """Refuse only what would abort as MPI starts. Any other pair is tried, and judged by that."""
    has_pmi, has_pmix = "PMI_FD" in os.environ, "PMIX_RANK" in os.environ
    if vendor == "Open MPI":
        aborts = not has_pmix and major_version < 5 and _open_mpi_lacks_pmi()
    else:
        aborts = is_wheel and has_pmix and not has_pmi
    if aborts:
        raise LaunchError(f"this srun's --mpi type does not suit {vendor}. {_SRUN_TYPES}")
    if is_wheel:
        # UCX's addresses can overrun a line of SLURM's PMI-2, which aborts the start.
        os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")


def _start_mpi() -> "Intracomm | None":
    """Start MPI, after checking that the library suits the launcher: if not, it would abort."""
    import mpi4py

    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc.initialize, mpi4py.rc.finalize = False, True
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    if not MPI.Is_initialized():
        vendor, version = MPI.get_vendor()
        if vendor != "Open MPI" and "OMPI_COMM_WORLD_SIZE" in os.environ:
            raise LaunchError(
                f"Open MPI's launcher started this, but the library is {vendor}. {_OWN_LAUNCHER}"
            )
        drop_inherited_pmi()
        if is_under_srun():
            _prepare_for_srun(vendor, version[0], "pypi.org" in MPI.Get_library_version())
        MPI.Init_thread(MPI.THREAD_MULTIPLE)
    return MPI.COMM_WORLD


def launched_comm() -> "Intracomm | None":
    """Return COMM_WORLD, or None for one process with no launcher or no MPI library.

    MPI is not started without a launcher: that takes time and shared memory, and on some login
    nodes it aborts. Nor is it for a lone task of srun, as a step can start MPI only once.
    """
    if is_under_srun() and has_no_peers():
        # A program may have started MPI itself, with a launcher that is not known here.
        loaded = sys.modules.get("mpi4py.MPI")
        return loaded.COMM_WORLD if loaded and loaded.Is_initialized() else None
    is_launched = any(name.startswith(_LAUNCHER_VARIABLES) for name in os.environ)
    comm = _start_mpi() if is_launched or "mpi4py.MPI" in sys.modules else None
    size = announced_launch().size
    if size > 1 and comm is None:
        raise LaunchError(
            f"{size} processes were started, but no MPI library can be loaded. Load the cluster's "
            'MPI module, name its library in MPI4PY_LIBMPI, or install the extra "mpich"'
        )
    if size > 1 and comm is not None and comm.size == 1:
        fix = _SRUN_TYPES if is_under_srun() else _OWN_LAUNCHER
        raise LaunchError(
            f"{size} processes were started, but each is rank 0 of its own job. {fix}"
        )
    return comm
