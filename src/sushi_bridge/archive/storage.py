"""The archive's rows in the store: reading months back, writing deliveries, and consortia's lists of members."""

import logging
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from isal import isal_zlib
from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from sushi_bridge.model import blocks
from sushi_bridge.model.delivery import Delivery
from sushi_bridge.model.months import Month, MonthRange, MonthState, Verdict
from sushi_bridge.model.usage import Member
from sushi_bridge.months import copies
from sushi_bridge.months.copies import SERVED, ChosenCopies, Copy, CopyOrigin, Status
from sushi_bridge.months.placing import Handover, Placement, Version
from sushi_bridge.reports.plans import Plan
from sushi_bridge.reports.recipes import Recipe
from sushi_bridge.spool import Spool
from sushi_bridge.store import tables
from sushi_bridge.store.database import Database, StoreError, upsert

_BLOCKS_IN_TRANSACTION = 50
_COPY_BYTES = 400  # This is about what a row of `copies` takes, with its indexes.

log = logging.getLogger(__name__)


class Marks(NamedTuple):
    """Keyed hashes that keep some of an account's copies to those whom they are known to concern."""

    release_5: str  # of the customer and platform, where Release 5 has others than Release 5.1
    credentials: str  # of all that is sent for a configured account


class AccountRef(NamedTuple):
    """Whose months they are. A member's ID starts with the ID of the consortium that listed it."""

    id: str  # the provider's name, a slash, and a keyed hash
    provider: str
    label: str  # the customer ID that the ERM sends
    is_configured: bool
    marks: Marks | None = None  # Without them, every copy is seen.

    @property
    def row(self) -> dict[str, object]:
        return {column.name: getattr(self, column.name) for column in tables.accounts.c}

    @property
    def is_member(self) -> bool:
        return self.id != owner_id(self.id)

    def sees(self, mark: str) -> bool:
        return not mark or not self.marks or mark in self.marks

    def mark_for(self, arrival: "NewDelivery") -> str:
        """A wholly empty reply may be a provider's answer to wrong credentials, so it counts only for those."""
        if not self.marks or arrival.origin is not CopyOrigin.API:
            return ""
        if not arrival.has_usage and self.marks.credentials:
            return self.marks.credentials
        if arrival.delivery.release == "5":
            return self.marks.release_5
        return ""


def owner_id(account_id: str) -> str:
    """A member's consortium, or else the account itself."""
    return "/".join(account_id.split("/")[:2])


@dataclass(frozen=True)
class NewDelivery:
    """A delivery on its way into the archive."""

    delivery: Delivery
    blocks: Sequence[Spool]  # for each of its summaries
    verdicts: Mapping[Month, Verdict]  # of the months that it is to give
    is_settled: bool = True
    origin: CopyOrigin = CopyOrigin.API

    @property
    def has_usage(self) -> bool:
        return any(verdict.state.has_usage for verdict in self.verdicts.values())

    @property
    def size(self) -> int:
        return sum(spool.size for spool in self.blocks) + _COPY_BYTES * len(self.verdicts)


class MemberList(NamedTuple):
    members: Sequence[Member]
    fetched_at: float
    fresh_until: float

    def is_fresh(self, now: float) -> bool:
        return copies.is_within(self.fetched_at, now, self.fresh_until)


class PastMonth(NamedTuple):
    month: Month
    state: MonthState
    release: str
    fetched_at: float


class Damaged(Exception):
    def __init__(self, delivery_id: str) -> None:
        super().__init__("a part of the archive cannot be decrypted")
        self.delivery_id = delivery_id


# These statements are built once, which halves the cost of those that every request runs.
_copy = tables.copies.c
_OF_SOURCE = (_copy.account == bindparam("account"), _copy.source == bindparam("source"))
_IN_RANGE = select(tables.copies).where(
    *_OF_SOURCE,
    _copy.month.between(bindparam("first"), bindparam("last")),
    _copy.status != Status.REPLACED,
    _copy.status != Status.DAMAGED,
)
_OF_ACCOUNT = select(tables.copies).where(_copy.account == bindparam("account"))
_CURRENT = select(_copy.month, _copy.state, _copy.release, _copy.fetched_at, _copy.mark).where(
    *_OF_SOURCE, _copy.status == Status.CURRENT, _copy.origin == CopyOrigin.API
)
_RELEASE = update(tables.copies).where(_copy.account == bindparam("key"), _copy.is_withheld).values(is_withheld=False)
_CHANGE_MARK = (
    update(tables.copies)
    .where(_copy.account == bindparam("key"), _copy.mark == bindparam("old"), _copy.release == bindparam("of_release"))
    .values(mark=bindparam("new"))
)
_FACTS = select(tables.deliveries.c.facts).where(tables.deliveries.c.id == bindparam("key"))
_BLOCK = select(tables.blocks.c.data).where(
    tables.blocks.c.delivery == bindparam("key"), tables.blocks.c.place == bindparam("place")
)
_ADD_DELIVERY, _ADD_BLOCK = insert(tables.deliveries), insert(tables.blocks)
_USE_DELIVERY = update(tables.deliveries).where(tables.deliveries.c.id == bindparam("key")).values(unused_since=0)


