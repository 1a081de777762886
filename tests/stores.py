"""A new store starts as a copy of an empty one, which is far quicker than its migrations."""

import os
import shutil
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import Engine, event, text

from sushi_bridge.store.database import Database

TEMPLATE_VARIABLE = "TEST_STORE_TEMPLATE"  # It is in the environment, so that it reaches a forked gateway too.
FILE_NAME = "store.sqlite3"


def make_template(folder, url=""):
    """It has no key, so each copy takes the key of whoever opens it first."""
    with closing(Database(folder, url)) as database, database.writing() as connection:
        connection.execute(text("DELETE FROM keys"))


@contextmanager
def postgresql_database(administer, template="DEFAULT"):
    """Gives its URL."""
    name = f"test_{uuid.uuid4().hex}"
    administer(f"CREATE DATABASE {name} TEMPLATE {template}")
    try:
        yield f"{os.environ['TEST_DATABASE_URL'].rpartition('/')[0]}/{name}"
    finally:
        administer(f"DROP DATABASE {name} WITH (FORCE)")


@event.listens_for(Engine, "do_connect")
def copy_template(dialect, record, arguments, options):
    """Fills the empty file of a new SQLite store, wherever a test has it made."""
    template = os.environ.get(TEMPLATE_VARIABLE)
    if template and dialect.name == "sqlite":
        file = Path(arguments[0])
        if file.name == FILE_NAME and file.stat().st_size == 0:
            shutil.copyfile(template, file)
