"""The HTTP calls of one attempt. Each keeps the provider's pace, and is recorded without its secrets."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from sushi_bridge.config import Config
from sushi_bridge.formats.counter.body import ReplyBody
from sushi_bridge.formats.counter.lists import ReportList
from sushi_bridge.formats.counter.reply import stream_reply
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.harvest.rate_limits import RateLimiter
from sushi_bridge.model import limits
from sushi_bridge.model.cache import Cache
from sushi_bridge.model.exchange import ProviderCall
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.text import MASK, as_text, mask
from sushi_bridge.model.times import DAY, HOUR, Clock
from sushi_bridge.model.usage import Reply
from sushi_bridge.providers import transport
from sushi_bridge.providers.query import SEPARATORS, with_query
from sushi_bridge.standard.vocabulary import Release
from sushi_bridge.store.database import Database
from sushi_bridge.store.provider_status import HABIT_DAYS

Parameters = Mapping[str, str | list[str]]
CacheKey = tuple[object, ...]


class Providers:
    """What all sessions of a process share."""

    def __init__(self, database: Database, config: Callable[[], Config], clock: Clock) -> None:
        self.config = config
        self.clock = clock
        self.rate_limiter = RateLimiter(database, clock)
        self.direct_calls = defaultdict[str, threading.Lock](threading.Lock)  # Without the store, these keep order.
        self.report_lists = Cache[CacheKey, ReportList](HOUR, clock)
        self.needs_window = Cache[CacheKey, bool](DAY, clock)
        self.needs_views = Cache[CacheKey, bool](HABIT_DAYS * DAY, clock)  # The full report did not tell.
        self.release_5_failures = Cache[CacheKey, bool](DAY, clock)


@dataclass
class ProviderSession:
    providers: Providers
    job: Job
    deadline: float = float("inf")  # for all its calls, on the monotonic clock
    cancelled: threading.Event = field(default_factory=threading.Event)
    retry_after: str = ""  # of the last call
    calls: list[ProviderCall] = field(default_factory=list)

    def get_report(self, release: Release, url: str, parameters: Parameters, separator: str) -> tuple[Reply, ReplyBody]:
        with self._call(release, url, parameters, separator) as (received, record):
            reply, body = stream_reply(received.chunks, received.status)
            record(body.size, self._excerpt(body.first_bytes(self._excerpt_bytes), body.size))
        return reply, body

    def get_list(self, release: Release, url: str) -> tuple[int, bytes]:
        """Of a list that is too long, only enough is read to show that."""
        with self._call(release, url, {}, SEPARATORS[0]) as (received, record):
            body = bytearray()
            for chunk in received.chunks:
                body += chunk
                if len(body) > limits.HEADER_BYTES:
                    break
            if url.endswith("/members"):
                record(len(body), "Not kept: it may hold the members' requestor IDs.")
            else:
                record(len(body), self._excerpt(bytes(body[: self._excerpt_bytes]), len(body)))
        return received.status, bytes(body)

    @contextmanager
    def _call(
        self, release: Release, url: str, parameters: Parameters, separator: str
    ) -> Iterator[tuple[transport.Response, Callable[[int, str], None]]]:
        """Gives the response, and a function that records its size and its excerpt."""
        job = self.job
        sent = dict(chain(job.credentials[release].items(), parameters.items()))
        shown = {name: MASK if value in job.secrets else value for name, value in sent.items()}
        service = job.config.service(job.provider)
        with self.providers.rate_limiter.paced(service, self._interval, self.deadline, self.cancelled):
            start = time.monotonic()
            call = partial(ProviderCall, with_query(url, shown, separator), self.providers.clock())

            def record(size: int, excerpt: str) -> None:
                self.calls.append(call(time.monotonic() - start, received.status, size, excerpt))

            self.retry_after = ""
            try:
                with transport.get(with_query(url, sent, separator), self._bounds()) as received:
                    self.retry_after = received.retry_after
                    yield received, record
            except Refusal as refusal:
                self.calls.append(call(time.monotonic() - start, excerpt=mask(refusal.notice.data, job.secrets)))
                raise

    def _interval(self) -> float:
        """By the configuration of this moment, so that a mistyped interval ends when it is corrected."""
        config = self.providers.config()
        if self.job.provider not in config.providers:
            config = self.job.config
        return max(config.providers[name].min_interval_seconds for name in config.same_service(self.job.provider))

    def _bounds(self) -> transport.Bounds:
        config, settings, now = self.job.config, self.job.settings, time.monotonic()
        seconds = min(config.harvest.call_seconds, round(self.deadline - now, 1))
        return transport.Bounds(
            deadline=now + seconds,
            seconds=seconds,
            max_bytes=config.harvest.max_reply_mib * 2**20,
            allow_http=settings.allow_http,
            authorities=config.authorities,
            proxy=config.harvest.proxy,
            user_agent=settings.user_agent or config.harvest.user_agent,
            cancelled=self.cancelled,
        )

    @property
    def _excerpt_bytes(self) -> int:
        """There is room for the longest spelling of each secret, so that the cut leaves no half of one."""
        return limits.EXCERPT_BYTES + 5 * sum(map(len, self.job.secrets))

    def _excerpt(self, start: bytes, size: int) -> str:
        text = mask(as_text(start), self.job.secrets)
        room = self._excerpt_bytes - limits.EXCERPT_BYTES
        if size <= len(start):
            return text
        return f"{text[: max(0, len(text) - room)]}..."
