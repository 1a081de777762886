import sys
from argparse import Namespace
from pathlib import Path

from sushi_bridge.cli import Unusable, output
from sushi_bridge.client import tables
from sushi_bridge.client.soap import Unreachable, get_report
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import clean, mask
from sushi_bridge.sushi.parsing import Unreadable
from sushi_bridge.sushi.results import read_result


def run(options: Namespace) -> int:
    request = ReportRequest(
        report=clean(options.report),
        release=clean(options.release),
        begin=options.begin,
        end=options.end,
        customer_id=clean(options.customer_id),
        requestor_id=clean(options.requestor_id),
    )
    ending = options.output.suffix.lower().lstrip(".") if options.output else ""
    form = options.format or (ending if ending in ("xml", "tsv") else "table")
    return fetch(options.url, request, form, options.output, options.soap, options.timeout)


def fetch(
    url: str,
    request: ReportRequest,
    form: str = "table",
    path: Path | None = None,
    soap: str = "1.1",
    timeout: float = 120,
) -> int:
    if not url.lower().startswith(("http://", "https://")):
        raise Unusable("URL: expected one that starts with http:// or https://")
    if not timeout > 0:
        raise Unusable("--timeout: expected a number of seconds above 0")
    try:
        months = request.months()
        status, body = get_report(url, request, soap, timeout)
    except Refusal as refusal:
        raise Unusable(refusal.notice.data) from None
    except Unreachable as error:
        raise Unusable(f"cannot reach the service: {error}") from None
    try:
        result = read_result(body, with_counts=form != "xml")
    except Unreadable as error:
        raise Unusable(output.printable(mask(f"HTTP {status}. {error}", [request.requestor_id]))) from None

    for exception in result.exceptions:
        output.tell(*exception[:3], mask(exception.data, [request.requestor_id]))
    if not result.items and not result.exceptions:
        print("The response holds neither a report with items nor an Exception.", file=sys.stderr)
    if form == "xml":
        (output.write_failure if result.failed else output.write)([body], path)
    elif form == "tsv" and not result.failed:
        # Excel reads a file as UTF-8 only if it has the byte-order mark.
        output.write([tables.tsv(result.series, months).encode("utf-8-sig" if path else "utf-8")], path)
    elif not result.failed:
        output.write((f"{output.printable(row)}\n".encode() for row in tables.table(result.series, months)), path)
    return int(result.failed)
