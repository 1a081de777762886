"""Alembic's scripts. Each file in versions/ starts with its four-digit revision."""

import threading
from pathlib import Path

from sqlalchemy import Connection, inspect, text

_FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py"))

_alembic_globals = threading.Lock()


def upgrade(connection: Connection, target: str = REVISIONS[-1]) -> None:
    """Raises ValueError for a store that a later version has written."""
    versioned = inspect(connection).has_table("alembic_version")
    found = connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None
    if found == target:
        return
    if found and found not in REVISIONS:
        raise ValueError(f"the store has format {found}, from a later version of sushi-bridge than this one")
    # Here, because loading Alembic would slow every start.
    from alembic import command
    from alembic.config import Config

    settings = Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    with _alembic_globals:
        command.upgrade(settings, target)
