"""Remembering a few things for a while."""

import threading
from typing import Generic, TypeVar

from cachetools import TTLCache

from sushi_bridge.model.times import Clock

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """A TTLCache that threads can share."""

    def __init__(self, seconds: float, clock: Clock, entries: int = 4096) -> None:
        self._entries: TTLCache[K, V] = TTLCache(entries, seconds, clock)
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            return self._entries.get(key)

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._entries[key] = value
