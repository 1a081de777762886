"""What the operator, the size limit and the sweep may do to the archive."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Column, ColumnElement, Connection, delete, func, literal, or_, select, true, update

from sushi_bridge.archive.storage import AccountRef, Archive, mark_unused, remove_copies
from sushi_bridge.model.delivery import Delivery
from sushi_bridge.model.months import Month, MonthRange, MonthState
from sushi_bridge.model.times import HOUR
from sushi_bridge.months.copies import Change, Copy, CopyOrigin, Status
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.store.database import upsert
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import accounts, blocks, copies, deliveries, members, recipients

_UNUSED_SECONDS = HOUR
_SWEPT_AT_ONCE = 5000
_WITH_USAGE = [state for state in MonthState if state.has_usage]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """A part of the archive. Whatever is left empty narrows nothing."""

    provider: str = ""
    account_ids: Collection[str] | None = None  # Each also stands for its members.
    first: Month | None = None
    last: Month | None = None
    source: str = ""

    def has_account(self, column: Column[str]) -> ColumnElement[bool]:
        """LIKE is not used, since SQLite's ignores letter case and a provider's name does not."""
        chosen: ColumnElement[bool] = _starts(column, f"{self.provider}/") if self.provider else true()
        if self.account_ids is not None:
            among: ColumnElement[bool] = column.in_(self.account_ids)
            for each in self.account_ids:
                among |= _starts(column, f"{each}/")
            chosen &= among
        return chosen

    def overlaps(self, first: Column[str], last: Column[str]) -> ColumnElement[bool]:
        return (last >= str(self.first or "0000")) & (first <= str(self.last or "9999-12"))

    @property
    def of_copies(self) -> ColumnElement[bool]:
        chosen = self.has_account(copies.c.account) & self.overlaps(copies.c.month, copies.c.month)
        return chosen & (copies.c.source == self.source) if self.source else chosen


def _starts(column: Column[str], start: str) -> ColumnElement[bool]:
    return func.substr(column, 1, len(start)) == start


def accounts_labelled(connection: Connection, label: str) -> set[str]:
    return set(connection.scalars(select(accounts.c.id).where(accounts.c.label == label)))


class Contents(NamedTuple):
    """The months of one account and source."""

    account: AccountRef
    source: str
    months: dict[
        str, set[Month]
    ]  # by a current copy's state, by another's status, or under WITHHELD; some also under IMPORTED
    fetched_at: float


WITHHELD, IMPORTED = "withheld", "imported"


def contents(connection: Connection, choice: Choice) -> list[Contents]:
    known = {row.id: AccountRef(*row) for row in connection.execute(select(accounts))}
    names = ("account", "source", "month", "status", "state", "is_withheld", "fetched_at", "origin")
    columns = (copies.c[name] for name in names)
    query = select(*columns).where(choice.of_copies, copies.c.status != Status.SPARE)
    months = defaultdict[tuple[str, str], dict[str, set[Month]]](lambda: defaultdict(set))
    latest = defaultdict[tuple[str, str], float](float)
    for account, source, month, status, state, is_withheld, fetched_at, origin in connection.execute(query):
        group = state if status == Status.CURRENT else status
        if is_withheld:
            group = WITHHELD
        months[account, source][group].add(Month.stored(month))
        if origin != CopyOrigin.API and status == Status.CURRENT:
            months[account, source][IMPORTED].add(Month.stored(month))
        latest[account, source] = max(latest[account, source], fetched_at)
    for own in months.values():  # A month that one copy gives is not lacking because another copy lacks it.
        own[MonthState.NO_USAGE] -= own[MonthState.USAGE] | own[MonthState.PARTIAL]
        for state in (MonthState.NOT_READY, MonthState.GONE):
            own[state] -= own[MonthState.USAGE] | own[MonthState.PARTIAL] | own[MonthState.NO_USAGE]
    return [Contents(known[account], source, own, latest[account, source]) for (account, source), own in months.items()]


class Restatement(NamedTuple):
    account: AccountRef
    month: str
    at: float
    changes: Sequence[Change]
    recipients: Sequence[str]  # the clients that were given the old figures of a report that changed


def restatements(connection: Connection, keys: Keys, choice: Choice) -> list[Restatement]:
    """The newest first."""
    query = select(copies, accounts).join(accounts, accounts.c.id == copies.c.account)
    query = query.where(choice.of_copies, copies.c.replaced_at > 0).order_by(
        copies.c.replaced_at.desc(), copies.c.month
    )
    found = []
    for row in connection.execute(query).all():
        copy, account = Copy(*row[: len(copies.c)]), AccountRef(*row[len(copies.c) :])
        changes = copy.opened_changes(keys)
        given = select(recipients.c.client, recipients.c.report).where(recipients.c.copy == copy.id)
        names = sorted(
            f"{client} ({report})" for client, report in connection.execute(given) if may_differ(report, changes)
        )
        found.append(Restatement(account, copy.month, copy.replaced_at, changes, names))
    return found


def may_differ(report: str, changes: Sequence[Change]) -> bool:
    """Changes are not recorded for a consortium's reports, and those of a damaged record are not known."""
    return not changes or report.startswith("CR") or any(change.report == report for change in changes)


