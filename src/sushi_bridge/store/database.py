"""Connections and transactions.

Writing transactions run one at a time across all gateways, so the rules elsewhere can read, decide and write.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal, Protocol, Self

import sqlalchemy
from cryptography.exceptions import InvalidTag
from sqlalchemy import Executable, StaticPool, Table, create_engine, insert, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from sushi_bridge.accounts import Requester
from sushi_bridge.config import Config
from sushi_bridge.store import LostStore, StoreError, WrongStore, engines, files, migrations, tables
from sushi_bridge.store.keys import VARIABLE, Keys, has_key, key_place, load_keys

_PAUSE_SECONDS = 2  # after a failure to connect, so that not every request waits for one
_STALL_SECONDS = 1.5  # A failure that took this long was a wait.
_FULL_SECONDS = 300  # Small writes go on working on a full disk, so they do not show that it has room again.

Connection = sqlalchemy.Connection  # Other packages only pass it on.
Use = Literal["reading", "writing"]

log = logging.getLogger(__name__)


class CarryOver(Protocol):
    """The hook for what a migration cannot do, since it needs the configuration's or a requester's credentials."""

    def __call__(self, config: Config, provider: str = "", requester: Requester | None = None) -> None: ...


class Database:
    def __init__(self, state_dir: Path, url: str = "", *, syncs_each_write: bool = False) -> None:
        self.state_dir = state_dir
        self._file = None if url else files.sqlite_file(state_dir)
        self._file_identity: tuple[int, int] | None = None  # of the file that the connections have open
        self._syncs_each_write = syncs_each_write
        self._is_open = False
        self._engine = engines.sqlite_engine(self._file) if self._file else engines.postgresql_engine(url)
        self._writer = threading.Lock()  # It is quicker and fairer than the database's own waiting
        self._keys: Keys | None = None  # They stay known even if the store is lost.
        self._trouble = ""
        self._paused_until = self._full_until = self._writing_since = 0.0
        self._stalled: set[Use] = set()
        self.carry_over: CarryOver = lambda config, provider="", requester=None: None

    @classmethod
    def temporary(cls) -> Self:
        """An empty store in memory, for one thread."""
        database = cls(Path())
        database._file, database._is_open = None, True
        database._engine = create_engine("sqlite://", poolclass=StaticPool, connect_args={"isolation_level": None})
        database._keys = Keys(secrets.token_hex(32))
        tables.metadata.create_all(database._engine, checkfirst=False)
        return database

    @classmethod
    def scratch(cls, folder: Path, keys: Keys) -> Self:
        """An SQLite store without tables. It has another store's key, which is not written into its folder."""
        database = cls(folder)
        database._keys, database._is_open = keys, True
        database._make_file()
        return database

    @property
    def keys(self) -> Keys:
        return self._keys or self.open()

    @property
    def place(self) -> str:
        """Where the store is, for messages. It leaves out the URL, which may hold a password."""
        if self._file:
            return str(self._file)
        return "the PostgreSQL database of server.database_url"

    @property
    def is_up(self) -> bool:
        """Whether nothing has failed since the last write, and the disk has not lately been full."""
        return not self._trouble and time.monotonic() > self._full_until

    def open(self) -> Keys:
        """Upgrades the store, or makes the first one. Every use tries this until it has worked. Raises LostStore."""
        return self._open(may_make=not (self._keys or files.has_had_store(self.state_dir)))

    def start_anew(self) -> bool:
        """Makes an empty store even where one was lost. False where there is a store, which stays as it is."""
        with self.replacing() as connection:
            if holds_store(connection):
                return False
        self._open(may_make=True)
        return True

    def _open(self, *, may_make: bool) -> Keys:
        with self.failing_clearly("writing"):
            if may_make:
                files.mark_first_start(self.state_dir)
            elif self._lacks_file():
                raise LostStore(self.place)
            had_key = has_key(self.state_dir)
            keys = load_keys(self.state_dir)
            self._make_file()
            with self._transaction() as connection:
                if not (may_make or holds_store(connection)):
                    raise LostStore(self.place)
                is_empty = not migrations.revision_of(connection)
                migrations.upgrade(connection)
                _check_key(connection, keys, self.state_dir)
            if not files.is_marked(self.state_dir):
                self._mark_store()
        if is_empty and had_key:
            log.warning("A new, empty store was made in %s. If you had one before, restore its backup.", self.place)
        self._keys, self._is_open = keys, True
        return keys

    def _lacks_file(self) -> bool:
        return bool(self._file and not files.identity(self._file))

    def _mark_store(self) -> None:
        """The store is synced first, so that a power failure cannot leave the marker alone."""
        self.sync()
        files.mark_store(self.state_dir)

    def _make_file(self) -> None:
        """SQLite would make one that everyone can read."""
        if self._file and not self._file.exists():
            self.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.touch(mode=0o600)

    def sync(self) -> None:
        """Puts all that is committed on the disk. PostgreSQL does so at each commit, and SQLite only now and then."""
        if self._file:
            # A log that is gone has been copied into the store's file, which SQLite then synced.
            with self.failing_clearly("writing"), suppress(FileNotFoundError):
                files.sync(files.sqlite_file(self.state_dir, "-wal"))

    def close(self) -> None:
        self._trouble, self._paused_until = "the gateway is stopping", float("inf")
        self._engine.dispose()
        if self._is_open and not self._syncs_each_write:
            self.sync()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        if not self._is_open:
            self.open()
        with self.failing_clearly("reading"), self._connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        if not self._is_open:
            self.open()
        with self.failing_clearly("writing"), self._transaction() as connection:
            yield connection
        self._trouble = ""

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """The store at one moment. It is neither made nor upgraded, since an earlier version may be running on it."""
        with self.failing_clearly("reading"):
            if not self._lacks_file():
                with self._connect() as connection:
                    engines.begin_snapshot(connection)
                    if holds_store(connection):
                        yield connection
                        return
        if files.has_had_store(self.state_dir):
            raise LostStore(self.place)
        raise StoreError(f"there is none in {self.place}")

    @contextmanager
    def replacing(self) -> Iterator[Connection]:
        """A writing transaction that makes no key and no tables, and takes a store with any key."""
        with self.failing_clearly("writing"):
            self._make_file()
            with self._transaction() as connection:
                yield connection
                needs_marker = not files.is_marked(self.state_dir) and holds_store(connection)
            if needs_marker:
                self._mark_store()

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        self._wait_for_other_threads()
        try:
            self._writing_since = time.monotonic()
            with self._connect() as connection:
                engines.take_write_lock(connection)
                yield connection
                connection.commit()
        finally:
            self._writer.release()
        self._check_file()
        if self._syncs_each_write:
            self.sync()

    def _check_file(self) -> None:
        """SQLite would go on using a file that has been deleted, and all that it wrote there would be lost."""
        if not self._file:
            return
        known, found = self._file_identity, files.identity(self._file)
        if known and found != known:
            # The pause keeps threads that are under way from connecting, which would make a new file.
            self._paused_until = max(self._paused_until, time.monotonic() + _PAUSE_SECONDS)
            self._is_open, self._file_identity = False, None
            self._engine.dispose()
            raise StoreError(self._note_trouble(f"{self._file} has been deleted, emptied or replaced"))
        self._file_identity = found

    def _wait_for_other_threads(self) -> None:
        """A line that moves is waited for longer than one transaction that does not end."""
        start, seconds = time.monotonic(), engines.thread_timeout.get() or engines.LOCK_SECONDS
        while not self._writer.acquire(timeout=0.25):
            now = time.monotonic()
            if now > max(start, self._writing_since) + seconds or now > start + engines.LOCK_SECONDS:
                raise TimeoutError(f"the database did not answer within {seconds:.0f} seconds")

    def _connect(self) -> Connection:
        self._check_file()
        if time.monotonic() < self._paused_until:
            raise StoreError(self._trouble)
        try:
            return self._engine.connect()
        except SQLAlchemyError:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            raise

    @contextmanager
    def failing_clearly(self, use: Use) -> Iterator[None]:
        """Once the store hangs, only threads without a short timeout try it, until one of them gets through."""
        if engines.thread_timeout.get() and self._stalled & {use, "reading"}:
            raise StoreError(self._trouble or "the database does not answer")
        start = time.monotonic()
        try:
            yield
        except (SQLAlchemyError, OSError, InvalidTag) as error:
            if time.monotonic() - start > _STALL_SECONDS:
                self._stalled.add(use)
            if engines.is_disk_full(error):
                self._full_until = time.monotonic() + _FULL_SECONDS
            if engines.is_table_missing(error):
                self._is_open = False  # The next use opens the store again, and so finds out whether it is lost.
            raise StoreError(self._note_trouble(_cause_of(error))) from None
        except LostStore as error:
            if self._keys:
                self._note_trouble(str(error))
            raise
        self._stalled -= {use, "reading"}

    def _note_trouble(self, cause: str) -> str:
        if cause != self._trouble:
            log.error("The store cannot be used: %s", cause)
        self._trouble = cause
        return cause


def _cause_of(error: Exception) -> str:
    cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
    return cause or "stored data is damaged"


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


def holds_store(connection: Connection) -> bool:
    """Every version has made the tables and noted the key in one transaction."""
    return bool(migrations.revision_of(connection) and stored_fingerprint(connection))


def stored_fingerprint(connection: Connection) -> str | None:
    found: str | None = connection.scalar(select(tables.keys.c.fingerprint))
    return found


def _check_key(connection: Connection, keys: Keys, state_dir: Path) -> None:
    """A store that has no key yet takes this one."""
    stored = stored_fingerprint(connection)
    if not stored:
        connection.execute(insert(tables.keys).values(fingerprint=keys.fingerprint))
    elif stored != keys.fingerprint:
        raise WrongStore(
            f"the store was made with another key than the one in {key_place(state_dir)}; "
            f"give every gateway and command the store's key, for example in {VARIABLE}"
        )
