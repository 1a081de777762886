"""The command that lets an operator into the console."""

from pathlib import Path

from sushi_bridge.cli.arguments import NewCommand


def add_commands(command: NewCommand) -> None:
    link = command("console-link", "print a link that logs in to the console once")
    link.add_argument("--config", type=Path, required=True, metavar="FILE")
    link.add_argument("--url", help="the gateway's address (default: `public_url`, or port 8080 of this machine)")
