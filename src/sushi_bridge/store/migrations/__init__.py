"""Alembic's scripts. Each file in versions/ starts with its four-digit revision."""

import threading
from pathlib import Path

from sqlalchemy import Connection, create_engine, inspect, text

from sushi_bridge.store import WrongStore

_FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))
VERSION_TABLE = "alembic_version"

_alembic_globals = threading.Lock()


def revision_of(connection: Connection) -> str | None:
    """None where there is no store. Raises WrongStore for a store that a later version has written."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    found: str | None = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if found and found not in REVISIONS:
        raise WrongStore(f"the store has format {found}, from a later version of sushi-bridge than this one")
    return found


def table_names(revision: str) -> list[str]:
    """They come from a store that is made in memory, since a real database may hold other programs' tables too."""
    engine = create_engine("sqlite://")
    with engine.connect() as connection:
        upgrade(connection, revision)
        names = inspect(connection).get_table_names()
    engine.dispose()
    return [name for name in names if name != VERSION_TABLE]


def upgrade(connection: Connection, target: str = REVISIONS[-1]) -> None:
    """Raises WrongStore for a store that a later version has written."""
    if revision_of(connection) == target:
        return
    # Alembic is imported here, because loading it would slow every start.
    from alembic import command
    from alembic.config import Config

    settings = Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    with _alembic_globals:
        command.upgrade(settings, target)
