import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import click

from sushi_bridge import config
from sushi_bridge.admin.imports import Hints, Importer
from sushi_bridge.cli import options, output
from sushi_bridge.cli.choosing import chosen_accounts
from sushi_bridge.cli.running import opened_archive
from sushi_bridge.model.request import Filters
from sushi_bridge.model.text import printable

_HINTS = Hints(
    assume=", with --assume",
    any_customer="add --any-customer",
    replace="add --replace",
    any_platform="add --any-platform",
)


@click.command()
@click.argument("paths", type=options.FILE, nargs=-1, required=True, metavar="FILE...")
@options.config
@click.option("--provider", required=True, metavar="NAME")
@click.option("--account", required=True, metavar="ID", help="As the ERM sends it.")
@click.option("--replace", "replaces", is_flag=True, help="Let these months count even where the API has given usage.")
@options.assume
@click.option("--any-customer", is_flag=True, help="Take a file whose header names another customer.")
@click.option("--any-platform", is_flag=True, help="Take a file for none of the platforms that the account holds.")
def run(
    paths: Sequence[Path],
    config_path: Path,
    provider: str,
    account: str,
    replaces: bool,
    assumed: Filters,
    any_customer: bool,
    any_platform: bool,
) -> int:
    """Put Release 5 and 5.1 reports, as TSV, CSV, XLSX or JSON, into an account's archive."""
    settings = config.load(config_path)
    chosen_accounts(settings, [provider], [account])
    with opened_archive(settings) as archive:
        importer = Importer(archive, settings, provider, account, time.time(), _HINTS)
        results = importer.run(
            _opened(paths), assumed, replaces=replaces, any_customer=any_customer, any_platform=any_platform
        )
    for result in results:
        print(printable(result.heading))
        for line in result.details():
            print(printable(f"  {line}"))
    return 0


def _opened(paths: Sequence[Path]) -> Iterator[tuple[str, IO[bytes]]]:
    for path in paths:
        with output.opened(path) as file:
            yield path.name, file
