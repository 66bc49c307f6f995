"""This replays the task times of a real run through the real scheduler, on more cores than we have.

The sphere is resolved on one thread, once with each layout of the blocks. Their logs give the time
of each task, and their numbers of generators the size of each message. Real runs on two cores check
the replay. Replaying their own times checks it apart from the machine's drift between runs.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import EXTFORGE, existing_path, measure, on_ranks, report

from extforge.operations.plan import logged_seconds, true_sizes
from extforge.records.run_log import Activity, read_logs
from extforge.records.saved import SavedResolution
from extforge.schedule.model_worker import RowTimes
from extforge.schedule.placement import Coverage, place_on_ranks
from extforge.schedule.simulation import replay
from extforge.store.snapshot import open_snapshot

WITH_BANDS = """
import sys
from extforge.cli.main import main
from extforge.schedule import cost_model
cost_model._CORES_FOR_BANDS = 1
sys.exit(main())
"""
SHAPES = ["1x16", "2x8", "4x4", "16x1", "4x16", "8x8", "16x4"]
ALL_ROUNDS = 1000


def delay(size):
    """The network has 50 µs and 10 Gb/s."""
    return 50e-6 + 8 * size / 10e9


def resolve(folder, stem, ranks=1, threads=1, program=EXTFORGE):
    store = Path(tempfile.mkdtemp(dir=folder))
    command = [*program, "resolve", "S_2", "--stem", stem, "--store", store, "--threads", threads]
    measure(on_ranks(ranks, command))
    return store


def working_seconds(store):
    """Return the wall time of a run's longest rank, without its start-up."""
    (logs,) = read_logs(open_snapshot(store)).values()
    return max(log.seconds - log.timeline[:, Activity.START].sum() for log in logs.values())


def replayed_seconds(plain, banded, ranks, threads):
    saved = SavedResolution(open_snapshot(plain))
    placement = place_on_ranks(Coverage.of(saved.module, saved.ends, {}), ranks, ranks * threads)
    logged = SavedResolution(open_snapshot(banded)) if placement.has_bands else saved
    kinds = Activity.ELIMINATE, Activity.SOLVE, Activity.MULTIPLY
    times = [
        RowTimes(*(row[:, kind].tolist() for kind in kinds), passes=[0.0] * len(row))
        for row in logged_seconds(logged)
    ]
    run = replay(placement, ranks, threads, true_sizes(saved), times, delay, ALL_ROUNDS)
    return run.seconds - run.start_seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stem", type=int, default=200)
    parser.add_argument("--shapes", nargs="+", default=SHAPES, metavar="RANKSxTHREADS")
    parser.add_argument(
        "--stores", nargs="+", type=existing_path, default=[],
        help="runs to use again: without bands, with bands, on two threads and on two ranks",
    )  # fmt: skip
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as folder:
        resolve(folder, 2)
        runs = [(1, 1), (1, 1, [sys.executable, "-c", WITH_BANDS]), (1, 2), (2, 1)]
        made = [resolve(folder, options.stem, *run) for run in runs[len(options.stores) :]]
        plain, banded, *real = *options.stores, *made
        alone = working_seconds(plain)
        report("one thread, measured", f"{alone:.1f} s; with bands {working_seconds(banded):.1f} s")
        for shape, store in zip(runs[2:], real, strict=True):
            measured = working_seconds(store)
            other, own = (replayed_seconds(x, banded, *shape) / measured for x in (plain, store))
            report(
                "{} rank(s) of {} thread(s)".format(*shape),
                f"measured {measured:.1f} s; replayed from one thread's times {other - 1:+.1%}, "
                f"and from its own {own - 1:+.1%}",
            )
        for ranks, threads in (map(int, shape.split("x")) for shape in options.shapes):
            seconds = replayed_seconds(plain, banded, ranks, threads)
            report(
                f"{ranks} rank(s) of {threads} thread(s), replayed",
                f"{seconds:.1f} s, efficiency {alone / seconds / (ranks * threads):.0%}",
            )


if __name__ == "__main__":
    main()