class Archive:
    def __init__(self, database: Database) -> None:
        self.database = database

    def look_up(self, connection: Connection, account: AccountRef, recipe: Recipe, months: MonthRange) -> ChosenCopies:
        found = [copy for copy in _copies_in(connection, account, recipe.source, months) if not copy.is_withheld]
        chosen = copies.choose(recipe, found, self.deliveries(connection, found))
        held_back = [Month.stored(copy.month) for copy in found if copy.status == Status.HELD_BACK]
        return ChosenCopies(months, chosen, held_back)

    def reports_held(
        self, connection: Connection, account: AccountRef, recipes: Sequence[Recipe], months: MonthRange
    ) -> list[Recipe]:
        """Those of a source's recipes that the API has answered for any of these months."""
        found = [copy for copy in _copies_in(connection, account, recipes[0].source, months) if not copy.is_imported]
        deliveries = self.deliveries(connection, found).values()
        return [recipe for recipe in recipes if any(Plan(recipe, each).is_answer for each in deliveries)]

    def history(self, connection: Connection, account: AccountRef, source: str) -> list[PastMonth]:
        """Every current month that came from the API."""
        rows = connection.execute(_CURRENT, {"account": account.id, "source": source})
        seen = (row for row in rows if account.sees(row.mark))
        return [PastMonth(Month.stored(row.month), MonthState(row.state), row.release, row.fetched_at) for row in seen]

    def deliveries_of(self, connection: Connection, account: AccountRef) -> list[Delivery]:
        """Those of the account's current months."""
        rows = connection.execute(_OF_ACCOUNT.where(_copy.status == Status.CURRENT), {"account": account.id})
        return list(self.deliveries(connection, [Copy(*row) for row in rows]).values())

    def imported_copies(self, connection: Connection, account: AccountRef, digest: str) -> list[Copy]:
        """Those that files with this content have brought, also where others go before them."""
        query = _OF_ACCOUNT.where(_copy.origin != CopyOrigin.API, _copy.status != Status.DAMAGED)
        found = [Copy(*row) for row in connection.execute(query, {"account": account.id})]
        same = {key for key, each in self.deliveries(connection, found).items() if each.digest == digest}
        return [copy for copy in found if copy.delivery in same]

    def deliveries(self, connection: Connection, found: Iterable[Copy]) -> dict[str, Delivery]:
        """A damaged one is left out. Its months count as not held, and are set aside when they come anew."""
        deliveries = {}
        for key in dict.fromkeys(copy.delivery for copy in found):
            with suppress(Damaged):
                facts = self._open(connection.scalar(_FACTS, {"key": key}), key, key)
                deliveries[key] = msgspec.msgpack.decode(facts, type=Delivery)
        return deliveries

    def read_blocks(self, delivery: Delivery, number: int) -> Iterator[blocks.Block]:
        """Raises Damaged. No connection is held between blocks."""
        first = sum(summary.blocks for summary in delivery.summaries[:number])
        for place in range(first, first + delivery.summaries[number].blocks):
            with self.database.reading() as connection:
                sealed = connection.scalar(_BLOCK, {"key": delivery.id, "place": place})
            yield blocks.decode(self._open(sealed, f"{delivery.id}/{place}", delivery.id))

    def set_aside(self, damaged: Damaged) -> None:
        """Its months then count as not held."""
        with self.database.writing() as connection:
            _set_aside(connection, damaged.delivery_id)

    def _open(self, sealed: bytes | None, owner: str, delivery_id: str) -> bytes:
        try:
            return isal_zlib.decompress(self.database.keys.open(sealed or b"", owner))
        except (InvalidTag, ValueError):
            raise Damaged(delivery_id) from None

    def write_blocks(self, arrival: NewDelivery, now: float) -> None:
        """No request sees them until `make_current`. After a crash, the sweep removes them."""
        key = arrival.delivery.id
        facts = self._seal(arrival.delivery, key)
        record = {
            "id": key,
            "fetched_at": arrival.delivery.fetched_at,
            "unused_since": now,
            "size": len(facts) + arrival.size,
            "facts": facts,
        }
        rows = self._block_rows(arrival)
        batch = list(islice(rows, _BLOCKS_IN_TRANSACTION))
        with self.database.writing() as connection:
            connection.execute(_ADD_DELIVERY, record)
            if batch:
                connection.execute(_ADD_BLOCK, batch)
        while batch := list(islice(rows, _BLOCKS_IN_TRANSACTION)):
            with self.database.writing() as connection:
                connection.execute(_ADD_BLOCK, batch)

    def _block_rows(self, arrival: NewDelivery) -> Iterator[dict[str, object]]:
        key = arrival.delivery.id
        pieces = (spool.compressed(number) for spool in arrival.blocks for number in range(len(spool)))
        for place, piece in enumerate(pieces):
            yield {"delivery": key, "place": place, "data": self.database.keys.seal(piece, f"{key}/{place}")}

    def _seal(self, value: object, owner: str) -> bytes:
        return self.database.keys.seal(isal_zlib.compress(msgspec.msgpack.encode(value), 1), owner)

    def make_current(
        self,
        connection: Connection,
        account: AccountRef,
        arrival: NewDelivery,
        recipes: Sequence[Recipe],
        now: float,
        retry_at: float = 0,
    ) -> dict[Month, MonthState]:
        """Gives the state that each month has afterwards. One that is not ready stands until `retry_at`."""
        delivery = arrival.delivery
        if not connection.execute(_USE_DELIVERY, {"key": delivery.id}).rowcount:
            raise StoreError("the new blocks were removed before their months were made current")
        upsert(connection, tables.accounts, [account.row])
        if arrival.has_usage:
            _trust_credentials(connection, account, arrival)
        everyones = _copies_in(connection, account._replace(marks=None), delivery.query.source, delivery.months)
        found = [copy for copy in everyones if account.sees(copy.mark) or _is_disproved(copy, arrival)]
        held = self._versions(connection, found, recipes)
        plans = _plans(delivery, recipes) if held else {}  # Plans serve only to compare copies.
        states, placements = {}, []
        for month, verdict in arrival.verdicts.items():
            new = Version(_new_copy(account, arrival, month, retry_at), plans)
            placement = Placement(held[month], self.database.keys, now)
            states[month] = placement.add(new, is_undecided=verdict.is_undecided)
            placements.append(placement)
        saved = _save(connection, placements)
        if restated := sorted({copy.month for copy in saved if copy.replaced_at == now}):
            whose = {"provider": account.provider, "account": account.label}
            log.warning({"event": "restatement", **whose, "months": restated})
        if found or not saved:
            mark_unused(connection, {delivery.id, *(copy.delivery for copy in found)}, now)
        return states

    def accept(self, connection: Connection, held_back: Copy, recipes: Sequence[Recipe], now: float) -> None:
        """The copies that it replaces are kept, and their figures count as restated."""
        month = Month.stored(held_back.month)
        account = AccountRef(held_back.account, "", "", is_configured=False)
        found = _copies_in(connection, account, held_back.source, MonthRange(month, month))
        placement = Placement(self._versions(connection, found, recipes)[month], self.database.keys, now)
        placement.accept(held_back.id)
        _save(connection, [placement])

    def _versions(
        self, connection: Connection, found: Sequence[Copy], recipes: Sequence[Recipe]
    ) -> defaultdict[Month, list[Version]]:
        deliveries = self.deliveries(connection, found)
        plans = {key: _plans(delivery, recipes) for key, delivery in deliveries.items()}
        for key in {copy.delivery for copy in found} - plans.keys():
            _set_aside(connection, key)
        versions = defaultdict[Month, list[Version]](list)
        for copy in found:
            if copy.delivery in plans:
                versions[Month.stored(copy.month)].append(Version(copy, plans[copy.delivery]))
        return versions

    def member_list(self, connection: Connection, account: AccountRef) -> MemberList | None:
        row = connection.execute(select(tables.members).where(tables.members.c.account == account.id)).first()
        if not row:
            return None
        try:
            members = msgspec.msgpack.decode(self._open(row.data, row.id, row.id), type=list[Member])
        except Damaged:
            return None
        return MemberList(members, row.fetched_at, row.fresh_until)

    def save_members(self, connection: Connection, account: AccountRef, members: Sequence[Member], at: float) -> None:
        key = secrets.token_hex(16)
        data = self._seal(members, key)
        row = {"account": account.id, "id": key, "fetched_at": at, "fresh_until": at + copies.FRESH_SECONDS}
        upsert(connection, tables.accounts, [account.row])
        upsert(connection, tables.members, [{**row, "data": data}])


