"""File systems as clusters have them: full under the kernel cache, or without locks."""

import shutil
import subprocess
import sys

import pytest
from support import PROGRAMS, python, refusal, run

import extforge

NO_FLOCK = """
#include <errno.h>
#include <stdlib.h>
int flock(int descriptor, int operation) { errno = atoi(getenv("FLOCK_ERRNO")); return -1; }
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "fill"),
    [
        # There is room for an index, and for a part of the machine code.
        ("size=64k", "head -c 56k /dev/zero > filler"),
        ("size=64k", "head -c 64k /dev/zero > filler"),
        ("nr_inodes=2", ":"),
    ],
)
def test_kernels_compile_on_a_full_disk_and_are_saved_once_there_is_room(limit, fill, tmp_path):
    if run(program=["unshare", "--mount", "true"], code=None).returncode:
        pytest.skip("mounting needs root")
    (disk := tmp_path / "disk").mkdir()
    program = shutil.copy(PROGRAMS / "cached.py", tmp_path)
    script = f"""
        mount -t tmpfs -o {limit} tmpfs "$EXTFORGE_CACHE_DIR" && cd "$EXTFORGE_CACHE_DIR"
        {fill}
        "$@"
        find . -name '*.tmp*' -o -name '*.nbc'
        mount -o remount,size=1m,nr_inodes=100 "$EXTFORGE_CACHE_DIR"
        "$@"
        "$@"
    """
    shell = ["unshare", "--mount", "bash", "-ec", script, "bash", sys.executable, program]
    result = run(program=shell, env={"EXTFORGE_CACHE_DIR": str(disk)})
    assert result.stdout.splitlines() == ["6 9 loaded: 0", "6 9 loaded: 0", "6 9 loaded: 2"]
    assert result.stderr.count("without saving the kernels") == 1
    assert not list(tmp_path.rglob("*.nb?"))


def test_a_cache_file_that_was_cut_short_is_replaced(tmp_path):
    def outcome():
        return run(program=python("cached.py"), env={"EXTFORGE_CACHE_DIR": str(tmp_path)}).stdout

    outcome()
    for pattern in ("*double*.nbi", "*square*.nbc"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:100])
    assert [outcome(), outcome()] == ["6 9 loaded: 0\n", "6 9 loaded: 2\n"]


@pytest.fixture(scope="module")
def no_flock(tmp_path_factory):
    """A library to preload, with which flock fails with the errno in FLOCK_ERRNO."""
    if not shutil.which("cc") or sys.platform != "linux":
        pytest.skip("needs Linux and a C compiler")
    library = tmp_path_factory.mktemp("flock") / "no_flock.so"
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(command, input=NO_FLOCK, text=True, check=True)
    return str(library)


@pytest.mark.parametrize("number", [37, 38, 95, 524])
def test_hdf5_files_are_made_updated_and_read_without_locks(number, no_flock, tmp_path):
    program = """if True:
        from extforge.hdf5 import Reader, Writer
        for name in "ab":
            with Writer("f.h5") as file:
                file.write(name, name * 2)
        with Reader("f.h5") as file:
            print(file.read("a").value, file.read("b").value)
    """
    env = {"LD_PRELOAD": no_flock, "FLOCK_ERRNO": str(number)}
    assert run(program=[sys.executable, "-c", program], cwd=tmp_path, env=env).stdout == "aa bb\n"


def test_a_store_is_exported_and_imported_without_locks(no_flock, small_store, tmp_path):
    env = {"LD_PRELOAD": no_flock, "FLOCK_ERRNO": "524"}
    export = ["export", small_store, tmp_path / "a.h5", "--format", "hdf5"]
    demanding = env | {"HDF5_USE_FILE_LOCKING": "TRUE"}
    assert "HDF5_USE_FILE_LOCKING demands a lock" in refusal(*export, env=demanding)
    run(*export, env=env)
    run("import", tmp_path / "a.h5", tmp_path / "back.zarr", env=demanding)
    assert extforge.load(tmp_path / "back.zarr").digest() == extforge.load(small_store).digest()


def test_a_lock_that_another_program_holds_is_still_respected(tmp_path):
    from extforge.hdf5 import Writer

    with Writer(tmp_path / "f.h5") as file:
        file.flush()
        second = [sys.executable, "-c", "from extforge.hdf5 import Writer; Writer('f.h5')"]
        assert "another program has it open" in run(program=second, cwd=tmp_path, code=1).stderr
