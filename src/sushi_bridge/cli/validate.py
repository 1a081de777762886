"""The command `validate`, and the output that it shares with `check`."""

from pathlib import Path

import click

from sushi_bridge.cli import options, output
from sushi_bridge.model.text import printable
from sushi_bridge.tools.check.files import validate_file
from sushi_bridge.tools.check.findings import Assessment, as_json, as_junit, as_lines

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "junit"]),
    help="Without it, an OUT that ends in .json gets JSON, one in .xml gets JUnit, and any other gets text.",
)


@click.command()
@click.argument("path", type=options.FILE, metavar="FILE")
@format_option
@options.output
def run(path: Path, form: str | None, out: Path | None) -> int:
    output.keep_input(path, out)
    form = choose_format(form, out)
    with output.opened(path) as file:
        assessment = validate_file(file, str(path))
    return show(assessment, form, out)


def choose_format(given: str | None, out: Path | None) -> str:
    form = output.format_of(given, out, ["json", "xml"], "text")
    if form == "xml":
        return "junit"
    return form


def show(assessment: Assessment, form: str, out: Path | None) -> int:
    """Writes what `check` or `validate` found, and gives the exit status."""
    if form == "text":
        chunks = [f"{printable(line)}\n".encode() for line in as_lines(assessment)]
    elif form == "json":
        chunks = [as_json(assessment)]
    else:
        chunks = [as_junit(assessment)]
    output.write(chunks, out)
    return assessment.exit_status
