"""This times the sphere on one core beside an earlier release, each pinned to a core of its own."""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import EXTFORGE, existing_path, measure, report

import extforge


def resolve(program, stem, store, *options):
    command = [*program, "resolve", "S_2", "--store", store, *options]
    # The first run compiles the kernels, and must not be timed.
    measure([*program, "resolve", "S_2", "--stem", 60])
    return measure([*command, "--stem", stem])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("against", type=existing_path, help="the folder src of that release")
    parser.add_argument("--stem", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="a folder in which to leave both stores")
    options = parser.parse_args()
    programs = {
        "earlier": (["taskset", "-c", 0, "env", f"PYTHONPATH={options.against}", *EXTFORGE], []),
        "present": (["taskset", "-c", 1, *EXTFORGE], ["--threads", 1]),
    }
    with (
        tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as scratch,
        ThreadPoolExecutor() as pool,
    ):
        stores = {name: Path(options.keep or scratch, name) for name in programs}
        started = {
            name: pool.submit(resolve, program, options.stem, stores[name], *more)
            for name, (program, more) in programs.items()
        }
        runs = {name: run.result() for name, run in started.items()}
        for name, run in runs.items():
            size = extforge.load(stores[name]).status()["bytes"] / 1e6
            figures = f"CPU {run.cpu:.0f} s, {run.peak_mb:.0f} MB of memory, store {size:.0f} MB"
            report(f"stem {options.stem}, the {name} release", figures)
        report("less CPU time by", f"{runs['earlier'].cpu / runs['present'].cpu:.2f} times")
        if extforge.load(stores["earlier"]).table() != extforge.load(stores["present"]).table():
            sys.exit("the tables differ")


if __name__ == "__main__":
    main()
