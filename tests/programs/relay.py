"""Pass a token among the ranks, each saving a record as it goes, while messages are held up.

Usage: STORE FAN_OUT. Record i follows from record i − 1, so every checkpoint must list the first
few and no others. Prints how many each listed.
"""

import json
import random
import sys
from collections import defaultdict, deque

from mpi4py import MPI

from extforge.service import BidegreeKey, BidegreeKind, open_service, tree
from extforge.service.mail import Mail
from extforge.store.commits import CommitLog

WORLD, STEPS = MPI.COMM_WORLD, 80
tree.FAN_OUT = int(sys.argv[2])
chance, held, lengths = random.Random(WORLD.rank), defaultdict(deque), []
post, exchange = Mail.post, Mail.exchange


def release(mail, rank):
    while held[rank]:
        post(mail, rank, held[rank].popleft())


def hold(mail, rank, message, size=0):
    """As in MPI, only the messages between one pair of ranks keep their order."""
    if message is not None:
        return held[rank].append(message)
    with mail.lock:
        for other in range(WORLD.size):
            release(mail, other)
    return post(mail, rank, message)


def exchange_some(mail):
    for rank in range(WORLD.size):
        if chance.random() < 0.1 + 0.8 * ((rank + WORLD.rank) % 2):
            release(mail, rank)
    return exchange(mail)


def checked(save):
    def wrapper(log, checkpoint, changes):
        # The records are 8 filtrations apart, so each has a shard to itself.
        steps = sorted(int(path.rpartition("/")[2]) for path in checkpoint.shards)
        assert steps == list(range(len(steps))), steps
        lengths.append(len(steps))
        save(log, checkpoint, changes)

    return wrapper


Mail.post, Mail.exchange = hold, exchange_some
CommitLog.append, CommitLog.compact = checked(CommitLog.append), checked(CommitLog.compact)
route = random.Random(0).choices(range(WORLD.size), k=STEPS)
with open_service(sys.argv[1], checkpoint_every=0.003 * (1 + 100 * (WORLD.rank < 3))) as service:
    for step in (step for step, rank in enumerate(route) if rank == WORLD.rank):
        while step and not service.receive(1):
            service.check()
        service.put(BidegreeKey(BidegreeKind.KERNEL, 0, 8 * step), b"x")
        if step % 25 == 24:
            service.checkpoint()
        for rank in route[step + 1 : step + 2]:
            service.send(rank, "token")
if WORLD.rank == 0:
    print(json.dumps(lengths))
