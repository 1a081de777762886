"""Showing what `check` or `validate` found."""

from argparse import Namespace

from sushi_bridge.check import formats
from sushi_bridge.check.findings import Outcome
from sushi_bridge.cli import output


def show(outcome: Outcome, options: Namespace) -> int:
    if options.format == "text":
        chunks = [f"{output.printable(line)}\n".encode() for line in formats.as_lines(outcome)]
    else:
        chunks = [formats.as_json(outcome) if options.format == "json" else formats.as_junit(outcome)]
    output.write(chunks, options.output)
    return outcome.exit_status
