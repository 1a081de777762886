"""The HTTP calls of one attempt: which release to ask, and the provider's window."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import urlencode

from sushi_bridge.config import Config
from sushi_bridge.counter import transport
from sushi_bridge.counter.lists import read_members, read_windows
from sushi_bridge.counter.query import endpoint, report_parameters
from sushi_bridge.counter.releases import Heard, ask_either_release, is_busy
from sushi_bridge.counter.reply import read_reply
from sushi_bridge.harvest.order import Order
from sushi_bridge.harvest.pacing import Pacing
from sushi_bridge.model import limits
from sushi_bridge.model.exchange import ProviderCall
from sushi_bridge.model.memory import Memory
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Query
from sushi_bridge.model.text import MASK, as_text, mask
from sushi_bridge.model.times import DAY, HOUR, Clock
from sushi_bridge.model.usage import Reply
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.translation.exceptions import usable_header


class Acquaintance:
    """What all visits share."""

    def __init__(self, pacing: Pacing, clock: Clock) -> None:
        self.pacing = pacing
        self.clock = clock
        self.only_release_5 = Memory[tuple[str, str], bool](HOUR, clock)
        self.windows = Memory[tuple[str, ...], Mapping[str, MonthRange]](HOUR, clock)
        self.window_first = Memory[tuple[str, ...], bool](DAY, clock)
        transport.prepare()


@dataclass
class Visit:
    shared: Acquaintance
    order: Order
    config: Config
    deadline: float = float("inf")  # for all its calls, on the monotonic clock
    release: Release | None = None  # of the path that answered
    retry_after: str = ""
    calls: list[ProviderCall] = field(default_factory=list)

    def members(self) -> Heard:
        return self._ask("members", lambda _: {}, read_members)

    def report(self, query: Query) -> Heard:
        # Or a provider that refuses each second call would never give both.
        if self.shared.window_first.get(self._account):
            self._windows()
        parameters = partial(report_parameters, query, full_dates=self.order.settings.full_dates)
        return self._ask(f"reports/{query.source.lower()}", parameters, read_reply)

    def _ask(
        self, path: str, parameters: Callable[[Release], Mapping[str, str]], read: Callable[[bytearray, int], Reply]
    ) -> Heard:
        def ask(release: Release) -> Heard:
            received = self.get(release, path, parameters(release))
            self.retry_after = received.retry_after
            return Heard(release, read(received.body, received.status), received)

        settings = self.order.settings
        if known := self.release or (None if settings.release == "auto" else settings.release):
            heard = ask(known)
        elif self.shared.only_release_5.get((settings.url, path)):
            heard = older = ask("5")
            if not (older.has_items or is_busy(older.reply)):  # 5.1 may have this customer
                heard = ask_either_release(lambda release: older if release == "5" else ask(release))
        else:
            heard = ask_either_release(ask)
        if heard.lacks_51:
            self.shared.only_release_5.put((settings.url, path), True)
        self.release = heard.release
        return heard

    def window(self) -> MonthRange | None:
        """The months that the provider says it holds. Release 5 does not say."""
        return self._windows().get(self.order.recipe.source) if self.release == "5.1" else None

    @property
    def _account(self) -> tuple[str, ...]:
        return (self.order.settings.url, *self.order.credentials.values())

    def _windows(self) -> Mapping[str, MonthRange]:
        """Refuses where the provider is only busy: the calendar might take its unprocessed months for zeros."""
        windows = self.shared.windows.get(self._account)
        if windows is not None:
            return windows
        try:
            status, body, self.retry_after = self.get("5.1", "reports", {})
        except Refusal:
            return {}
        windows = read_windows(body) if status == 200 else {}
        if windows or status == 404:
            self.shared.windows.put(self._account, windows)
        elif is_busy(reply := read_reply(body, status)):
            self.shared.window_first.put(self._account, True)
            usable_header(reply)
        return windows

    def get(self, release: Release, path: str, parameters: Mapping[str, str]) -> transport.Received:
        order, settings = self.order, self.order.settings
        url, parameters = endpoint(settings.url, release, path), {**order.credentials, **parameters}
        shown = urlencode(
            {name: MASK if text in order.secrets else text for name, text in parameters.items()}, safe="*"
        )
        with self.shared.pacing.turn(order.provider, settings.min_interval_seconds, self.deadline - time.monotonic()):
            call, start = partial(ProviderCall, f"{url}?{shown}", self.shared.clock()), time.monotonic()
            try:
                status, body, _ = received = transport.get(url, parameters, self._bounds())
            except Refusal as refusal:
                self.calls.append(call(time.monotonic() - start, excerpt=mask(refusal.notice.data, order.secrets)))
                raise
            excerpt = "Not kept: it may hold the members' requestor IDs." if path == "members" else self._excerpt(body)
            self.calls.append(call(time.monotonic() - start, status, len(body), excerpt))
        return received

    def _bounds(self) -> transport.Bounds:
        harvest, settings, now = self.config.harvest, self.order.settings, time.monotonic()
        seconds = min(harvest.call_seconds, round(self.deadline - now, 1))
        # Plain http to this machine stays on it.
        proxy = harvest.proxy if settings.url.lower().startswith("https") or settings.allow_http else ""
        most = harvest.max_reply_mib * 2**20
        return transport.Bounds(now + seconds, seconds, most, settings.allow_http, self.config.authorities, proxy)

    def _excerpt(self, body: bytearray) -> str:
        # Cut after masking, with room for the longest secret, so that no half of one is left.
        room = 5 * sum(map(len, self.order.secrets))
        start = bytes(body[: limits.EXCERPT_BYTES + room])
        text = mask(as_text(start), self.order.secrets)
        return text if len(body) <= limits.EXCERPT_BYTES + room else f"{text[: max(0, len(text) - room)]}..."
