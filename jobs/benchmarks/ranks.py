"""This times the sphere on ranks and on threads, and sets a plan beside a measured run."""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import EXTFORGE, measure, on_ranks, report, spread

import extforge


def resolve(folder, ranks, max_t, threads=1):
    store = Path(tempfile.mkdtemp(dir=folder))
    command = [*EXTFORGE, "resolve", "S_2", "--max-t", max_t, "--store", store]
    command += ["--threads", threads]
    return measure(on_ranks(ranks, command)), store


def scaling(options, folder):
    """Start-up is the same command to t = 2."""
    nets, digests, limits, many = defaultdict(list), set(), [], (options.many, 1)
    for ranks, threads in [*[(1, 1), (1, 2), (2, 1)] * options.repeats, many]:
        start_up, _ = resolve(folder, ranks, 2, threads)
        run, store = resolve(folder, ranks, options.max_t, threads)
        nets[ranks, threads].append((run.wall - start_up.wall, run.cpu - start_up.cpu))
        if ranks == 2:
            with ThreadPoolExecutor(2) as pool:
                pair = pool.map(lambda _: resolve(folder, 1, options.max_t)[0], range(2))
            limits.append(sum(nets[1, 1][-1][0] / (each.wall - start_up.wall) for each in pair))
        digests.add(extforge.load(store).digest())
        report(
            f"t <= {options.max_t} on {ranks} rank(s) of {threads} thread(s)",
            f"wall {run.wall:.1f} s, CPU {run.cpu:.1f} s, {run.peak_mb:.0f} MB a rank; "
            f"start-up {start_up.wall:.1f} s and {start_up.cpu:.1f} s",
        )
    if len(digests) > 1:
        sys.exit("the digests differ")
    for label, cores in ("threads", (1, 2)), ("ranks", (2, 1)):
        ratios = [one[0] / two[0] for one, two in zip(nets[1, 1], nets[cores], strict=True)]
        report(f"two {label} against one, start-up aside", spread(ratios, " times faster", 2))
    report("the machine's own limit: two separate runs at once", spread(limits, " times", 2))
    ratios = [nets[many][0][1] / cpu for _, cpu in nets[1, 1]]
    report(f"{options.many} ranks against one, start-up aside", spread(ratios, " the CPU time", 2))


def prediction(options, folder):
    _, fitted = resolve(folder, 2, options.max_t)
    job = Path(folder, "job.toml")
    job.write_text(f'module = "S_2"\nstore = "absent"\nmax_t = {options.plan_t}')
    command = [*EXTFORGE, "plan", job, "--ranks", 2, "--fit", fitted, "--json"]
    (plan,) = json.loads(measure(command).output)
    run, store = resolve(folder, 2, options.plan_t)
    status = extforge.load(store).status()
    for label, predicted, measured in [
        ("wall seconds", plan["seconds"], run.wall),
        ("MB a rank", plan["memory_bytes"] / 1e6, status["runs"][0]["peak_bytes"] / 1e6),
        ("MB on disk", plan["store_bytes"] / 1e6, status["bytes"] / 1e6),
        ("files", plan["store_files"], status["files"]),
    ]:
        figures = f"predicted {predicted:.0f}, measured {measured:.0f}"
        report(f"t <= {options.plan_t} on two ranks, {label}", figures)


def main():
    parts = {"scaling": scaling, "prediction": prediction}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-t", type=int, default=180)
    parser.add_argument("--many", type=int, default=16)
    parser.add_argument("--plan-t", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as folder:
        resolve(folder, 1, 2)
        for name in options.only:
            parts[name](options, folder)


if __name__ == "__main__":
    main()
