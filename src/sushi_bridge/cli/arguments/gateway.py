"""The commands that run the gateway."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from pathlib import Path

from sushi_bridge.cli.arguments import NewCommand, port, whole_number
from sushi_bridge.model import limits
from sushi_bridge.model.months import Month


def _configured(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE")
    return parser


def add_commands(command: NewCommand) -> None:
    demo = command("demo", "harvest from a mock provider through the gateway, and keep both running")
    demo.add_argument("--once", action="store_true", help="exit after the harvest")
    demo.add_argument("--port", type=port, default=0, help="the gateway's port (default: any free one)")

    init = command("init", "write a commented configuration")
    init.add_argument("--config", type=Path, default="gateway.toml", metavar="FILE", help="default: %(default)s")

    actions = command("config", "check a configuration").add_subparsers(required=True, metavar="ACTION")
    check = _configured(actions.add_parser("check", help="explain its mistakes"))
    check.add_argument("--connect", action="store_true", help="also try the store, and each provider and account")

    serve = _configured(command("serve", "run the gateway"))
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
    serve.add_argument("--port", type=port, default=8080, help="default: %(default)s")

    harvest = _configured(command("harvest", "fetch the configured accounts' reports ahead of the ERM"))
    harvest.add_argument("--provider", action="append", default=[], metavar="NAME", help="default: all")
    harvest.add_argument("--account", action="append", default=[], metavar="ID", help="as the ERM sends it")
    harvest.add_argument("--report", action="append", default=[], help="default: each provider's `reports`")
    harvest.add_argument("--release", choices=["4", "3", "2"], default="4", help="default: %(default)s")
    start = harvest.add_mutually_exclusive_group()
    start.add_argument("--begin", type=_month, metavar="YYYY-MM")
    start.add_argument("--months", type=whole_number(1, limits.MONTHS), default=12, help="default: %(default)s")
    harvest.add_argument("--end", type=_month, metavar="YYYY-MM", help="default: last month")

    _add_harvests(command)
    _add_archive(command)


def _month(text: str) -> Month:
    if not (month := Month.read(text)):
        raise ArgumentTypeError("expected a month as yyyy-mm")
    return month


def _with_actions(parser: ArgumentParser, summaries: dict[str, str]) -> dict[str, ArgumentParser]:
    """The first action is the default. The options that choose what it acts on may stand before it or after it."""
    parser.set_defaults(config=None, provider="", account="", begin=None, end=None, format="table")
    subparsers = parser.add_subparsers(dest="action", metavar="ACTION")
    actions = {
        name: subparsers.add_parser(name, help=summary, argument_default=SUPPRESS)
        for name, summary in summaries.items()
    }
    for each in (parser, *actions.values()):
        each.add_argument("--config", type=Path, metavar="FILE")
        each.add_argument("--provider", metavar="NAME")
        each.add_argument("--account", metavar="ID", help="as the ERM sends it; a consortium includes its members")
        each.add_argument("--begin", type=_month, metavar="YYYY-MM")
        each.add_argument("--end", type=_month, metavar="YYYY-MM")
    for each in (parser, actions["list"]):
        each.add_argument("--format", choices=["table", "json"])
    return actions


def _add_harvests(command: NewCommand) -> None:
    harvests = command("harvests", "list, retry or forget what the gateway harvests")
    summaries = {
        "list": "the default",
        "retry": "make waiting or failed harvests due now",
        "forget": "remove harvests, and have their months asked for again",
    }
    harvests.set_defaults(ids=[], state=[], all=False)
    actions = _with_actions(harvests, summaries)
    for parser in (harvests, *actions.values()):
        parser.add_argument("--state", action="append", choices=["waiting", "running", "done", "failed"])
    for name in ("retry", "forget"):
        actions[name].add_argument("ids", nargs="*", default=[], metavar="ID", help="or its start")
        actions[name].add_argument("--all", action="store_true", help="all that the other options leave")


def _add_archive(command: NewCommand) -> None:
    archive = command("archive", "list, move or delete the months that the gateway keeps")
    summaries = {
        "list": "the default",
        "restatements": "list the months whose figures have changed, and who was given the old ones",
        "accept": "let empty or partial copies that were held back replace the held months",
        "move": "give months to another provider name or account",
        "delete": "delete months for good",
    }
    archive.set_defaults(yes=False, set="", to_provider="", to_account="")
    actions = _with_actions(archive, summaries)
    actions["restatements"].add_argument("--format", choices=["table", "json"])
    for name in ("accept", "move", "delete"):
        actions[name].add_argument("--yes", action="store_true", help="do not ask for confirmation")
    for name in ("move", "delete"):
        actions[name].add_argument("--set", metavar="SET", help="one of the account's sets of months, as listed")
    actions["move"].add_argument("--to-provider", metavar="NAME")
    actions["move"].add_argument("--to-account", metavar="ID")
