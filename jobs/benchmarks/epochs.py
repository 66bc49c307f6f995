"""What an epoch of the writer service costs, in a large store and on many ranks.

    python jobs/benchmarks/epochs.py [--against OTHER_CHECKOUT/src]

In each epoch every rank saves 8 records and waits for the commit. This counts messages, bytes and
CPU time, which mean something also where the ranks share cores. The messages within MPI's own
barriers are not counted.
"""

import argparse
import json
import os
import pickle
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from extforge.service import BidegreeKey, BidegreeKind, open_service
from extforge.store.files import DiskFiles

SIDE = 1000
RECORDS_PER_EPOCH = 8
CASES = [(1_000_000, 1, 20), (20_000, 64, 8), (1_000_000, 64, 8)]


def fill(store, records):
    with open_service(store) as service:
        for i in range(records):
            service.put(BidegreeKey(BidegreeKind.KERNEL, *divmod(i, SIDE)), b"%d" % i)


def wait_for(condition):
    while not condition():
        time.sleep(0.1)


def run_epochs(store, epochs):
    """Run on every rank, with either version of extforge. Rank 0 prints the ranks' counts."""
    from mpi4py import MPI

    counts, phases, write = Counter(), {}, DiskFiles.write

    class CountingComm(MPI.Intracomm):
        def isend(self, content, *rest):
            counts.update(messages=1, sent=len(pickle.dumps(content, MPI.pickle.PROTOCOL)))
            return super().isend(content, *rest)

        def issend(self, content, *rest):
            counts.update(messages=1)
            return super().issend(content, *rest)

    def counting_write(files, path, data):
        counts["checkpoint" if path.startswith("extforge_checkpoint") else "other"] += len(data)
        write(files, path, data)

    def end_phase(name):
        phases[name] = {**counts, "cpu": time.process_time()}

    def epoch(number):
        before = service.snapshot.checkpoint.number
        for i in range(RECORDS_PER_EPOCH):
            key = BidegreeKey(BidegreeKind.CHAIN_MAP, 8 * service.rank + i, number)
            service.put(key, repr(key).encode())
        # One rank ends the epoch, when all have written. MPI's blocking barrier would spin.
        wait_for(MPI.COMM_WORLD.Ibarrier().Test)
        if service.rank == service.size - 1:
            service.checkpoint()
        wait_for(lambda: service.snapshot.checkpoint.number > before)

    DiskFiles.write = counting_write
    with open_service(store, comm=CountingComm(MPI.COMM_WORLD), checkpoint_every=3600) as service:
        end_phase("opening")
        epoch(0)
        end_phase("first epoch")
        for number in range(epochs):
            epoch(number + 1)
        end_phase("each later epoch")
    end_phase("closing")
    if ranks := MPI.COMM_WORLD.gather(phases):
        print(json.dumps(ranks))


def show(ranks, epochs):
    from measure import report

    names = list(ranks[0])
    for before, name in zip([None, *names], names, strict=False):
        spent = [Counter(rank[name]) - Counter(rank.get(before)) for rank in ranks]
        total = sum(spent, Counter())
        share = epochs if name == "each later epoch" else 1
        report(
            f"    {name}",
            f"{total['checkpoint'] / share / 1e3:9.1f} kB of checkpoint, "
            f"{total['messages'] / share:6.0f} messages of {total['sent'] / share / 1e3:7.1f} kB, "
            f"{total['cpu'] / share:7.3f} s of CPU ({spent[0]['cpu'] / share:.3f} on rank 0)",
        )


def main():
    # The benchmarks' helpers need this checkout, so the ranks, which may run another, avoid them.
    from measure import existing_path, measure, on_ranks

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", type=existing_path, help="another version's src folder")
    parser.add_argument(
        "--case",
        nargs=3,
        type=int,
        action="append",
        metavar=("RECORDS", "RANKS", "EPOCHS"),
        help="by default " + ", ".join(" ".join(map(str, case)) for case in CASES),
    )
    options = parser.parse_args()
    versions = {"this version": []}
    if options.against:
        versions[options.against] = ["env", f"PYTHONPATH={options.against}"]
    for records, ranks, epochs in options.case or CASES:
        with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
            fill(filled := Path(folder, "filled"), records)
            for number, (version, prefix) in enumerate(versions.items()):
                store = shutil.copytree(filled, Path(folder, str(number)), copy_function=os.link)
                command = [sys.executable, __file__, "--rank", store, epochs]
                print(f"{records} records, {ranks} rank(s), {epochs} epochs, {version}", flush=True)
                show(json.loads(measure([*prefix, *on_ranks(ranks, command)]).output), epochs)


if __name__ == "__main__":
    run_epochs(sys.argv[2], int(sys.argv[3])) if "--rank" in sys.argv else main()
