"""What the mock remembers of its clients: their place in a sequence or a queue, and their last request."""

import math
import threading
import time
from collections.abc import Callable

from sushi_bridge.mock.journal import Visit
from sushi_bridge.model.cache import Cache

REMEMBERED = 10_000


class Pacing:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.clear()

    def _update(self, key: tuple[str, ...], change: Callable[[float | None], float]) -> float:
        hashed = hash(key)  # of fixed size, and holds no credential
        with self._lock:
            value = change(self._values.get(hashed))
            self._values.put(hashed, value)
        return value

    def times_asked_before(self, visit: Visit) -> int:
        return int(self._update(("times", *_request(visit)), lambda times: 0 if times is None else times + 1))

    def count_call(self, visit: Visit, kind: str) -> int:
        """Returns how many calls of this kind the client has now made, whatever their reports and dates."""
        return int(self._update(("calls", kind, *_client(visit)), lambda calls: (calls or 0) + 1))

    def calls(self, visit: Visit, kind: str) -> int:
        return int(self._update(("calls", kind, *_client(visit)), lambda calls: calls or 0))

    def seconds_since_first(self, visit: Visit) -> float:
        first = self._update(("first", *_request(visit)), lambda first: time.monotonic() if first is None else first)
        return time.monotonic() - first

    def is_too_soon(self, visit: Visit, interval: float) -> bool:
        """A refused request does not start the interval again."""
        too_soon = False

        def served(last: float | None) -> float:
            nonlocal too_soon
            now = time.monotonic()
            too_soon = last is not None and now - last < interval
            return last if last is not None and too_soon else now

        self._update(("last", *_client(visit)), served)
        return too_soon

    def clear(self) -> None:
        with self._lock:
            self._values = Cache[int, float](math.inf, time.monotonic, REMEMBERED)


def _client(visit: Visit) -> tuple[str, ...]:
    return visit.customer, visit.credentials.get("requestor_id", "")


def _request(visit: Visit) -> tuple[str, ...]:
    return *_client(visit), visit.face, visit.report, visit.release, visit.begin, visit.end
