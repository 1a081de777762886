"""The sets of months that no request reaches any more, and what they share with the sets that have taken their place.

A set is the months of one account ID, with those of its members. Every label in a result is as it may be shown.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Set
from functools import cached_property
from typing import NamedTuple

from sushi_bridge.accounts import AccountRef, masked_label, owner_id, possible_ids, provider_of
from sushi_bridge.config import Config, Provider
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.text import MASK
from sushi_bridge.months import moving
from sushi_bridge.months.moving import Overlap
from sushi_bridge.reports.catalogue import recipes_of
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.store import accounts, copies, deliveries
from sushi_bridge.store.accounts import Choice
from sushi_bridge.store.database import Connection
from sushi_bridge.store.keys import Keys

_SET_CHARACTERS = 6
_MOVE = "sushi-bridge archive move --config FILE"


def set_of(account_id: str) -> str:
    """It tells apart the months that were fetched under one ID with different credentials."""
    return account_id.split("/")[1][:_SET_CHARACTERS]


def recipes_for(config: Config, account_id: str, source: str) -> list[Recipe]:
    """Its provider need not be configured any more."""
    provider = config.providers.get(provider_of(account_id), Provider())
    return recipes_of(source, config.reports, provider.archive_until)


def read_overlap(
    connection: Connection, config: Config, keys: Keys, old_id: str, new_id: str, source: str, month: Month
) -> Overlap:
    old, new = (copies.in_range(connection, keys, key, source, MonthRange(month, month)) for key in (old_id, new_id))
    opened = deliveries.of_copies(connection, keys, [*old, *new])
    return moving.overlap_of(month, old, new, opened, recipes_for(config, new_id, source))


def name_totals(overlap: Overlap) -> str:
    return "; ".join(f"{report} {old:,} and {new:,}" for report, old, new in overlap.totals)


class Way(NamedTuple):
    """How a set's months can reach the ERM again."""

    present_id: str  # of the set that requests reach now. It is empty where there is none.
    command: str
    first_step: str = ""  # what the configuration needs before that command

    def instruction(self, option: str = "") -> str:
        command = f"{self.command} {option}".strip()
        return f"{self.first_step}. If this line stays, run `{command}`." if self.first_step else f"Run `{command}`."


class Unmoved(NamedTuple):
    """Of one source in a set that no request reaches."""

    account: AccountRef  # A member's label names its consortium too.
    source: str
    waiting: Set[Month]  # that have usage here, and none in the present set
    split: Overlap | None  # the month of the move, where the two sets have different figures for it
    way: Way


class UnreachedSets:
    def __init__(self, connection: Connection, config: Config, keys: Keys) -> None:
        self._connection = connection
        self._config = config
        self._keys = keys
        self._known = accounts.read(connection, config, keys)
        self._stored = accounts.find(connection, Choice())
        self._configured_ids: set[str] = set()
        for provider, own in config.accounts.items():
            for customer_id in own:  # twins.py carries months from either ID to the other.
                self._configured_ids.update(possible_ids(config, keys, provider, customer_id))

    def find(self) -> Iterator[Unmoved]:
        sets = defaultdict[str, list[AccountRef]](list)
        for account in self._stored.values():
            sets[owner_id(account.id)].append(account)
        for key in sets.keys() & self._stored.keys() - self._configured_ids:
            owner = self._stored[key]
            if way := self._way(owner):
                for account in sets[key]:
                    yield from self._unmoved(owner, account, way)

    def _unmoved(self, owner: AccountRef, account: AccountRef, way: Way) -> Iterator[Unmoved]:
        label = self._known.label(owner.label)
        if account.is_member:
            label += f", member {self._known.label(account.label)}"
        new_id = way.present_id + account.id.removeprefix(owner.id)
        present = copies.months_with_usage(self._connection, new_id) if new_id in self._stored else {}
        for source, old in copies.months_with_usage(self._connection, account.id).items():
            new, split = present.get(source, set()), None
            if month := moving.month_of_move(old, new):
                overlap = read_overlap(self._connection, self._config, self._keys, account.id, new_id, source, month)
                split = overlap if overlap.differs else None
            yield Unmoved(account._replace(label=label), source, moving.waiting_months(old, new), split, way)

    def _way(self, owner: AccountRef) -> Way | None:
        """None where requests still reach the set."""
        command = f"{_MOVE} --provider {shlex.quote(owner.provider)}"
        if owner.provider not in self._config.providers:
            if name := self._new_names.get(owner.provider):
                return Way(name + owner.id.removeprefix(owner.provider), f"{command} --to-provider {shlex.quote(name)}")
            return Way("", f"{command} --to-provider NAME", "Add the provider again, unless it has a new name")
        shown = "ID" if MASK in self._known.label(owner.label) else shlex.quote(owner.label)
        command += f" --account {shown} --set {set_of(owner.id)}"
        if customer_id := self._customer_id(owner):
            return Way(self._known.configured(owner.provider, customer_id).id, command)
        others = self._request_sets[owner.provider, owner.label]
        if others == [owner.id] or not owner.label:
            return None
        activities = copies.activities(self._connection, others)
        latest = moving.latest_set(activities)
        if owner.is_configured:  # If it comes back as it was, it has its months again without a move.
            return Way(latest, command, "Add the account again")
        if owner.id in activities and moving.is_superseded(activities[owner.id], activities[latest]):
            return Way(latest, command, "Add an account for this customer")
        return None

    def _customer_id(self, owner: AccountRef) -> str:
        """Of the configured account that has the set's label."""
        if self._config.account(owner.provider, owner.label):
            return owner.label
        return self._masked_ids.get((owner.provider, owner.label), "") if MASK in owner.label else ""

    @cached_property
    def _masked_ids(self) -> dict[tuple[str, str], str]:
        found = {}
        for provider, own in self._config.accounts.items():
            for customer_id in own:
                found[provider, masked_label(self._keys, customer_id)] = customer_id
        return found

    @cached_property
    def _request_sets(self) -> defaultdict[tuple[str, str], list[str]]:
        """By provider and label, the IDs of the sets that were fetched with a request's own credentials."""
        found = defaultdict[tuple[str, str], list[str]](list)
        for account in self._stored.values():
            if not (account.is_configured or account.is_member):
                found[account.provider, account.label].append(account.id)
        return found

    @cached_property
    def _new_names(self) -> dict[str, str]:
        """An ID's hash does not depend on the provider's name. A name is given only where just one provider fits."""
        hashes = defaultdict[str, set[str]](set)
        for account_id in self._configured_ids | self._stored.keys():
            provider, _, rest = account_id.partition("/")
            hashes[provider].add(rest)
        names = {}
        for old in hashes.keys() - self._config.providers.keys():
            fitting = [name for name in self._config.providers if hashes.get(name, set()) & hashes[old]]
            if len(fitting) == 1:
                names[old] = fitting[0]
        return names
