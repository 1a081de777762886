"""Keeping the store within its limits of age and size."""

from sqlalchemy import Column, ColumnElement, Connection, Table, delete, func, select

from sushi_bridge.model import limits
from sushi_bridge.model.times import DAY
from sushi_bridge.store.tables import bodies, exchanges, harvests, replies

_BATCH = 500


def remove(connection: Connection, table: Table, which: ColumnElement[bool]) -> None:
    """Rows of `replies` or `exchanges`, with their bodies."""
    connection.execute(delete(bodies).where(bodies.c.id.in_(select(table.c.id).where(which))))
    connection.execute(delete(table).where(which))


def sweep_by_age(connection: Connection, now: float, exchange_days: int) -> None:
    oldest = now - limits.REPLY_DAYS * DAY
    remove(connection, replies, (replies.c.fetched_at < oldest) & (replies.c.fresh_until < now))
    remove(connection, exchanges, _beyond(connection, exchanges.c.at, limits.EXCHANGES, now - exchange_days * DAY))
    # Only a harvest that is done, and so holds no credentials, stays longer: it shows which months were fetched.
    connection.execute(delete(harvests).where(harvests.c.state != "done", harvests.c.updated_at < oldest))
    old = _beyond(connection, harvests.c.updated_at, limits.HARVESTS, now - limits.HARVEST_DAYS * DAY)
    connection.execute(delete(harvests).where(harvests.c.state.in_(["done", "failed"]), old))


def _beyond(connection: Connection, time: Column[float], most: int, oldest: float) -> ColumnElement[bool]:
    first_too_many = connection.scalar(select(time).order_by(time.desc()).offset(most).limit(1)) or 0
    return time <= max(first_too_many, oldest)


class Room:
    """Keeps a table's bodies under a size. A twentieth stays free, so the sizes need not be summed for every row."""

    def __init__(self, table: Table, *least_worth_first: ColumnElement[bool] | Column[float]) -> None:
        self._table = table
        self._by_worth = select(table.c.id, table.c.size).order_by(*least_worth_first).limit(_BATCH)
        self._added = float("inf")  # since the last sum

    def make(self, connection: Connection, allowed: int, coming: int) -> None:
        self._added += coming
        if self._added <= allowed // 20:
            return
        self._added = 0
        excess = stored_bytes(connection, self._table) + coming - allowed * 19 // 20
        while excess > 0 and (batch := connection.execute(self._by_worth).all()):
            doomed = []
            for row_id, size in batch:
                if excess > 0:
                    doomed.append(row_id)
                    excess -= size
            remove(connection, self._table, self._table.c.id.in_(doomed))


def room_for_replies() -> Room:
    return Room(replies, ~replies.c.collected, replies.c.fetched_at)


def room_for_exchanges() -> Room:
    return Room(exchanges, exchanges.c.at)


def stored_bytes(connection: Connection, table: Table) -> int:
    return int(connection.scalar(select(func.sum(table.c.size))) or 0)
