"""The command, with every search treated as a heavy one, and a stop after some slices if asked."""

import itertools
import os
import signal
import sys

from extforge.cli.main import main
from extforge.run import forecast, worker

forecast._DIMENSION_FOR_A_RANK = 5
slices, run_slice = itertools.count(), worker.run_slice


def counted(*args):
    if next(slices) == int(os.environ.get("STOP_AFTER_SLICES", -1)):
        os.kill(os.getpid(), signal.SIGUSR1)
    return run_slice(*args)


worker.run_slice = counted
sys.exit(main())
