"""The options of a run that change its speed and its files, but never its result."""

from dataclasses import dataclass
from typing import Any

from extforge.errors import ExtforgeError
from extforge.mpi.world import World
from extforge.service.opening import Opened
from extforge.service.service import DEFAULT_BUFFER_BYTES, DEFAULT_INTERVAL, Service, check_settings
from extforge.stopping import StopRequest
from extforge.store.codecs import DEFAULT_ZSTD_LEVEL

QI_CHOICES = ("none", "compact", "full")


@dataclass(frozen=True)
class Settings:
    checkpoint_every: float = DEFAULT_INTERVAL
    qi: str = "compact"
    qi_min_bytes: int = 1 << 21
    zstd_level: int = DEFAULT_ZSTD_LEVEL
    memory: int | None = None

    def check(self) -> None:
        check_settings(self.checkpoint_every, self.zstd_level)
        if self.qi not in QI_CHOICES:
            raise ExtforgeError(f"qi is {self.qi!r}, but must be one of {', '.join(QI_CHOICES)}")
        if self.memory is not None and self.memory <= 0:
            raise ExtforgeError(f"the memory is {self.memory} bytes, but must be positive")
        if self.qi_min_bytes < 0:
            raise ExtforgeError(
                f"the quasi-inverse size is {self.qi_min_bytes}, but cannot be negative"
            )

    def serve(
        self, world: World, opened: Opened[Any], stop: StopRequest, repairing: bool = False
    ) -> Service:
        # Records wait twice, with their sender and with their owner.
        buffer = min(DEFAULT_BUFFER_BYTES, (self.memory or 1 << 40) // 32)
        return Service(
            world, opened, self.checkpoint_every, self.zstd_level, buffer, stop, repairing
        )
