"""Sparse elimination at p = 2 beside the dense one, on the matrices of a saved sphere."""

import argparse
import time

from measure import existing_path, report

from extforge.compute.context import RankContext
from extforge.records.saved import SavedResolution
from extforge.schedule.placement import Coverage
from extforge.store.snapshot import open_snapshot


def milliseconds(work):
    """The least CPU time of three."""
    times = []
    for _ in range(3):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return f"{1e3 * min(times):.1f} ms"


def compare(context, s, t):
    resolution, b = context.resolution, context.choice.subalgebra(s + 1, t)
    for row in (s - 1, s):
        context.load(row)
    algebra, field = resolution.algebra, resolution.field
    ends = resolution.reduce(s - 1, t, b).cycle_ends
    quotient, d = algebra.subalgebra(b).quotient, resolution.differential(s, t)
    rows = algebra.matrices.rows(quotient, d, resolution.counts(s - 1), t)

    def dense():
        matrix = field.blank_matrix(len(rows), len(ends))
        matrix[:, : rows.shape[1]] = rows
        field.echelon(matrix, len(ends))

    inverse = resolution.quasi_inverse(s, t, b, resolution.reduce(s, t, b, ends))
    report(
        f"(s, t) = ({s}, {t}), {len(rows)} rows",
        f"made and reduced in {milliseconds(lambda: resolution.reduce(s, t, b, ends))}, "
        f"or {milliseconds(lambda: resolution.reduce(s, t, b))} without clearing; "
        f"dense elimination alone {milliseconds(dense)}; "
        f"quasi-inverse {inverse.nbytes / 1e3:.0f} kB, dense {inverse.dense().nbytes / 1e3:.0f} kB",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=existing_path, help="the sphere, through these bidegrees")
    parser.add_argument("--at", nargs="+", default=["7,180", "13,180", "23,180"], metavar="S,T")
    options = parser.parse_args()
    saved = SavedResolution(open_snapshot(options.store))
    context = RankContext(saved, Coverage.of(saved.module, saved.ends, saved.counts), None)
    for s, t in (map(int, place.split(",")) for place in options.at):
        compare(context, s, t)


if __name__ == "__main__":
    main()
