"""The calls to one provider."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from sushi_bridge import config
from sushi_bridge.counter import transport
from sushi_bridge.counter.lists import read_members, read_windows
from sushi_bridge.counter.query import endpoint, report_parameters
from sushi_bridge.counter.reply import read_reply
from sushi_bridge.harvest.memory import Memory
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Query
from sushi_bridge.model.usage import Member, Reply
from sushi_bridge.model.vocabulary import Release

_HOUR = 3600


class Provider:
    """What all requests for one provider share."""

    def __init__(self, settings: config.Provider, harvest: config.Harvest) -> None:
        self.settings = settings
        self._harvest = harvest
        self.only_release_5 = Memory[str, bool](_HOUR)
        self.windows = Memory[tuple[str, ...], Mapping[str, MonthRange]](_HOUR)
        self._lock = threading.Lock()
        self._next_call = 0.0
        transport.prepare()

    def visit(self, customer_id: str, requestor_id: str) -> "Visit":
        """Start the clock on one request's calls."""
        seconds = self._harvest.wait_seconds
        bounds = transport.Bounds(
            time.monotonic() + seconds, seconds, self._harvest.max_reply_mib * 2**20, self.settings.allow_http
        )
        credentials = {
            "customer_id": customer_id,
            "requestor_id": self.settings.requestor_id or requestor_id,
            "api_key": self.settings.api_key,
            "platform": self.settings.platform,
        }
        return Visit(self, bounds, {name: value for name, value in credentials.items() if value})

    def wait_for_turn(self, deadline: float) -> None:
        with self._lock:
            now = time.monotonic()
            turn = max(now, self._next_call)
            if turn > now and turn >= deadline:
                raise Refusal(1010, "The gateway has too many calls waiting for this provider. Ask again later.")
            self._next_call = turn + self.settings.min_interval_seconds
        if turn > now:
            time.sleep(turn - now)


@dataclass
class Visit:
    """The calls made for one request, under one deadline."""

    provider: Provider
    bounds: transport.Bounds
    credentials: Mapping[str, str] = field(repr=False)
    release: Release | None = None  # of the path that answered

    def as_member(self, member: Member) -> "Visit":
        own = {"requestor_id": member.requestor_id} if member.requestor_id else {}
        return Visit(self.provider, self.bounds, {**self.credentials, "customer_id": member.customer_id, **own})

    def members(self) -> Reply:
        return self._ask("members", lambda _: {}, read_members)

    def report(self, query: Query) -> Reply:
        parameters = partial(report_parameters, query, full_dates=self.provider.settings.full_dates)
        return self._ask(f"reports/{query.source.lower()}", parameters, read_reply)

    def _ask(
        self, path: str, parameters: Callable[[Release], Mapping[str, str]], read: Callable[[bytearray, int], Reply]
    ) -> Reply:
        def ask(release: Release) -> Reply:
            self.release = release
            status, body = self._get(release, path, parameters(release))
            return read(body, status)

        setting = self.provider.settings.release
        if self.release:
            return ask(self.release)
        if setting != "auto":
            return ask(setting)
        return ask("5") if self.provider.only_release_5.get(path) else self._ask_either_release(path, ask)

    def _ask_either_release(self, path: str, ask: Callable[[Release], Reply]) -> Reply:
        """5.1 comes first, and its failures stand: a retired Release 5 may look like a year with no usage."""
        newer = ask("5.1")
        absent = _is_absent(newer)
        if not absent and not _may_be_absent(newer):
            return newer
        older = ask("5")
        has_items = bool(older.members) or any(older.entries)
        if absent and has_items:
            self.provider.only_release_5.put(path, True)
        if has_items or (absent and not _is_absent(older)):
            return older
        self.release = "5.1"
        if absent:
            return newer if newer.exceptions else older
        hint = 'If the provider has only Release 5, set release = "5" for it.'
        return replace(newer, problem=f"{newer.problem} {hint}")

    def window(self, source: str) -> MonthRange | None:
        """The months that the provider says it holds. Release 5 does not say."""
        if self.release != "5.1":
            return None
        account = tuple(self.credentials.values())
        windows = self.provider.windows.get(account)
        if windows is None:
            try:
                status, body = self._get("5.1", "reports", {})
            except Refusal:
                return None
            windows = read_windows(body) if status == 200 else {}
            if windows or status == 404:
                self.provider.windows.put(account, windows)
        return windows.get(source)

    def _get(self, release: Release, path: str, parameters: Mapping[str, str]) -> tuple[int, bytearray]:
        self.provider.wait_for_turn(self.bounds.deadline)
        url = endpoint(self.provider.settings.url, release, path)
        return transport.get(url, {**self.credentials, **parameters}, self.bounds)


def _is_absent(reply: Reply) -> bool:
    """Whether the reply says that this path, report or release does not exist."""
    codes = {each.code for each in reply.exceptions}
    if codes & {3000, 3010}:
        return True
    return reply.status in (404, 410, 501) and not reply.header and not any(code and code > 999 for code in codes)


def _may_be_absent(reply: Reply) -> bool:
    """Web servers also answer an unknown path with a refusal or with their home page."""
    return bool(reply.problem) and not reply.broken and reply.status in (200, 400, 401, 403, 405)
