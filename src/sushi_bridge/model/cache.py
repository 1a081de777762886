"""Remembering a few things for a while."""

import threading
from typing import Generic, TypeVar

from cachetools import LRUCache

from sushi_bridge.model.times import Clock

K = TypeVar("K")
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Threads can share it. A TTLCache would keep all later entries too long once the clock has been fast."""

    def __init__(self, seconds: float, clock: Clock, entries: int = 4096) -> None:
        self._entries: LRUCache[K, tuple[float, V | None]] = LRUCache(entries)
        self._seconds = seconds
        self._clock = clock
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            put_at, value = self._entries.get(key, (0, None))
        return value if abs(self._clock() - put_at) < self._seconds else None

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._entries[key] = (self._clock(), value)
