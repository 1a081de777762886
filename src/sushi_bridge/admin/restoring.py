"""When a store may be filled from a backup, and what the gateways of the old store leave behind in it."""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, select, update

from sushi_bridge.harvest import states
from sushi_bridge.harvest.old_stores import count_unclaimed
from sushi_bridge.store import backups, harvests, heartbeats, migrations, tables
from sushi_bridge.store.backup_format import BackupHeader, RowBatch
from sushi_bridge.store.database import Database, WrongStore, stored_fingerprint

_STOP_IT = "Stop it, and restore again. One that was killed counts as running for half a minute"


class StoreInUse(Exception):
    """The store must not be replaced. The message says why."""


def restore(database: Database, header: BackupHeader, batches: Iterable[RowBatch], now: float) -> None:
    """It is one transaction, so after any failure the store is as it was. Raises StoreInUse and StoreError."""
    with database.replacing() as connection:
        try:
            migrations.upgrade(connection)
        except ValueError as error:
            raise WrongStore(error) from None
        if _holds_usage(connection):
            raise StoreInUse(
                f"{database.place} already holds usage, which restore never overwrites. "
                "Set state_dir or database_url to an empty store"
            )
        is_running = _is_worked_on(connection, now)
        if is_running and stored_fingerprint(connection) != header.fingerprint:
            # It would take the restored months for damaged ones, and set them aside.
            raise StoreInUse(f"a gateway with another key than the backup's is running on this store. {_STOP_IT}")
        backups.load(connection, header.revision, batches)
        if is_running and count_unclaimed(connection):
            reason = "the backup holds replies of version 0.2.0, which a gateway looks for only when it starts"
            raise StoreInUse(f"{reason}, and one is running on this store. {_STOP_IT}")
        _end_what_was_running(connection, now)


def _holds_usage(connection: Connection) -> bool:
    """A delivery counts even before its months are current, since a gateway may be writing it."""
    has_delivery = connection.scalar(select(tables.deliveries.c.id).limit(1))
    has_copy = connection.scalar(select(tables.copies.c.id).limit(1))
    return bool(has_delivery or has_copy or count_unclaimed(connection))


def _is_worked_on(connection: Connection, now: float) -> bool:
    """`sushi-bridge harvest` has no heartbeat, but it holds leases."""
    is_leased = any(harvest.lease_until > now for harvest in harvests.running(connection))
    return is_leased or heartbeats.any_gateway_runs(connection, now)


def _end_what_was_running(connection: Connection, now: float) -> None:
    harvests.save(connection, *(states.handed_back(harvest, now) for harvest in harvests.running(connection)))
    connection.execute(delete(tables.heartbeats))
    connection.execute(update(tables.channels).values(tried_at=0))
    # Someone may have logged out since the backup. The rows stay, so that a used link cannot log in again.
    connection.execute(update(tables.console_logins).values(ended=True))
