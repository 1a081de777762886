import gc
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

import click

from sushi_bridge.cli import Unusable, options, output, progress
from sushi_bridge.cli.options import check_url, is_url
from sushi_bridge.compare import Choices, Comparison, Incomparable, compare, search
from sushi_bridge.compare.comparison import read_soap
from sushi_bridge.compare.counts import ComparedItem
from sushi_bridge.compare.exports import as_json, as_tsv
from sushi_bridge.compare.subject import MAX_JSON_BYTES, Subject, find_subject
from sushi_bridge.compare.text import Line, as_text
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Filters
from sushi_bridge.model.text import mask
from sushi_bridge.sushi.results import Result, in_chunks

_COLOURS = {"heading": "1", "faint": "2", "good": "32", "bad": "31", "doubt": "33"}


@dataclass(frozen=True)
class _Arguments:
    soap_side: str
    json_side: str
    form: str | None
    out: Path | None
    item: str | None
    limit: int | None
    color: str
    report: str
    release: str
    begin: str
    end: str
    member: str
    archive_until: int | None
    assumed: Filters
    customer_id: str
    requestor_id: str
    api_key: str
    platform: str
    allow_http: bool
    timeout: float


@click.command(epilog="It exits with 0 if the two agree, 1 if they do not, and 2 if an input is unusable.")
@click.argument("soap_side", metavar="SOAP_FILE")
@click.argument("json_side", metavar="JSON_FILE")
@click.option("--format", "form", type=click.Choice(["text", "json", "html", "tsv"]), help="Else by OUT's ending.")
@options.output
@click.option("--item", metavar="TEXT", help="Explain the items with this in a name or an identifier.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Items to list. Else 20, or 200 in HTML.")
@click.option("--color", type=click.Choice(["auto", "always", "never"]), default="auto", show_default=True)
@click.option("--report", default="", help="Such as JR1. Else what the SOAP side says.")
@click.option("--release", default="", help="Of the SOAP side. Else what it says, or 4.")
@click.option("--begin", default="", metavar="YYYY-MM")
@click.option("--end", default="", metavar="YYYY-MM")
@click.option("--member", default="", metavar="ID", help="The customer to take from a consortium report.")
@options.archive_until
@options.assume
@click.option("--customer-id", default="", help="For URLs.")
@click.option("--requestor-id", default="", help="For URLs.")
@click.option("--api-key", default="", help="For URLs. Else the variable SUSHI_BRIDGE_API_KEY.")
@click.option("--platform", default="", help="For URLs.")
@click.option("--allow-http", is_flag=True, help="Send credentials to the COUNTER API unencrypted.")
@options.timeout
def run(**arguments: Any) -> int:
    given = _Arguments(**arguments)
    gc.disable()  # millions of objects live until the end, and none is in a cycle
    try:
        comparison = _compare(given)
    except Incomparable as error:
        raise Unusable(output.printable(str(error))) from None
    finally:
        gc.enable()
    items = None if given.item is None else search(comparison, given.item)
    if items == []:
        raise Unusable(output.printable(f'--item: no name or identifier on either side holds "{given.item}"'))
    form = output.format_of(given.form, given.out, ["json", "html", "tsv"], "text")
    output.write(_written(comparison, items, form, given), given.out)
    if form != "text" or given.out:
        print(output.printable(" ".join([comparison.verdict, *comparison.findings])), file=sys.stderr)
    return 0 if comparison.agrees else 1


def _compare(given: _Arguments) -> Comparison:
    for name in (given.soap_side, given.json_side):
        if not is_url(name):
            output.keep_input(Path(name), given.out)
    credentials = _credentials(given)
    choices = Choices(
        *(given.report, given.release, given.begin, given.end, given.member, given.archive_until or 0),
        filters=given.assumed,
        secrets=[given.requestor_id, *(credentials.get(name, "") for name in ("api_key", "requestor_id"))],
    )
    if is_url(given.json_side):
        result = _soap(given, choices)
        json, choices = _json_from_api(given, credentials, find_subject(result, choices), choices)
    else:
        json = _json_file(Path(given.json_side))  # first, or a mistyped name would cost a long read
        result = _soap(given, choices)
    with progress.waiting("Comparing"):
        return compare(result, json, choices)


def _soap(given: _Arguments, choices: Choices) -> Result:
    if is_url(given.soap_side):
        from sushi_bridge.cli.fetch import call, request_of  # zeep loads slower than a small file compares

        if not (given.report and given.begin and given.end and given.customer_id):
            raise Unusable("a SOAP URL needs --report, --begin, --end and --customer-id")
        request = request_of(given.report, given.release, given.begin, given.end, given.customer_id, given.requestor_id)
        status, chunks = call(given.soap_side, replace(request, release=request.release or "4"), "1.1", given.timeout)
        try:
            return read_soap(chunks, choices)
        except Incomparable as error:
            raise Incomparable(f"{error} It came with HTTP {status}.") from None
    path = Path(given.soap_side)
    with output.naming(path), path.open("rb") as file:
        return read_soap(progress.of_bytes(in_chunks(file), "Reading SOAP", path.stat().st_size), choices)


def _json_file(path: Path) -> bytes:
    with output.naming(path):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise Unusable(f"{path}: larger than the limit of {MAX_JSON_BYTES // 2**20} MiB")
        return path.read_bytes()


def _credentials(given: _Arguments) -> dict[str, str]:
    """Options come before what a pasted URL holds, but each of two URLs may know the customer by its own ID."""
    pasted = dict(parse_qsl(given.json_side.partition("?")[2]))
    own_id = pasted.get("customer_id") if is_url(given.soap_side) else ""
    typed = {
        "customer_id": given.member or own_id or given.customer_id,
        "requestor_id": given.requestor_id,
        "api_key": given.api_key or os.environ.get("SUSHI_BRIDGE_API_KEY", ""),
        "platform": given.platform,
    }
    return {name: found for name, value in typed.items() if (found := value or pasted.get(name))}


def _json_from_api(
    given: _Arguments, credentials: dict[str, str], subject: Subject, choices: Choices
) -> tuple[bytes | bytearray, Choices]:
    """The body, and the choices with how it came."""
    from sushi_bridge.compare.provider import ask

    url = given.json_side.partition("?")[0]
    check_url(url, "JSON URL", allow_http=given.allow_http)
    if "customer_id" not in credentials:
        raise Unusable("a COUNTER API URL needs --customer-id")
    try:
        with progress.waiting("Asking the COUNTER API"):
            sent = ask(url, credentials, subject, given.timeout, allow_http=given.allow_http)
    except Refusal as refusal:
        raise Unusable(output.printable(mask(refusal.notice.data, choices.secrets))) from None
    return sent.body, replace(choices, status=sent.reply.status, asked_plainly=not sent.query.filters)


def _written(
    comparison: Comparison, items: Sequence[ComparedItem] | None, form: str, given: _Arguments
) -> Iterable[bytes]:
    limit = {"limit": given.limit} if given.limit else {}
    if form == "json":
        return as_json(comparison, items)
    if form == "tsv":
        return output.for_spreadsheet(as_tsv(comparison, items), given.out)
    if form == "html":
        from sushi_bridge.compare.html import as_html

        return map(str.encode, as_html(comparison, items, **limit))
    by_default = not given.out and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return _lines(as_text(comparison, items, **limit), {"always": True, "never": False}.get(given.color, by_default))


def _lines(lines: Iterable[Line], coloured: bool) -> Iterator[bytes]:
    for tone, line in lines:
        text = output.printable(line).rstrip()
        yield (f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m\n" if coloured and tone and text else f"{text}\n").encode()
