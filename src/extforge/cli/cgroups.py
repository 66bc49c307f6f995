"""This module reads the memory limits of the control groups that SLURM and containers use."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc/self")

_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")
"""Version 2 kills above the first and throttles above the second. The third is version 1's."""


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(errors="surrogateescape").splitlines()
    return []


def _unescaped(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda digits: chr(int(digits[1], 8)), field))


def _folders() -> Iterator[Path]:
    """Yield the folder of this process's memory cgroup, and those of its visible ancestors."""
    own = {}
    for _, controllers, path in (line.split(":", 2) for line in _lines(PROC / "cgroup")):
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in _lines(PROC / "mountinfo"):
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split()
        if kind in own and (kind == "cgroup2" or "memory" in options.split(",")):
            # A container mounts only its own part of the tree.
            root, mount_point = map(_unescaped, mount.split()[3:5])
            if own[kind].is_relative_to(root):
                below = own[kind].relative_to(root)
                yield from (mount_point / part for part in (below, *below.parents))


def memory_limits() -> dict[tuple[int, int], int]:
    """Return the limit in bytes of each cgroup that holds this process, by device and inode.

    Those two name a cgroup alike for all processes of a host, whatever path each sees it at.
    """
    limits = {}
    for folder in _folders():
        values = [line for name in _LIMIT_FILES for line in _lines(folder / name)]
        # Version 1 also tells the least limit above, including those that a container hides.
        values += [
            line.removeprefix("hierarchical_memory_limit ")
            for line in _lines(folder / "memory.stat")
        ]
        if numbers := [int(value) for value in values if value.isdecimal()]:
            status = folder.stat()
            limits[status.st_dev, status.st_ino] = min(numbers)
    return limits
