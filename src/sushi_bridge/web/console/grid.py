"""The grid of accounts by month."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection

from sushi_bridge.archive.storage import AccountRef, Archive
from sushi_bridge.config import Config
from sushi_bridge.harvest.jobs import Requester, account_of
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.store import harvests
from sushi_bridge.store.harvests import Asked
from sushi_bridge.translation.catalogue import find_recipe, report_key

NEVER_ASKED = "never"


class GridRow(NamedTuple):
    account: AccountRef
    report: str
    harvests: Sequence[Asked]  # the oldest first


def rows(connection: Connection, archive: Archive, config: Config, provider: str, months: MonthRange) -> list[GridRow]:
    """Each configured account and report has a row too, since one that nobody asks for is a gap."""
    found = defaultdict[tuple[str, str, str, str], list[Asked]](list)
    for each in harvests.asked_for(connection, provider, months):
        found[each.provider, each.account, each.account_id, each.report].append(each)
    asked = {(label, account_id, report_key(report)) for _, label, account_id, report in found}
    for name in [provider] if provider in config.accounts else [] if provider else config.accounts:
        reports = [each for each in config.providers[name].reports if not report_key(each).startswith("cr")]
        for customer_id in config.accounts[name]:
            account = account_of(config, archive.database.keys, name, Requester(customer_id))
            for report in reports:
                if (account.label, account.id, report_key(report)) not in asked:
                    found[name, account.label, account.id, report] = []
    return [
        GridRow(AccountRef(account_id, name, label, is_configured=False), report, own)
        for (name, label, account_id, report), own in sorted(found.items())
    ]


def cells(connection: Connection, archive: Archive, config: Config, row: GridRow, months: MonthRange) -> list[str]:
    """For each month a MonthState from the archive, or else its harvest's state, or NEVER_ASKED."""
    found = dict.fromkeys(months, NEVER_ASKED)
    for harvest in row.harvests:
        own = MonthRange.read(harvest.first_month, harvest.last_month)
        if not harvest.account_id and harvest.month_states:  # Its reply from version 0.2.0 is not claimed yet.
            found.update(zip(own, harvest.month_states, strict=True))
        elif harvest.state != "done":
            found.update(dict.fromkeys(own, harvest.state))
    settings = config.providers.get(row.account.provider)
    request = ReportRequest(row.report, row.harvests[-1].release if row.harvests else "4")
    with suppress(Refusal):
        recipe = find_recipe(request, config.reports, settings.archive_until if settings else 0)
        for month, held in archive.look_up(connection, row.account, recipe, months).chosen.items():
            found[month] = held.state
    return [found[month] for month in months]
