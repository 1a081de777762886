"""Copying every row out of a store, and into another, on either database.

The migrations say which tables a revision has, so a new table is backed up without more code.
"""

import secrets
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import BinaryIO

from sqlalchemy import (
    Column,
    Connection,
    LargeBinary,
    MetaData,
    Table,
    delete,
    false,
    func,
    insert,
    inspect,
    literal,
    select,
    update,
)

from sushi_bridge.model.notices import Unusable
from sushi_bridge.store import WrongStore, counters, deliveries, harvests, heartbeats, migrations, replies, tables
from sushi_bridge.store.backup_format import BackupError, BackupHeader, BackupReader, RowBatch, is_backup, write_backup
from sushi_bridge.store.database import Database, stored_fingerprint
from sushi_bridge.store.keys import Keys, key_place

_STOP_IT = "Stop it, and restore again. One that was killed counts as running for half a minute"
_SMALL_ROW_BYTES = 2**14
_SMALL_ROWS_AT_ONCE = 200
# Any text in one of these columns shows months. The last two are for the replies of version 0.2.0.
_SIGNS_OF_MONTHS = {("copies", "id"), ("replies", "scope"), ("replies", "old_scope")}


class Snapshot:
    """The store at one moment, at whatever revision it has."""

    def __init__(self, database: Database, connection: Connection, keys: Keys, now: float) -> None:
        self._database = database
        self._keys = keys
        self.connection = connection
        revision = migrations.revision_of(connection) or ""
        if stored_fingerprint(connection) != keys.fingerprint:
            raise WrongStore(f"the store was made with another key than the one in {key_place(database.state_dir)}")
        self.header = BackupHeader(secrets.token_hex(16), now, revision, keys.fingerprint)
        self._tables = _reflect(connection, migrations.table_names(revision)).sorted_tables
        for table in self._tables:
            # PostgreSQL then keeps the table from being altered, which would hide its rows from the snapshot.
            connection.execute(select(table).where(false()))

    def holds_months(self) -> bool:
        for table in self._tables:
            for column in table.c:
                if (table.name, column.name) in _SIGNS_OF_MONTHS and self._has_value(column):
                    return True
        return False

    def _has_value(self, column: Column[str]) -> bool:
        return bool(self.connection.scalar(select(column).where(column != "").limit(1)))

    def dump(self) -> Generator[bytes, None, None]:
        """The bytes of a backup, in pieces. Raises StoreError, which cannot be taken for a failure to write them."""
        with self._database.failing_clearly("reading"):
            batches = (batch for table in self._tables for batch in _batches(self.connection, table))
            yield from write_backup(self.header, batches, self._keys)


def may_hold_months(file: BinaryIO, keys: Keys) -> bool:
    """Whether this is a backup that has months, or one that cannot be read to its end with this key."""
    if not is_backup(file):
        return False
    try:
        reader = BackupReader(file)
        return any(map(_shows_months, reader.batches(reader.frames(), keys)))
    except BackupError:
        return True


def _shows_months(batch: RowBatch) -> bool:
    for place, name in enumerate(batch.columns):
        if (batch.table, name) in _SIGNS_OF_MONTHS and any(row[place] for row in batch.rows):
            return True
    return False


def note_backup(database: Database, made_at: float) -> None:
    """The store is not upgraded for this, and its very first revision has no place for the time."""
    with database.replacing() as connection:
        if inspect(connection).has_table(tables.counters.name):
            counters.note_backup(connection, made_at)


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


class StoreInUse(Unusable):
    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}. Nothing was changed.")


def restore(database: Database, header: BackupHeader, batches: Iterable[RowBatch], now: float) -> None:
    """It is one transaction, so after any failure the store is as it was. Raises StoreInUse and StoreError."""
    with database.replacing() as connection:
        migrations.upgrade(connection)
        if deliveries.any_is_held(connection) or replies.unclaimed_scopes(connection):
            raise StoreInUse(
                f"{database.place} already holds usage, which restore never overwrites. "
                "Add the backup's months to it with --merge, or set state_dir or database_url to an empty store"
            )
        is_running = _is_worked_on(connection, now)
        if is_running and stored_fingerprint(connection) != header.fingerprint:
            # It would take the restored months for damaged ones, and set them aside.
            raise StoreInUse(f"a gateway with another key than the backup's is running on this store. {_STOP_IT}")
        load(connection, header.revision, batches)
        if is_running and replies.unclaimed_scopes(connection):
            reason = "the backup holds replies of version 0.2.0, which a gateway looks for only when it starts"
            raise StoreInUse(f"{reason}, and one is running on this store. {_STOP_IT}")
        _end_what_was_running(connection, now)
        counters.note_backup(connection, header.made_at)


def _is_worked_on(connection: Connection, now: float) -> bool:
    """`sushi-bridge harvest` has no heartbeat, but it holds leases."""
    is_leased = any(harvest.lease_until > now for harvest in harvests.running(connection))
    return is_leased or heartbeats.any_gateway_runs(connection, now)


def _end_what_was_running(connection: Connection, now: float) -> None:
    handed_back = {"state": "waiting", "lease": "", "lease_until": 0, "updated_at": now, "due_at": now}
    connection.execute(update(tables.harvests).filter_by(state="running").values(handed_back))
    connection.execute(delete(tables.heartbeats))
    connection.execute(update(tables.channels).values(tried_at=0))
    # Someone may have logged out since the backup. The rows stay, so that a used link cannot log in again.
    connection.execute(update(tables.console_logins).values(ended=True))
