"""Slowing those who ask too often, or fail too often. Both refuse at once, so they hold no thread."""

import threading
from collections.abc import Hashable

from sushi_bridge.model.cache import Cache
from sushi_bridge.model.times import HOUR, Clock

FREE_FAILURES = 5
LONGEST_BAR_SECONDS = 900


class Rate:
    """A minute's allowance may be spent at once, and comes back evenly."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._spent_until = Cache[Hashable, float](60, clock)

    def allows(self, party: Hashable, per_minute: int) -> bool:
        with self._lock:
            now = self._clock()
            until = max(now, self._spent_until.get(party) or now) + 60 / per_minute
            if allowed := until <= now + 60.001:
                self._spent_until.put(party, until)
            return allowed


class Failures:
    """After a few failures, each bars its party for twice as long as the last."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._failures = Cache[Hashable, tuple[int, float]](HOUR, clock)  # how many, and barred until when

    def seconds_barred(self, party: Hashable) -> float:
        _, until = self._failures.get(party) or (0, 0)
        return max(0, until - self._clock())

    def add(self, party: Hashable) -> None:
        with self._lock:
            earlier, _ = self._failures.get(party) or (0, 0)
            count, seconds = earlier + 1, 0
            if count >= FREE_FAILURES:
                seconds = min(2 ** min(count - FREE_FAILURES + 1, 20), LONGEST_BAR_SECONDS)
            self._failures.put(party, (count, self._clock() + seconds))
