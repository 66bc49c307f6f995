"""The command, with rank 1 failing part of the way through. Usage: compute|disk ARGUMENT..."""

import errno
import itertools
import os
import sys

from mpi4py import MPI

from extforge.cli.main import main
from extforge.resolution.subalgebra_choice import SubalgebraChoice


def failing_after(calls, function, error):
    counter = itertools.count()

    def wrapper(*args):
        if next(counter) >= calls:
            raise error
        return function(*args)

    return wrapper


if MPI.COMM_WORLD.rank == 1:
    if sys.argv[1] == "compute":
        SubalgebraChoice.subalgebra = failing_after(200, SubalgebraChoice.subalgebra, MemoryError())
    else:
        os.fsync = failing_after(30, os.fsync, OSError(errno.EDQUOT, os.strerror(errno.EDQUOT)))
sys.exit(main(sys.argv[2:]))
