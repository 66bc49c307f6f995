"""Odd primes, profiles and other modules beside sseq: CPU time on one core, and equal tables.

Each peer is sseq's example `resolve_through_stem`, and is timed only if its path is given.
"""

import argparse
import compileall
import statistics
import sys
import tempfile
from pathlib import Path

from measure import EXTFORGE, existing_path, measure, report, spread

import extforge

CASES = {
    "S_3": (200, 53, "general"),
    "C2": (100, 52, "nassau"),
    "Cnu": (100, 52, "nassau"),
    "RP_inf": (80, 42, "general"),
    "tmf2": (200, 102, "general"),
}
DOTS = " ·:∴⁘⁙⠿⡿⣿9"


def read_chart(text, bottom):
    """sseq's dot chart, in which a dimension above 9 is a star, read here as 10."""
    return {
        (n, s): DOTS.index(mark) if mark in DOTS else len(DOTS)
        for s, line in enumerate(reversed(text.rstrip("\n").splitlines()))
        for n, mark in enumerate(line[::2], bottom)
        if mark != " "
    }


def compare(name, options, folder):
    stem, max_s, algorithm = CASES[name]
    Path(folder, f"{name}.json").write_text(measure([*EXTFORGE, "module", "show", name]).output)

    def ours(stem):
        store = tempfile.mkdtemp(dir=folder)
        command = [*EXTFORGE, "resolve", name, "--stem", stem, "--max-s", max_s, "--store", store]
        return measure(command, pin=True).cpu, store

    ours(1)
    runs = [ours(stem) for _ in range(options.repeats)]
    seconds, start_up = [cpu for cpu, _ in runs], ours(1)[0]
    report(
        f"{name}, n <= {stem}, s <= {max_s}", f"{spread(seconds, ' s')}, start-up {start_up:.1f} s"
    )
    if peer := getattr(options, algorithm):
        run = measure([peer, name, "", stem, max_s], folder, pin=True)
        table = {
            place: min(dim, len(DOTS)) for place, dim in extforge.load(runs[0][1]).table().items()
        }
        if read_chart(run.output, min(table)[0]) != table:
            sys.exit(f"sseq's dimensions for {name} differ from ours")
        ratio = run.cpu / statistics.median(seconds)
        report(
            f"  sseq, {algorithm}, which saves nothing", f"{run.cpu:.1f} s, {ratio:.1f} times ours"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--general", type=existing_path, help="built with the default features")
    parser.add_argument("--nassau", type=existing_path, help="built with only the feature nassau")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    # Installing a package compiles its bytecode, which a checkout may not have.
    compileall.compile_dir(Path(extforge.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as folder:
        for name in options.only:
            compare(name, options, folder)


if __name__ == "__main__":
    main()
