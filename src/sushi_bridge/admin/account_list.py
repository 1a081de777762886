"""The accounts that an ERM can ask for, as the console lists them: the configured ones, and those that have asked."""

from collections import defaultdict
from collections.abc import Iterable
from heapq import merge
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from sushi_bridge.archive.storage import AccountRef, owner_id
from sushi_bridge.config import Config
from sushi_bridge.gateway.exchange_log import customer_ids_of
from sushi_bridge.harvest.jobs import Requester, account_of
from sushi_bridge.harvest.labels import Labels, masked_label
from sushi_bridge.model.text import natural_order
from sushi_bridge.store import harvests, tables
from sushi_bridge.store.keys import Keys

_account = tables.accounts.c
_IS_NOT_IN_CONFIGURATION = ~_account.is_configured | _account.id.like("%/%/%")  # A member's ID has three parts.
_WITH_MONTHS = select(_account.id, _account.provider, _account.label).where(_IS_NOT_IN_CONFIGURATION)
_failure = tables.failures.c
_FAILED = (  # A failure outlasts its harvest.
    select(_failure.account_id, _failure.provider, func.coalesce(func.nullif(_failure.member, ""), _failure.account))
    .where(_failure.account != "", ~_failure.is_configured | (_failure.member != ""))
    .order_by(_failure.last_at)
)
_ASKED = (
    select(harvests.column.account_id, harvests.column.provider, func.max(harvests.column.account))
    .where(harvests.column.account_id != "")
    .where(harvests.column.account_id.not_in(select(_account.id).where(~_IS_NOT_IN_CONFIGURATION)))
    .group_by(harvests.column.account_id, harvests.column.provider)
    .order_by(func.max(harvests.column.asked_at))
)


class ListedAccount(NamedTuple):
    order: tuple[str, ...]
    ref: AccountRef
    customer_id: str = ""  # Only a configured account has it, since the store keeps just a label.
    consortium: str = ""  # the label of the account that listed this member
    settings_of: str = ""  # the configured account whose credentials apply: itself, or its consortium
    earlier: tuple[AccountRef, ...] = ()  # the sets of months that this ID has under other credentials


class AccountList:
    """It is for one configuration. Naming thousands of configured accounts takes time, so that is done only once."""

    def __init__(self, config: Config, keys: Keys) -> None:
        self.config = config
        self._keys = keys
        self._configured = sorted(
            _listed(account_of(config, keys, provider, Requester(customer_id)), customer_id)
            for provider, accounts in config.accounts.items()
            for customer_id in accounts
        )
        self._by_label = {(each.ref.provider, each.ref.label): each for each in self._configured}
        self._by_label |= {(each.ref.provider, each.customer_id): each for each in self._configured}
        self._by_label |= {(each.ref.provider, masked_label(keys, each.customer_id)): each for each in self._configured}
        self._by_id = {each.ref.id: each for each in self._configured}
        # The provider and the ERM's ID of each account that has a customer ID. The key is in lower case.
        self.by_customer_id: dict[str, list[tuple[str, str]]] = {}
        for each in self._configured:
            for customer_id in customer_ids_of(config, each.ref.provider, each.customer_id):
                self.by_customer_id.setdefault(customer_id.casefold(), []).append((each.ref.provider, each.customer_id))

    def find(self, connection: Connection, provider: str = "", words: str = "") -> Iterable[ListedAccount]:
        """In natural order. `words` is a part of the ID that the ERM sends, or a whole customer ID of either side."""
        wanted = words.casefold()
        named = set(self.by_customer_id.get(wanted, ()))
        labels = Labels(connection, self.config, self._keys)
        for listed in merge(self._configured, self._others(connection)):
            each = _as_shown(listed, labels)
            is_named = wanted in each.ref.label.casefold() or wanted in each.consortium.casefold()
            if provider in ("", each.ref.provider) and (is_named or (each.ref.provider, each.customer_id) in named):
                yield each

    def get(self, connection: Connection, provider: str, label: str, account_id: str = "") -> ListedAccount | None:
        """An account that is not configured is known by its ID in the store."""
        found = self._get(connection, provider, label, account_id)
        return found and _as_shown(found, Labels(connection, self.config, self._keys))

    def _get(self, connection: Connection, provider: str, label: str, account_id: str) -> ListedAccount | None:
        named = self._by_label.get((provider, label))
        if not account_id or (named and named.ref.id == account_id):
            return named
        if account_id in self._by_id:
            return self._by_id[account_id]
        for each in self._others(connection):
            for ref in (each.ref, *each.earlier):
                if ref.id == account_id:
                    return each._replace(ref=ref, earlier=tuple(set(each.earlier) - {ref}))
        return None

    def _others(self, connection: Connection) -> list[ListedAccount]:
        """Of the credentials that have been sent with one customer ID, the latest stand for it."""
        oldest_first: dict[str, AccountRef] = {}
        for account_id, provider, label in chain.from_iterable(
            map(connection.execute, (_WITH_MONTHS, _FAILED, _ASKED))
        ):
            oldest_first.pop(account_id, None)
            if provider in self.config.providers and account_id not in self._by_id:
                oldest_first[account_id] = AccountRef(account_id, provider, label, is_configured=False)
        sets, members = defaultdict[tuple[str, str], list[AccountRef]](list), []
        for ref in oldest_first.values():
            if ref.is_member:
                members.append(ref)
            elif (ref.provider, ref.label) not in self._by_label:  # The configured account has taken its place.
                sets[ref.provider, ref.label].append(ref)
        found = [_listed(last)._replace(earlier=tuple(earlier)) for *earlier, last in sets.values()]
        latest = {each.ref.id: each for each in found}
        for ref in members:
            consortium_id = owner_id(ref.id)
            if owner := self._by_id.get(consortium_id) or latest.get(consortium_id):
                order = (*owner.order, natural_order(ref.label))  # The members come right after their consortium.
                found.append(ListedAccount(order, ref, consortium=owner.ref.label, settings_of=owner.customer_id))
        return sorted(found)


def _as_shown(account: ListedAccount, labels: Labels) -> ListedAccount:
    label = labels.shown(account.ref.label)
    if label != account.ref.label:
        account = account._replace(ref=account.ref._replace(label=label))
    if account.consortium:
        account = account._replace(consortium=labels.shown(account.consortium))
    return account


def _listed(ref: AccountRef, customer_id: str = "") -> ListedAccount:
    order = (natural_order(ref.label), ref.label, ref.provider)
    return ListedAccount(order, ref, customer_id, settings_of=customer_id)
