"""What differs between SQLite and PostgreSQL: connecting, taking the write lock, and giving up a wait."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import DBAPIError, OperationalError

LOCK_SECONDS = 10
_STATEMENT_SECONDS = 120
_SHORTEST_TIMEOUT = 2
_POOL_SECONDS = 5
_SQLITE_PAUSE_SECONDS = 0.5
_PRAGMAS = "auto_vacuum = FULL", "journal_mode = WAL", "synchronous = NORMAL", f"journal_size_limit = {2**24}"

# The limits are set in each transaction, because PgBouncer refuses them as options and shares its sessions.
# The second keeps a gateway that freezes in a transaction from holding the lock.
_POSTGRESQL_LOCK = f"""SELECT set_config('lock_timeout', '{LOCK_SECONDS}s', true),
    set_config('idle_in_transaction_session_timeout', '30s', true), pg_advisory_xact_lock(hashtext('sushi-bridge'))"""

thread_timeout = ContextVar[float | None]("thread_timeout", default=None)


@contextmanager
def short_timeout(seconds: float = 0) -> Iterator[None]:
    """For a thread that someone waits for. It gives up on the store after about this time, and at once if it hangs."""
    token = thread_timeout.set(min(max(seconds, _SHORTEST_TIMEOUT), LOCK_SECONDS))
    try:
        yield
    finally:
        thread_timeout.reset(token)


def take_write_lock(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_POSTGRESQL_LOCK)
    else:
        _until_unlocked(connection.exec_driver_sql, "BEGIN IMMEDIATE")


def _until_unlocked(execute: Callable[[str], object], statement: str) -> None:
    """SQLite does not wait at all where two connections would wait for each other, as when both turn on its log."""
    deadline = time.monotonic() + (thread_timeout.get() or LOCK_SECONDS)
    while True:
        try:
            execute(statement)
        except (OperationalError, sqlite3.OperationalError) as error:
            if _sqlite_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        else:
            return


def begin_snapshot(connection: Connection) -> None:
    """Every statement then sees the store as the first one saw it, and no writer waits for them."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
    else:
        connection.exec_driver_sql("BEGIN")


def is_disk_full(error: Exception) -> bool:
    """SQLite reports a file size limit or a quota as an I/O error."""
    if not isinstance(error, DBAPIError):
        return False
    is_postgresql_full = getattr(error.orig, "sqlstate", "") == "53100"
    return is_postgresql_full or _sqlite_code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def is_table_missing(error: Exception) -> bool:
    """This is how an emptied PostgreSQL database shows."""
    return isinstance(error, DBAPIError) and getattr(error.orig, "sqlstate", "") == "42P01"


def _sqlite_code(error: Exception) -> int:
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlite_errorcode", 0) & 0xFF


def sqlite_engine(file: Path) -> Engine:
    options = {"timeout": _SQLITE_PAUSE_SECONDS, "isolation_level": None}  # take_write_lock begins each transaction.
    engine = _engine(URL.create("sqlite", database=str(file)), connect_args=options)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # Another process may be making the file or recovering its log, which takes longer than the usual pause.
        connection.execute(f"PRAGMA busy_timeout = {1000 * (thread_timeout.get() or LOCK_SECONDS):.0f}")
        is_new = not connection.execute("PRAGMA page_count").fetchone()[0]
        for pragma in _PRAGMAS if is_new else _PRAGMAS[1:]:  # The first takes the write lock.
            _until_unlocked(connection.execute, f"PRAGMA {pragma}")
        connection.execute(f"PRAGMA busy_timeout = {1000 * _SQLITE_PAUSE_SECONDS:.0f}")

    return engine


def postgresql_engine(url: str) -> Engine:
    import psycopg  # It takes time and memory that a gateway on SQLite does not need.

    class LimitedConnection(psycopg.Connection[Any]):
        """A frozen server keeps no limit of its own, and its kernel still acknowledges what is sent."""

        def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
            seconds = timeout or thread_timeout.get() or _STATEMENT_SECONDS
            deadline = time.monotonic() + seconds
            try:
                return super().wait(gen, interval, seconds)
            except psycopg.Error:
                if time.monotonic() < deadline:
                    raise
            self.close()
            raise TimeoutError(f"the database did not answer within {seconds:.0f} seconds")

    given = make_url(url).set(drivername="postgresql+psycopg")
    defaults = {"connect_timeout": "2", "tcp_user_timeout": f"{LOCK_SECONDS}000", "client_encoding": "utf8"}
    # Each statement must see what was written while its transaction waited for the lock, whatever the default.
    engine = _engine(
        given.set(query=defaults | dict(given.query)), pool_pre_ping=True, isolation_level="READ COMMITTED"
    )

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, arguments: Any, keywords: Any) -> LimitedConnection:
        # Prepared statements are lost where PgBouncer gives each transaction another session.
        return LimitedConnection.connect(*arguments, **keywords, prepare_threshold=None)

    return engine


def _engine(url: URL, **options: object) -> Engine:
    return create_engine(url, hide_parameters=True, pool_size=10, pool_timeout=_POOL_SECONDS, **options)
