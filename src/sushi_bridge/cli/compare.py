import gc
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl

from sushi_bridge.cli import Unusable, output, progress
from sushi_bridge.cli.inputs import assumptions, check_url, is_url
from sushi_bridge.compare import Choices, Comparison, Incomparable, compare, search
from sushi_bridge.compare.comparison import read_soap
from sushi_bridge.compare.counts import ComparedItem
from sushi_bridge.compare.exports import as_json, as_tsv
from sushi_bridge.compare.subject import MAX_JSON_BYTES, Subject, find_subject
from sushi_bridge.compare.text import Line, as_text
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.text import mask
from sushi_bridge.sushi.results import Result, in_chunks

_COLOURS = {"heading": "1", "faint": "2", "good": "32", "bad": "31", "doubt": "33"}


def run(options: Namespace) -> int:
    gc.disable()  # millions of objects live until the end, and none is in a cycle
    try:
        comparison = _compare(options)
    except Incomparable as error:
        raise Unusable(output.printable(str(error))) from None
    finally:
        gc.enable()
    items = None if options.item is None else search(comparison, options.item)
    if items == []:
        raise Unusable(output.printable(f'--item: no name or identifier on either side holds "{options.item}"'))
    form = output.format_of(options, ["json", "html", "tsv"], "text")
    output.write(_written(comparison, items, form, options), options.output)
    if form != "text" or options.output:
        print(output.printable(" ".join([comparison.verdict, *comparison.findings])), file=sys.stderr)
    return 0 if comparison.agrees else 1


def _compare(options: Namespace) -> Comparison:
    for name in (options.soap_side, options.json_side):
        if not is_url(name):
            output.keep_input(Path(name), options.output)
    credentials = _credentials(options)
    choices = Choices(
        *(options.report, options.release, options.begin, options.end, options.member, options.archive_until),
        filters=assumptions(options.assume),
        secrets=[options.requestor_id, *(credentials.get(name, "") for name in ("api_key", "requestor_id"))],
    )
    if is_url(options.json_side):
        result = _soap(options, choices)
        json, choices = _json_from_api(options, credentials, find_subject(result, choices), choices)
    else:
        json = _json_file(Path(options.json_side))  # first, or a mistyped name would cost a long read
        result = _soap(options, choices)
    with progress.waiting("Comparing"):
        return compare(result, json, choices)


def _soap(options: Namespace, choices: Choices) -> Result:
    if is_url(options.soap_side):
        from sushi_bridge.cli.fetching import call, request_of  # zeep loads slower than a small file compares

        if not (options.report and options.begin and options.end and options.customer_id):
            raise Unusable("a SOAP URL needs --report, --begin, --end and --customer-id")
        request = request_of(options)
        status, chunks = call(
            options.soap_side, replace(request, release=request.release or "4"), "1.1", options.timeout
        )
        try:
            return read_soap(chunks, choices)
        except Incomparable as error:
            raise Incomparable(f"{error} It came with HTTP {status}.") from None
    path = Path(options.soap_side)
    with output.naming(path), path.open("rb") as file:
        return read_soap(progress.of_bytes(in_chunks(file), "Reading SOAP", path.stat().st_size), choices)


def _json_file(path: Path) -> bytes:
    with output.naming(path):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise Unusable(f"{path}: larger than the limit of {MAX_JSON_BYTES // 2**20} MiB")
        return path.read_bytes()


def _credentials(options: Namespace) -> dict[str, str]:
    """Options come before what a pasted URL holds, but each of two URLs may know the customer by its own ID."""
    pasted = dict(parse_qsl(options.json_side.partition("?")[2]))
    own_id = pasted.get("customer_id") if is_url(options.soap_side) else ""
    given = {
        "customer_id": options.member or own_id or options.customer_id,
        "requestor_id": options.requestor_id,
        "api_key": options.api_key or os.environ.get("SUSHI_BRIDGE_API_KEY", ""),
        "platform": options.platform,
    }
    return {name: found for name, value in given.items() if (found := value or pasted.get(name))}


def _json_from_api(
    options: Namespace, credentials: dict[str, str], subject: Subject, choices: Choices
) -> tuple[bytes | bytearray, Choices]:
    """The body, and the choices with how it came."""
    from sushi_bridge.compare.provider import ask

    url = options.json_side.partition("?")[0]
    check_url(url, "JSON URL", allow_http=options.allow_http)
    if "customer_id" not in credentials:
        raise Unusable("a COUNTER API URL needs --customer-id")
    try:
        with progress.waiting("Asking the COUNTER API"):
            sent = ask(url, credentials, subject, options.timeout, allow_http=options.allow_http)
    except Refusal as refusal:
        raise Unusable(output.printable(mask(refusal.notice.data, choices.secrets))) from None
    return sent.body, replace(choices, status=sent.reply.status, asked_plainly=not sent.query.filters)


def _written(
    comparison: Comparison, items: Sequence[ComparedItem] | None, form: str, options: Namespace
) -> Iterable[bytes]:
    limit = {"limit": options.limit} if options.limit else {}
    if form == "json":
        return as_json(comparison, items)
    if form == "tsv":
        return output.for_spreadsheet(as_tsv(comparison, items), options.output)
    if form == "html":
        from sushi_bridge.compare.html import as_html

        return map(str.encode, as_html(comparison, items, **limit))
    by_default = not options.output and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return _lines(as_text(comparison, items, **limit), {"always": True, "never": False}.get(options.color, by_default))


def _lines(lines: Iterable[Line], coloured: bool) -> Iterator[bytes]:
    for tone, line in lines:
        text = output.printable(line).rstrip()
        yield (f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m\n" if coloured and tone and text else f"{text}\n").encode()
