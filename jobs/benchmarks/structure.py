"""This times d2 beside sseq on one core, and on two threads, and kills a secondary bracket."""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from measure import EXTFORGE, existing_path, measure, on_ranks, report, spread

import extforge
from extforge.service import open_snapshot


def resolved(folder, *bounds):
    store = tempfile.mkdtemp(dir=folder)
    return store, measure([*EXTFORGE, "resolve", "S_2", *bounds, "--store", store], pin=True).cpu


def beside(name, seconds, ours):
    report(f"  {name}", f"{seconds:.1f} s, {seconds / statistics.median(ours):.1f} times ours")


def d2(options, folder):
    ours = []
    for _ in range(options.repeats):
        store, seconds = resolved(folder, "--stem", 80, "--max-s", 42)
        ours.append(seconds + measure([*EXTFORGE, "d2", store], pin=True).cpu)
    report("resolution and d2 for n <= 80, s <= 42", spread(ours, " s"))
    if options.sseq:
        command = [options.sseq, "S_2", tempfile.mkdtemp(dir=folder), 80, 42, ""]
        beside("sseq, Nassau", measure(command, pin=True).cpu, ours)


def threads(_, folder):
    """Run d2 and the deep checks on one thread and on two, which must agree."""
    (large, _), answers = resolved(folder, "--max-t", 170), set()
    for count in (1, 2):
        store, _ = resolved(folder, "--stem", 90)
        for name, command in {
            "d2 to stem 90": ["d2", store],
            "verify --deep of that store": ["verify", "--deep", store],
            "verify --deep for t <= 170": ["verify", "--deep", large],
        }.items():
            run = measure([*EXTFORGE, *command, "--threads", count])
            report(
                f"{name}, {count} thread(s)",
                f"{run.wall:.1f} s, {run.cpu:.1f} s of CPU, {run.peak_mb:.0f} MB",
            )
        answers.add(extforge.load(store).digest())
    if len(answers) > 1:
        sys.exit("the two runs ended differently")


def saved_values(store):
    shards = open_snapshot(store).checkpoint.shards
    return sum(len(shards[path]) for path in shards if not path.startswith("run_log"))


def kills(_, folder):
    """Each run is killed some time after it has saved something new."""
    (clean, _), (store, _) = (resolved(folder, "--stem", 72, "--max-s", 24) for _ in range(2))
    bracket, chance = ["h3", "h0^4", "--secondary", "--checkpoint-every", 0.2], random.Random(0)
    expected, landed = measure([*EXTFORGE, "massey", clean, *bracket]).output, 0
    for _ in range(10):
        before = saved_values(store)
        command = on_ranks(chance.randint(1, 4), [*EXTFORGE, "massey", store, *bracket])
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = psutil.Popen(list(map(str, command)), **quiet)
        while process.poll() is None and saved_values(store) == before:
            time.sleep(0.1)
        time.sleep(chance.random() / 4)
        if process.poll() is None:
            members = process.children(recursive=True)
            chance.choice([process, *members]).kill()
            # Ranks whose launcher was killed would otherwise finish the job.
            for survivor in psutil.wait_procs([process, *members], timeout=1)[1]:
                with suppress(psutil.NoSuchProcess):
                    survivor.kill()
            process.wait()
            landed += 1
    outputs = {measure(on_ranks(n, [*EXTFORGE, "massey", store, *bracket])).output for n in (3, 1)}
    if outputs != {expected} or extforge.load(store).digest() != extforge.load(clean).digest():
        sys.exit("the killed runs ended differently from the clean one")
    report("a secondary bracket to stem 72", f"the same output and digest after {landed} kills")


def main():
    parts = {"d2": d2, "threads": threads, "kills": kills}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sseq", type=existing_path, help="sseq's example secondary, with nassau")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=Path.cwd(), suffix=".zarr") as folder:
        # The kernels are compiled on first use.
        store, _ = resolved(folder, "--stem", 10)
        measure([*EXTFORGE, "d2", store])
        for name in options.only:
            parts[name](options, folder)


if __name__ == "__main__":
    main()