def note_recipients(connection: Connection, given: Collection[tuple[str, str, str]]) -> None:
    """Each is the ID of a copy, a client, and a report that this client was given from it."""
    upsert(connection, recipients, [{"copy": copy, "client": client, "report": name} for copy, client, name in given])


class MonthCopy(NamedTuple):
    copy: Copy
    delivery: Delivery | None  # None where it cannot be decrypted
    recipients: Sequence[str]  # the clients that were given the report from it


def copies_of_month(
    connection: Connection, archive: Archive, account_id: str, recipe: Recipe, month: Month
) -> list[MonthCopy]:
    """Every copy that is kept, whether or not it counts. The newest comes first."""
    query = select(copies).where(copies.c.account == account_id, copies.c.source == recipe.source)
    query = query.where(copies.c.month == str(month)).order_by(copies.c.fetched_at.desc())
    found = [Copy(*row) for row in connection.execute(query)]
    opened = archive.deliveries(connection, found)
    clients = select(recipients.c.client).where(recipients.c.report == recipe.name).order_by(recipients.c.client)
    return [
        MonthCopy(copy, opened.get(copy.delivery), connection.scalars(clients.filter_by(copy=copy.id)).all())
        for copy in found
    ]


def reports_given(
    connection: Connection, account_ids: Collection[str], months: MonthRange
) -> list[tuple[str, str, str | None]]:
    """Each account and source that has any of these months, with each report that a client was given from them."""
    query = select(copies.c.account, copies.c.source, recipients.c.report).distinct()
    query = query.outerjoin(recipients, recipients.c.copy == copies.c.id)
    query = query.where(copies.c.account.in_(account_ids), copies.c.month.between(str(months.first), str(months.last)))
    return [(account_id, source, report) for account_id, source, report in connection.execute(query)]


def reports_in_use(connection: Connection, first: Month) -> list[tuple[str, str]]:
    """Each account with each report that a client was given for this month or a later one."""
    query = select(copies.c.account, recipients.c.report).join(recipients, recipients.c.copy == copies.c.id)
    return [
        (account_id, report)
        for account_id, report in connection.execute(query.where(copies.c.month >= str(first)).distinct())
    ]


def mark_stale(connection: Connection, choice: Choice, *, with_members: bool = True) -> None:
    """The next request asks the provider, and until then the held copy stands in."""
    chosen = choice.of_copies if with_members else choice.of_copies & copies.c.account.in_(choice.account_ids or [])
    connection.execute(update(copies).where(chosen).values(fresh_until=0, is_settled=False))
    if with_members:
        connection.execute(update(members).where(choice.has_account(members.c.account)).values(fresh_until=0))


def count_fetched(connection: Connection, choice: Choice, providers: Collection[str]) -> int:
    """How many of the months these providers' APIs are asked for. They are not asked for one that a file has filled."""
    months = select(copies.c.account, copies.c.source, copies.c.month).where(choice.of_copies)
    of_providers = copies.c.account.in_(select(accounts.c.id).where(accounts.c.provider.in_(providers)))
    is_whole = copies.c.state.in_([MonthState.USAGE, MonthState.NO_USAGE])
    filled = months.where(copies.c.origin != CopyOrigin.API, copies.c.status == Status.CURRENT, is_whole)
    return (
        connection.scalar(select(func.count()).select_from(months.where(of_providers).except_(filled).subquery())) or 0
    )


def held_back(connection: Connection, choice: Choice) -> list[Copy]:
    """The oldest first."""
    query = select(copies).where(choice.of_copies, copies.c.status == Status.HELD_BACK)
    return [Copy(*row) for row in connection.execute(query.order_by(copies.c.fetched_at))]


def remove(connection: Connection, choice: Choice, now: float) -> None:
    found = connection.execute(select(copies.c.id, copies.c.delivery).where(choice.of_copies)).all()
    remove_copies(connection, [row.id for row in found])
    delivery_ids = {row.delivery for row in found}
    mark_unused(connection, delivery_ids, now)
    unused = connection.scalars(select(deliveries.c.id).where(deliveries.c.unused_since > 0))
    _remove_deliveries(connection, delivery_ids.intersection(unused))
    if not (choice.first or choice.last or choice.source):
        connection.execute(delete(members).where(choice.has_account(members.c.account)))
        connection.execute(delete(accounts).where(choice.has_account(accounts.c.id)))


