"""What the gateway has learned of each provider, its last call, and the pauses of services and accounts."""

import msgspec
from sqlalchemy import Connection, bindparam, delete, select

from sushi_bridge.providers.habits import ProviderStatus
from sushi_bridge.store.database import upsert
from sushi_bridge.store.tables import last_calls, pauses, provider_status

_LAST_CALL = select(last_calls.c.at).where(last_calls.c.service == bindparam("key"))
_PAUSES = select(pauses).where((pauses.c.id == bindparam("service")) | (pauses.c.id == bindparam("account")))
_END_PAUSES = delete(pauses).where(
    (pauses.c.id == bindparam("account"))
    | ((pauses.c.id == bindparam("service")) & (pauses.c.until <= bindparam("now")))
)

_GET = select(provider_status.c.data).where(provider_status.c.provider == bindparam("key"))


def load(connection: Connection, provider: str, url: str, now: float) -> ProviderStatus:
    data = connection.scalar(_GET, {"key": provider})
    status = msgspec.json.decode(data, type=ProviderStatus) if data else ProviderStatus()
    if status.url not in ("", url):
        status = ProviderStatus()
    status.url = url
    status.forget_old_habits(now)
    return status


def save(connection: Connection, provider: str, status: ProviderStatus) -> None:
    upsert(connection, provider_status, [{"provider": provider, "data": msgspec.json.encode(status).decode()}])


def last_call(connection: Connection, service: str) -> float:
    return connection.scalar(_LAST_CALL, {"key": service}) or 0


def note_call(connection: Connection, service: str, at: float) -> None:
    upsert(connection, last_calls, [{"service": service, "at": at}])


def pause_ends(connection: Connection, service: str, account_id: str) -> list[float]:
    return [row.until for row in connection.execute(_PAUSES, {"service": service, "account": account_id})]


def refusals(connection: Connection, service: str) -> int:
    return connection.scalar(select(pauses.c.refusals).filter_by(id=service)) or 0


def pause(connection: Connection, key: str, until: float, refusals: int) -> None:
    upsert(connection, pauses, [{"id": key, "until": until, "refusals": refusals}])


def end_pauses(connection: Connection, service: str, account_id: str, now: float) -> None:
    """The account's, and the service's if it has run out."""
    connection.execute(_END_PAUSES, {"service": service, "account": account_id, "now": now})
