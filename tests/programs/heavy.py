"""The command, with every search treated as a heavy one, and a stop after some slices if asked."""

import itertools
import os
import signal
import sys
import time

from extforge.cli.main import main
from extforge.compute import blocks
from extforge.schedule import cost_model, placement

cost_model._DIMENSION_FOR_A_THREAD, cost_model._CORES_FOR_BANDS = 5, 1
placement.wants_early_starts = lambda *_: True
slices, run_slice = itertools.count(), blocks.run_slice


def counted(work):
    is_under_way = (work.drop or 0) > 1 and "STOP_AFTER_SLICES" in os.environ
    if is_under_way and next(slices) >= int(os.environ["STOP_AFTER_SLICES"]):
        os.kill(os.getpid(), signal.SIGUSR1)
        time.sleep(0.5)
    return run_slice(work)


blocks.run_slice = counted
sys.exit(main())
