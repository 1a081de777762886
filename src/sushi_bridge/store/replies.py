"""Providers' replies as they came, compressed and encrypted. They are part of the record, and no answer needs them."""

from collections.abc import Collection, Iterator, Sequence

import msgspec
from isal import isal_zlib
from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import Connection, bindparam, insert, select, update

from sushi_bridge.model.exchange import SIZE_BYTES, ProviderCall, RawReply, ReplyFacts
from sushi_bridge.model.months import MonthRange
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import bodies, replies

_CHUNK_BYTES = 2**18

_ADD, _ADD_BODY = insert(replies), insert(bodies)
_BODY = select(bodies.c.data).where(bodies.c.id == bindparam("key"))


class StoredReply(Struct, frozen=True):
    id: str
    old_scope: str  # Version 0.2.0 kept the reply under this, and it is not in the archive yet.
    first_month: str
    last_month: str
    fetched_at: float
    size: int  # as stored
    facts: bytes  # sealed

    @property
    def months(self) -> MonthRange:
        return MonthRange.read(self.first_month, self.last_month)

    def facts_with(self, keys: Keys) -> ReplyFacts:
        return msgspec.json.decode(keys.open(self.facts, self.id), type=ReplyFacts)


def reply_id(delivery_id: str, number: int) -> str:
    return f"{delivery_id}-{number}" if number else delivery_id


def add(
    connection: Connection,
    keys: Keys,
    key: str,
    raw: RawReply,
    window: MonthRange | None,
    calls: Sequence[ProviderCall],
    now: float,
) -> int:
    """Gives the bytes that it takes."""
    facts = keys.seal(msgspec.json.encode(replace(raw.facts, window=window, calls=calls)), key)
    data, months = keys.seal(raw.data, key), raw.query.months
    reply = StoredReply(key, "", str(months.first), str(months.last), now, len(facts) + len(data), facts)
    connection.execute(_ADD, asdict(reply))
    connection.execute(_ADD_BODY, {"id": key, "data": data})
    return reply.size


def get(connection: Connection, key: str) -> StoredReply | None:
    row = connection.execute(select(replies).filter_by(id=key)).first()
    return StoredReply(*row) if row else None


def unclaimed_scopes(connection: Connection) -> list[str]:
    """One for each reply of version 0.2.0 that is not in the archive yet."""
    return list(connection.scalars(select(replies.c.old_scope).where(replies.c.old_scope != "")))


def unclaimed(connection: Connection, scopes: Collection[str]) -> list[StoredReply]:
    """The oldest first."""
    query = select(replies).where(replies.c.old_scope.in_(scopes)).order_by(replies.c.fetched_at)
    return [StoredReply(*row) for row in connection.execute(query)]


def claim(connection: Connection, key: str) -> bool:
    """The reply stays, as part of the record. False where it has been claimed already."""
    own = update(replies).where(replies.c.id == key, replies.c.old_scope != "")
    return bool(connection.execute(own.values(old_scope="")).rowcount)


def sealed_body(connection: Connection, key: str) -> bytes:
    """A reply that has just been removed is empty."""
    return connection.scalar(_BODY, {"key": key}) or b""


def opened(sealed: bytes, keys: Keys, key: str) -> tuple[int, Iterator[bytes]]:
    """The size that is kept, and those bytes."""
    plain = memoryview(keys.open(sealed, key) if sealed else b"")
    return int.from_bytes(plain[:SIZE_BYTES]), _inflated(plain[SIZE_BYTES:])


def _inflated(data: memoryview) -> Iterator[bytes]:
    inflater, step = isal_zlib.decompressobj(), _CHUNK_BYTES // 16
    for start in range(0, len(data), step):
        yield inflater.decompress(data[start : start + step])
    yield inflater.flush()
