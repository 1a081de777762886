"""Providers' replies as they came, compressed and encrypted. They are part of the record, and no answer needs them."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from isal import isal_zlib
from msgspec import Struct
from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, Connection, bindparam, insert, select

from sushi_bridge.model.exchange import ProviderCall
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.request import Query
from sushi_bridge.model.text import may_occur
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import bodies, replies

_START_BYTES = 2**16  # This much is kept of a reply that is too large.
_CHUNK_BYTES = 2**18
_SIZE_BYTES = 8

_ADD, _ADD_BODY = insert(replies), insert(bodies)
_BODY = select(bodies.c.data).where(bodies.c.id == bindparam("key"))


class ReplyFacts(Struct, frozen=True):
    """These are stored, so a new field needs a default."""

    status: int
    plain: bool  # It was asked for with only dates and credentials.
    window: MonthRange | None
    calls: Sequence[ProviderCall]
    echoed: Sequence[str]  # secrets that may be in the body, to mask wherever it is shown
    query: Query | None = None
    full_size: int = 0  # where only the start is kept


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


class RawReply(NamedTuple):
    """A reply that is ready to be stored."""

    months: MonthRange
    facts: ReplyFacts
    data: bytes


def new_id() -> str:
    return secrets.token_hex(16)


def reply_id(delivery_id: str, number: int) -> str:
    return f"{delivery_id}-{number}" if number else delivery_id


def raw_reply(
    chunks: Iterable[bytes], size: int, most_bytes: int, status: int, query: Query, known_secrets: Sequence[str]
) -> RawReply:
    is_whole, kept, echoed, pieces = size <= most_bytes, 0, set[str](), []
    compressor = isal_zlib.compressobj(1)
    for chunk in chunks:
        pieces.append(compressor.compress(chunk))
        echoed.update(secret for secret in known_secrets if may_occur(secret, chunk))
        kept += len(chunk)
        if not is_whole and kept > _START_BYTES:
            break
    is_plain = not (query.filters or query.attributes)
    facts = ReplyFacts(status, is_plain, None, [], sorted(echoed), query, 0 if is_whole else size)
    return RawReply(query.months, facts, b"".join([kept.to_bytes(_SIZE_BYTES), *pieces, compressor.flush()]))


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
    data = keys.seal(raw.data, key)
    reply = StoredReply(key, "", str(raw.months.first), str(raw.months.last), now, len(facts) + len(data), facts)
    connection.execute(_ADD, asdict(reply))
    connection.execute(_ADD_BODY, {"id": key, "data": data})
    return reply.size


def find(connection: Connection, condition: ColumnElement[bool]) -> list[StoredReply]:
    """The oldest first."""
    query = select(replies).where(condition).order_by(replies.c.fetched_at)
    return [StoredReply(*row) for row in connection.execute(query)]


def get(connection: Connection, key: str) -> StoredReply | None:
    return next(iter(find(connection, replies.c.id == key)), None)


def sealed_body(connection: Connection, key: str) -> bytes:
    """A reply that has just been removed is empty."""
    return connection.scalar(_BODY, {"key": key}) or b""


def opened(sealed: bytes, keys: Keys, key: str) -> tuple[int, Iterator[bytes]]:
    """The size that is kept, and those bytes."""
    plain = memoryview(keys.open(sealed, key) if sealed else b"")
    return int.from_bytes(plain[:_SIZE_BYTES]), _inflated(plain[_SIZE_BYTES:])


def _inflated(data: memoryview) -> Iterator[bytes]:
    inflater, step = isal_zlib.decompressobj(), _CHUNK_BYTES // 16
    for start in range(0, len(data), step):
        yield inflater.decompress(data[start : start + step])
    yield inflater.flush()
