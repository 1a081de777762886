"""The command line. Each command's module is imported only when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from sushi_bridge import __version__


class Unusable(Exception):
    """The command cannot do its work. The message goes to the user, and the exit status is 2."""


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("expected a number from 0 to 65535")
    return int(text)


def _year(text: str) -> int:
    if not text.isdecimal() or not 1000 <= int(text) <= 9998:
        raise argparse.ArgumentTypeError("expected a year, such as 1996")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sushi-bridge", description="Answer SUSHI SOAP requests from COUNTER Release 5 and 5.1 APIs."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    def add_report(to: argparse.ArgumentParser, *, dates_required: bool) -> None:
        to.add_argument("--report", required=True, help="such as JR1")
        to.add_argument("--release", default="4", help="the COUNTER release to ask for (default: 4)")
        to.add_argument("--begin", required=dates_required, default="", metavar="YYYY-MM")
        to.add_argument("--end", required=dates_required, default="", metavar="YYYY-MM")
        to.add_argument("-o", "--output", type=Path, metavar="OUT", help="default: standard output")

    demo = command("demo", "harvest from a mock provider through the gateway, and keep both running")
    demo.add_argument("--once", action="store_true", help="exit after the harvest")
    demo.add_argument("--port", type=_port, default=0, help="the gateway's port (default: any free one)")

    serve = command("serve", "run the gateway")
    serve.add_argument("--config", type=Path, required=True, metavar="FILE")
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", type=_port, default=8080, help="default: %(default)s")

    convert = command("convert", "turn a saved COUNTER JSON report into a SOAP response")
    convert.add_argument("file", type=Path, metavar="FILE")
    add_report(convert, dates_required=False)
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
    add_report(fetch, dates_required=True)
    fetch.add_argument("--customer-id", required=True)
    fetch.add_argument("--requestor-id", default="")
    fetch.add_argument("--format", choices=["table", "tsv", "xml"], help="default: by OUT's ending, else table")
    fetch.add_argument("--soap", choices=["1.1", "1.2"], default="1.1")
    fetch.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="default: %(default)s")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return int(import_module(f"{__name__}.{options.command}").run(options))
    except Unusable as error:
        print(f"sushi-bridge: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as after `| head`; keeps Python from complaining again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
