"""This times root invariants, Steenrod squares and unstable Ext beside sseq's examples.

With a store of the sphere through stem 200, it also times what is read from that alone.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from measure import EXTFORGE, existing_path, measure, report

SIXTEEN_CELLS = "C2 * Ceta * Cnu * Csigma"


def ours(folder, *commands):
    """Run commands in turn, and return their CPU time in all with the last one's output."""
    runs = [measure([*EXTFORGE, *words, "--threads", 1], cwd=folder) for words in commands]
    return sum(run.cpu for run in runs), runs[-1].output


def beside(options, folder, label, commands, example, *answers):
    """Run both programs at once, on a core each, and return their outputs."""
    command = ["env", "RAYON_NUM_THREADS=1", options.sseq / example, *answers]
    with ThreadPoolExecutor() as pool:
        peer = pool.submit(measure, command, folder, True)
        seconds, output = ours(folder, *commands)
    other = peer.result().cpu
    report(label, f"{seconds:.1f} s, and sseq {other:.0f} s: {other / seconds:.1f}×")
    return output, peer.result().output


def require(is_equal, what):
    if not is_equal:
        sys.exit(f"{what} differ from sseq's")


def root_invariants(options, folder):
    """Bases differ, so only the degrees and the indeterminacies' dimensions are compared."""
    k = options.max_k
    sphere = "resolve", "S_2", "--stem", 2 * k - 2, "--max-s", k // 2 + 1, "--store", "roots"
    commands, label = [sphere, ("root-invariant", "roots")], f"root invariants, k ≤ {k}"
    own, peer = beside(options, folder, label, commands, "mahowald_invariant", "", "", k)
    rows = re.findall(r"(?m)^x_(\d+)_(\d+)_\d+,x_(\d+)_[^,]*,(.*)", own)
    found = Counter(
        (int(n), int(s), int(end), others.count(";") + (others != "0"))
        for n, s, end, others in rows
        if int(end) - int(n) < k
    )
    rows = re.findall(r"M\(x_\((\d+), (\d+), \d+\)\) = x_\((\d+),[^m\n]*(.*)", peer)
    expected = Counter(
        (int(n), int(s), int(end), others.count(", x") + bool(others)) for n, s, end, others in rows
    )
    report(
        "  invariants of sseq's, and those equal to ours",
        f"{expected.total()}, {(found & expected).total()}",
    )
    require({key[1:3] for key in expected} <= {key[1:3] for key in found}, "the root invariants")


def squares(options, folder):
    n, s = options.square
    sphere = "resolve", "S_2", "--stem", 2 * n + s, "--max-s", 2 * s, "--store", "squares"
    each = "eval", "squares", *(f"Sq{i}(x_{n}_{s}_0)" for i in range(s, -1, -1))
    label, answers = f"all squares of x_{n}_{s}_0", ("S_2@milnor", "", n, s, "[1]")
    own, peer = beside(options, folder, label, [sphere, each], "steenrod", *answers)
    are_zero = ["1" not in value for value in re.findall(r"= \[(.*?)\]", peer)]
    require([line == "0" for line in own.splitlines()] == are_zero, "the squares")


def unstable(options, folder):
    n, s = options.unstable
    command = "resolve", "S_2[7]", "--unstable", "--stem", n, "--max-s", s
    label, answers = f"unstable S_2[7], n ≤ {n}, s ≤ {s}", ("S_2[7]@milnor", "", n, s)
    own, peer = beside(options, folder, label, [command], "resolve_unstable", *answers)
    rows = enumerate(reversed(peer.rstrip("\n").split("\n")))
    dots = {(7 + n, s): c for s, line in rows for n, c in enumerate(line[::2]) if c != " "}
    table = (map(int, line.split(",")) for line in own.splitlines()[1:])
    require({(n, s): " ·:∴⁘⁙⠿⡿⣿9*"[min(dim, 10)] for n, s, dim in table} == dots, "the dimensions")


def from_a_sphere(store, folder):
    report("squares 0, stem 200", f"{ours(folder, ['squares', store, 0])[0]:.1f} s")
    report("root-invariant, stem 200", f"{ours(folder, ['root-invariant', store])[0]:.1f} s")
    ours(folder, ["resolve", "S_2", "--stem", 150, "--store", "s150"])
    read = measure([*EXTFORGE, "table", "s150", "--module", SIXTEEN_CELLS], cwd=folder)
    seconds, table = ours(folder, ["resolve", SIXTEEN_CELLS, "--stem", 150, "--max-s", 76])
    report(
        "16 cells to stem 150, from the sphere", f"{read.cpu:.1f} s, and resolved {seconds:.0f} s"
    )
    if table != read.output:
        sys.exit("the two tables differ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sseq", type=existing_path, help="the folder of sseq's built examples")
    parser.add_argument("--sphere", type=existing_path, help="a store through stem 200")
    parser.add_argument("--max-k", type=int, default=36)
    parser.add_argument("--square", type=int, nargs=2, default=[35, 7], metavar=("N", "S"))
    parser.add_argument("--unstable", type=int, nargs=2, default=[97, 47], metavar=("N", "S"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as folder:
        # This compiles the kernels, which must not be timed.
        ours(
            folder,
            ["resolve", "S_2", "--stem", 20, "--store", "s"],
            ["eval", "s", "Sq0(c0)", "Sq1(c0)"],
        )
        for benchmark in (root_invariants, squares, unstable) if options.sseq else ():
            benchmark(options, folder)
        if options.sphere:
            from_a_sphere(options.sphere, folder)


if __name__ == "__main__":
    main()
