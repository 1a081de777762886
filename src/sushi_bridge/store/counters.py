"""Totals since the store was made. They are kept here so that every gateway reports the same."""

from collections.abc import Mapping

from sqlalchemy import Connection, bindparam, insert, select, update

from sushi_bridge.store.database import upsert
from sushi_bridge.store.tables import counters

Key = tuple[str, str, str]  # what is counted, the provider, and one more label

_LAST_BACKUP = "last backup//"  # This row holds a time.
_ADD = update(counters).where(counters.c.id == bindparam("key")).values(total=counters.c.total + bindparam("amount"))


def add(connection: Connection, amounts: Mapping[Key, float]) -> None:
    for key, amount in amounts.items():
        if not connection.execute(_ADD, {"key": "/".join(key), "amount": amount}).rowcount:
            connection.execute(insert(counters).values(id="/".join(key), total=amount))


def totals(connection: Connection, kind: str) -> dict[tuple[str, str], float]:
    """By provider and label."""
    rows = connection.execute(select(counters).where(counters.c.id.startswith(f"{kind}/")).order_by(counters.c.id))
    return {(provider, label): total for key, total in rows for _, provider, label in [key.split("/", 2)]}


def last_backup_at(connection: Connection) -> float:
    """The moment that the last good backup shows, or 0 if there has been none."""
    return connection.scalar(select(counters.c.total).filter_by(id=_LAST_BACKUP)) or 0.0


def note_backup(connection: Connection, made_at: float) -> None:
    upsert(connection, counters, [{"id": _LAST_BACKUP, "total": made_at}])
