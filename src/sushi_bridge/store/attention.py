"""Which findings the librarian knows of, and each channel's last try at the daily message."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, select

from sushi_bridge.store.database import upsert
from sushi_bridge.store.tables import channels, known_findings


class ChannelState(NamedTuple):
    name: str
    settings: str  # A keyed hash. Once it differs, the last try says nothing.
    sent_at: float = 0
    tried_at: float = 0  # While this is recent, a gateway is sending or has just failed to.
    problem: str = ""


def channel_state(connection: Connection, name: str) -> ChannelState:
    row = connection.execute(select(channels).filter_by(name=name)).first()
    return ChannelState(*row) if row else ChannelState(name, "")


def save_channel_state(connection: Connection, state: ChannelState) -> None:
    upsert(connection, channels, [state._asdict()])


def known(connection: Connection) -> defaultdict[str, set[str]]:
    """The findings' keys, by the way in which she knows them."""
    found = defaultdict[str, set[str]](set)
    for key, way in connection.execute(select(known_findings)):
        found[way].add(key)
    return found


def mark_as_known(connection: Connection, keys: Iterable[str], way: str) -> None:
    upsert(connection, known_findings, [{"finding": key, "way": way} for key in keys])


def forget(connection: Connection, keys: Iterable[str]) -> None:
    statement = delete(known_findings).where(known_findings.c.finding == bindparam("key"))
    connection.execute(statement, [{"key": key} for key in keys])
