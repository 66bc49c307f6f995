"""Horner's rule at p = 2 against the machine's XOR bandwidth, on blocks of a saved sphere.

Bytes are those that the sums need: each lane of each term once, without any padding.
"""

import argparse
import time
from functools import cache

import numba
import numpy as np
from measure import existing_path, report

from extforge.algebra import horner_plan as words
from extforge.algebra.binary.planes import PLANE, WIDEST_BATCH
from extforge.algebra.profiles import quotient_gap
from extforge.algebra.steenrod import Batch
from extforge.compute.context import RankContext
from extforge.linalg.binary.bits import add_row
from extforge.records.saved import SavedResolution
from extforge.resolution.correction import Correction
from extforge.resolution.subalgebra_choice import SubalgebraChoice
from extforge.schedule.placement import Coverage
from extforge.store.snapshot import open_snapshot

CACHES = {"16 kB": 1 << 14, "256 kB": 1 << 18, "8 MB": 1 << 23, "512 MB": 1 << 29}


@numba.njit
def add_often(target, source, times):
    for _ in range(times):
        add_row(target, source)


def xor_bandwidth(size):
    """Bytes of a ^= b a second, where the two together have this size."""
    target, source = np.ones((2, size // 16), np.uint64)
    times, best = max(1, (1 << 31) // size), 0
    for _ in range(4):
        began = time.process_time()
        add_often(target, source, times)
        best = max(best, times * source.nbytes / (time.process_time() - began))
    return best


def needed_bytes(algebra, letters, f, target, x, degrees):
    plan = words.plan_of_terms(letters, x, x.t, np.False_)
    node_degrees, lanes, has_terms, _ = plan.nodes.T
    letter, child, _, runs = plan.edges.T
    parents = np.repeat(node_degrees, np.diff(plan.edge_starts))
    planes, bits = -(-f.counts[x.t - node_degrees] // PLANE) * has_terms, 0
    for degree in np.flatnonzero(target[: degrees.stop]):
        top = x.t - degree
        filled, used = node_degrees <= top, node_degrees[child] <= top
        rows = algebra.basis.dims[top - node_degrees[filled]]
        first, end = algebra.tables.spans[letter[used], top - parents[used]].T
        bits += target[degree] * (rows @ (lanes * planes)[filled] + (end - first) @ runs[used])
    return bits / 8


def horner_rate(saved, n, s):
    """Of the images of the block that ends at (n, s)."""
    done = Coverage.of(saved.module, [min(end, n + 1) for end in saved.ends[: s + 1]], saved.counts)
    context = RankContext(saved, done, None)
    resolution, totals, image = context.resolution, np.zeros(2), Batch.image
    for row in (s - 1, s):
        context.load(row)
    b = SubalgebraChoice(resolution).subalgebra(s, n + s)
    reduce = cache(lambda t: resolution.reduce(s - 1, t, b))
    inverse = cache(lambda t: resolution.quasi_inverse(s - 1, t, b, reduce(t)))
    degrees = range(n + s + 1 - quotient_gap(saved.module.profile, b, 16), n + s + 1)
    cycles = {t: reduce(t).homology(resolution.reduce(s, t, b).image_pivots) for t in degrees}
    Correction(resolution, s, b, cycles, inverse, WIDEST_BATCH).complete()

    def timed(batch, drop, f, target, x, degrees):
        began = time.process_time()
        result = image(batch, drop, f, target, x, degrees)
        totals[0] += time.process_time() - began
        totals[1] += needed_bytes(
            resolution.algebra, batch._letters(drop, x.t), f, target, x, degrees
        )
        return result

    Batch.image = timed
    Correction(resolution, s, b, cycles, inverse, WIDEST_BATCH).complete()
    Batch.image = image
    return sum(map(len, cycles.values())), *totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=existing_path, help="the sphere, through these bidegrees")
    parser.add_argument("--at", nargs="+", default=["100,10", "150,14", "200,18"], metavar="N,S")
    options = parser.parse_args()
    for name, size in CACHES.items():
        report(f"XOR bandwidth in {name}", f"{xor_bandwidth(size) / 1e9:.1f} GB/s")
    saved = SavedResolution(open_snapshot(options.store))
    for n, s in (map(int, place.split(",")) for place in options.at):
        count, seconds, size = horner_rate(saved, n, s)
        report(
            f"Horner's rule, {count} generators to (n, s) = ({n}, {s})",
            f"{size / 1e9:.2f} GB in {seconds:.3f} s, {size / seconds / 1e9:.1f} GB/s",
        )


if __name__ == "__main__":
    main()
