"""A prune that is killed after its commit: before it moves the streams away, or as it unlinks."""

import os
import signal
import sys

import extforge

store, step = sys.argv[1:]
function = getattr(os, step)


def mortal(path, *args, **keywords):
    if str(path).endswith(("/qi", "zarr.json")):
        os.kill(os.getpid(), signal.SIGKILL)
    return function(path, *args, **keywords)


setattr(os, step, mortal)
extforge.prune(store)
