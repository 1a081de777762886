"""Reading all that the archive's months need, one block at a time, to find what is damaged.

It changes nothing, and reads only columns that every revision of the archive has.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import Connection, inspect, select

from sushi_bridge.accounts import Accounts
from sushi_bridge.config import Config
from sushi_bridge.model.months import Month, MonthState
from sushi_bridge.months.copies import SERVED, VOUCHING, Copy, Status
from sushi_bridge.standard.vocabulary import words
from sushi_bridge.store import accounts, deliveries, tables
from sushi_bridge.store.deliveries import Damaged
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import copies, failures, members

_COPY_COLUMNS = words("id account source delivery reason release fetched_at checked_at fresh_until is_settled")

# A copy without a delivery only records that its month had usage.
_IN_USE = select(copies.c.delivery).where(copies.c.delivery != "").distinct().execution_options(yield_per=500)
_CONSORTIA = select(members.c.account)


class Damage(NamedTuple):
    deliveries: Collection[str] = ()  # by ID, including those that are set aside already
    member_lists: Collection[str] = ()  # by the consortium's account ID


def find_damage(connection: Connection, keys: Keys) -> Damage:
    """Use a snapshot's connection, or a delivery that is removed meanwhile will seem damaged."""
    if not inspect(connection).has_table(copies.name):
        return Damage()
    with connection.execute(_IN_USE) as rows:
        delivery_ids = [key for (key,) in rows if not is_whole(connection, keys, key)]
    consortia = connection.scalars(_CONSORTIA).all()
    account_ids = [key for key in consortia if not deliveries.member_list(connection, keys, key)]
    return Damage(delivery_ids, account_ids)


def is_whole(connection: Connection, keys: Keys, key: str) -> bool:
    delivery = deliveries.by_id(connection, keys, [key]).get(key)
    if not delivery:
        return False
    try:
        for place in range(sum(summary.blocks for summary in delivery.summaries)):
            deliveries.read_block(connection, keys, key, place)
    except Damaged:
        return False
    return True


def stored_accounts(connection: Connection, config: Config, keys: Keys) -> Accounts:
    """As `accounts.read` gives them. That needs a table which came later than the archive."""
    if inspect(connection).has_table(failures.name):
        return accounts.read(connection, config, keys)
    return Accounts(config, keys, set(connection.scalars(select(tables.accounts.c.label))))


def damaged_copies(connection: Connection, damage: Damage) -> Iterator[Copy]:
    for key in damage.deliveries:
        yield from _copies(connection, delivery=key)


def is_made_up_for(connection: Connection, damaged: Copy) -> bool:
    """Whether it is no longer sent, and a current copy has taken its place."""
    if damaged.status in SERVED and damaged.status in VOUCHING:
        return False
    same_month = {"account": damaged.account, "source": damaged.source, "month": str(damaged.month)}
    return any(copy.makes_up_for(damaged) for copy in _copies(connection, status=Status.CURRENT, **same_month))


def _copies(connection: Connection, **wanted: str) -> Iterator[Copy]:
    query = select(copies.c.month, copies.c.status, copies.c.state, *(copies.c[name] for name in _COPY_COLUMNS))
    for month, status, state, *others in connection.execute(query.filter_by(**wanted)).all():
        fields = dict(zip(_COPY_COLUMNS, others, strict=True))
        yield Copy(month=Month.stored(month), status=Status(status), state=MonthState(state), **fields)
