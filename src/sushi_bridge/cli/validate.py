from pathlib import Path
from typing import IO, cast

import click
from tqdm import tqdm

from sushi_bridge.check import formats
from sushi_bridge.check.files import validate_file
from sushi_bridge.check.findings import Outcome
from sushi_bridge.cli import Unusable, options, output

format_option = click.option(
    "--format", "form", type=click.Choice(["text", "json", "junit"]), default="text", show_default=True
)


@click.command()
@click.argument("path", type=options.FILE, metavar="FILE")
@format_option
@options.output
def run(path: Path, form: str, out: Path | None) -> int:
    try:
        with (
            path.open("rb") as file,
            tqdm.wrapattr(file, "read", path.stat().st_size, disable=None, leave=False, delay=1) as watched,
        ):
            outcome = validate_file(cast(IO[bytes], watched), str(path))
    except OSError as error:
        raise Unusable(f"{path}: {error.strerror or 'expected a file, not a pipe'}") from None
    return show(outcome, form, out)


def show(outcome: Outcome, form: str, out: Path | None) -> int:
    """Writes what `check` or `validate` found, and gives the exit status."""
    if form == "text":
        chunks = [f"{output.printable(line)}\n".encode() for line in formats.as_lines(outcome)]
    elif form == "json":
        chunks = [formats.as_json(outcome)]
    else:
        chunks = [formats.as_junit(outcome)]
    output.write(chunks, out)
    return outcome.exit_status
