"""Timing whole commands, for the benchmarks."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from extforge.mpi.launch import find_launcher

EXTFORGE = [sys.executable, "-m", "extforge"]


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float
    """Of the largest process."""
    output: str


def on_ranks(ranks, command):
    return [find_launcher(), "-n", str(ranks), *command]


def measure(command, cwd=None, pin=False):
    """Run a command to its end. With `pin`, all its threads share one core."""
    core = {max(os.sched_getaffinity(0))} if pin else None
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            preexec_fn=core and (lambda: os.sched_setaffinity(0, core)),
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{command} failed:\n{errors.read()}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def existing_path(text):
    return Path(text).resolve(strict=True)


def spread(values, unit="", digits=1):
    """The median, and the range if there is more than one value."""
    text = f"{statistics.median(values):.{digits}f}{unit}"
    if len(values) > 1:
        text += f" ({min(values):.{digits}f} to {max(values):.{digits}f})"
    return text


def report(label, value):
    print(f"{label:<58}{value}", flush=True)
