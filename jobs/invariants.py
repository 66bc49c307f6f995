"""This reduces the CSV of `extforge ring` or `extforge d2` at p = 2 to what no basis affects.

For each bidegree it prints the number of indecomposables, or the rank of d2 out of it, unless that
is zero. Classes must be written as x_n_s_i, so do not give those commands `--names`.
"""

import argparse
import csv
import sys
from collections import Counter, defaultdict
from pathlib import Path


def parts(name):
    """Return the stem, filtration and index of a class x_n_s_i."""
    n, s, index = map(int, name.removeprefix("x_").split("_"))
    return n, s, index


def rank(vectors):
    """Return the rank over F2 of vectors that are the bits of integers."""
    by_length = {}
    for vector in vectors:
        while vector and vector.bit_length() in by_length:
            vector ^= by_length[vector.bit_length()]
        if vector:
            by_length[vector.bit_length()] = vector
    return len(by_length)


def indecomposables(rows, max_t):
    return Counter((int(n), int(s)) for _, n, s in rows if int(n) + int(s) <= max_t)


def ranks(rows, max_t):
    values = defaultdict(list)
    for source, target in rows:
        n, s, _ = parts(source)
        if n + s <= max_t:
            values[n, s].append(sum(1 << parts(term)[2] for term in target.split(" + ")))
    return {place: rank(vectors) for place, vectors in values.items()}


TABLES = {("name", "n", "s"): ("count", indecomposables), ("source", "target"): ("rank", ranks)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("max_t", type=int, help="the largest t to keep, with no ? up to it")
    options = parser.parse_args()
    path = options.table
    try:
        header, *rows = csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        column, reduce = TABLES[tuple(header)]
        found = reduce(rows, options.max_t)
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    except (KeyError, ValueError):
        sys.exit(f"{path} is neither a list of generators nor a table of d2 without names or ?")
    print(f"n,s,{column}")
    for (n, s), number in sorted(found.items()):
        print(f"{n},{s},{number}")


if __name__ == "__main__":
    main()
