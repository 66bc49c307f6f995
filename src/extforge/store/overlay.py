"""This module updates a large mapping without changing it or copying all of it."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TypeVar

Value = TypeVar("Value")


class Overlay(Mapping[str, Value]):
    """An overlay is a mapping seen through recent changes, in which None removes a key."""

    def __init__(self, base: Mapping[str, Value], recent: Mapping[str, Value | None]) -> None:
        self.base, self.recent = base, recent

    def __getitem__(self, key: str) -> Value:
        value = self.recent[key] if key in self.recent else self.base[key]
        if value is None:
            raise KeyError(key)
        return value

    @cached_property
    def flat(self) -> dict[str, Value]:
        """Return the same entries as one dictionary."""
        merged = {**self.base, **self.recent}
        return {key: value for key, value in merged.items() if value is not None}

    def __iter__(self) -> Iterator[str]:
        return iter(self.flat)

    def __len__(self) -> int:
        return len(self.flat)


def updated(old: Mapping[str, Value], changes: Mapping[str, Value | None]) -> Mapping[str, Value]:
    """Return `old` with these changes, in which None removes a key.

    Only the recent changes are copied, until they number the square root of the rest. So on
    average an update copies about that many references for each key that it changes.
    """
    if not changes:
        return old
    new = (
        Overlay(old.base, {**old.recent, **changes})
        if isinstance(old, Overlay)
        else Overlay(old, dict(changes))
    )
    return new if len(new.recent) ** 2 < len(new.base) else new.flat
