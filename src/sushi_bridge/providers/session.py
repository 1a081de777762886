"""The HTTP calls for one customer's report. Each keeps the provider's pace, and is recorded without its secrets."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain

from sushi_bridge.formats.counter.body import ReplyBody
from sushi_bridge.formats.counter.lists import ReportList
from sushi_bridge.formats.counter.reply import stream_reply
from sushi_bridge.model import limits
from sushi_bridge.model.cache import Cache
from sushi_bridge.model.exchange import ProviderCall
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import secrets_in
from sushi_bridge.model.text import MASK, as_text, mask
from sushi_bridge.model.times import DAY, HOUR, Clock
from sushi_bridge.model.usage import Reply
from sushi_bridge.providers import transport
from sushi_bridge.providers.habits import HABIT_DAYS
from sushi_bridge.providers.query import SEPARATORS, with_query
from sushi_bridge.standard.vocabulary import Release

Parameters = Mapping[str, str | list[str]]
CacheKey = tuple[object, ...]


class ProviderCache:
    """What the sessions of a process remember of earlier replies."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.report_lists = Cache[CacheKey, ReportList](HOUR, clock)
        self.needs_window = Cache[CacheKey, bool](DAY, clock)
        self.needs_views = Cache[CacheKey, bool](HABIT_DAYS * DAY, clock)  # The full report did not tell.
        self.release_5_failures = Cache[CacheKey, bool](DAY, clock)


@dataclass
class ProviderSession:
    urls: Mapping[Release, str]
    credentials: Mapping[Release, Mapping[str, str]] = field(repr=False)
    bounds: Callable[[], transport.Bounds]  # of the next call
    cache: ProviderCache
    paced: Callable[[], AbstractContextManager[object]] = nullcontext
    release: str = "auto"
    full_dates: bool | None = None
    harmless_fields: Sequence[str] = ()
    most_raw_bytes: int = 0  # of each reply, for the record
    retry_after: str = ""  # of the last call
    calls: list[ProviderCall] = field(default_factory=list)

    @cached_property
    def secrets(self) -> list[str]:
        return secrets_in(*self.credentials.values())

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
        sent = dict(chain(self.credentials[release].items(), parameters.items()))
        shown = {name: MASK if value in self.secrets else value for name, value in sent.items()}
        with self.paced():
            start = time.monotonic()
            call = partial(ProviderCall, with_query(url, shown, separator), self.cache.clock())

            def record(size: int, excerpt: str) -> None:
                self.calls.append(call(time.monotonic() - start, received.status, size, excerpt))

            self.retry_after = ""
            try:
                with transport.get(with_query(url, sent, separator), self.bounds()) as received:
                    self.retry_after = received.retry_after
                    yield received, record
            except Refusal as refusal:
                self.calls.append(call(time.monotonic() - start, excerpt=mask(refusal.notice.data, self.secrets)))
                raise

    @property
    def _excerpt_bytes(self) -> int:
        """There is room for the longest spelling of each secret, so that the cut leaves no half of one."""
        return limits.EXCERPT_BYTES + 5 * sum(map(len, self.secrets))

    def _excerpt(self, start: bytes, size: int) -> str:
        text = mask(as_text(start), self.secrets)
        room = self._excerpt_bytes - limits.EXCERPT_BYTES
        if size <= len(start):
            return text
        return f"{text[: max(0, len(text) - room)]}..."