def months_in_common(connection: Connection, old_start: str, new_start: str) -> int:
    """How many known months a move would bring to an account that has them already."""
    other = copies.alias()
    moved = literal(new_start) + func.substr(copies.c.account, len(old_start) + 1)
    same = (other.c.account == moved) & (other.c.source == copies.c.source) & (other.c.month == copies.c.month)
    known = [state for state in MonthState if state.is_known]
    both = select(func.count()).select_from(copies.join(other, same)).where(_starts(copies.c.account, old_start))
    for table in (copies, other):
        both = both.where(table.c.status == Status.CURRENT, table.c.state.in_(known))
    return connection.scalar(both) or 0


def move(connection: Connection, old_start: str, new_start: str, target: AccountRef | None) -> None:
    """Gives the months of each account whose ID starts so to the one whose ID starts otherwise. None is deleted.

    Where both accounts have a month, both copies stay, and the usual ranking chooses between them.
    """
    for row in connection.execute(select(accounts).where(_starts(accounts.c.id, old_start))).all():
        old = AccountRef(*row)
        new = old._replace(id=new_start + old.id.removeprefix(old_start), provider=new_start.partition("/")[0])
        if target:
            new = target if new.id == target.id else new._replace(is_configured=True)
        upsert(connection, accounts, [new.row])
        moving = update(copies).where(copies.c.account == old.id)
        if target:  # The operator has said whose these months are.
            connection.execute(moving.values(is_withheld=False))
            connection.execute(moving.where(copies.c.state.in_(_WITH_USAGE)).values(mark=""))
        connection.execute(moving.values(account=new.id))
        if connection.scalar(select(members.c.id).where(members.c.account == new.id)):
            connection.execute(delete(members).where(members.c.account == old.id))
        connection.execute(update(members).where(members.c.account == old.id).values(account=new.id))
        connection.execute(delete(accounts).where(accounts.c.id == old.id))


class Size(NamedTuple):
    configured: int
    others: int


def size(connection: Connection) -> Size:
    """The bytes of the deliveries that are in use."""
    total = connection.scalar(select(func.sum(deliveries.c.size)).where(deliveries.c.unused_since == 0)) or 0
    others = connection.scalar(select(func.sum(deliveries.c.size)).where(_OF_OTHERS)) or 0
    return Size(int(total - others), int(others))


_OF_OTHERS = deliveries.c.id.in_(
    select(copies.c.delivery).join(accounts, accounts.c.id == copies.c.account).where(~accounts.c.is_configured)
)


class Quota:
    """Keeps the archive under its size. A twentieth stays free, so the sizes need not be summed for every delivery.

    Configured accounts' months are never removed. Where they alone fill the store, the others keep that twentieth.
    """

    def __init__(self) -> None:
        self._added = float("inf")  # since the last sum
        self._was_full = False

    def make_room(self, connection: Connection, allowed: int, coming: int) -> None:
        self._added += coming
        if self._added <= allowed // 20:
            return
        self._added = 0
        used = size(connection)
        if used.configured > allowed and not self._was_full:
            log.error("The store is full: the configured accounts' months alone are larger than max_store_mib.")
        self._was_full = used.configured > allowed
        excess = used.others + coming - max(allowed * 19 // 20 - used.configured, allowed // 20)
        oldest_first = select(deliveries.c.id, deliveries.c.size).where(_OF_OTHERS).order_by(deliveries.c.fetched_at)
        for key, freed in connection.execute(oldest_first).all() if excess > 0 else ():
            remove_copies(connection, connection.scalars(select(copies.c.id).where(copies.c.delivery == key)).all())
            _remove_deliveries(connection, [key])
            if (excess := excess - freed) <= 0:
                break


def sweep(connection: Connection, now: float) -> None:
    """Removes blocks that no month refers to: those of replaced copies, and those that a crash left behind."""
    unused = select(deliveries.c.id).where(deliveries.c.unused_since.between(1, now - _UNUSED_SECONDS))
    _remove_deliveries(connection, connection.scalars(unused.limit(_SWEPT_AT_ONCE)).all())
    owns = (select(table.c.account).where(table.c.account == accounts.c.id).exists() for table in (copies, members))
    connection.execute(delete(accounts).where(~accounts.c.is_configured, ~or_(*owns)))


def _remove_deliveries(connection: Connection, delivery_ids: Collection[str]) -> None:
    for key in delivery_ids:
        connection.execute(delete(blocks).where(blocks.c.delivery == key))
        connection.execute(delete(deliveries).where(deliveries.c.id == key))
