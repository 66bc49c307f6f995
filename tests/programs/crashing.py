"""Die before each write step of a small run in turn, then resume. Prints each resumed digest."""

import itertools
import os
import sys
from pathlib import Path

import extforge


def resolve(store):
    for max_t in (6, 10):
        result = extforge.resolve("C2", max_t=max_t, max_s=2, store=store, qi_min_bytes=16)
    return result


def die_at(step):
    steps = itertools.count()

    def mortal(function):
        return lambda *args, **keywords: (
            os._exit(9) if next(steps) == step else function(*args, **keywords)
        )

    for name in ("mkdir", "rename", "replace", "fsync", "unlink", "rmdir"):
        setattr(os, name, mortal(getattr(os, name)))


resolve(Path(sys.argv[1], "warm"))
for step in itertools.count():
    store = Path(sys.argv[1], str(step))
    if os.fork() == 0:
        die_at(step)
        resolve(store)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.wait()[1])
    print(code, resolve(store).digest(), len(extforge.verify(store).problems), flush=True)
    if code != 9:
        break
