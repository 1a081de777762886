"""The steps of `archive move`."""

import time
from collections.abc import Sequence

from sushi_bridge.accounts import AccountRef, Requester, account_of
from sushi_bridge.admin.moving import Move, SharedMonth
from sushi_bridge.admin.sets import name_totals, set_of
from sushi_bridge.admin.upkeep import Contents, Upkeep
from sushi_bridge.archive import Archive
from sushi_bridge.cli import archive_rows, output
from sushi_bridge.cli.choosing import Wanted
from sushi_bridge.config import Config
from sushi_bridge.model.notices import Unusable
from sushi_bridge.model.text import natural_order, printable


def move(upkeep: Upkeep, wanted: Wanted, to_provider: str, to_account: str, *, adds: bool, yes: bool) -> int:
    provider = to_provider or wanted.provider
    target = _target(upkeep.archive, wanted, provider, to_account)
    new_start = target.id if target else f"{provider}/"
    old_starts = sorted(set(upkeep.choice.account_ids or [f"{wanted.provider}/"]) - {new_start})
    if not old_starts:
        raise Unusable("move: expected --to-provider or --to-account with another name than the present one")
    mover = Move(upkeep, old_starts, new_start, target)
    plan = mover.plan()
    if target:
        _check_one_set(plan.contents)
    else:
        _name_lacking_accounts(plan.contents, wanted.settings, provider)
    if adds and plan.contents and not plan.splits:
        raise Unusable("--add: no month ends the old set's usage and begins the new one's with other figures")
    sums = mover.sums(plan) if adds else []
    for split in plan.splits:
        print(printable(_describe_split(split, adds=adds)))
    destination = f"{target.label} at {provider}" if target else provider
    question = f"These months will go to {destination}."
    if others := plan.months_in_common - len(sums):
        question += f" It has {others} of them already; of each, the newer copy with usage will count."
    if not archive_rows.is_confirmed("move", question, map(archive_rows.of_contents, plan.contents), yes=yes):
        return 1
    mover.run(plan, sums, time.time())
    print(f"Months moved: {archive_rows.count_months(plan.contents)}")
    if sums:
        print(f"Months added up: {len(sums)}. `archive imports` lists each sum, and `archive withdraw` takes it back.")
    return 0


def _describe_split(split: SharedMonth, *, adds: bool) -> str:
    overlap = split.overlap
    figures = f"{split.account.label}, {overlap.month}: the old and the present set have {name_totals(overlap)}."
    if not adds:
        return f"{figures} Only one will count. If each is for a part of the month, move with --add, which sums them."
    if overlap.one_sided:
        return f"{figures} They will be added, but not {', '.join(overlap.one_sided)}, which only one set gives."
    return f"{figures} They will be added."


def _check_one_set(contents: Sequence[Contents]) -> None:
    sets = sorted({set_of(entry.account.id) for entry in contents})
    if len(sets) > 1:
        output.print_rows(list(map(archive_rows.of_contents, contents)), "table", "")
        raise Unusable(f"move: the sets may be of different customers; expected --set with one of {', '.join(sets)}")


def _name_lacking_accounts(contents: Sequence[Contents], settings: Config, provider: str) -> None:
    accounts = [entry.account for entry in contents if not entry.account.is_member]
    labels = {account.label for account in accounts if account.is_configured}
    lacking = sorted((label for label in labels if not settings.account(provider, label)), key=natural_order)
    if lacking:
        print(printable(f"Add these accounts to {provider}, or nobody gets their months: {', '.join(lacking)}"))


def _target(archive: Archive, wanted: Wanted, provider: str, to_account: str) -> AccountRef | None:
    """The account that months are moved to, or None where a whole provider moves."""
    settings = wanted.settings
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
        raise Unusable(f"move: expected a [providers.{provider}.accounts.{label}] table to move to")
    return account_of(settings, archive.keys, provider, Requester(label))
