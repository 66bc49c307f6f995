"""This module has the cache in which threads share what they have read of maps."""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class RecentlyUsed(Generic[Key, Value]):
    """This cache drops what has been unused for longest. Any thread may use it, or evict."""

    def __init__(
        self, size_of: Callable[[Value], int], most_bytes: int, most_entries: float = math.inf
    ) -> None:
        self._size_of, self.most_bytes, self._most_entries = size_of, most_bytes, most_entries
        self._entries: OrderedDict[Key, Value] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def get(self, key: Key, read: Callable[[], Value]) -> Value:
        """Return a key's value, which is read if it is not kept. Two threads may both read it."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key]
            while len(self._entries) >= self._most_entries or self._bytes > self.most_bytes:
                self._bytes -= self._size_of(self._entries.popitem(last=False)[1])
        value = read()
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value
                self._bytes += self._size_of(value)
        return value

    def evict(self) -> None:
        """Drop everything."""
        with self._lock:
            self._entries.clear()
            self._bytes = 0
