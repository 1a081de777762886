"""Reading all that the archive's months need, one block at a time, to find what is damaged.

It changes nothing, and reads only columns that every revision of the archive has.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple, cast

import msgspec
from cryptography.exceptions import InvalidTag
from isal import isal_zlib
from sqlalchemy import Connection, bindparam, inspect, select

from sushi_bridge.accounts import Accounts
from sushi_bridge.config import Config
from sushi_bridge.model import blocks as block_format
from sushi_bridge.model.delivery import Delivery
from sushi_bridge.model.months import Month, MonthState
from sushi_bridge.model.usage import Member
from sushi_bridge.months.copies import SERVED, Copy, Status
from sushi_bridge.standard.vocabulary import words
from sushi_bridge.store import accounts, tables
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import blocks, copies, deliveries, failures, members

# TypeError comes where a changed bit has made SQLite take the bytes for text.
_UNREADABLE = (InvalidTag, TypeError, ValueError, cast(type[Exception], isal_zlib.error), msgspec.DecodeError)
_COPY_COLUMNS = words("id account source delivery reason release fetched_at checked_at fresh_until is_settled")

# A copy without a delivery only records that its month had usage.
_IN_USE = select(copies.c.delivery).where(copies.c.delivery != "").distinct().execution_options(yield_per=500)
_FACTS = select(deliveries.c.facts).where(deliveries.c.id == bindparam("key"))
_BLOCK = select(blocks.c.data).where(blocks.c.delivery == bindparam("key"), blocks.c.place == bindparam("place"))
_MEMBER_LISTS = select(members.c.account, members.c.id, members.c.data).execution_options(yield_per=1)


class Damage(NamedTuple):
    deliveries: Collection[str] = ()  # by ID, including those that are set aside already
    member_lists: Collection[str] = ()  # by the consortium's account ID


def find_damage(connection: Connection, keys: Keys) -> Damage:
    """Use a snapshot's connection, or a delivery that is removed meanwhile will seem damaged."""
    if not inspect(connection).has_table(copies.name):
        return Damage()
    with connection.execute(_IN_USE) as rows:
        delivery_ids = [key for (key,) in rows if not _is_whole(connection, keys, key)]
    with connection.execute(_MEMBER_LISTS) as rows:
        account_ids = [row.account for row in rows if not _is_member_list(keys, row.data, row.id)]
    return Damage(delivery_ids, account_ids)


def _is_whole(connection: Connection, keys: Keys, key: str) -> bool:
    try:
        facts = _unpacked(keys, connection.scalar(_FACTS, {"key": key}), key)
        delivery = msgspec.msgpack.decode(facts, type=Delivery)
        for place in range(sum(summary.blocks for summary in delivery.summaries)):
            sealed = connection.scalar(_BLOCK, {"key": key, "place": place})
            block_format.decode(_unpacked(keys, sealed, f"{key}/{place}"))
    except _UNREADABLE:
        return False
    return True


def _is_member_list(keys: Keys, sealed: bytes, key: str) -> bool:
    try:
        msgspec.msgpack.decode(_unpacked(keys, sealed, key), type=list[Member])
    except _UNREADABLE:
        return False
    return True


def _unpacked(keys: Keys, sealed: bytes | None, owner: str) -> bytes:
    return isal_zlib.decompress(keys.open(sealed or b"", owner))


def stored_accounts(connection: Connection, config: Config, keys: Keys) -> Accounts:
    """As `accounts.read` gives them. That needs a table which came later than the archive."""
    if inspect(connection).has_table(failures.name):
        return accounts.read(connection, config, keys)
    return Accounts(config, keys, set(connection.scalars(select(tables.accounts.c.label))))


def damaged_copies(connection: Connection, damage: Damage) -> Iterator[Copy]:
    for key in damage.deliveries:
        yield from _copies(connection, delivery=key)


def is_made_up_for(connection: Connection, damaged: Copy) -> bool:
    """Whether it is no longer served, and a current copy has taken its place."""
    if damaged.status in SERVED:
        return False
    same_month = {"account": damaged.account, "source": damaged.source, "month": str(damaged.month)}
    return any(copy.makes_up_for(damaged) for copy in _copies(connection, status=Status.CURRENT, **same_month))


def _copies(connection: Connection, **wanted: str) -> Iterator[Copy]:
    query = select(copies.c.month, copies.c.status, copies.c.state, *(copies.c[name] for name in _COPY_COLUMNS))
    for month, status, state, *others in connection.execute(query.filter_by(**wanted)).all():
        fields = dict(zip(_COPY_COLUMNS, others, strict=True))
        yield Copy(month=Month.stored(month), status=Status(status), state=MonthState(state), **fields)
