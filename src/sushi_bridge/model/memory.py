"""Remembering a few things for a while."""

import threading
from typing import Generic, TypeVar

from sushi_bridge.model.times import Clock

K = TypeVar("K")
V = TypeVar("V")


class Memory(Generic[K, V]):
    def __init__(self, seconds: float, clock: Clock, entries: int = 4096) -> None:
        self._seconds = seconds
        self._clock = clock
        self._most = entries
        self._entries: dict[K, tuple[float, V]] = {}
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        expires, value = self._entries.get(key, (0, None))
        return value if self._clock() < expires else None

    def put(self, key: K, value: V) -> None:
        with self._lock:
            self._entries.pop(key, None)
            if len(self._entries) >= self._most:
                del self._entries[next(iter(self._entries))]
            self._entries[key] = (self._clock() + self._seconds, value)
