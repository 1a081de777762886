"""Connections and transactions. Nothing else knows which database is in use.

Writing transactions run one at a time across all gateways, so the rules elsewhere can read, decide and write.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

from cryptography.exceptions import InvalidTag
from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Executable,
    StaticPool,
    Table,
    create_engine,
    event,
    insert,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from sushi_bridge.store import migrations, tables
from sushi_bridge.store.keys import VARIABLE, Keys, load_keys

_PATIENCE_SECONDS = 10
_PAUSE_SECONDS = 2  # after a failure to connect, so that not every request waits for one
_TAKE_LOCK = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(hashtext('sushi-bridge'))"}
_PRAGMAS = "auto_vacuum = FULL", "journal_mode = WAL", "synchronous = NORMAL", f"journal_size_limit = {2**24}"

log = logging.getLogger(__name__)


class StoreError(Exception):
    """The store cannot be used just now."""


class WrongStore(StoreError):
    """Waiting will not help: the key or the format is not this gateway's."""


class Database:
    def __init__(self, state_dir: Path, url: str = "") -> None:
        self._state_dir = state_dir
        self._file = None if url else state_dir / "store.sqlite3"
        self._engine = _sqlite(self._file) if self._file else _postgresql(url)
        self._writer = threading.Lock()  # quicker and fairer than the database's own waiting
        self._keys: Keys | None = None
        self._trouble = ""
        self._paused_until = 0.0

    @classmethod
    def temporary(cls) -> Self:
        """An empty store in memory, for one thread."""
        database = cls(Path())
        database._engine = create_engine("sqlite://", poolclass=StaticPool, connect_args={"isolation_level": None})
        database._keys = Keys(secrets.token_hex(32))
        tables.metadata.create_all(database._engine, checkfirst=False)
        return database

    @property
    def keys(self) -> Keys:
        return self._keys or self.open()

    def open(self) -> Keys:
        """Makes or upgrades the store. Every use tries this until it has worked."""
        with self._failing_clearly():
            try:
                keys = load_keys(self._state_dir)
                if self._file and not self._file.exists():  # SQLite would let everyone read it
                    self._state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
                    self._file.touch(mode=0o600)
                with self._transaction() as connection:
                    migrations.upgrade(connection)
                    _check_key(connection, keys)
            except ValueError as error:
                raise WrongStore(error) from None
        self._keys = keys
        return keys

    def close(self) -> None:
        self._trouble, self._paused_until = "the gateway is stopping", float("inf")
        self._engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        if not self._keys:
            self.open()
        with self._failing_clearly(), self._connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        if not self._keys:
            self.open()
        with self._failing_clearly(), self._transaction() as connection:
            yield connection
        self._trouble = ""

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        if not self._writer.acquire(timeout=_PATIENCE_SECONDS):
            raise StoreError(f"the database did not answer within {_PATIENCE_SECONDS} seconds")
        try:
            with self._connect() as connection:
                connection.exec_driver_sql(_TAKE_LOCK[self._engine.name])
                yield connection
                connection.commit()
        finally:
            self._writer.release()

    def _connect(self) -> Connection:
        if time.monotonic() < self._paused_until:
            raise StoreError(self._trouble)
        try:
            return self._engine.connect()
        except SQLAlchemyError:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            raise

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, OSError, InvalidTag) as error:
            cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
            cause = cause or "stored data is damaged"
            if cause != self._trouble:
                log.error("The store cannot be used: %s", cause)
            self._trouble = cause
            raise StoreError(cause) from None


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, object]]) -> None:
    """Each row is added, or replaces the one with its primary key."""
    if rows:
        connection.execute(_upsert_statement(connection.dialect.name, table), rows)


@cache
def _upsert_statement(dialect: str, table: Table) -> Executable:
    statement = postgresql.insert(table) if dialect == "postgresql" else sqlite.insert(table)
    others = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
    if not others:
        return statement.on_conflict_do_nothing()
    return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)


def _check_key(connection: Connection, keys: Keys) -> None:
    fingerprint, stored = keys.name("fingerprint"), connection.scalar(select(tables.keys))
    if not stored:
        connection.execute(insert(tables.keys).values(fingerprint=fingerprint))
    elif stored != fingerprint:
        raise ValueError(f"the store was made with another key; give every gateway that key in {VARIABLE}")


def _sqlite(file: Path) -> Engine:
    options = {"timeout": _PATIENCE_SECONDS, "isolation_level": None}  # transactions are begun by _TAKE_LOCK
    engine = _engine(URL.create("sqlite", database=str(file)), connect_args=options)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for pragma in _PRAGMAS[bool(connection.execute("PRAGMA page_count").fetchone()[0]) :]:
            connection.execute(f"PRAGMA {pragma}")  # the first takes the write lock, and is only for a new file

    return engine


def _postgresql(url: str) -> Engine:
    given = make_url(url).set(drivername="postgresql+psycopg")
    # A gateway that freezes in a transaction must not keep the lock from the others.
    limits = f"-c idle_in_transaction_session_timeout=30s -c lock_timeout={_PATIENCE_SECONDS}s"
    defaults = {"connect_timeout": "3", "tcp_user_timeout": f"{_PATIENCE_SECONDS}000", "client_encoding": "utf8"}
    options = {**defaults, **given.query, "options": f"{limits} {given.query.get('options', '')}"}
    return _engine(given.set(query=options), pool_pre_ping=True)


def _engine(url: URL, **options: object) -> Engine:
    return create_engine(url, hide_parameters=True, pool_size=10, pool_timeout=_PATIENCE_SECONDS, **options)
