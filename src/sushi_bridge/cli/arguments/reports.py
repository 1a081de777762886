"""The commands that work on one report."""

from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from pathlib import Path

from sushi_bridge.cli.arguments import NewCommand, whole_number

_year = whole_number(1000, 9998, "a year, such as 1996")
_above_zero = whole_number(1, float("inf"), "a whole number above 0")


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 86_400:
            return float(text)
    raise ArgumentTypeError("expected a number of seconds above 0, up to 86400")


def _add_dates_and_output(to: ArgumentParser, *, dates_required: bool) -> None:
    to.add_argument("--begin", required=dates_required, default="", metavar="YYYY-MM")
    to.add_argument("--end", required=dates_required, default="", metavar="YYYY-MM")
    to.add_argument("-o", "--output", type=Path, metavar="OUT", help="default: standard output")


def _add_report(to: ArgumentParser, *, dates_required: bool) -> None:
    to.add_argument("--report", required=True, help="such as JR1")
    to.add_argument("--release", default="4", help="the COUNTER release to ask for (default: 4)")
    _add_dates_and_output(to, dates_required=dates_required)


def _add_translation(to: ArgumentParser) -> None:
    to.add_argument("--archive-until", type=_year, default=0, metavar="YEAR", help="for JR1a")
    to.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an attribute of all rows that the file does not show, such as Access_Method=Regular",
    )


def _add_compare(compare: ArgumentParser) -> None:
    compare.epilog = "Exits with 0 if the two agree, 1 if they do not, and 2 if an input is unusable."
    compare.add_argument("soap_side", metavar="SOAP_FILE", help="a SUSHI response, COUNTER XML, or a SUSHI URL")
    compare.add_argument("json_side", metavar="JSON_FILE", help="a Release 5 or 5.1 report, or a COUNTER API's URL")
    compare.add_argument(
        "--format", choices=["text", "json", "html", "tsv"], help="default: by OUT's ending, else text"
    )
    compare.add_argument("--item", metavar="TEXT", help="explain the items with this in a name or an identifier")
    compare.add_argument("--limit", type=_above_zero, metavar="N", help="items to list (default: 20, or 200 in HTML)")
    compare.add_argument("--color", choices=["auto", "always", "never"], default="auto")
    compare.add_argument("--report", default="", help="such as JR1 (default: what the SOAP side says)")
    compare.add_argument("--release", default="", help="of the SOAP side (default: what it says, else 4)")
    _add_dates_and_output(compare, dates_required=False)
    compare.add_argument("--member", default="", metavar="ID", help="the customer to take from a consortium report")
    _add_translation(compare)
    urls = compare.add_argument_group("for URLs")
    urls.add_argument("--customer-id", default="")
    urls.add_argument("--requestor-id", default="")
    urls.add_argument("--api-key", default="", help="default: the variable SUSHI_BRIDGE_API_KEY")
    urls.add_argument("--platform", default="")
    urls.add_argument("--allow-http", action="store_true", help="send credentials to the COUNTER API unencrypted")
    urls.add_argument("--timeout", type=_seconds, default=120, metavar="SECONDS", help="default: %(default)s")


def add_commands(command: NewCommand) -> None:
    convert = command("convert", "turn a saved COUNTER JSON report into a SOAP response")
    convert.add_argument("file", type=Path, metavar="FILE")
    _add_report(convert, dates_required=False)
    _add_translation(convert)

    fetch = command("fetch", "ask a SUSHI SOAP service for a report")
    fetch.add_argument("url", metavar="URL")
    _add_report(fetch, dates_required=True)
    fetch.add_argument("--customer-id", required=True)
    fetch.add_argument("--requestor-id", default="")
    fetch.add_argument("--format", choices=["table", "tsv", "xml"], help="default: by OUT's ending, else table")
    fetch.add_argument("--soap", choices=["1.1", "1.2"], default="1.1")
    fetch.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="default: %(default)s")

    _add_compare(command("compare", "show where a SOAP report and a COUNTER JSON report differ, and why"))
