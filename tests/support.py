"""What the tests share. Responses are read here with lxml alone, not with the project's reader."""

import json
import re
import socket
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, date, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit
from xml.sax.saxutils import escape, quoteattr

import httpx
import pytest
from lxml import etree

from sushi_bridge.counter.reply import read_reply
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.usage import Answer
from sushi_bridge.store import harvests
from sushi_bridge.sushi.requests import Dialect
from sushi_bridge.sushi.responses import write_response
from sushi_bridge.translation.catalogue import find_recipe
from sushi_bridge.translation.translate import translate

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
TODAY = date(2025, 6, 15)
SOAP_11 = "http://schemas.xmlsoap.org/soap/envelope/"
SOAP_12 = "http://www.w3.org/2003/05/soap-envelope"
REPORTS = ["JR1", "JR1GOA", "JR2", "JR5", "BR1", "BR2", "BR3", "DB1", "DB2", "PR1"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the standards and samples in ../shared")
http = httpx.Client(timeout=30, limits=httpx.Limits(max_connections=None))


@cache
def _schemas(own, niso=None):
    """The project's own, and NISO's wherever it is at hand."""
    paths = [ROOT / "xsd" / own, *([SHARED / "standards" / niso] if niso and SHARED.is_dir() else [])]
    return [etree.XMLSchema(file=str(path)) for path in paths]


def validate(root):
    if "/sushi/1_" in root.tag:  # the three old namespaces differ only in name
        root = etree.fromstring(re.sub(rb"/sushi/1_[35]", b"/sushi/1_0", etree.tostring(root)))
        schemas = _schemas("sushi1_0/sushi.xsd")
    elif root.find("{*}ReportDefinition").get("Release") in ("1", "2", "3"):
        schemas = _schemas("counter3/counter_sushi.xsd", "niso-3.0/counter_sushi3_0.xsd")
    else:
        schemas = _schemas("counter4/counter_sushi.xsd", "niso-4.1/counter_sushi4_1.xsd")
    for schema in schemas:
        schema.assertValid(root)


class Response:
    """A ReportResponse. Making one checks all that holds for every response."""

    def __init__(self, body):
        self.body = body
        self.envelope = etree.fromstring(body)
        (self.root,) = self.envelope.iter("{*}ReportResponse")
        validate(self.root)
        self.exceptions = [
            {etree.QName(part).localname: part.text for part in exception}
            for exception in self.root.findall("{*}Exception")
        ]
        self.numbers = [int(exception["Number"]) for exception in self.exceptions]
        self.data = " ".join(exception.get("Data", "") for exception in self.exceptions)
        self.items = list(self.root.iter("{*}ReportItems", "{*}journal", "{*}database", "{*}totals"))
        severities = [exception["Severity"] for exception in self.exceptions]
        assert set(severities) <= {"Warning"} if self.items else severities == ["Error"]
        self.error = None if self.items else self.numbers[0]

    @property
    def cells(self):
        """Counts by (item name, month, metric), summed over years of publication."""
        cells = Counter()
        for item in self.items:
            for instance in item.iterfind("{*}ItemPerformance/{*}Instance"):
                month = instance.getparent().findtext("{*}Period/{*}Begin")[:7]
                key = (item.findtext("{*}ItemName"), month, instance.findtext("{*}MetricType"))
                cells[key] += int(instance.findtext("{*}Count"))
        return dict(cells)

    def total_by(self, position):
        totals = Counter()
        for key, count in self.cells.items():
            totals[key[position]] += count
        return dict(totals)

    @property
    def by_month(self):
        return self.total_by(1)

    @property
    def by_metric(self):
        return self.total_by(2)

    def identifiers(self, index=0):
        return [(each[0].text, each[1].text) for each in self.items[index].findall("{*}ItemIdentifier")]


def soap(report="JR1", begin="2025-01-01", end="2025-03-31", customer="demo", requestor="req-1", **more):
    return f"""<e:Envelope xmlns:e="{more.get("envelope", SOAP_11)}"><e:Body>
      <ReportRequest xmlns="http://www.niso.org/schemas/sushi/counter" xmlns:s="http://www.niso.org/schemas/sushi"
          ID="request-1">
        <s:Requestor><s:ID>{escape(requestor)}</s:ID><s:Name>ERM</s:Name><s:Email>a@b.example</s:Email></s:Requestor>
        <s:CustomerReference><s:ID>{escape(customer)}</s:ID></s:CustomerReference>
        <s:ReportDefinition Name={quoteattr(report)} Release={quoteattr(more.get("release", "4"))}><s:Filters>
          <s:UsageDateRange><s:Begin>{escape(begin)}</s:Begin><s:End>{escape(end)}</s:End></s:UsageDateRange>
          {more.get("options", "")}
        </s:Filters></s:ReportDefinition>
      </ReportRequest></e:Body></e:Envelope>""".encode()


class Clock:
    """Runs like any other from noon on its day, and jumps when told."""

    def __init__(self, day=TODAY):
        self.offset = datetime(day.year, day.month, day.day, 12, tzinfo=UTC).timestamp() - time.time()

    def __call__(self):
        return time.time() + self.offset

    def advance(self, seconds):
        self.offset += seconds


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


class Gateway:
    def __init__(self, root, bridge=None):
        self.bridge = bridge
        self.root = root
        self.url = f"{root}/sushi/p"

    def post(self, body, url=None):
        return http.post(url or self.url, content=body)

    def ask(self, *arguments, url=None, **keywords):
        response = self.post(soap(*arguments, **keywords), url)
        assert response.status_code == 200
        return Response(response.content)

    @contextmanager
    def console(self, token=None):
        with httpx.Client(base_url=f"{self.root}/console/", follow_redirects=True, timeout=30) as client:
            client.csrf = lambda page="try": re.search(r'name="csrf" value="(.*?)"', client.get(page).text)[1]
            if token:
                client.get("", params={"token": token}).raise_for_status()
            yield client

    def post_for(self, customer):
        return self.post(soap(customer=customer)).content

    def harvests(self):
        with self.bridge.database.reading() as connection:
            return harvests.find(connection)

    def next_attempt(self):
        """Moves the clock to the newest harvest's next attempt, and gives the harvest after it."""
        before = self.harvests()[0]
        self.bridge.clock.advance(before.due_at - self.bridge.clock())
        return eventually(lambda: (now := self.harvests()[0]).attempts > before.attempts and not now.lease and now)

    def connect(self):
        return socket.create_connection(("127.0.0.1", urlsplit(self.root).port), timeout=30)


def as_bytes(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def held(gate, body):
    """A reply for ScriptedProvider that is sent once the Event or Barrier lets it pass."""

    def write(out):
        if gate:
            gate.wait(60)
        out.write(b"HTTP/1.0 200 OK\r\n\r\n" + as_bytes(body))

    return write


def translated(body, report="JR1", begin="2025-01", end="2025-03", *, status=200, today=TODAY, window=None):
    """A reply's way through the core, with no sockets."""
    request = ReportRequest(report, "4", begin, end, "demo")
    recipe = find_recipe(request)
    query = recipe.query(request.months().ended_before(today))
    try:
        answer = translate(request, recipe, query, read_reply(as_bytes(body), status), today, lambda: window)
    except Refusal as refusal:
        answer = Answer(request, [refusal.notice])
    return Response(b"".join(write_response(answer, Dialect(), datetime.now(UTC))))


class Seen(NamedTuple):
    path: str
    query: dict
    headers: dict
    target: str


class ScriptedProvider(ThreadingHTTPServer):
    """Answers each path with its replies in turn, repeating the last, and any other path with 404."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.replies = {}
        self.seen = []
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()

    def reply(self, body, status=200, headers=None, *, path="/r51/reports/tr"):
        """`body` is bytes, a value for JSON, or a function that writes to the socket itself."""
        self.replies.setdefault(path, []).append((body, status, headers or {}))

    @property
    def paths(self):
        return [seen.path for seen in self.seen]

    def handle_error(self, request, client_address):
        pass  # the gateway hangs up on some replies by design

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.server.seen.append(Seen(url.path, query, dict(self.headers), self.path))
        waiting = self.server.replies.get(url.path, [(b"<html>Not Found</html>", 404, {})])
        body, status, headers = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        if callable(body):
            body(self.wfile)
            return
        body = as_bytes(body)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
