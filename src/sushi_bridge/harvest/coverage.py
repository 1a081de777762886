"""Which months the gateway has fetched for which account."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sushi_bridge.config import Config
from sushi_bridge.harvest.order import account_label
from sushi_bridge.model.months import MonthRange, MonthState
from sushi_bridge.store.harvests import Covered
from sushi_bridge.store.keys import Keys
from sushi_bridge.translation.catalogue import report_key

NEVER_ASKED = "never"
_FETCHED = {MonthState.USAGE, MonthState.NO_USAGE, MonthState.PARTIAL}


class Row(NamedTuple):
    provider: str
    account: str
    report: str
    harvests: Sequence[Covered]  # the oldest first

    def cells(self, months: MonthRange) -> list[str]:
        """For each month a MonthState, a harvest's state, or NEVER_ASKED. What was fetched once stays so."""
        cells = dict.fromkeys(months, NEVER_ASKED)
        for harvest in self.harvests:
            own = MonthRange.read(harvest.first_month, harvest.last_month)
            for month, state in zip(own, harvest.month_states or [harvest.state] * len(own), strict=True):
                if month in cells and (state in _FETCHED or cells[month] not in _FETCHED):
                    cells[month] = state
        return list(cells.values())


def coverage(config: Config, keys: Keys, harvests: Iterable[Covered]) -> list[Row]:
    """With a row for each configured account and report too, since one that nobody asks for is a gap."""
    rows = defaultdict[tuple[str, str, str], list[Covered]](list)
    for harvest in harvests:
        rows[harvest.provider, harvest.account, harvest.report].append(harvest)
    asked = {(provider, account, report_key(report)) for provider, account, report in rows}
    for provider, accounts in config.accounts.items():
        reports = [each for each in config.providers[provider].reports if not report_key(each).startswith("cr")]
        for incoming in accounts:
            account = account_label(keys, config.credentials(provider, incoming))
            for report in reports:
                if (provider, account, report_key(report)) not in asked:
                    rows[provider, account, report] = []
    return [Row(*key, rows[key]) for key in sorted(rows)]
