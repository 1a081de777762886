"""Which gateways are running."""

from sqlalchemy import Connection, delete, select

from sushi_bridge.store.database import upsert
from sushi_bridge.store.tables import heartbeats

SECONDS = 10
_MISSED_BEATS = 3


def beat(connection: Connection, gateway_id: str, now: float) -> None:
    connection.execute(delete(heartbeats).where(heartbeats.c.at < now - _MISSED_BEATS * SECONDS))
    upsert(connection, heartbeats, [{"gateway": gateway_id, "at": now}])


def remove(connection: Connection, gateway_id: str) -> None:
    connection.execute(delete(heartbeats).where(heartbeats.c.gateway == gateway_id))


def any_gateway_runs(connection: Connection, now: float) -> bool:
    is_recent = heartbeats.c.at.between(now - _MISSED_BEATS * SECONDS, now + _MISSED_BEATS * SECONDS)
    return connection.scalar(select(heartbeats.c.gateway).where(is_recent).limit(1)) is not None