def _copies_in(connection: Connection, account: AccountRef, source: str, months: MonthRange) -> list[Copy]:
    wanted = {"account": account.id, "source": source, "first": str(months.first), "last": str(months.last)}
    return [Copy(*row) for row in connection.execute(_IN_RANGE, wanted) if account.sees(row.mark)]


def _is_disproved(copy: Copy, arrival: NewDelivery) -> bool:
    """Usage also restates a month that was empty under other credentials, since a client may have been told so."""
    verdict = arrival.verdicts.get(Month.stored(copy.month))
    return bool(verdict and verdict.state.has_usage and not copy.month_state.has_usage)


def _trust_credentials(connection: Connection, account: AccountRef, arrival: NewDelivery) -> None:
    """Usage shows that the credentials are accepted, so what they brought before can be served without a doubt."""
    connection.execute(_RELEASE, {"key": account.id})
    if account.marks and account.marks.credentials and arrival.origin is CopyOrigin.API:
        marks = {"old": account.marks.credentials, "new": account.mark_for(arrival)}
        connection.execute(_CHANGE_MARK, {"key": account.id, "of_release": arrival.delivery.release, **marks})


def _plans(delivery: Delivery, recipes: Sequence[Recipe]) -> dict[str, Plan]:
    plans = (Plan(recipe, delivery) for recipe in recipes)
    return {plan.recipe.name: plan for plan in plans if plan.is_answer}


