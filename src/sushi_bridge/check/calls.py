"""The calls to the service under test: one at a time, with a pause, and again while it is busy."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from io import BytesIO
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from sushi_bridge.check.findings import Finding
from sushi_bridge.check.json_messages import read_json
from sushi_bridge.check.messages import Message, read_xml
from sushi_bridge.client.soap import Unreachable, open_report
from sushi_bridge.counter import transport
from sushi_bridge.counter.query import endpoint, with_query
from sushi_bridge.model.notices import BUSY, Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.vocabulary import Release
from sushi_bridge.sushi.parsing import Unreadable

REPLY_BYTES = 2**30

_BUSY_STATUSES = (202, 429)
_SHORTEST_WAIT = 0.1


@dataclass(frozen=True)
class Target:
    url: str = field(repr=False)
    customer_id: str
    requestor_id: str = field(default="", repr=False)
    api_key: str = field(default="", repr=False)
    platform: str = ""
    pause: float = 1
    timeout: float = 120
    patience: float = 60  # with a busy service, for each request
    allow_http: bool = False

    @property
    def base(self) -> str:
        return self.url.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.url).query))

    @property
    def public_url(self) -> str:
        return re.sub(r"//[^/]*@", "//", self.base)

    @property
    def secrets(self) -> list[str]:
        in_query = [value for name, value in self.query.items() if name not in ("profile", "platform")]
        return [self.requestor_id, self.api_key, unquote(urlsplit(self.url).password or ""), *in_query]


class Reply(NamedTuple):
    status: int  # 0 where none came
    seconds: float
    message: Message
    findings: list[Finding]  # why there is no message, or what its bytes show

    @property
    def is_busy(self) -> bool:
        return not self.message.codes.isdisjoint(BUSY) or self.status in _BUSY_STATUSES

    @property
    def is_not_found(self) -> bool:
        """The web server's own 404, and not a service's."""
        return self.status == 404 and self.message.kind == "other"


class Caller:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._has_called = False

    def reach(self) -> Reply:
        """Any HTTP answer will do: a SOAP service need not answer GET with anything useful."""
        return self._call(lambda: self._get(self._target.base, self._target.query), lambda _: Message())

    def ask_json(self, release: Release, path: str, parameters: Mapping[str, str]) -> Reply:
        url = endpoint(self._target.base, release, path)
        return self._patiently(lambda: self._get(url, parameters), lambda body: read_json(body, release))

    def ask_soap(self, request: ReportRequest) -> Reply:
        return self._patiently(lambda: self._post(request), read_xml)

    def _get(self, url: str, parameters: Mapping[str, str]) -> tuple[int, bytes]:
        seconds = self._target.timeout
        bounds = transport.Bounds(time.monotonic() + seconds, seconds, REPLY_BYTES, self._target.allow_http)
        given = {name: value for name, value in parameters.items() if value}
        with transport.get(with_query(url, given), bounds) as received:
            return received.status, b"".join(received.chunks)

    def _post(self, request: ReportRequest) -> tuple[int, bytes]:
        seconds = self._target.timeout
        deadline, body = time.monotonic() + seconds, bytearray()
        status, chunks = open_report(self._target.url, request, "1.1", seconds)
        for chunk in chunks:
            body += chunk
            if len(body) > REPLY_BYTES:
                raise Unreachable(f"the reply is larger than the limit of {REPLY_BYTES // 2**20} MiB")
            if time.monotonic() > deadline:
                raise Unreachable(f"the reply did not end within {seconds:g} seconds")
        return status, bytes(body)

    def _patiently(self, send: Callable[[], tuple[int, bytes]], read: Callable[[BytesIO], Message]) -> Reply:
        deadline, wait = time.monotonic() + self._target.patience, max(self._target.pause, _SHORTEST_WAIT)
        while (reply := self._call(send, read)).is_busy and time.monotonic() + wait < deadline:
            time.sleep(wait)
            wait *= 2
        return reply

    def _call(self, send: Callable[[], tuple[int, bytes]], read: Callable[[BytesIO], Message]) -> Reply:
        time.sleep(self._target.pause if self._has_called else 0)
        self._has_called = True
        start = time.monotonic()
        try:
            status, body = send()
        except (Refusal, Unreachable) as error:
            cause = error.notice.data if isinstance(error, Refusal) else f"The call failed: {error}."
            return Reply(0, 0, Message(), [Finding("no-answer", cause)])
        seconds = time.monotonic() - start
        try:
            message = read(BytesIO(body))
        except Unreadable as error:
            return Reply(status, seconds, Message(), [Finding("unreadable", f"HTTP {status}. {_cause(body, error)}")])
        has_mark = message.is_json and body.startswith(b"\xef\xbb\xbf")
        findings = [Finding("byte-order-mark", "The reply starts with EF BB BF.")] if has_mark else []
        return Reply(status, seconds, message, findings)


def _cause(body: bytes, error: Unreadable) -> str:
    if re.match(rb"\s*(<\?xml[^>]*>\s*)?<(!doctype\s+)?html", body, re.IGNORECASE):
        return "The reply is an HTML page."
    return str(error) if body.strip() else "The reply is empty."
