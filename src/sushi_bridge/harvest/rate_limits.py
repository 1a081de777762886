"""The pace of calls: keeping those to a service apart, and pausing after a 1020. Both hold across all gateways.

Providers that are configured with the same URL are one service.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from sushi_bridge.config import Config
from sushi_bridge.harvest import states
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.times import DAY, HOUR, Clock
from sushi_bridge.providers import transport
from sushi_bridge.providers.session import ProviderCache, ProviderSession
from sushi_bridge.store import StoreError, harvests, provider_status
from sushi_bridge.store.database import Connection, Database
from sushi_bridge.store.harvests import Filter, Harvest

REFUSALS_BEFORE_PAUSE = 3
LONGEST_SERVICE_PAUSE = HOUR
_LONGEST_SLEEP = 1  # The interval may be corrected meanwhile.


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
            seconds = self._claim(service, provider_status.last_call(connection, service), interval)
            provider_status.note_call(connection, service, self._last_calls[service])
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
    ends = provider_status.pause_ends(connection, job.config.service(job.provider), account_id)
    return max((until for until in ends if now < until <= now + states.BUSY_DAYS * DAY), default=0.0)


def note_too_many(connection: Connection, job: Job, refused: Harvest, now: float) -> None:
    """The account waits as long as its harvest does. After several new refusals in a row, the whole service waits."""
    names, service = job.config.same_service(job.provider), job.config.service(job.provider)
    _pause(connection, refused.account_id, refused.due_at, 0, Filter(account_ids=[refused.account_id]), now)
    if refused.setbacks > 1:  # One account that is refused again says nothing of the others.
        return
    refusals = 1 + provider_status.refusals(connection, service)
    seconds = 0.0
    if refusals >= REFUSALS_BEFORE_PAUSE:
        doubled = job.config.harvest.first_retry_seconds * 2 ** min(refusals - REFUSALS_BEFORE_PAUSE, 20)
        seconds = min(max(doubled, refused.due_at - now), LONGEST_SERVICE_PAUSE)
    _pause(connection, service, now + seconds, refusals, Filter(providers=names), now)


def _pause(connection: Connection, key: str, until: float, refusals: int, whose: Filter, now: float) -> None:
    provider_status.pause(connection, key, until, refusals)
    if until > now:
        waiting = harvests.find(connection, replace(whose, states=["waiting"]))
        harvests.save(connection, *(states.paused(own, now, until) for own in waiting if own.due_at < until))


class Providers:
    def __init__(self, database: Database, config: Callable[[], Config], clock: Clock) -> None:
        self.config = config
        self.clock = clock
        self.direct_calls = defaultdict[str, threading.Lock](threading.Lock)  # Without the store, these keep order.
        self._rate_limiter = RateLimiter(database, clock)
        self._cache = ProviderCache(clock)

    def session(
        self, job: Job, deadline: float = float("inf"), cancelled: threading.Event | None = None
    ) -> ProviderSession:
        """The deadline is for all its calls, on the monotonic clock."""
        cancelled, service = cancelled or threading.Event(), job.config.service(job.provider)
        return ProviderSession(
            {release: job.url(release) for release in job.credentials},
            job.credentials,
            partial(_bounds, job, deadline, cancelled),
            self._cache,
            partial(self._rate_limiter.paced, service, partial(self._interval, job), deadline, cancelled),
            job.settings.release,
            job.settings.full_dates,
            job.settings.harmless_fields,
            job.config.console.max_message_mib * 2**20,
        )

    def _interval(self, job: Job) -> float:
        """By the configuration of this moment, so that a mistyped interval ends when it is corrected."""
        config = self.config()
        if job.provider not in config.providers:
            config = job.config
        return max(config.providers[name].min_interval_seconds for name in config.same_service(job.provider))


def _bounds(job: Job, deadline: float, cancelled: threading.Event) -> transport.Bounds:
    config, now = job.config, time.monotonic()
    seconds = min(config.harvest.call_seconds, round(deadline - now, 1))
    return transport.Bounds(
        deadline=now + seconds,
        seconds=seconds,
        max_bytes=config.harvest.max_reply_mib * 2**20,
        allow_http=job.settings.allow_http,
        authorities=config.authorities,
        proxy=config.harvest.proxy,
        user_agent=job.settings.user_agent or config.harvest.user_agent,
        cancelled=cancelled,
    )
