"""Copying every row out of a store, and into another, on either database.

No table is named here. The migrations say which tables a revision has, so a new table is backed up without more code.
"""

import secrets
from collections.abc import Generator, Iterable, Iterator, Sequence

from sqlalchemy import Connection, LargeBinary, MetaData, Table, delete, false, func, insert, literal, select

from sushi_bridge.store import migrations
from sushi_bridge.store.backup_format import BackupHeader, RowBatch, write_backup
from sushi_bridge.store.database import Database, StoreError, WrongStore, stored_fingerprint
from sushi_bridge.store.keys import Keys

_SMALL_ROW_BYTES = 2**14
_SMALL_ROWS_AT_ONCE = 200


class OtherKey(WrongStore):
    """The key at hand is not the store's."""


def dump(database: Database, keys: Keys, now: float) -> Generator[bytes, None, None]:
    """The bytes of a backup, in pieces. Raises StoreError."""
    with database.snapshot() as connection:
        try:
            revision = migrations.revision_of(connection)
        except ValueError as error:
            raise WrongStore(error) from None
        if not revision:
            raise StoreError(f"there is none in {database.place}")
        if stored_fingerprint(connection) != keys.fingerprint:
            raise OtherKey
        header = BackupHeader(secrets.token_hex(16), now, revision, keys.fingerprint)
        tables = _reflect(connection, migrations.table_names(revision)).sorted_tables
        for table in tables:
            # PostgreSQL then keeps the table from being altered, which would hide its rows from the snapshot.
            connection.execute(select(table).where(false()))
        batches = (batch for table in tables for batch in _batches(connection, table))
        yield from write_backup(header, batches, keys)


def _batches(connection: Connection, table: Table) -> Iterator[RowBatch]:
    """Small rows are read many at a time and large ones alone, so that a batch never takes much memory."""
    lengths = [func.length(column) for column in table.c if isinstance(column.type, LargeBinary)]
    size = sum((func.coalesce(length, 0) for length in lengths), start=literal(0))
    small = select(table).where(size <= _SMALL_ROW_BYTES).execution_options(yield_per=_SMALL_ROWS_AT_ONCE)
    large = select(table).where(size > _SMALL_ROW_BYTES).execution_options(yield_per=1)
    for query in (small, large):
        with connection.execute(query) as result:
            for rows in result.partitions():
                yield RowBatch(str(table.name), _names(table), [tuple(row) for row in rows])


def _names(table: Table) -> list[str]:
    """SQLAlchemy's own kind of string cannot be packed."""
    return [str(column.name) for column in table.c]


def load(connection: Connection, revision: str, batches: Iterable[RowBatch]) -> None:
    """Replaces all that an up-to-date store holds. Rows of an earlier revision go through the migrations."""
    latest = migrations.REVISIONS[-1]
    if revision != latest:
        _reflect(connection, [*migrations.table_names(latest), migrations.VERSION_TABLE]).drop_all(connection)
        migrations.upgrade(connection, revision)
    schema = _reflect(connection, migrations.table_names(revision))
    for table in reversed(schema.sorted_tables):
        connection.execute(delete(table))
    for batch in batches:
        rows = [dict(zip(batch.columns, row, strict=True)) for row in batch.rows]
        connection.execute(insert(schema.tables[batch.table]), rows)
    migrations.upgrade(connection)


def _reflect(connection: Connection, names: Sequence[str]) -> MetaData:
    schema = MetaData()
    schema.reflect(connection, only=names)
    return schema
