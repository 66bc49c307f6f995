"""This times the sphere at p = 2 beside the peers, and measures its growth and its size on disk.

Run it on an idle machine. Each peer is timed only if its path is given.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import EXTFORGE, existing_path, measure, on_ranks, report, spread

import extforge


def resolve(max_t, store):
    return [*EXTFORGE, "resolve", "S_2", "--max-t", max_t, "--store", store]


def against_peers(options, fresh):
    max_t = options.peer_t
    ours = [measure(resolve(max_t, fresh()), pin=True).cpu for _ in range(options.repeats)]
    report(f"t <= {max_t}, one rank, CPU time", spread(ours, " s"))

    def compare(name, seconds):
        ratio = statistics.median(seconds) / statistics.median(ours)
        report(f"  {name}", f"{spread(seconds, ' s')}, {ratio:.1f} times ours")

    if options.lin:
        (folder := fresh()).mkdir()
        compare(
            "Lin's Adams res", [measure([options.lin, "res", "S0", max_t], folder, pin=True).cpu]
        )
    if options.sseq:
        run = measure([options.sseq, "S_2", "", max_t, max_t], pin=True)
        compare("sseq, Nassau's algorithm, which saves nothing", [run.cpu])


def rerun(options, fresh):
    measure(command := on_ranks(2, resolve(options.max_t, fresh())))
    reruns = [measure(command).wall for _ in range(options.repeats)]
    report("rerunning the finished job, on two ranks", spread(reruns, " s", 2))


def growth(options, fresh):
    """The exponents are those of t, between one range and the next, with start-up taken off."""
    start_up, before = measure(resolve(2, fresh()), pin=True), None
    for max_t in options.growth_t:
        run = measure(resolve(max_t, fresh()), pin=True)
        costs = np.array([max_t, run.cpu - start_up.cpu, run.peak_mb - start_up.peak_mb])
        text = f"{run.cpu:.1f} s, {run.peak_mb:.0f} MB"
        if before is not None:
            _, seconds, memory = np.log(costs / before) / np.log(max_t / before[0])
            text += f"; as t^{seconds:.1f} and t^{memory:.1f}"
        report(f"t <= {max_t}, one rank, CPU time and peak memory", text)
        before = costs


def size_on_disk(_, fresh):
    measure(resolve(100, store := fresh()))
    sizes = [path.stat().st_size for path in store.rglob("*") if path.is_file()]
    report("t <= 100 on disk", f"{sum(sizes) / 1e6:.2f} MB in {len(sizes)} files")


def saving(options, fresh):
    """Wall time of the computing thread inside the store's calls, plus all other threads' CPU."""
    from extforge.compute import resolving
    from extforge.operations import session as stages
    from extforge.service.service import Service

    spent = 0.0

    def timed(function):
        def wrapper(*args, **keywords):
            nonlocal spent
            began = time.perf_counter()
            result = function(*args, **keywords)
            spent += time.perf_counter() - began
            return result

        return wrapper

    calls = [
        (stages, "open_for_writing"),
        (Service, "put_stems"),
        (Service, "close"),
        (resolving, "write_quasi_inverse"),
    ]
    for owner, name in calls:
        setattr(owner, name, timed(getattr(owner, name)))
    began, others = time.perf_counter(), time.process_time() - time.thread_time()
    extforge.resolve("S_2", max_t=options.max_t, store=fresh(), threads=1)
    spent += time.process_time() - time.thread_time() - others
    share = 100 * spent / (time.perf_counter() - began)
    report(f"t <= {options.max_t}, saving", f"{spent:.2f} s, {share:.1f}% of the run")


PARTS = {
    "peers": against_peers,
    "growth": growth,
    "rerun": rerun,
    "size": size_on_disk,
    "saving": saving,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lin", type=existing_path, help="the binary Adams of SSeqCpp")
    parser.add_argument(
        "--sseq", type=existing_path, help="sseq's example resolve, built with nassau"
    )
    parser.add_argument("--peer-t", type=int, default=120, help="the range for the peers")
    parser.add_argument("--max-t", type=int, default=140, help="the range for the rest")
    parser.add_argument("--growth-t", type=int, nargs="+", default=[120, 140, 160, 180, 200])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as scratch:
        numbers = iter(range(1 << 20))

        def fresh():
            return Path(scratch, str(next(numbers))).resolve()

        # The first run compiles the kernels, and must not be timed.
        measure(resolve(20, fresh()))
        for name in options.only:
            PARTS[name](options, fresh)


if __name__ == "__main__":
    main()
