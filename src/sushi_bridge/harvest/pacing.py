"""Keeping the calls to a provider apart, across all gateways."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.times import Clock
from sushi_bridge.store import turns
from sushi_bridge.store.database import Database, StoreError


class Pacing:
    def __init__(self, database: Database, clock: Clock, stopping: threading.Event) -> None:
        self._database = database
        self._clock = clock
        self._stopping = stopping
        self._lock = threading.Lock()
        self._known: dict[str, float] = {}  # stands in while the store is away

    @contextmanager
    def turn(self, provider: str, interval: float, patience: float) -> Iterator[None]:
        """The interval counts from a call's start and from its end, so the provider sees no shorter one."""
        if not interval:
            yield
            return
        now = self._clock()

        def reserve(free_at: float) -> float:
            if free_at - now > patience:
                raise Refusal(1000, "The provider's turn does not come in time.")
            return max(free_at, now) + interval

        if self._stopping.wait(self._move(provider, reserve) - interval - self._clock()):
            raise Refusal(1000, "The gateway is stopping.")
        try:
            yield
        finally:
            self._move(provider, lambda free_at: max(free_at, self._clock() + interval))

    def _move(self, provider: str, later: Callable[[float], float]) -> float:
        with suppress(StoreError), self._database.writing() as connection:
            self._known[provider] = until = later(turns.next_call_at(connection, provider))
            turns.put_off(connection, provider, until)
            return until
        with self._lock:
            self._known[provider] = until = later(self._known.get(provider, 0))
            return until
