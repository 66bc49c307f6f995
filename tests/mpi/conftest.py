import shutil
import tempfile
from pathlib import Path

import pytest


@pytest.fixture
def comm():
    from mpi4py import MPI

    return MPI.COMM_WORLD


@pytest.fixture
def store(comm):
    """A path that every rank sees."""
    folder = Path(comm.bcast(tempfile.mkdtemp() if comm.rank == 0 else None))
    yield folder / "store.zarr"
    comm.Barrier()
    if comm.rank == 0:
        shutil.rmtree(folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """After a failure on one rank, the others would wait for it for ever."""
    report = yield
    if report.failed and item.config.getoption("--only-mpi"):
        from mpi4py import MPI

        if MPI.COMM_WORLD.size > 1:
            with item.config.pluginmanager.getplugin(
                "capturemanager"
            ).global_and_fixture_disabled():
                print(report.longreprtext, flush=True)
            MPI.COMM_WORLD.Abort(1)
    return report
