"""Starting MPI in a process that a launcher started, and noticing when the two do not match."""

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from extforge.errors import ExtforgeError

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


class LaunchError(ExtforgeError):
    """Raised on every process by itself, as they cannot reach each other."""


class Launch(NamedTuple):
    rank: int
    size: int


def find_launcher() -> str | None:
    """That of this environment comes first: another MPI's would start singletons."""
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return shutil.which("mpiexec", path=search)


def announced_launch() -> Launch:
    """What the launcher says. mpiexec may itself use srun, so its word comes first."""
    names = [("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")]
    if "SLURM_PTY_PORT" not in os.environ:
        names.append(("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"))
    for rank, size in ((os.environ.get(name, "") for name in pair) for pair in names):
        if rank.isdecimal() and size.isdecimal():
            return Launch(int(rank), int(size))
    return Launch(0, 1)


def _start_mpi() -> "Intracomm | None":
    """Loads the library first, since one that does not match its launcher aborts as it starts."""
    import mpi4py

    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc.initialize, mpi4py.rc.finalize = False, True
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    if not MPI.Is_initialized():
        vendor = MPI.get_vendor()[0]
        has_pmi, has_pmix = ({name} & os.environ.keys() for name in ("PMI_FD", "PMIX_RANK"))
        if vendor != "Open MPI" and "OMPI_COMM_WORLD_SIZE" in os.environ:
            raise LaunchError(
                f"Open MPI's launcher started this, but the library is {vendor}. {_OWN_LAUNCHER}"
            )
        if (
            "SLURM_STEP_NUM_TASKS" in os.environ
            and not {"OMPI_COMM_WORLD_SIZE", "MPI_LOCALNRANKS"} & os.environ.keys()
        ):
            is_wheel = "pypi.org" in MPI.Get_library_version()
            if (is_wheel and has_pmix and not has_pmi) or (vendor == "Open MPI" and not has_pmix):
                raise LaunchError(f"this srun's --mpi type does not suit {vendor}. {_SRUN_TYPES}")
            if is_wheel:
                # UCX's addresses can overrun a line of SLURM's PMI-2, which aborts the start.
                os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")
        MPI.Init_thread(MPI.THREAD_MULTIPLE)
    return MPI.COMM_WORLD


def launched_comm() -> "Intracomm | None":
    """COMM_WORLD, or None for one process with no launcher or no MPI library.

    MPI is not started without a launcher: that takes time and shared memory, and on some login
    nodes it aborts.
    """
    is_launched = any(name.startswith(_LAUNCHER_VARIABLES) for name in os.environ)
    comm = _start_mpi() if is_launched or "mpi4py.MPI" in sys.modules else None
    size = announced_launch().size
    if size > 1 and comm is None:
        raise LaunchError(
            f"{size} processes were started, but no MPI library can be loaded. Load the cluster's "
            'MPI module, name its library in MPI4PY_LIBMPI, or install the extra "mpich"'
        )
    if size > 1 and comm is not None and comm.size == 1:
        by_srun = not {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"} & os.environ.keys()
        fix = _SRUN_TYPES if by_srun else _OWN_LAUNCHER
        raise LaunchError(
            f"{size} processes were started, but each is rank 0 of its own job. {fix}"
        )
    return comm
