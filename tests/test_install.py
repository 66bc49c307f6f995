"""The kernel cache, other CPUs, and the package as it is installed."""

import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
import zipfile

import pytest
from support import PROJECT, contents, finish, python, run, start

import extforge

SMALL = ["resolve", "Joker", "--stem", 25]


@pytest.fixture(scope="module")
def table():
    return extforge.resolve("Joker", stem=25).csv()


@pytest.mark.slow
def test_ranks_that_start_together_compile_once_and_a_damaged_cache_heals(table, tmp_path):
    env = {"EXTFORGE_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    first = run(*SMALL, "--store", tmp_path / "store", "--qi", "full", ranks=4, env=env)
    assert first.stderr.count("compiling the kernels") == 1
    (cache,) = tmp_path.glob("kernels-*")
    # One variant of each kernel, saved once: nothing is compiled later, or by another rank.
    assert first.stdout.count("data saved") == len(list(cache.rglob("*.nbi"))) > 10
    assert extforge.load(tmp_path / "store").csv() == table

    before = contents(cache)
    assert "compiling" not in run("verify", "--deep", tmp_path / "store", env=env).stderr
    assert contents(cache) == before

    next(cache.rglob("*.nbc")).write_bytes(b"")
    env.pop("NUMBA_DEBUG_CACHE")
    healed = [start(*SMALL, env=env) for _ in range(2)]
    assert [finish(process).stdout for process in healed] == [table, table]


@pytest.mark.slow
def test_without_simd_and_with_every_index_checked(tmp_path):
    """Also with nowhere to cache."""
    (tmp_path / "file").touch()
    env = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_BOUNDSCHECK": "1",
        "EXTFORGE_CACHE_DIR": str(tmp_path / "file"),
    }
    result = run(tmp_path / "store", program=python("digests.py"), env=env)
    assert "cannot be cached" in result.stderr
    assert result.stdout == run(tmp_path / "native", program=python("digests.py")).stdout


def test_with_no_mpi_library_it_runs_as_one_process(table):
    missing = {"MPI4PY_LIBMPI": "/nonexistent/libmpi.so"}
    for launched in ({}, {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}):
        assert run(*SMALL, env=missing | launched).stdout == table


def build(target, source):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target]
    subprocess.run(command, cwd=source, check=True)
    (built,) = source.glob("dist/*")
    return built


@pytest.fixture
def checkout(tmp_path):
    source = shutil.copytree(PROJECT / "src", tmp_path / "source" / "src", symlinks=True).parent
    shutil.copytree(PROJECT / "slurm", source / "slurm")
    for name in ("pyproject.toml", "README.md", "LICENSE", "CITATION.cff", ".gitignore"):
        shutil.copy(PROJECT / name, source)
    return source


def test_a_wheel_is_whole_whether_built_from_the_checkout_or_the_sdist(checkout, tmp_path):
    with tarfile.open(build("sdist", checkout)) as sdist:
        sdist.extractall(tmp_path / "sdist", filter="data")
    shutil.rmtree(checkout / "dist")
    (unpacked,) = (tmp_path / "sdist").iterdir()
    assert contents(unpacked / "slurm") == contents(PROJECT / "slurm")
    version = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]
    assert f"\nversion: {version}\n" in (unpacked / "CITATION.cff").read_text()

    info = f"extforge-{version}.dist-info"
    needed = {f"extforge/slurm/{name}" for name in contents(PROJECT / "slurm")}
    needed |= {
        f"extforge/render/web/{name}" for name in contents(PROJECT / "src/extforge/render/web")
    }
    needed |= {"extforge/adams/published.txt", "extforge/ext/standard_names.csv"}
    needed |= {"extforge/py.typed", f"{info}/licenses/LICENSE"}
    for source in (checkout, unpacked):
        with zipfile.ZipFile(build("wheel", source)) as wheel:
            assert needed <= set(wheel.namelist())
            assert b"License-Expression: MIT" in wheel.read(f"{info}/METADATA")


@pytest.mark.slow
def test_the_wheel_works_outside_the_checkout_and_writes_nothing_there(table, checkout, tmp_path):
    """The dependencies are borrowed from this environment, so that no index is needed."""
    wheel = build("wheel", checkout)
    venv.create(home := tmp_path / "environment")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        home / "bin/python",
        "install",
        "--no-deps",
        "--no-index",
    ]
    subprocess.run([*pip, wheel], check=True, capture_output=True)
    shutil.rmtree(checkout)
    (packages,) = home.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    before = contents(packages / "extforge")
    env = {"EXTFORGE_CACHE_DIR": str(tmp_path / "cache")}
    assert run(*SMALL, program=[home / "bin/extforge"], cwd=tmp_path, env=env).stdout == table
    assert contents(packages / "extforge") == before
    assert "py.typed" in before
    job = PROJECT / "jobs/demo.toml"
    assert (
        "scontrol requeue"
        in run("submit", job, "--dry-run", program=[home / "bin/extforge"]).stdout
    )
