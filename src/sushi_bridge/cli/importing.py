import time
from collections.abc import Sequence
from pathlib import Path

import click

from sushi_bridge.admin.imports import BadFile, Hints, Importer, ReportFile
from sushi_bridge.cli import Unusable, options, output
from sushi_bridge.cli.choosing import chosen_accounts
from sushi_bridge.cli.running import load, opened_archive
from sushi_bridge.harvest.jobs import Requester, account_of
from sushi_bridge.model.request import Filters

_HINTS = Hints(assume=", with --assume", any_customer="add --any-customer", replace="add --replace")


@click.command()
@click.argument("paths", type=options.FILE, nargs=-1, required=True, metavar="FILE...")
@options.config
@click.option("--provider", required=True, metavar="NAME")
@click.option("--account", required=True, metavar="ID", help="As the ERM sends it.")
@click.option("--replace", "replaces", is_flag=True, help="Let these months count even where the API has given usage.")
@options.assume
@click.option("--any-customer", is_flag=True, help="Take a file whose header names another customer.")
def run(
    paths: Sequence[Path],
    config_path: Path,
    provider: str,
    account: str,
    replaces: bool,
    assumed: Filters,
    any_customer: bool,
) -> int:
    """Put Release 5 and 5.1 reports, as TSV, CSV, XLSX or JSON, into an account's archive."""
    settings = load(config_path)()
    chosen_accounts(settings, [provider], [account])
    with opened_archive(settings) as archive:
        owner = account_of(settings, archive.database.keys, provider, Requester(account))
        importer = Importer(archive, settings, owner, account, time.time(), _HINTS)
        try:
            files = [_read(importer, path, assumed) for path in paths]
            if not any_customer:
                importer.check_customers(files)
            results = importer.store(files, replaces=replaces)
        except BadFile as error:
            raise Unusable(output.printable(f"{error} Nothing was imported.")) from None
    for result in results:
        print(output.printable(result.heading))
        for line in result.details():
            print(output.printable(f"  {line}"))
    return 0


def _read(importer: Importer, path: Path, assumed: Filters) -> ReportFile:
    with output.opened(path) as file:
        return importer.read(path.name, file, assumed)
