"""This times products, brackets and the ring, on a store of the sphere through stem 200."""

import argparse
import random
import statistics
import tempfile
import time

from measure import EXTFORGE, existing_path, measure, report, spread

import extforge


def ask(options, folder, command, *words, pin=True):
    """Each question has a new scratch store, so that it finds no map and leaves none."""
    scratch = tempfile.mkdtemp(dir=folder)
    run = measure([*EXTFORGE, command, options.store, *words, "--scratch", scratch], pin=pin)
    return run, scratch


def repeated(options, folder, *words):
    return [ask(options, folder, *words)[0].cpu for _ in range(options.repeats)]


def by_g(options, folder):
    report(
        "products --by g, stem 200",
        spread(repeated(options, folder, "products", "--by", "g"), " s"),
    )


def massey(options, folder):
    seconds = repeated(options, folder, "massey", "h1", "h0^4", "--stem", 140)
    report("massey h1 h0^4, stem 140", spread(seconds, " s"))


def single(options, _):
    """Each product has a factor below stem 30, of filtration 2 at least, and a nonzero group."""
    began = time.perf_counter()
    sphere, chance, seconds = extforge.load(options.store), random.Random(0), []
    places = list(sphere.table())
    sphere["c0"] * sphere["d0"]
    report("loading, and the first product", f"{time.perf_counter() - began:.1f} s")
    small = [(n, s) for n, s in places if 0 < n < 30 and s > 1]
    while len(seconds) < 200:
        (a, b), (n, s) = chance.choice(small), chance.choice(places)
        if sphere.is_computed(a + n, b + s) and sphere.dimension(a + n, b + s):
            y, x = sphere.basis(a, b)[0], chance.choice(sphere.basis(n, s))
            began = time.perf_counter()
            y * x
            seconds.append(time.perf_counter() - began)
    late = statistics.quantiles(seconds, n=20)[-1]
    report("200 random products", f"{spread(seconds, ' s', 3)}, 95% within {late:.3f} s")


def ring_100(options, folder):
    store = tempfile.mkdtemp(dir=folder)
    measure([*EXTFORGE, "resolve", "S_2", "--max-t", 100, "--store", store])
    lin = None
    if options.lin:
        own = tempfile.mkdtemp(dir=folder)
        measure([options.lin, "res", "S0", 100], own)
        lin = measure([options.lin, "prod", "S0", 100], own, pin=True).cpu
        report("Lin's Adams prod, t <= 100", f"{lin:.1f} s")
    for command, *words in ["ring", "--relations"], ["products", "--all", "--in-range"]:
        runs = [
            measure([*EXTFORGE, command, store, *words], pin=True) for _ in range(options.repeats)
        ]
        seconds = [run.cpu for run in runs]
        beside = f", {lin / statistics.median(seconds):.1f} times faster" if lin else ""
        report(f"{command} {' '.join(words)}, t <= 100", spread(seconds, " s") + beside)


def ring_200(options, folder):
    run, _ = ask(options, folder, "ring", "--relations", "--max-t", 200, "--max-s", 102, pin=False)
    figures = f"wall {run.wall:.0f} s, CPU {run.cpu:.0f} s, {run.peak_mb:.0f} MB"
    report("ring --relations, t <= 200", f"{figures}, {len(run.output.splitlines()) - 1} relations")


def main():
    parts = {part.__name__: part for part in (by_g, massey, single, ring_100, ring_200)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=existing_path, help="which jobs/stem-200.toml makes")
    parser.add_argument("--lin", type=existing_path, help="the binary Adams of SSeqCpp")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as folder:
        # The kernels are compiled on first use.
        for words in [], ["--save-maps"]:
            ask(options, folder, "products", "--by", "c0", "--stem", 20, *words)
        for name in options.only:
            parts[name](options, folder)


if __name__ == "__main__":
    main()
