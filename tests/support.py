"""Running the command and other programs as a user would."""

import csv
import json
import os
import subprocess
import sys
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

import extforge
from extforge.algebra.profiles import profile_of
from extforge.mpi.launch import find_launcher
from extforge.resolution import rules

PROJECT = Path(__file__).parent.parent
PROGRAMS = PROJECT / "tests" / "programs"
EXTFORGE = [sys.executable, "-m", "extforge"]
TIMEOUT = 300
AFTER_SIGTERM = 1 if "openmpi" in os.environ.get("EXTFORGE_TEST_MPIEXEC", "") else 75
"""The launcher's exit code when it is the one terminated. Open MPI's drops that of the ranks."""


def shared(path):
    """Reference data that lies beside the project, and is not part of it."""
    found = PROJECT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"../shared/{path} is absent")
    return found


def launcher(ranks):
    """For one rank, none. EXTFORGE_TEST_MPIEXEC names another launcher than this environment's."""
    if ranks == 1:
        return []
    words = os.environ.get("EXTFORGE_TEST_MPIEXEC") or find_launcher()
    if not words:
        pytest.skip("there is no mpiexec")
    return [*words.split(), "-n", str(ranks)]


def start(*words, ranks=1, program=EXTFORGE, env=None, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = list(map(str, [*launcher(ranks), *program, *words]))
    return subprocess.Popen(command, text=True, env=os.environ | (env or {}), **(pipes | options))


def finish(process, code=0):
    try:
        out, err = process.communicate(timeout=TIMEOUT)
    finally:
        process.kill()
    assert code is None or process.returncode == code, f"exit {process.returncode}\n{out}\n{err}"
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(*words, code=0, **options):
    return finish(start(*words, **options), code)


def python(name):
    return [sys.executable, PROGRAMS / name]


def refusal(*words, code=1, **options):
    """The one message with which the command refuses."""
    result = run(*words, code=code, **options)
    assert "Traceback" not in result.stderr
    errors = [line for line in result.stderr.splitlines() if line.startswith("extforge: error: ")]
    assert len(errors) == 1, result.stderr
    assert result.stdout == ""
    return errors[0]


def wait_for(condition, process=None):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def saved_bidegrees(store):
    try:
        return extforge.load(store).status()["bidegrees"]
    except extforge.StoreError:
        return 0


def rank_processes(process):
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    return [member for member in family if member.cmdline()[:1] == [sys.executable]]


@contextmanager
def memory_below(size):
    """It is checked also if the block raises."""
    tracemalloc.start()
    try:
        yield
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < size


def use_subalgebras(monkeypatch, profiles):
    """At p = 2, use just these subalgebras, each from the first stem."""
    candidates = [rules._candidate(profile_of(2, powers), 0) for powers in [(), *profiles]]
    monkeypatch.setattr(rules, "_candidates", lambda *_: candidates)


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def module(gens, *actions, **fields):
    return {
        "p": 2,
        "type": "finite dimensional module",
        "gens": gens,
        "actions": list(actions),
    } | fields


def write_module(path, *parts, **fields):
    path.write_text(json.dumps(module(*parts, **fields)))
    return path


def read_table(text, column="dim"):
    header, *lines = text.splitlines()
    assert header == f"n,s,{column}"
    return {(n, s): dim for n, s, dim in (map(int, line.split(",")) for line in lines)}


def shared_rows(path):
    """The rows of a shared CSV file, with integers where they can be read as such."""
    rows = csv.DictReader(shared(path).read_text().splitlines())
    return [{k: int(v) if v.lstrip("-").isdigit() else v for k, v in row.items()} for row in rows]


def in_range(table, ext):
    """The part of a table of dimensions that a resolution has computed."""
    return {at: dim for at, dim in table.items() if ext.is_computed(*at)}


def agree(first, second, least=10):
    """Two resolutions have the same dimensions where both know them, at so many groups or more."""
    common = in_range(first.table(), second)
    assert common == in_range(second.table(), first)
    assert len(common) >= least


def cone(p, s, t):
    """The cofibre of the first class of the sphere at (s, t)."""
    return module({"x0": 0}, p=p, cofiber={"s": s, "t": t, "idx": 0})
