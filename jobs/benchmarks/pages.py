"""This times d2 beside an earlier release, the deduction of pages, and panning a web page."""

import argparse
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import EXTFORGE, existing_path, measure, report
from playwright.sync_api import sync_playwright

import extforge

PAN = """async () => {
  const frame = () => new Promise(requestAnimationFrame), times = [];
  let last = await frame();
  for (let i = 0; i < 120; i++) {
    pan(i < 60 ? 4 : -4, 0);
    const now = await frame();
    times.push(now - last);
    last = now;
  }
  return times;
}"""


def d2_seconds(program, store, stem):
    # The first run compiles the kernels, and must not be timed.
    for bound, path in (10, f"{store}-small"), (stem, store):
        measure([*program, "resolve", "S_2", "--stem", bound, "--store", path])
        run = measure([*program, "d2", path])
    return run


def d2_and_pages(options, folder):
    programs = {"present": ["taskset", "-c", 1, *EXTFORGE]}
    if options.against:
        programs["earlier"] = [
            "taskset",
            "-c",
            0,
            "env",
            f"PYTHONPATH={options.against}",
            *EXTFORGE,
        ]
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda k: d2_seconds(programs[k], folder / k, options.stem), programs))
    for name, run in zip(programs, runs, strict=True):
        report(f"d2 to stem {options.stem}, {name}", f"CPU {run.cpu:.0f} s, {run.peak_mb:.0f} MB")
    if len({run.output for run in runs}) > 1:
        sys.exit("the differentials differ")
    for stem in (56, options.stem):
        run = measure(
            [*EXTFORGE, "page", folder / "present", "--known", "published", "--stem", stem]
        )
        report(
            f"page --known published --stem {stem}", f"CPU {run.cpu:.1f} s, {run.peak_mb:.0f} MB"
        )


def panning(store, folder):
    path = folder.resolve() / "chart.html"
    run = measure([*EXTFORGE, "chart", store, "-o", path])
    figures = f"CPU {run.cpu:.0f} s, {path.stat().st_size / 1e6:.1f} MB"
    report(f"the web page for {extforge.load(store).coverage}", figures)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(path.as_uri())
        for name, factor in ("all of it", 1), ("8 times larger", 8):
            page.evaluate(f"zoom({factor}, 1000, 500)")
            page.wait_for_timeout(1000)
            times = page.evaluate(PAN)
            report(
                f"  a frame, {name}", f"{statistics.median(times):.0f} ms, at most {max(times):.0f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=existing_path, help="the folder src of that release")
    parser.add_argument("--stem", type=int, default=120)
    parser.add_argument("--pan", type=existing_path, help="only draw this store, and pan it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as folder:
        if options.pan:
            panning(options.pan, Path(folder))
        else:
            d2_and_pages(options, Path(folder))


if __name__ == "__main__":
    main()
