"""Asking a SUSHI service, for `fetch`, `compare` and `demo`."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import tee
from pathlib import Path

from sushi_bridge.cli import Unusable, output, progress
from sushi_bridge.cli.inputs import check_url
from sushi_bridge.client import tables
from sushi_bridge.client.series import series_of
from sushi_bridge.client.soap import Unreachable, open_report
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import clean, mask
from sushi_bridge.sushi.parsing import Unreadable
from sushi_bridge.sushi.results import read_result


def request_of(options: Namespace) -> ReportRequest:
    return ReportRequest(
        report=clean(options.report),
        release=clean(options.release),
        begin=options.begin,
        end=options.end,
        customer_id=clean(options.customer_id),
        requestor_id=clean(options.requestor_id),
    )


def call(url: str, request: ReportRequest, soap: str, timeout: float) -> tuple[int, Iterator[bytes]]:
    """The status, and the body as it arrives."""
    check_url(url, "URL", allow_http=True)
    if not timeout > 0:
        raise Unusable("--timeout: expected a number of seconds above 0")
    with _as_unusable(), progress.waiting("Waiting for the service"):
        request.months()
        status, chunks = open_report(url, request, soap, timeout)

    def body() -> Iterator[bytes]:
        with _as_unusable():
            yield from progress.of_bytes(chunks, "Receiving")

    return status, body()


@contextmanager
def _as_unusable() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Unusable(refusal.notice.data) from None
    except Unreachable as error:
        raise Unusable(f"cannot reach the service: {error}") from None


def fetch(
    url: str,
    request: ReportRequest,
    form: str = "table",
    path: Path | None = None,
    soap: str = "1.1",
    timeout: float = 120,
) -> int:
    status, chunks = call(url, request, soap, timeout)
    months = request.months()
    kept: Iterable[bytes] = ()
    if form == "xml":
        chunks, kept = tee(chunks)
    try:
        result = read_result(chunks, with_counts=form != "xml")
    except Unreadable as error:
        raise Unusable(output.printable(mask(f"HTTP {status}. {error}", [request.requestor_id]))) from None

    for exception in result.exceptions:
        output.tell(*exception[:3], mask(exception.data, [request.requestor_id]))
    if not result.items and not result.exceptions:
        print("The response holds neither a report with items nor an Exception.", file=sys.stderr)
    if form == "xml":
        (output.write_failure if result.failed else output.write)(kept, path)
    elif form == "tsv" and not result.failed:
        output.write(output.for_spreadsheet([tables.tsv(series_of(result.received), months)], path), path)
    elif not result.failed:
        output.write(
            (f"{output.printable(row)}\n".encode() for row in tables.table(series_of(result.received), months)), path
        )
    return int(result.failed)
