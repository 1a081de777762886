"""Providers' replies, compressed and encrypted. A reply is written in one transaction, so none is ever partial."""

from collections.abc import Iterable

from isal import isal_zlib
from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, bindparam, insert, select, update

from sushi_bridge.model.months import MonthRange
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.sweep import remove
from sushi_bridge.store.tables import bodies, replies


class StoredReply(Struct, frozen=True):
    id: str
    scope: str
    first_month: str
    last_month: str
    month_states: str  # a MonthState for each
    fetched_at: float
    fresh_until: float
    collected: bool
    size: int  # as stored
    facts: bytes  # sealed: what else it takes to read the body as it was first read

    @property
    def months(self) -> MonthRange:
        return MonthRange.read(self.first_month, self.last_month)

    def states_of(self, months: MonthRange) -> str:
        return "".join(state for month, state in zip(self.months, self.month_states, strict=True) if month in months)


_column = replies.c
_COVERING = (
    select(replies)
    .where(_column.scope == bindparam("scope"))
    .where(_column.first_month <= bindparam("first"), _column.last_month >= bindparam("last"))
    .order_by(_column.fetched_at.desc())
)
_ADD, _ADD_BODY = insert(replies), insert(bodies)
_BODY = select(bodies.c.data).where(bodies.c.id == bindparam("key"))
_COLLECT = update(replies).where(_column.id == bindparam("key"))


def compress(body: bytes | bytearray) -> bytes:
    # ISA-L is several times as fast as zlib, and shrinks a report about eightfold.
    return len(body).to_bytes(8) + isal_zlib.compress(body, 1)


def body(connection: Connection, keys: Keys, reply_id: str) -> bytes | None:
    packed = connection.scalar(_BODY, {"key": reply_id})
    if not packed:
        return None
    plain = memoryview(keys.open(packed, reply_id))
    return isal_zlib.decompress(plain[8:], bufsize=int.from_bytes(plain[:8]) + 1)


def add(connection: Connection, reply: StoredReply, packed: bytes) -> None:
    connection.execute(_ADD, asdict(reply))
    connection.execute(_ADD_BODY, {"id": reply.id, "data": packed})


def get(connection: Connection, reply_id: str) -> StoredReply | None:
    row = connection.execute(select(replies).where(_column.id == reply_id)).first()
    return StoredReply(*row) if row else None


def covering(connection: Connection, scope: str, months: MonthRange) -> list[StoredReply]:
    """The newest first."""
    rows = connection.execute(_COVERING, {"scope": scope, "first": str(months.first), "last": str(months.last)})
    return [StoredReply(*row) for row in rows]


def mark_collected(connection: Connection, collected: Iterable[StoredReply], latest: float) -> None:
    changes = [{"key": each.id, "collected": True, "fresh_until": min(each.fresh_until, latest)} for each in collected]
    connection.execute(_COLLECT, changes)


def remove_overlapping(connection: Connection, scope: str, months: MonthRange) -> None:
    overlaps = (_column.first_month <= str(months.last)) & (_column.last_month >= str(months.first))
    remove(connection, replies, (_column.scope == scope) & overlaps)


def remove_scope(connection: Connection, scope: str) -> None:
    remove(connection, replies, _column.scope == scope)
