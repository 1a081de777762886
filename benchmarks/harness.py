"""What the benchmarks share: a provider that costs no time, processes, and a timed client."""

import http.client
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from sushi_bridge.mock.reports import Order, write_report
from sushi_bridge.mock.usage import Library
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.vocabulary import Release

YEAR = MonthRange(Month(2024, 1), Month(2024, 12))
GATEWAY = [sys.executable, "-m", "sushi_bridge"]


def soap_request(report: str = "JR1", release: str = "4", namespace: str = "counter") -> bytes:
    return (
        '<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>'
        f'<ReportRequest xmlns="http://www.niso.org/schemas/sushi/{namespace}">'
        "<Requestor><ID/><Name/><Email/></Requestor><CustomerReference><ID>demo</ID></CustomerReference>"
        f'<ReportDefinition Name="{report}" Release="{release}"><Filters><UsageDateRange>'
        f"<Begin>{YEAR.first.first_day}</Begin><End>{YEAR.last.last_day}</End>"
        "</UsageDateRange></Filters></ReportDefinition></ReportRequest></Body></Envelope>"
    ).encode()


def journal_report(titles: int, seed: int, release: Release = "5.1", *, by_year: bool = False) -> bytes:
    """What the mock sends when it is asked as for JR1, or for JR5."""
    filters = {"Metric_Type": ["Total_Item_Requests"], "Data_Type": ["Journal"], "Access_Method": ["Regular"]}
    shown = ["Access_Method", *(["Data_Type"] if release == "5" else []), *(["YOP"] if by_year else [])]
    records = Library(journals=titles, books=0, seed=seed).records("TR", list(YEAR))
    return b"".join(write_report(Order(release, "TR", "demo", YEAR, filters, shown), records, [], date(2025, 6, 1)))


@contextmanager
def provider(report: bytes, members: bytes = b"") -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = members if "/members?" in self.path else report
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def service(command: list[str]) -> Iterator[tuple[str, int]]:
    """Starts a command that prints its URL, and gives that and the process's ID."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process.pid
        finally:
            process.terminate()


def gateway_command(folder: Path, provider_url: str) -> list[str]:
    config = folder / "gateway.toml"
    config.write_text(
        f'[harvest]\nwait_seconds = 600\n[providers.p]\nurl = "{provider_url}"\nmin_interval_seconds = 0\n'
    )
    return [*GATEWAY, "serve", "--config", str(config), "--port", "0"]


def post(url: str, body: bytes) -> tuple[float, list[bytes]]:
    """The seconds from connecting until the last byte, and the response."""
    address = urlsplit(url)
    start = time.perf_counter()
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("POST", address.path, body, {"Content-Type": "text/xml"})
    response = connection.getresponse()
    chunks = list(iter(lambda: response.read(2**20), b""))
    seconds = time.perf_counter() - start
    connection.close()
    return seconds, chunks


def peak_megabytes(pid: int) -> float:
    """Linux only."""
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024 / 1e6
