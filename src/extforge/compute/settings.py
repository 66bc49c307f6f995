"""This module declares the run options, which change a run's speed and files but not its result.

The command line and the keys of a job file are derived from the fields of `Settings`.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

from extforge import units
from extforge.errors import ExtforgeError
from extforge.mpi.cores import share_of_cores
from extforge.mpi.world import World
from extforge.service.service import DEFAULT_INTERVAL, check_settings
from extforge.stopping import StopRequest, stop_on_signals
from extforge.store.codecs import DEFAULT_ZSTD_LEVEL

QI_CHOICES = ("none", "compact", "full")
MAX_THREADS = 1024


class RunOption(NamedTuple):
    """A run option's declaration says how to read it from text, and how `--help` shows it."""

    default: Any
    read: Callable[[Any], Any]
    metavar: str | None
    help: str
    choices: tuple[str, ...] | None = None
    only_resolve: bool = False
    """It has no effect on products, brackets, maps or d2."""


def _option(*declared: Any, **more: Any) -> Any:
    option = RunOption(*declared, **more)
    return field(default=option.default, metadata={"option": option})


@dataclass(frozen=True)
class Settings:
    """The settings of a run are the values of its run options."""

    checkpoint_every: float = _option(
        DEFAULT_INTERVAL,
        units.duration,
        "SECONDS",
        "the most work that a kill can lose (default: %(default)g)",
    )
    qi: str = _option(
        "compact",
        str.lower,
        None,
        "which quasi-inverses to save: none, the large ones of the quotient, "
        "or also the full ones that sseq reads (default: %(default)s)",
        choices=QI_CHOICES,
        only_resolve=True,
    )
    qi_min_bytes: int | None = _option(
        None,
        units.size,
        "BYTES",
        "save the quasi-inverses that are larger than this (default: 2M at odd primes, "
        "and none at p = 2)",
        only_resolve=True,
    )
    zstd_level: int = _option(
        DEFAULT_ZSTD_LEVEL,
        int,
        "LEVEL",
        "how hard to compress them, from 1 to 22 (default: %(default)d)",
        only_resolve=True,
    )
    time_limit: float | None = _option(
        None,
        units.duration,
        "TIME",
        "checkpoint and exit within this time, such as 90s or 12h (default: SLURM's)",
    )
    memory: int | None = _option(
        None,
        units.memory,
        "SIZE",
        "the most for each rank, such as 4G (default: an equal share of the allocation)",
    )
    threads: int | None = _option(
        None,
        int,
        "N",
        "how many each rank computes on (default: its share of the cores that it may use)",
    )

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Pick the run options out of some named values. The others keep their defaults."""
        return cls(**{name: values[name] for name in RUN_OPTIONS if name in values})

    def with_threads(self, world: World) -> Self:
        """Fill in the default number of threads. Every rank must call this."""
        share = min(share_of_cores(world), MAX_THREADS)
        return replace(self, threads=self.threads or share)

    @contextmanager
    def stopping(self) -> Iterator[StopRequest]:
        """Yield a request to stop that a signal makes, or the time limit, counted from now."""
        with stop_on_signals() as stop:
            if self.time_limit is not None:
                stop.before(self.time_limit)
            yield stop

    def check(self) -> None:
        """Raise ExtforgeError if a value is out of range."""
        check_settings(self.checkpoint_every, self.zstd_level)
        if self.qi not in QI_CHOICES:
            raise ExtforgeError(f"qi is {self.qi!r}, but must be one of {', '.join(QI_CHOICES)}")
        if self.memory is not None and self.memory <= 0:
            raise ExtforgeError(f"the memory is {self.memory} bytes, but must be positive")
        if self.threads is not None and not 1 <= self.threads <= MAX_THREADS:
            raise ExtforgeError(f"threads is {self.threads}, but must be from 1 to {MAX_THREADS}")
        if self.qi_min_bytes is not None and self.qi_min_bytes < 0:
            raise ExtforgeError(
                f"the quasi-inverse size is {self.qi_min_bytes}, but cannot be negative"
            )


RUN_OPTIONS: dict[str, RunOption] = {f.name: f.metadata["option"] for f in fields(Settings)}
MAP_OPTIONS = [name for name, option in RUN_OPTIONS.items() if not option.only_resolve]
"""The run options that also apply to products, brackets, maps and d2."""


def least_saved_bytes(prime: int, qi_min_bytes: float | None) -> float:
    """Return the size above which a quasi-inverse of the quotient is saved.

    At p = 2 saving does not pay: all would be written as dense matrices, several times the size of
    the rest of the store, and a later run reads only the last few, which are quick to compute.
    """
    if qi_min_bytes is not None:
        return qi_min_bytes
    return math.inf if prime == 2 else 1 << 21
