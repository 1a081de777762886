import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import click
from sqlalchemy import Connection

from sushi_bridge.admin.attention.findings import describe_change
from sushi_bridge.archive import upkeep
from sushi_bridge.archive.storage import AccountRef, Archive
from sushi_bridge.archive.upkeep import Choice, Contents, Restatement
from sushi_bridge.cli import Unusable, output
from sushi_bridge.cli.choosing import Wanted, listing_order, with_choosing_options
from sushi_bridge.cli.running import load, opened_archive
from sushi_bridge.config import Config, Provider
from sushi_bridge.harvest import queue
from sushi_bridge.harvest.jobs import Requester, account_of
from sushi_bridge.harvest.labels import Labels
from sushi_bridge.harvest.old_stores import count_unclaimed
from sushi_bridge.model.months import Month, MonthState, name_months
from sushi_bridge.model.text import natural_order
from sushi_bridge.model.times import name_time
from sushi_bridge.months.copies import Status
from sushi_bridge.reports.catalogue import recipes_of
from sushi_bridge.store import harvests
from sushi_bridge.store.database import Database

Listed = TypeVar("Listed", Contents, Restatement)
Confirm = Callable[[str, Sequence[Contents]], bool]
"""Shows the months, asks a question about them, and gives the answer."""

_SET_CHARACTERS = 6
_NOTES = {
    upkeep.IMPORTED: "imported",
    MonthState.PARTIAL: "partial",
    MonthState.LEFT_OUT: "left out",
    MonthState.NOT_READY: "not ready",
    MonthState.GONE: "no longer held by the provider",
    Status.HELD_BACK: "an empty or partial copy is held back",
    Status.REPLACED: "an earlier copy is kept",
    Status.DAMAGED: "a damaged copy is set aside",
    upkeep.WITHHELD: "withheld since the provider refused the credentials",
}


@click.command()
@click.argument("action", type=click.Choice(["list", "restatements", "accept", "move", "delete"]), default="list")
@with_choosing_options
@click.option("--set", "chosen_set", default="", metavar="SET", help="One of the account's sets of months, as listed.")
@click.option("--to-provider", default="", metavar="NAME", help="For move.")
@click.option("--to-account", default="", metavar="ID", help="For move.")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
def run(
    action: str,
    config_path: Path,
    provider: str,
    account: str,
    begin: Month | None,
    end: Month | None,
    form: str,
    chosen_set: str,
    to_provider: str,
    to_account: str,
    yes: bool,
) -> int:
    """Look after the months that the gateway keeps.

    \b
    list          The months that are held. This is the default.
    restatements  The months whose figures have changed, and who was given the old ones.
    accept        Let empty or partial copies that were held back replace the held months.
    move          Give months to another provider name or account.
    delete        Delete months for good.
    """
    wanted, settings = Wanted(provider, account, begin, end), load(config_path)()
    if action in ("move", "delete") and not provider:
        raise Unusable(f"{action}: expected --provider NAME")
    if action != "move" and (to_provider or to_account):
        raise Unusable(f"{action}: --to-provider and --to-account belong to move")
    with opened_archive(settings) as archive:
        database = archive.database
        with database.reading() as connection:
            choice = wanted.choice(connection, database.keys, settings)
            if chosen_set:
                choice = _narrowed(choice, chosen_set)
            labels = Labels(connection, settings, database.keys)
            if action == "restatements":
                restated = _as_shown(upkeep.restatements(connection, database.keys, choice), labels)
                restated.sort(key=_by_account)
                output.print_rows(list(map(_restatement_fields, restated)), form, "No month has been restated.")
                return 0
            contents = _as_shown(upkeep.contents(connection, choice), labels)
            contents.sort(key=lambda entry: (_by_account(entry), entry.source))
            if action == "list":
                output.print_rows(list(map(_fields, contents)), form, "The archive holds no such months.")
                _print_remarks(connection, settings)
                return 0
        confirm = partial(_is_confirmed, action, yes=yes)
        if action == "accept":
            return _accept(archive, settings, choice, contents, confirm)
        if action == "delete":
            return _delete(database, choice, contents, confirm)
        to_provider = to_provider or provider
        target = _target(database, settings, wanted, to_provider, to_account)
        return _move(database, settings, choice, contents, confirm, to_provider, target)


