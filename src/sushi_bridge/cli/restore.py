import logging
import time
from contextlib import closing
from pathlib import Path

import click

from sushi_bridge.admin.restoring import StoreInUse, restore
from sushi_bridge.cli import Unusable, options, output, progress
from sushi_bridge.cli.backup import existing_keys
from sushi_bridge.cli.running import load, needing_the_store
from sushi_bridge.config import Config
from sushi_bridge.model.times import name_time
from sushi_bridge.store import migrations
from sushi_bridge.store.backup_format import LATER_VERSION, BackupError, BackupReader
from sushi_bridge.store.database import Database
from sushi_bridge.store.keys import key_place

_ADVICE = "Put the key that you kept with the backup there, and restore again"


@click.command()
@options.config
@click.argument("backup", type=options.FILE)
def run(config_path: Path, backup: Path) -> int:
    """Fill an empty store from a backup. It needs the key of the store that was backed up."""
    settings = load(config_path)()
    logging.disable()  # A store's error is printed once, by needing_the_store.
    with output.naming(backup):
        if backup.exists() and not backup.is_file():
            raise Unusable(f"{backup}: expected a file, not a folder or a pipe")
        size = backup.stat().st_size
        file = backup.open("rb")
    try:
        with file:
            _restore(BackupReader(file), size, settings)
    except BackupError as error:
        raise Unusable(f"{backup}: {error}. Nothing was changed.") from None
    except StoreInUse as error:
        raise Unusable(f"{error}. Nothing was changed.") from None
    return 0


def _restore(reader: BackupReader, size: int, settings: Config) -> None:
    """The whole file is checked before the store is touched."""
    header, place = reader.header, key_place(settings.state_dir)
    if header.revision not in migrations.REVISIONS:
        raise BackupError(LATER_VERSION)
    keys = existing_keys(settings.state_dir, _ADVICE)
    if keys.fingerprint != header.fingerprint:
        raise BackupError(f"the backup was made with another key than the one in {place}. {_ADVICE}")
    reader.verify(progress.of_bytes(reader.frames(), "Checking", size), keys)
    batches = reader.batches(progress.of_bytes(reader.frames(), "Restoring", size), keys)
    with needing_the_store(), closing(Database(settings.state_dir, settings.server.database_url)) as database:
        restore(database, header, batches, time.time())
    print(f"Restored the backup of {name_time(header.made_at)} into {database.place}.")
    print(f"Keep the key: the store cannot be read without it. It is in {place}.")
