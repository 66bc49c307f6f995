"""This module is the entry of the `extforge` command, from its arguments to an exit code."""

import gc
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence

import mpi4py

from extforge.errors import ExtforgeError, Stopped
from extforge.stopping import STOP_SIGNALS, StopRequest

EXIT_ERROR = 1
EXIT_USAGE = 2
EXIT_STOPPED = os.EX_TEMPFAIL
"""This code, 75, says to run the same command again."""

COLLECTIVE_COMMANDS = (
    "resolve",
    "verify",
    "prune",
    "run",
    "doctor",
    "eval",
    "ring",
    "names",
    "products",
    "massey",
    "map",
    "sequence",
    "transfer",
    "suspension",
    "stabilisation",
    "root-invariant",
    "squares",
    "yoneda",
    "d2",
    "page",
    "chart",
    "export",
    "import",
    "inspect",
)
_SPEAKING_SECONDS = 3
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, report any error in one line on one rank, and return the exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    is_collective = bool(words) and words[0] in COLLECTIVE_COMMANDS
    if is_collective and words[0] != "doctor":
        # Before the slow imports, and for good: a rank that a signal killed would end the rest.
        request = StopRequest()
        for number in STOP_SIGNALS:
            signal.signal(number, request.make)
    # Collections would keep walking the many objects that Numba makes, and a run makes few cycles.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Each rank has one core, and idle BLAS threads would spin on the others'.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    # A parallel h5py imports MPI. That must not start it, where `World.of` has chosen not to.
    mpi4py.rc.initialize, mpi4py.rc.finalize = False, True

    from extforge.cli.arguments import UsageError, parse
    from extforge.cli.commands.job import Declined
    from extforge.mpi.launch import LaunchError, announced_launch
    from extforge.mpi.world import World

    world = World(None)
    log = logging.getLogger("extforge")
    log.setLevel(logging.INFO)
    log.addHandler(handler := logging.StreamHandler())
    handler.setFormatter(logging.Formatter("extforge: %(message)s"))
    try:
        if is_collective and not {"-h", "--help"} & set(words):
            world = World.of()
        options = parse(words)
        options.command(options, world)
        sys.stdout.flush()
    except LaunchError as error:
        if announced_launch().rank == 0:
            log.error("error: %s", error)
        else:
            # There is no barrier to wait at, and an early exit would end the first process too.
            time.sleep(_SPEAKING_SECONDS)
        return EXIT_ERROR
    except ExtforgeError as error:
        code = {Stopped: EXIT_STOPPED, UsageError: EXIT_USAGE}.get(type(error), EXIT_ERROR)
        if world.rank == 0:
            log.error("%s%s", "" if isinstance(error, Stopped | Declined) else "error: ", error)
        # Launchers end a job at the first rank that fails, so none leaves before rank 0 has spoken.
        world.barrier()
        return code
    except OSError as error:
        # Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            log.error("error: %s", error)
        return EXIT_ERROR
    except MemoryError:
        log.error("error: out of memory")
        world.abort()
        return EXIT_ERROR
    except Exception:
        # The other ranks would wait for this one for ever.
        log.exception("error: a fault in extforge, on rank %d", world.rank)
        world.abort()
        return EXIT_ERROR
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        log.removeHandler(handler)
        # That spares the exit its last collections, which take a tenth of a small run.
        gc.freeze()
        # Python's own exit would put the default, deadly handlers back while MPI still finalizes.
        for number in STOP_SIGNALS if is_collective else ():
            signal.signal(number, signal.SIG_IGN)
    return 0