def _set_of(account_id: str) -> str:
    """It tells apart the months that were fetched under one ID with different credentials."""
    return account_id.split("/")[1][:_SET_CHARACTERS]


def _narrowed(choice: Choice, wanted: str) -> Choice:
    if not choice.account_ids:
        raise Unusable("--set: expected --account too")
    ids = [each for each in choice.account_ids if _set_of(each) == wanted.lower()]
    if not ids:
        raise Unusable(output.printable(f"--set {wanted}: expected a set that `archive` lists for this account"))
    return replace(choice, account_ids=ids)


def _as_shown(entries: Sequence[Listed], labels: Labels) -> list[Listed]:
    return [each._replace(account=each.account._replace(label=labels.shown(each.account.label))) for each in entries]


def _by_account(entry: Contents | Restatement) -> tuple[str, str]:
    return listing_order(entry.account.provider, entry.account.label)


def _fields(entry: Contents) -> dict[str, str]:
    notes = [f"{words}: {name_months(entry.months[key])}" for key, words in _NOTES.items() if entry.months.get(key)]
    return {
        "account": entry.account.label,
        "provider": entry.account.provider,
        "set": _set_of(entry.account.id),
        "credentials": "configured" if entry.account.is_configured else "the request's",
        "source": entry.source,
        "with_usage": name_months(entry.months[MonthState.USAGE] | entry.months[MonthState.PARTIAL]),
        "no_usage": name_months(entry.months[MonthState.NO_USAGE]),
        "last_fetched": name_time(entry.fetched_at),
        "notes": "; ".join(notes),
    }


def _restatement_fields(restated: Restatement) -> dict[str, str]:
    return {
        "account": restated.account.label,
        "provider": restated.account.provider,
        "month": restated.month,
        "noticed": name_time(restated.at),
        "old_figures_given_to": ", ".join(restated.recipients) or "nobody",
        "changes": "; ".join(map(describe_change, restated.changes)) or "left out",
    }


def _print_remarks(connection: Connection, settings: Config) -> None:
    size, allowed = upkeep.size(connection), settings.harvest.max_store_mib
    print(f"The archive takes {sum(size) / 2**20:,.1f} of {allowed:,} MiB.", file=sys.stderr)
    if size.configured > allowed * 2**20:
        print("The store is full. Nothing is lost, but raise max_store_mib or delete months.", file=sys.stderr)
    if unclaimed := count_unclaimed(connection):
        print(f"Replies of version 0.2.0 that wait for their client's credentials: {unclaimed}.", file=sys.stderr)


def _is_confirmed(action: str, question: str, contents: Sequence[Contents], *, yes: bool) -> bool:
    if not contents:
        raise Unusable(f"{action}: the archive holds no such months")
    output.print_rows(list(map(_fields, contents)), "table", "")
    if yes:
        return True
    try:
        is_confirmed = input(f"{question} Type yes to go on: ").strip().lower() == "yes"
    except EOFError:
        raise Unusable(f"{action}: expected yes on standard input, or --yes") from None
    if not is_confirmed:
        print("Nothing was changed.")
    return is_confirmed


def _count(contents: Sequence[Contents]) -> int:
    return sum(len(set().union(*entry.months.values())) for entry in contents)


