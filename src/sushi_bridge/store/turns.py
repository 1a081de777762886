"""When each provider may next be called."""

from sqlalchemy import Connection, insert, select, update

from sushi_bridge.store.tables import turns


def next_call_at(connection: Connection, provider: str) -> float:
    return connection.scalar(select(turns.c.next_call_at).where(turns.c.provider == provider)) or 0


def put_off(connection: Connection, provider: str, until: float) -> None:
    if not connection.execute(update(turns).where(turns.c.provider == provider).values(next_call_at=until)).rowcount:
        connection.execute(insert(turns).values(provider=provider, next_call_at=until))
