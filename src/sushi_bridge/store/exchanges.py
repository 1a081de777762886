"""The record of exchanges: a row to search by, and an encrypted body."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import asdict
from sqlalchemy import Connection, func, insert, or_, select

from sushi_bridge.model.exchange import Details, Exchange
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import bodies, exchanges

_column = exchanges.c
_ADD, _ADD_BODY = insert(exchanges), insert(bodies)
_LISTED = select(*(_column[name] for name in Exchange.__struct_fields__))


def add(connection: Connection, keys: Keys, records: Sequence[tuple[Exchange, Details]]) -> int:
    """Gives the bytes that they take."""
    sealed = {each.id: keys.seal(msgspec.msgpack.encode(details), each.id) for each, details in records}
    connection.execute(_ADD, [{**asdict(each), "size": len(sealed[each.id]), "customers": ""} for each, _ in records])
    connection.execute(_ADD_BODY, [{"id": key, "data": data} for key, data in sealed.items()])
    return sum(map(len, sealed.values()))


def get(connection: Connection, keys: Keys, exchange_id: str) -> tuple[Exchange, Details] | None:
    query = _LISTED.add_columns(bodies.c.data).where(_column.id == exchange_id, bodies.c.id == _column.id)
    if not (row := connection.execute(query).first()):
        return None
    return Exchange(*row[:-1]), msgspec.msgpack.decode(keys.open(row.data, exchange_id), type=Details)


def find(
    connection: Connection, *, words: str = "", provider: str = "", outcome: str = "", limit: int, offset: int = 0
) -> list[Exchange]:
    """The newest first. Each word must be the first exception's number, or occur in one of the row's texts."""
    query = _LISTED.order_by(_column.at.desc()).limit(limit).offset(offset)
    for word in words.split():
        texts = (_column.id, _column.provider, _column.client, _column.account, _column.report, _column.months)
        number = [_column.number == int(word)] if word.isdecimal() and len(word) < 5 else []
        query = query.where(or_(*number, *(text.icontains(word, autoescape=True) for text in texts)))
    if provider:
        query = query.where(_column.provider == provider)
    if outcome:
        query = query.where(_column.outcome == outcome)
    return [Exchange(*row) for row in connection.execute(query)]


def count_outcomes(connection: Connection, since: float) -> dict[tuple[str, str], int]:
    """By provider and outcome."""
    groups = (_column.provider, _column.outcome)
    rows = connection.execute(select(*groups, func.count()).where(_column.at >= since).group_by(*groups))
    return {(provider, outcome): count for provider, outcome, count in rows}