def _accept(archive: Archive, settings: Config, choice: Choice, contents: Sequence[Contents], confirm: Confirm) -> int:
    held_back = [entry for entry in contents if entry.months[Status.HELD_BACK]]
    if not held_back:
        raise Unusable("accept: no copy of these months is held back")
    if not confirm("The ERM will get the copies that are held back.", held_back):
        return 1
    with archive.database.writing() as connection:
        accepted = upkeep.held_back(connection, choice)
        for copy in accepted:
            provider = settings.providers.get(copy.account.partition("/")[0], Provider())
            recipes = recipes_of(copy.source, settings.reports, provider.archive_until)
            archive.accept(connection, copy, recipes, time.time())
    print(f"Months accepted: {len({(copy.account, copy.source, copy.month) for copy in accepted})}")
    return 0


def _delete(database: Database, choice: Choice, contents: Sequence[Contents], confirm: Confirm) -> int:
    if not confirm("These months will be deleted for good. The provider may not have them.", contents):
        return 1
    with database.writing() as connection:
        upkeep.remove(connection, choice, time.time())
        for harvest in harvests.find(connection, condition=queue.matching(choice)):
            harvests.remove(connection, harvest)
    print(f"Months deleted: {_count(contents)}")
    return 0


def _move(
    database: Database,
    settings: Config,
    choice: Choice,
    contents: Sequence[Contents],
    confirm: Confirm,
    provider: str,
    target: AccountRef | None,
) -> int:
    """An account's ID starts with its provider's name, and a member's with its consortium's ID. The start changes."""
    new_start, destination = f"{provider}/", provider
    if target:
        new_start, destination = target.id, f"{target.label} at {provider}"
    old_starts = sorted(set(choice.account_ids or [f"{choice.provider}/"]) - {new_start})
    contents = [entry for entry in contents if entry.account.id.startswith(tuple(old_starts))]
    if not old_starts:
        raise Unusable("move: expected --to-provider or --to-account with another name than the present one")
    if target:
        _check_one_set(contents)
    else:
        _name_lacking_accounts(contents, settings, provider)
    with database.reading() as connection:
        in_common = sum(upkeep.months_in_common(connection, each, new_start) for each in old_starts)
    question = f"These months will go to {destination}."
    if in_common:
        question += f" It has {in_common} of them already; of each, the newer copy with usage will count."
    if not confirm(question, contents):
        return 1
    with database.writing() as connection:
        for old_start in old_starts:
            upkeep.move(connection, old_start, new_start, target)
    print(f"Months moved: {_count(contents)}")
    return 0


def _check_one_set(contents: Sequence[Contents]) -> None:
    sets = sorted({_set_of(entry.account.id) for entry in contents})
    if len(sets) > 1:
        output.print_rows(list(map(_fields, contents)), "table", "")
        raise Unusable(f"move: the sets may be of different customers; expected --set with one of {', '.join(sets)}")


def _name_lacking_accounts(contents: Sequence[Contents], settings: Config, provider: str) -> None:
    accounts = [entry.account for entry in contents if not entry.account.is_member]
    labels = {account.label for account in accounts if account.is_configured}
    lacking = sorted((each for each in labels if not settings.account(provider, each)), key=natural_order)
    if lacking:
        print(output.printable(f"Add these accounts to {provider}, or nobody gets their months: {', '.join(lacking)}"))


def _target(database: Database, settings: Config, wanted: Wanted, provider: str, to_account: str) -> AccountRef | None:
    """The account that months are moved to, or None where a whole provider moves."""
    if wanted.begin or wanted.end:
        raise Unusable("move: all months of an account move together, so expected no --begin or --end")
    if provider not in settings.providers:
        raise Unusable(f"move: expected --to-provider with one of {', '.join(settings.providers)}")
    if to_account and not wanted.account:
        raise Unusable("move: --to-account needs --account")
    label = to_account or wanted.account
    if not label:
        return None
    if not settings.account(provider, label):
        raise Unusable(output.printable(f"move: expected a [providers.{provider}.accounts.{label}] table to move to"))
    return account_of(settings, database.keys, provider, Requester(label))
