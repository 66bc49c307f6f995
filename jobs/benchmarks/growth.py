"""CPU time and peak memory against the size of a module, for wedges of small spectra.

python jobs/benchmarks/growth.py [--cells 40 400 4000] [--stem 8] [--memory 400M]
"""

import argparse
import json
import tempfile
from pathlib import Path

from measure import EXTFORGE, measure, report

JOKER = ["Sq1 {0} = {1}", "Sq2 {0} = {2}", "Sq2 {1} = {3}", "Sq2 {2} = {4}", "Sq1 {3} = {4}"]
WEDGES = {
    # The prime, a summand's degrees and actions, and the number of shifts that summands take.
    "spheres": (2, [0], [], 1),
    "scattered spheres": (2, [0], [], 9),
    "Moore spectra": (2, [0, 1], ["Sq1 {0} = {1}"], 1),
    "Jokers": (2, [0, 1, 2, 3, 4], JOKER, 3),
    "spheres at p = 3": (3, [0], [], 1),
}
MOST_CELLS_FOR_D2 = 1000
"""Its records take about 1,300 bytes for each pair of cells, to stem 8."""


def wedge(name, cells):
    (p, degrees, lines, shifts), gens, actions = WEDGES[name], {}, []
    for i in range(cells // len(degrees)):
        names = [f"x{i}_{k}" for k in range(len(degrees))]
        gens |= {x: degree + i % shifts for x, degree in zip(names, degrees, strict=True)}
        actions += [line.format(*names) for line in lines]
    return {"p": p, "type": "finite dimensional module", "gens": gens, "actions": actions}


def commands(name, cells, stem):
    yield ["resolve", "wedge.json", "--stem", stem, "--store", "wedge.zarr"]
    if name == "spheres":
        yield ["verify", "wedge.zarr", "--deep"]
        yield ["products", "wedge.zarr"]
        if cells <= MOST_CELLS_FOR_D2:
            yield ["d2", "wedge.zarr"]


def run(name, cells, options, show):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "wedge.json").write_text(json.dumps(wedge(name, cells)))
        for command in commands(name, cells, options.stem):
            cap = ["--memory", options.memory] if options.memory else []
            cost = measure([*EXTFORGE, *command, *cap], cwd=folder)
            stored = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
            show(
                f"{command[0]}, {cells} cells of {name}",
                f"{cost.cpu:.1f} s, peak {cost.peak_mb:.0f} MB, store {stored / 1e6:.0f} MB",
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[40, 400, 4000])
    parser.add_argument("--wedges", nargs="+", choices=WEDGES, default=list(WEDGES))
    parser.add_argument("--stem", type=int, default=8)
    parser.add_argument("--memory")
    options = parser.parse_args()
    for name in options.wedges:
        # This fills the kernel cache.
        run(name, 5, options, lambda *_: None)
        for cells in options.cells:
            run(name, cells, options, report)


if __name__ == "__main__":
    main()
