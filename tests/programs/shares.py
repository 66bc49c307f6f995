"""Print each rank's share of memory. The argument has a stand-in for each rank's /proc/self."""

import sys
from pathlib import Path

from extforge.cli import allocation, cgroups
from extforge.mpi.world import World

world = World.of()
cgroups.PROC = Path(sys.argv[1], str(world.rank))
share = allocation.memory_for_a_rank(world)
shares = world.gather(lambda: share)
if world.rank == 0:
    print(*shares)