def _new_copy(account: AccountRef, arrival: NewDelivery, month: Month, retry_at: float) -> Copy:
    delivery, verdict = arrival.delivery, arrival.verdicts[month]
    is_awaited = verdict.state is MonthState.NOT_READY or 3031 in delivery.said_of_all
    fresh_until = delivery.fetched_at + copies.FRESH_SECONDS
    if is_awaited:
        fresh_until = retry_at
    return Copy(
        id=secrets.token_hex(8),
        account=account.id,
        source=delivery.query.source,
        month=str(month),
        delivery=delivery.id,
        status=Status.CURRENT,
        state=verdict.state,
        reason=verdict.reason,
        release=delivery.release,
        fetched_at=delivery.fetched_at,
        checked_at=delivery.fetched_at,
        fresh_until=fresh_until,
        is_settled=arrival.is_settled and not is_awaited,
        mark=account.mark_for(arrival),
        origin=arrival.origin,
    )


def _save(connection: Connection, placements: Sequence[Placement]) -> list[Copy]:
    """Gives the copies that are new or have changed."""
    saved = [copy for each in placements for copy in each.saved]
    upsert(connection, tables.copies, list(map(asdict, saved)))
    for placement in placements:
        for handover in placement.handovers:
            _pass_on_recipients(connection, handover)
    remove_copies(connection, [key for each in placements for key in each.removed])
    return saved


def _pass_on_recipients(connection: Connection, handover: Handover) -> None:
    query = select(tables.recipients.c.client).filter_by(copy=handover.old_id, report=handover.report)
    clients = connection.scalars(query)
    rows = [{"copy": handover.new_id, "client": client, "report": handover.report} for client in clients]
    upsert(connection, tables.recipients, rows)


def withhold(connection: Connection, account: AccountRef) -> None:
    """After a refusal, months that were fetched with the request's own credentials are no longer served."""
    if not account.is_configured:
        connection.execute(update(tables.copies).where(_copy.account == account.id).values(is_withheld=True))
        connection.execute(delete(tables.members).where(tables.members.c.account == account.id))


def _set_aside(connection: Connection, delivery_id: str) -> None:
    damaged = update(tables.copies).where(_copy.delivery == delivery_id, _copy.status.in_(SERVED))
    if months := connection.execute(damaged.values(status=Status.DAMAGED)).rowcount:
        log.error("%d months of the archive cannot be decrypted. They are set aside, and fetched again.", months)


def remove_copies(connection: Connection, copy_ids: Sequence[str]) -> None:
    if copy_ids:
        keys = [{"key": each} for each in copy_ids]
        connection.execute(delete(tables.recipients).where(tables.recipients.c.copy == bindparam("key")), keys)
        connection.execute(delete(tables.copies).where(_copy.id == bindparam("key")), keys)


def mark_unused(connection: Connection, delivery_ids: Collection[str], now: float) -> None:
    """A request may still be reading their blocks, so the sweep removes them only later."""
    column = tables.deliveries.c
    is_used = select(_copy.id).where(_copy.delivery == column.id).exists()
    unused = update(tables.deliveries).where(column.id == bindparam("key"), ~is_used).values(unused_since=now)
    if delivery_ids:
        connection.execute(unused, [{"key": each} for each in delivery_ids])
