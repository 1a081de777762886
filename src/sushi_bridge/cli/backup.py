import os
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import click

from sushi_bridge import config
from sushi_bridge.cli import options, output, progress
from sushi_bridge.cli.running import needing_the_store, opened_store
from sushi_bridge.config import Config, loading
from sushi_bridge.config.sources import Sources
from sushi_bridge.model.notices import Unusable
from sushi_bridge.model.times import name_time
from sushi_bridge.store import backups, migrations
from sushi_bridge.store.backup_format import LATER_VERSION, BackupError, BackupReader
from sushi_bridge.store.database import state_files
from sushi_bridge.store.keys import VARIABLE, Keys, has_key, key_file, key_place, load_keys

_ADVICE = "Put the key that you kept with the backup there, and restore again"


@click.command()
@options.config
@click.option("-o", "--output", "out", type=options.FILE, required=True, metavar="OUT")
def run(config_path: Path, out: Path) -> int:
    """Copy the store to a file. The gateway may go on running. The key is not in the file, so keep it too."""
    sources = Sources(config_path)
    settings = loading.read(sources)
    _check_target(out, [*state_files(settings.state_dir), *sources.stamps])
    keys = existing_keys(settings.state_dir, "If a gateway has used this store, give this command the same key")
    place = key_place(settings.state_dir)
    with opened_store(settings) as database, closing(backups.dump(database, keys, time.time())) as chunks:
        output.replace_file(progress.of_bytes(chunks, "Backing up"), out, is_private=True)
    print(f"Wrote {out} ({out.stat().st_size:,} bytes).")
    print(f"Keep the key too: the backup does not hold it, and cannot be restored without it. It is in {place}.")
    return 0


def existing_keys(state_dir: Path, advice: str) -> Keys:
    """No key is made here, since a new one would stand in the way of the right one."""
    with output.naming(key_file(state_dir)):
        if not has_key(state_dir):
            raise Unusable(f"there is no key in the file {key_file(state_dir)} or in {VARIABLE}. {advice}.")
        with needing_the_store():
            return load_keys(state_dir)


def _check_target(out: Path, needed: Iterable[Path]) -> None:
    with output.naming(out):
        if out.exists() and not out.is_file():
            raise Unusable(f"{out}: expected the name of a file, not of a folder or a device")
        for path in needed:
            is_same_file = out.exists() and path.exists() and out.samefile(path)
            if is_same_file or os.path.realpath(out) == os.path.realpath(path):
                raise Unusable(f"{out}: the backup would replace {path}, which the gateway needs")


@click.command()
@options.config
@click.argument("backup", type=options.FILE)
def restore(config_path: Path, backup: Path) -> int:
    """Fill an empty store from a backup. It needs the key of the store that was backed up."""
    settings = config.load(config_path)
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
    with opened_store(settings) as database:
        backups.restore(database, header, batches, time.time())
    print(f"Restored the backup of {name_time(header.made_at)} into {database.place}.")
    print(f"Keep the key: the store cannot be read without it. It is in {place}.")
