"""Listing, retrying and forgetting harvests."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from sushi_bridge.accounts import Accounts, provider_of
from sushi_bridge.config import Config
from sushi_bridge.harvest import states
from sushi_bridge.model.text import natural_order
from sushi_bridge.store import copies, harvests
from sushi_bridge.store.accounts import Choice
from sushi_bridge.store.database import Connection
from sushi_bridge.store.harvests import Filter, Harvest
from sushi_bridge.store.keys import Keys


class HarvestRow(NamedTuple):
    """A row of the list: one harvest, or all that have the same cause as this one."""

    harvest: Harvest  # with its label as it may be shown
    customer_id: str  # of the configured account, for the advice
    ids: Sequence[str]  # of the harvests that the row stands for

    @property
    def size(self) -> int:
        return len(self.ids)


def as_rows(found: Iterable[Harvest], known: Accounts) -> list[HarvestRow]:
    rows = []
    for harvest in found:
        customer_id = known.customer_id(harvest.provider, harvest.account_id, harvest.account)
        shown = msgspec.structs.replace(harvest, account=known.label(harvest.account))
        rows.append(HarvestRow(shown, customer_id, [harvest.id]))
    return rows


def by_account(connection: Connection, which: Filter, known: Accounts, limit: int, offset: int) -> list[HarvestRow]:
    labels = harvests.labels(connection, which)
    ids = sorted(labels, key=lambda key: natural_order(labels[key]))[offset : offset + limit]
    found = harvests.find(connection, Filter(ids=ids))
    return as_rows(sorted(found, key=lambda harvest: ids.index(harvest.id)), known)


def by_cause(connection: Connection, which: Filter, known: Accounts, limit: int, offset: int) -> list[HarvestRow]:
    rows = []
    for state, provider, number in harvests.causes(connection, which, limit, offset):
        of_cause = replace(which, states=[state], providers=[provider], number=number)
        for newest in as_rows(harvests.find(connection, of_cause, 1), known):
            # The newest may have left the cause since it was read, and the row names it.
            ids = {newest.harvest.id, *harvests.labels(connection, of_cause)}
            rows.append(newest._replace(ids=sorted(ids)))
    return rows


def with_members(connection: Connection, chosen: Iterable[Harvest]) -> list[Harvest]:
    """A consortium's harvest stands for its members' harvests of the same source and months too."""
    found = {}
    for harvest in chosen:
        found[harvest.id] = harvest
        if harvest.lists_members and harvest.account_id:
            related = harvests.find(connection, Filter(_choice_of(harvest)))
            found.update((other.id, other) for other in related if other.account_id != harvest.account_id)
    return list(found.values())


def can_retry(harvest: Harvest) -> bool:
    """Credentials are erased when a harvest is done, and when the provider refuses them."""
    return harvest.state != "running" and bool(harvest.credentials)


def retry(connection: Connection, chosen: Iterable[Harvest], now: float) -> list[Harvest]:
    """Gives those that could be made due."""
    due = list(filter(can_retry, chosen))
    harvests.save(connection, *(states.begun_anew(harvest, now) for harvest in due))
    return due


def forget(connection: Connection, chosen: Iterable[Harvest]) -> None:
    """Their months stay in the archive, but the next request for them asks the provider."""
    for harvest in chosen:
        harvests.remove(connection, harvest)
        if harvest.account_id:
            copies.mark_stale(connection, _choice_of(harvest), with_members=harvest.lists_members)


def forget_months(connection: Connection, keys: Keys, config: Config, choice: Choice) -> int:
    """The months become stale even where their harvest is long gone. Gives how many will be asked for."""
    for harvest in harvests.find(connection, Filter(choice)):
        harvests.remove(connection, harvest)
    copies.mark_stale(connection, choice)
    with_api = {name for name, provider in config.providers.items() if provider.url}
    months, filled = set(), set()
    for copy in copies.find(connection, keys, choice):
        if provider_of(copy.account) in with_api:
            months.add((copy.account, copy.source, copy.month))
        if copy.fills_its_month:
            filled.add((copy.account, copy.source, copy.month))
    return len(months - filled)


def _choice_of(harvest: Harvest) -> Choice:
    return Choice("", [harvest.account_id], harvest.months.first, harvest.months.last, harvest.source)
