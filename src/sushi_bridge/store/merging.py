"""Bringing rows from a backup, which is unpacked into a store of its own, into the store. Both have the same key."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import ColumnElement, Connection, Table, select

from sushi_bridge.months.copies import Copy
from sushi_bridge.months.merging import MergedMonth
from sushi_bridge.store import StoreError, backups, migrations, tables
from sushi_bridge.store import copies as stored_copies
from sushi_bridge.store import deliveries as stored_deliveries
from sushi_bridge.store.backup_format import BackupError, RowBatch
from sushi_bridge.store.database import Database, upsert
from sushi_bridge.store.keys import Keys
from sushi_bridge.store.tables import blocks, bodies, copies, deliveries, members, recipients, replies

_BLOCKS_IN_TRANSACTION = 50


@contextmanager
def unpacked(revision: str, batches: Iterable[RowBatch], keys: Keys) -> Iterator[Database]:
    """The backup as a store of the latest revision, in a temporary folder. Raises BackupError."""
    with (
        TemporaryDirectory(prefix="sushi-bridge-merge-") as folder,
        closing(Database.scratch(Path(folder), keys)) as database,
    ):
        try:
            with database.writing() as connection:
                migrations.upgrade(connection)
                backups.load(connection, revision, batches)
        except StoreError as error:
            raise BackupError(f"it cannot be unpacked in {Path(folder).parent}, which TMPDIR names: {error}") from None
        yield database


def _rows(connection: Connection, table: Table, which: ColumnElement[bool]) -> list[dict[str, object]]:
    return [dict(row) for row in connection.execute(select(table).where(which)).mappings()]


def sources(backup: Connection) -> list[tuple[str, str]]:
    """Each account ID with each source of which it has months."""
    query = select(copies.c.account, copies.c.source).distinct().order_by(copies.c.account, copies.c.source)
    return [(account_id, source) for account_id, source in backup.execute(query)]


def owners(connection: Connection, saved: Sequence[Copy]) -> dict[str, str]:
    """For those of these copies that the store has, the ID of the account that has them there."""
    query = select(copies.c.id, copies.c.account).where(copies.c.id.in_([copy.id for copy in saved]))
    return {row.id: row.account for row in connection.execute(query)}


def is_withheld(connection: Connection, account_id: str) -> bool:
    return bool(connection.scalar(select(copies.c.id).filter_by(account=account_id, is_withheld=True).limit(1)))


def copy_delivery(backup: Connection, database: Database, key: str, now: float) -> None:
    """Unless a month uses it, the sweep removes what a crash leaves of it."""
    with database.writing() as connection:
        rows = _rows(backup, deliveries, deliveries.c.id == key)
        upsert(connection, deliveries, [row | {"unused_since": 0} for row in rows])
        stored_deliveries.mark_unused(connection, [key], now)
    with backup.execute(select(blocks).filter_by(delivery=key)) as result:
        for batch in result.mappings().partitions(_BLOCKS_IN_TRANSACTION):
            with database.writing() as connection:
                upsert(connection, blocks, [dict(row) for row in batch])


def save_month(
    backup: Connection, connection: Connection, keys: Keys, own: Sequence[Copy], merged: MergedMonth
) -> None:
    stored_copies.put(connection, keys, [copy for copy in merged.copies if copy not in own])
    gone = {copy.id for copy in own} - {copy.id for copy in merged.copies}
    given = _given(backup, merged.heirs.keys()) + _given(connection, gone & merged.heirs.keys())
    stored_copies.note_recipients(connection, {(merged.heirs[key], client, report) for key, client, report in given})
    for report, old_id, new_id in merged.handovers:
        told = [client for _, client, name in _given(connection, [old_id]) if name == report]
        stored_copies.note_recipients(connection, [(new_id, client, report) for client in told])
    stored_copies.remove(connection, list(gone))


def _given(connection: Connection, copy_ids: Collection[str]) -> list[tuple[str, str, str]]:
    if not copy_ids:
        return []
    rows = connection.execute(select(recipients).where(recipients.c.copy.in_(list(copy_ids))))
    return [(key, client, report) for key, client, report in rows]


def copy_account(backup: Connection, connection: Connection, account_id: str) -> None:
    """What the store knows of it stays."""
    for column in (tables.accounts.c.id, tables.institutions.c.account):
        if not _rows(connection, column.table, column == account_id):
            upsert(connection, column.table, _rows(backup, column.table, column == account_id))


def consortia(backup: Connection) -> list[str]:
    """The IDs of the accounts that have a list of members."""
    return list(backup.scalars(select(members.c.account)))


def copy_unclaimed_replies(backup: Connection, database: Database) -> int:
    """Those of version 0.2.0 that wait for their client's credentials. Gives how many were new to the store."""
    added = 0
    for key in backup.scalars(select(replies.c.id).where(replies.c.old_scope != "")).all():
        with database.writing() as connection:
            if not _rows(connection, replies, replies.c.id == key):
                for table in (replies, bodies):
                    upsert(connection, table, _rows(backup, table, table.c.id == key))
                added += 1
    return added
