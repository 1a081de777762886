"""One bounded GET. The only module that uses httpx."""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self

import httpx

from sushi_bridge import __version__
from sushi_bridge.counter.addresses import redirect_objection
from sushi_bridge.model import limits
from sushi_bridge.model.notices import Refusal

# httpx logs each URL, credentials included, at INFO; httpcore logs headers at DEBUG.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

_CONNECT_SECONDS = 20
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
def _tls(authorities: str) -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    if authorities:
        context.load_verify_locations(cadata=authorities)
    return context


def _client(authorities: str = "", proxy: str = "") -> httpx.Client:
    """A new one for each call, so that one customer's cookies never go out with another's request."""
    return httpx.Client(headers=_HEADERS, verify=_tls(authorities), proxy=proxy or None)


def prepare() -> None:
    """Load the certificates and httpx's late imports now, and not during the first request."""
    _client().close()


def get(url: str, parameters: Mapping[str, str], bounds: Bounds) -> Received:
    """The last reply in a chain of redirects."""
    try:
        with _client(bounds.authorities, bounds.proxy) as client, _Watchdog(bounds) as watchdog:
            request = client.build_request("GET", url, params=parameters, extensions={"trace": watchdog.trace})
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

    def __init__(self, bounds: Bounds) -> None:
        self._sockets: list[socket.socket] = []
        self._timer = threading.Timer(bounds.seconds_left, self._cut)

    def trace(self, event: str, info: Mapping[str, Any]) -> None:
        if event == "connection.connect_tcp.complete":
            # A copy, because starting TLS detaches the original.
            self._sockets.append(info["return_value"].get_extra_info("socket").dup())

    def _cut(self) -> None:
        for connection in self._sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        self._timer.daemon = True
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        for connection in self._sockets:
            connection.close()
