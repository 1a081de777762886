"""The commands that run the gateway."""

from argparse import SUPPRESS, ArgumentParser
from pathlib import Path

from sushi_bridge.cli.arguments import NewCommand, port, whole_number
from sushi_bridge.model import limits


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
    harvest.add_argument("--report", action="append", default=[], help="default: each provider's `reports`")
    harvest.add_argument("--release", choices=["4", "3", "2"], default="4", help="default: %(default)s")
    harvest.add_argument(
        "--months",
        type=whole_number(1, limits.MONTHS),
        default=12,
        help="ending with last month (default: %(default)s)",
    )

    harvests = command("harvests", "list, retry or forget what the gateway harvests")
    harvests.set_defaults(config=None, ids=[], provider="", state=[], format="table", all=False)
    actions = harvests.add_subparsers(dest="action", metavar="ACTION")
    listing = actions.add_parser("list", help="the default")
    retry = actions.add_parser("retry", help="make waiting or failed harvests due now")
    forget = actions.add_parser("forget", help="remove harvests and their stored replies")
    # The options may stand before the action or after it, so the action's own set no defaults.
    for parser in (harvests, listing, retry, forget):
        parser.argument_default = None if parser is harvests else SUPPRESS
        parser.add_argument("--config", type=Path, metavar="FILE")
        parser.add_argument("--provider", metavar="NAME")
        parser.add_argument("--state", action="append", choices=["waiting", "running", "done", "failed"])
    for parser in (harvests, listing):
        parser.add_argument("--format", choices=["table", "json"])
    for parser in (retry, forget):
        parser.add_argument("ids", nargs="*", default=[], metavar="ID", help="or its start")
        parser.add_argument("--all", action="store_true", help="all that --provider and --state leave")
