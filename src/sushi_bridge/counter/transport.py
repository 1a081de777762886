"""One bounded GET. The only module that uses httpx."""

import logging
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self
from urllib.parse import urlencode

import httpx

from sushi_bridge import __version__
from sushi_bridge.counter.addresses import redirect_objection
from sushi_bridge.model import limits
from sushi_bridge.model.notices import Refusal

# httpx logs each URL, credentials included, at INFO; httpcore logs headers at DEBUG.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

_CONNECT_SECONDS = 20
_PATROL_SECONDS = 0.2
_HEADERS = {
    "Accept": "application/json",
    "Accept-Encoding": "gzip, deflate",
    "User-Agent": f"sushi-bridge/{__version__}",  # providers block the names of HTTP libraries
}


@dataclass(frozen=True)
class Bounds:
    deadline: float  # on the monotonic clock
    seconds: float  # the whole allowance, for messages
    max_bytes: int
    allow_http: bool
    authorities: str = ""  # PEM certificates to trust besides the usual ones
    proxy: str = field(default="", repr=False)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def timed_out(self) -> Refusal:
        return Refusal(1000, f"The provider did not finish answering within {self.seconds:g} seconds.")


class Received(NamedTuple):
    status: int
    body: bytearray
    retry_after: str = ""  # the header, as sent


@lru_cache(maxsize=4)
def _client(authorities: str, proxy: str) -> httpx.Client:
    tls = httpx.create_ssl_context()
    if authorities:
        tls.load_verify_locations(cadata=authorities)
    # No connection is kept: the watchdog learns of each as it is made.
    pool = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    return httpx.Client(verify=tls, proxy=proxy or None, limits=pool)


def prepare() -> None:
    """Load the certificates and httpx's late imports now, and not during the first request."""
    _client("", "")


def get(url: str, parameters: Mapping[str, str], bounds: Bounds) -> Received:
    """The last reply in a chain of redirects."""
    client = copy(_client(bounds.authorities, bounds.proxy))
    client.cookies = httpx.Cookies()  # so that one customer's never go out with another's request
    try:
        with _Watchdog(bounds) as watchdog:
            target = f"{url}?{urlencode(parameters)}".rstrip("?")
            request = httpx.Request("GET", target, headers=_HEADERS, extensions={"trace": watchdog.trace})
            return _follow(client, request, bounds)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        connecting = isinstance(error, (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError))
        if bounds.seconds_left <= 0 or (isinstance(error, httpx.TimeoutException) and not connecting):
            raise bounds.timed_out() from None
        step = "Connecting to" if connecting else "Reading from"
        raise Refusal(1000, f"{step} the provider failed: {str(error) or type(error).__name__}") from None


def _follow(client: httpx.Client, request: httpx.Request, bounds: Bounds) -> Received:
    for _ in range(limits.REDIRECTS + 1):
        if (seconds := bounds.seconds_left) <= 0:
            raise bounds.timed_out()
        request.extensions["timeout"] = httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)).as_dict()
        with closing(client.send(request, stream=True)) as response:
            if response.next_request is None:
                return Received(
                    response.status_code, _read_body(response, bounds), response.headers.get("Retry-After", "")
                )
        request = response.next_request
        if objection := redirect_objection(str(response.url), str(request.url), allow_http=bounds.allow_http):
            raise Refusal(1000, f"The provider redirected {objection}, which is not followed.")
    raise Refusal(1000, f"The provider redirected more than {limits.REDIRECTS} times.")


def _read_body(response: httpx.Response, bounds: Bounds) -> bytearray:
    # httpx inflates each network read whole. One gzip layer makes that 64 MB at most; these have no bound.
    encoding = response.headers.get("Content-Encoding", "").lower()
    if "," in encoding or encoding in ("br", "zstd"):
        raise Refusal(1000, f'The provider sent Content-Encoding "{encoding}", which was not asked for.')
    too_large = Refusal(1000, f"The reply is larger than the limit of {bounds.max_bytes / 2**20:g} MiB.")
    if int(response.headers.get("Content-Length", 0)) > bounds.max_bytes:
        raise too_large
    body = bytearray()
    for chunk in response.iter_bytes():
        if len(body) + len(chunk) > bounds.max_bytes:
            raise too_large
        body += chunk
    if bounds.seconds_left <= 0:  # the watchdog's cut looks like the end of an unsized body
        raise bounds.timed_out()
    return body


class _Watchdog:
    """Cuts the connections at the deadline. httpx's time-outs restart with each byte of a trickle."""

    _all: ClassVar[set["_Watchdog"]] = set()
    _lock = threading.Lock()
    _patrol: ClassVar[threading.Thread | None] = None  # one for all, as a thread for each call is slow

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds
        self._sockets: list[socket.socket] = []

    def trace(self, event: str, info: Mapping[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            # A copy, because starting TLS detaches the original.
            self._sockets.append(info["return_value"].get_extra_info("socket").dup())

    @classmethod
    def _cut_the_late(cls) -> None:
        while True:
            time.sleep(_PATROL_SECONDS)
            with cls._lock:
                for connection in (each for dog in cls._all if dog._bounds.seconds_left <= 0 for each in dog._sockets):
                    with suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        with self._lock:
            self._all.add(self)
            if not _Watchdog._patrol:
                _Watchdog._patrol = threading.Thread(target=self._cut_the_late, daemon=True)
                _Watchdog._patrol.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._all.remove(self)
        for connection in self._sockets:
            connection.close()
