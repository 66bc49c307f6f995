"""Kill runs at random, on changing ranks and threads, and check that each store ends as it should.

After every kill the store must verify, and hold all that it held before.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from measure import EXTFORGE, on_ranks, report

import extforge

MPICH_OVER_TCP = {
    "MPIR_CVAR_CH4_NETMOD": "ofi",
    "MPIR_CVAR_NOLOCAL": "1",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
}


def progress(store):
    """The checkpoint's count of bidegrees, which is -1 while there is no store."""
    try:
        return extforge.load(store).status()["bidegrees"]
    except extforge.StoreError:
        return -1


def run_and_kill(command, env, store, chance):
    """Returns False if the run ended first. Most kills come while it is saving."""
    before = progress(store)
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            command, env=env, stdout=log, stderr=log, stdin=subprocess.DEVNULL
        )
        if chance.random() < 0.8:
            while process.poll() is None and progress(store) <= max(before, 0):
                time.sleep(0.05)
            time.sleep(chance.random() * 0.4)
        else:
            time.sleep(chance.random() * 1.5)
        family = []
        with suppress(psutil.NoSuchProcess):
            family = [launcher := psutil.Process(process.pid), *launcher.children(recursive=True)]
            was_running = process.poll() is None
            for victim in family if chance.random() < 0.3 else [chance.choice(family)]:
                victim.kill()
        code = process.wait(60)
        log.seek(0)
        if "extforge: error" in (output := log.read()) or "Traceback" in output:
            sys.exit(f"a run failed by itself:\n{output}")
    psutil.wait_procs(family, timeout=0.5)
    after = progress(store)
    if after < before or (after >= 0 and extforge.verify(store).problems):
        sys.exit(f"{store} lost work or was damaged")
    return code != 0 and was_running


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--max-t", type=int, default=130)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, tally = random.Random(options.seed), Counter()
    clean = extforge.resolve("S_2", max_t=options.max_t)
    while tally["kills"] < options.kills:
        with tempfile.TemporaryDirectory(dir=".", suffix=".zarr") as folder:
            store = Path(folder, "store")
            job = [
                *EXTFORGE,
                "resolve",
                "S_2",
                "--max-t",
                str(options.max_t),
                "--store",
                str(store),
            ]
            job += ["--checkpoint-every", "0.1", "--qi-min-bytes", "8000"]
            while tally["kills"] < options.kills and progress(store) < clean.status()["bidegrees"]:
                ranks = chance.randint(1, 4)
                over_tcp = ranks > 1 and chance.random() < 0.3
                env = os.environ | (MPICH_OVER_TCP if over_tcp else {})
                threads = ["--threads", str(chance.randint(1, 3))]
                if run_and_kill(on_ranks(ranks, job + threads), env, store, chance):
                    tally.update(["kills", *["kills over TCP"] * over_tcp])
            subprocess.run(job, check=True, capture_output=True)
            if extforge.load(store).digest() != clean.digest() or extforge.verify(store).problems:
                sys.exit(f"{store} ended with another digest than the clean run's")
            tally["stores that ended with the clean digest"] += 1
    for label, count in tally.items():
        report(label, count)


if __name__ == "__main__":
    main()
