"""The options by which `harvests` and `archive` choose providers, accounts and months."""

from argparse import Namespace

from sqlalchemy import Connection, select

from sushi_bridge.archive import upkeep
from sushi_bridge.archive.upkeep import Choice
from sushi_bridge.cli import Unusable, output
from sushi_bridge.cli.running import load
from sushi_bridge.config import Config
from sushi_bridge.harvest.jobs import Requester, account_of
from sushi_bridge.store import harvests
from sushi_bridge.store.keys import Keys


def settings_of(options: Namespace) -> Config:
    if not options.config:
        raise Unusable(f"{options.command}: expected --config FILE")
    if options.begin and options.end and options.end < options.begin:
        raise Unusable(f"--end {options.end} is before --begin {options.begin}")
    return load(options.config)()


def choice_of(connection: Connection, keys: Keys, settings: Config, options: Namespace) -> Choice:
    """An ID stands for the configured account, and for all else that was fetched under it."""
    label = options.account
    if not label:
        return Choice(options.provider, None, options.begin, options.end)
    configured = [name for name, accounts in settings.accounts.items() if label in accounts]
    ids = {account_of(settings, keys, name, Requester(label)).id for name in configured}
    ids |= upkeep.accounts_labelled(connection, label)
    ids.update(connection.scalars(select(harvests.column.account_id).where(harvests.column.account == label)))
    ids = {each for each in ids if each and options.provider in ("", each.partition("/")[0])}
    if not ids:
        raise Unusable(output.printable(f"--account {label}: no such account is configured or has been asked for"))
    return Choice(options.provider, ids, options.begin, options.end)
