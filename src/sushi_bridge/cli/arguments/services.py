"""The commands for those who build or test a service or a client."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path

from sushi_bridge.cli.arguments import NewCommand, port


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 86400:
        raise ArgumentTypeError("expected a number of seconds from 0 to 86400")
    return float(text)


def _add_output(to: ArgumentParser) -> None:
    to.add_argument("--format", choices=["text", "json", "junit"], default="text", help="default: %(default)s")
    to.add_argument("-o", "--output", type=Path, metavar="OUT", help="default: standard output")


def add_commands(command: NewCommand) -> None:
    mock = command("mock", "run a test server that speaks SUSHI SOAP and the COUNTER API")
    mock.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    mock.add_argument("--port", type=port, default=8081, help="default: %(default)s")
    mock.add_argument("--titles", type=int, default=20, help="journals and books, up to a million (default: 20)")
    mock.add_argument("--members", type=int, default=3, help="of the consortium (default: %(default)s)")
    mock.add_argument("--seed", type=int, default=1, help="another seed gives other usage (default: %(default)s)")
    mock.add_argument("--scenarios", type=Path, metavar="FILE", help="your own, in TOML")

    check = command("check", "test whether a SUSHI service or COUNTER API follows the standard")
    check.add_argument("url", metavar="URL")
    check.add_argument("--customer-id", required=True)
    check.add_argument("--requestor-id", default="")
    check.add_argument("--api-key", default="", help="for a COUNTER API")
    check.add_argument("--platform", default="", help="for a COUNTER API")
    check.add_argument("--release", choices=["1", "2", "3", "4", "5", "5.1"], help="default: the first of 5.1, 5 and 4")
    check.add_argument("--report", default="", help="default: JR1, BR1 in Release 1, or an API's first report")
    check.add_argument("--month", default="", metavar="YYYY-MM", help="one with usage (default: the one before last)")
    check.add_argument("--pause", type=_seconds, default=1, metavar="SECONDS", help="between requests (default: 1)")
    check.add_argument("--timeout", type=_seconds, default=120, metavar="SECONDS", help="default: %(default)s")
    check.add_argument("--patience", type=_seconds, default=60, metavar="SECONDS", help="with a busy service (60)")
    check.add_argument("--allow-http", action="store_true", help="send credentials unencrypted to another machine")
    _add_output(check)

    validate = command("validate", "check a saved SUSHI message or COUNTER JSON report")
    validate.add_argument("file", type=Path, metavar="FILE")
    _add_output(validate)
