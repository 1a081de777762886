"""Whether a request is served now: its credentials, and its place in a sequence, a queue or a rate limit."""

import math
import threading
import time
from collections.abc import Callable

from sushi_bridge.model.cache import Cache
from sushi_bridge.model.login import Login
from sushi_bridge.model.notices import Refusal
from sushi_bridge.tools.mock.journal import MockRequest
from sushi_bridge.tools.mock.scenarios import Scenario

REMEMBERED = 10_000


class BasicChallenge(Refusal):
    """Goes out under HTTP 401: some clients send Basic credentials only after one."""


def check_credentials(scenario: Scenario, incoming: MockRequest) -> None:
    def is_wrong(key: str) -> bool:
        return getattr(scenario, key) not in ("", incoming.credentials.get(key))

    if scenario.requestor_id and not incoming.credentials.get("requestor_id"):
        raise Refusal(1030, "The requestor ID is missing.")
    if scenario.platform not in ("", incoming.platform):
        raise Refusal(1030, "platform is missing or unknown.")
    if is_wrong("basic"):
        raise BasicChallenge(2000, "The HTTP Basic credentials are missing or wrong.")
    if scenario.wsse and not _is_valid_login(incoming.login, *scenario.wsse.split(":", 1)):
        raise Refusal(2000, "The WS-Security UsernameToken is missing or wrong.")
    if is_wrong("requestor_id"):
        raise Refusal(2000, "The requestor ID is unknown.")
    if is_wrong("requestor_email"):
        raise Refusal(2000, "Requestor/Email is missing or wrong.")
    if is_wrong("api_key"):
        raise Refusal(2020, "api_key is missing or wrong.")
    if scenario.address not in ("", incoming.address):
        raise Refusal(2030, f"{incoming.address} is not registered.")


def _is_valid_login(login: Login | None, user: str, password: str) -> bool:
    """Unlike the gateway, it takes a digest of any age and any number of times, so that recorded requests work."""
    return login is not None and login.name == user and login.proves(password)


class Pacing:
    """What the mock remembers of its clients."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.clear()

    def _update(self, key: tuple[str, ...], change: Callable[[float | None], float]) -> float:
        hashed = hash(key)  # A hash has a fixed size, and holds no credential.
        with self._lock:
            value = change(self._values.get(hashed))
            self._values.put(hashed, value)
        return value

    def times_asked_before(self, incoming: MockRequest) -> int:
        return int(self._update(("times", *_request(incoming)), lambda times: (times or 0) + 1)) - 1

    def count_call(self, incoming: MockRequest, kind: str) -> int:
        """Returns how many calls of this kind the client has now made, whatever their reports and dates."""
        return int(self._update(("calls", kind, *_client(incoming)), lambda calls: (calls or 0) + 1))

    def calls(self, incoming: MockRequest, kind: str) -> int:
        return int(self._update(("calls", kind, *_client(incoming)), lambda calls: calls or 0))

    def seconds_since_first(self, incoming: MockRequest) -> float:
        first = self._update(("first", *_request(incoming)), lambda first: first or time.monotonic())
        return time.monotonic() - first

    def is_too_soon(self, incoming: MockRequest, interval: float) -> bool:
        """A refused request does not start the interval again."""
        too_soon = False

        def served(last: float | None) -> float:
            nonlocal too_soon
            now = time.monotonic()
            if last is not None and now - last < interval:
                too_soon = True
                return last
            return now

        self._update(("last", *_client(incoming)), served)
        return too_soon

    def clear(self) -> None:
        with self._lock:
            self._values = Cache[int, float](math.inf, time.monotonic, REMEMBERED)


def _client(incoming: MockRequest) -> tuple[str, ...]:
    return incoming.customer, incoming.credentials.get("requestor_id", "")


def _request(incoming: MockRequest) -> tuple[str, ...]:
    return *_client(incoming), incoming.protocol, incoming.report, incoming.release, incoming.begin, incoming.end
