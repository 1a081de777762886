"""The requests of this process that wait for harvests."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from sushi_bridge.harvest.queueing import Standing
from sushi_bridge.model import limits

News = SimpleQueue[tuple[str, Standing | None]]
"""The ID of a harvest whose attempt has ended, and the result unless the store must be asked for it."""


class Watches:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._watchers = defaultdict[str, set[News]](set)
        self._seated = Counter[str]()

    @contextmanager
    def watching(self, harvest_ids: Collection[str]) -> Iterator[News]:
        news = News()
        with self._lock:
            for each in harvest_ids:
                self._watchers[each].add(news)
        try:
            yield news
        finally:
            with self._lock:
                for each in harvest_ids:
                    self._watchers[each].discard(news)
                    if not self._watchers[each]:
                        del self._watchers[each]

    def watched(self) -> set[str]:
        with self._lock:
            return set(self._watchers)

    def tell(self, harvest_id: str, standing: Standing | None) -> None:
        with self._lock:
            for news in self._watchers.get(harvest_id, ()):
                news.put((harvest_id, standing))

    @contextmanager
    def seat(self, provider: str) -> Iterator[bool]:
        """Whether a request may wait. A provider never holds more seats than are free, so it cannot hold them all."""
        with self._lock:
            seated = self._seated[provider] < limits.WAITING_REQUESTS - self._seated.total()
            self._seated[provider] += seated
        try:
            yield seated
        finally:
            with self._lock:
                self._seated[provider] -= seated
