"""The console's logins.

An ID is no secret, since it counts only in a signed cookie or link. A login that has ended keeps its row until it
expires, so that the link which started it cannot start it again.
"""

from sqlalchemy import Connection, delete, insert, select, update

from sushi_bridge.store.tables import console_logins


def start(connection: Connection, login_id: str, expires_at: float) -> bool:
    """Returns False if the ID has been used before."""
    if connection.scalar(select(console_logins.c.id).where(console_logins.c.id == login_id)):
        return False
    connection.execute(insert(console_logins).values(id=login_id, expires_at=expires_at, ended=False))
    return True


def is_active(connection: Connection, login_id: str) -> bool:
    query = select(console_logins.c.id).where(console_logins.c.id == login_id, ~console_logins.c.ended)
    return connection.scalar(query) is not None


def end(connection: Connection, login_id: str) -> None:
    connection.execute(update(console_logins).where(console_logins.c.id == login_id).values(ended=True))


def remove_expired(connection: Connection, now: float) -> None:
    connection.execute(delete(console_logins).where(console_logins.c.expires_at < now))
