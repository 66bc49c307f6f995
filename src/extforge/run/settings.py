"""The options of a run that change its speed and its files, but never its result."""

from dataclasses import dataclass

from extforge.errors import ExtforgeError
from extforge.service.service import DEFAULT_INTERVAL, check_settings
from extforge.store.codecs import DEFAULT_ZSTD_LEVEL


@dataclass(frozen=True)
class Settings:
    checkpoint_every: float = DEFAULT_INTERVAL
    qi_min_bytes: int = 1 << 17
    zstd_level: int = DEFAULT_ZSTD_LEVEL

    def check(self) -> None:
        check_settings(self.checkpoint_every, self.zstd_level)
        if self.qi_min_bytes < 0:
            raise ExtforgeError(
                f"the quasi-inverse size is {self.qi_min_bytes}, but cannot be negative"
            )
