"""The commands that work on one report."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from sushi_bridge.cli.arguments import NewCommand


def _year(text: str) -> int:
    if not text.isdecimal() or not 1000 <= int(text) <= 9998:
        raise ArgumentTypeError("expected a year, such as 1996")
    return int(text)


def _add_report(to: ArgumentParser, *, dates_required: bool) -> None:
    to.add_argument("--report", required=True, help="such as JR1")
    to.add_argument("--release", default="4", help="the COUNTER release to ask for (default: 4)")
    to.add_argument("--begin", required=dates_required, default="", metavar="YYYY-MM")
    to.add_argument("--end", required=dates_required, default="", metavar="YYYY-MM")
    to.add_argument("-o", "--output", type=Path, metavar="OUT", help="default: standard output")


def add_commands(command: NewCommand) -> None:
    convert = command("convert", "turn a saved COUNTER JSON report into a SOAP response")
    convert.add_argument("file", type=Path, metavar="FILE")
    _add_report(convert, dates_required=False)
    convert.add_argument("--archive-until", type=_year, default=0, metavar="YEAR", help="for JR1a")
    convert.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an attribute of all rows that the file does not show, such as Access_Method=Regular",
    )

    fetch = command("fetch", "ask a SUSHI SOAP service for a report")
    fetch.add_argument("url", metavar="URL")
    _add_report(fetch, dates_required=True)
    fetch.add_argument("--customer-id", required=True)
    fetch.add_argument("--requestor-id", default="")
    fetch.add_argument("--format", choices=["table", "tsv", "xml"], help="default: by OUT's ending, else table")
    fetch.add_argument("--soap", choices=["1.1", "1.2"], default="1.1")
    fetch.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="default: %(default)s")
