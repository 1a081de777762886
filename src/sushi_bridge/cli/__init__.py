"""The command line. Each command's module is imported only when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from sushi_bridge import __version__
from sushi_bridge.cli.arguments import console, gateway, reports, services


class Unusable(Exception):
    """The command cannot do its work. The message goes to the user, and the exit status is 2."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sushi-bridge", description="Answer SUSHI SOAP requests from COUNTER Release 5 and 5.1 APIs."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for group in (gateway, console, reports, services):
        group.add_commands(lambda name, summary: commands.add_parser(name, help=summary, description=summary))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    module = options.command.replace("-", "_")
    try:
        return int(import_module(f"{__name__}.{module}").run(options))
    except Unusable as error:
        print(f"sushi-bridge: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as after `| head`; keeps Python from complaining again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
