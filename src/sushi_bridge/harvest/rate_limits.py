"""Keeping the calls to a service apart, and pausing after a 1020. Both hold across all gateways.

Providers that are configured with the same URL are one service.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, bindparam, delete, select

from sushi_bridge.harvest import states
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.times import DAY, HOUR, Clock
from sushi_bridge.store import harvests
from sushi_bridge.store.database import Database, StoreError, upsert
from sushi_bridge.store.harvests import Harvest
from sushi_bridge.store.tables import last_calls, pauses

REFUSALS_BEFORE_PAUSE = 3
LONGEST_SERVICE_PAUSE = HOUR
_LONGEST_SLEEP = 1  # The interval may be corrected meanwhile.

_LAST_CALL = select(last_calls.c.at).where(last_calls.c.service == bindparam("key"))
_PAUSES = select(pauses).where((pauses.c.id == bindparam("service")) | (pauses.c.id == bindparam("account")))
_END_PAUSES = delete(pauses).where(
    (pauses.c.id == bindparam("account"))
    | ((pauses.c.id == bindparam("service")) & (pauses.c.until <= bindparam("now")))
)


class RateLimiter:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._lock = threading.Lock()
        self._last_calls: dict[str, float] = {}  # These stand in while the store is away.

    @contextmanager
    def paced(
        self, service: str, interval: Callable[[], float], deadline: float, cancelled: threading.Event
    ) -> Iterator[None]:
        """The interval counts from a call's start and from its end, so the provider sees no shorter one."""
        while interval() and (seconds := self._start_call(service, interval())):
            if time.monotonic() + seconds > deadline:
                raise Refusal(1000, "The provider's turn does not come in time.")
            if cancelled.wait(min(seconds, _LONGEST_SLEEP)):
                raise Refusal(1000, "The call was ended before its turn came.")
        try:
            yield
        finally:
            if interval():
                self._start_call(service, 0)

    def _start_call(self, service: str, interval: float) -> float:
        """Notes a call and gives 0, or gives the seconds that are still to wait."""
        with suppress(StoreError), self._database.writing() as connection:
            seconds = self._claim(service, connection.scalar(_LAST_CALL, {"key": service}) or 0, interval)
            upsert(connection, last_calls, [{"service": service, "at": self._last_calls[service]}])
            return seconds
        with self._lock:
            return self._claim(service, self._last_calls.get(service, 0), interval)

    def _claim(self, service: str, last_call: float, interval: float) -> float:
        now = self._clock()
        last_call = min(last_call, now)  # A call in the future was noted under a wrong clock.
        seconds = max(0, last_call + interval - now)
        self._last_calls[service] = last_call if seconds else now
        return seconds


def paused_until(connection: Connection, job: Job, account_id: str, now: float) -> float:
    """The end of the account's or the service's pause, or 0."""
    rows = connection.execute(_PAUSES, {"service": job.config.service(job.provider), "account": account_id})
    return max((row.until for row in rows if now < row.until <= now + states.BUSY_DAYS * DAY), default=0.0)


def note_too_many(connection: Connection, job: Job, refused: Harvest, now: float) -> None:
    """The account waits as long as its harvest does. After several new refusals in a row, the whole service waits."""
    names, service = job.config.same_service(job.provider), job.config.service(job.provider)
    _pause(connection, refused.account_id, refused.due_at, 0, harvests.column.account_id == refused.account_id, now)
    if refused.setbacks > 1:  # One account that is refused again says nothing of the others.
        return
    refusals = 1 + (connection.scalar(select(pauses.c.refusals).where(pauses.c.id == service)) or 0)
    seconds = 0.0
    if refusals >= REFUSALS_BEFORE_PAUSE:
        doubled = job.config.harvest.first_retry_seconds * 2 ** min(refusals - REFUSALS_BEFORE_PAUSE, 20)
        seconds = min(max(doubled, refused.due_at - now), LONGEST_SERVICE_PAUSE)
    _pause(connection, service, now + seconds, refusals, harvests.column.provider.in_(names), now)


def note_success(connection: Connection, job: Job, account_id: str, now: float) -> None:
    connection.execute(_END_PAUSES, {"service": job.config.service(job.provider), "account": account_id, "now": now})


def _pause(
    connection: Connection, key: str, until: float, refusals: int, whose: harvests.Condition, now: float
) -> None:
    upsert(connection, pauses, [{"id": key, "until": until, "refusals": refusals}])
    if until > now:
        waiting = harvests.find(connection, states=["waiting"], condition=whose & (harvests.column.due_at < until))
        harvests.save(connection, *(states.paused(harvest, now, until) for harvest in waiting))
