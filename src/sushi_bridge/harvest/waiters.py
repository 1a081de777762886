"""The requests of this process that wait for harvests."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue

from sushi_bridge.model import limits
from sushi_bridge.store import StoreError
from sushi_bridge.store.harvests import Harvest

Inbox = SimpleQueue[tuple[str, Harvest | StoreError | None]]
"""Gets the ID of each harvest whose attempt has ended, with its new row. With None, the store must be asked for it."""


class Waiters:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inboxes = defaultdict[str, set[Inbox]](set)
        self._harvests: dict[Inbox, set[str]] = {}
        self._waiting = Counter[str]()

    @contextmanager
    def inbox(self) -> Iterator[Inbox]:
        inbox = Inbox()
        self._harvests[inbox] = set()
        try:
            yield inbox
        finally:
            self.unsubscribe(inbox, self._harvests[inbox].copy())
            del self._harvests[inbox]

    def subscribe(self, inbox: Inbox, harvest_ids: Iterable[str]) -> None:
        with self._lock:
            for each in harvest_ids:
                self._inboxes[each].add(inbox)
                self._harvests[inbox].add(each)

    def unsubscribe(self, inbox: Inbox, harvest_ids: Iterable[str]) -> None:
        with self._lock:
            for each in harvest_ids:
                self._harvests[inbox].discard(each)
                self._inboxes[each].discard(inbox)
                if not self._inboxes[each]:
                    del self._inboxes[each]

    def awaited(self) -> set[str]:
        with self._lock:
            return set(self._inboxes)

    def tell(self, harvest_id: str, news: Harvest | StoreError | None) -> None:
        with self._lock:
            for inbox in self._inboxes.get(harvest_id, ()):
                inbox.put((harvest_id, news))

    def wake_all(self) -> None:
        for harvest_id in self.awaited():
            self.tell(harvest_id, None)

    @contextmanager
    def admission(self, provider: str) -> Iterator[bool]:
        """Whether a request may wait. A provider never holds more places than are free, so it cannot hold them all."""
        with self._lock:
            is_admitted = self._waiting[provider] < limits.WAITING_REQUESTS - self._waiting.total()
            self._waiting[provider] += is_admitted
        try:
            yield is_admitted
        finally:
            with self._lock:
                self._waiting[provider] -= is_admitted
