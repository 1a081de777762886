import logging
import os
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import click

from sushi_bridge.cli import Unusable, options, output, progress
from sushi_bridge.cli.running import needing_the_store
from sushi_bridge.config import ConfigError, loading
from sushi_bridge.config.sources import Sources
from sushi_bridge.store import backups
from sushi_bridge.store.database import Database, state_files
from sushi_bridge.store.keys import VARIABLE, Keys, has_key, key_file, key_place, load_keys


@click.command()
@options.config
@click.option("-o", "--output", "out", type=options.FILE, required=True, metavar="OUT")
def run(config_path: Path, out: Path) -> int:
    """Copy the store to a file. The gateway may go on running. The key is not in the file, so keep it too."""
    sources = Sources(config_path)
    try:
        settings = loading.read(sources)
    except ConfigError as error:
        raise Unusable(error) from None
    _check_target(out, [*state_files(settings.state_dir), *sources.stamps])
    keys = existing_keys(settings.state_dir, "If a gateway has used this store, give this command the same key")
    place = key_place(settings.state_dir)
    logging.disable()  # A store's error is printed once, by needing_the_store.
    with (
        needing_the_store(),
        closing(Database(settings.state_dir, settings.server.database_url)) as database,
        closing(backups.dump(database, keys, time.time())) as chunks,
    ):
        try:
            output.replace_file(progress.of_bytes(chunks, "Backing up"), out, is_private=True)
        except backups.OtherKey:
            raise Unusable(f"the store was made with another key than the one in {place}") from None
    print(f"Wrote {out} ({out.stat().st_size:,} bytes).")
    print(f"Keep the key too: the backup does not hold it, and cannot be restored without it. It is in {place}.")
    return 0


def existing_keys(state_dir: Path, advice: str) -> Keys:
    """No key is made here, since a new one would stand in the way of the right one."""
    with output.naming(key_file(state_dir)):
        if not has_key(state_dir):
            raise Unusable(f"there is no key in the file {key_file(state_dir)} or in {VARIABLE}. {advice}.")
        try:
            return load_keys(state_dir)
        except ValueError as error:
            raise Unusable(error) from None


def _check_target(out: Path, needed: Iterable[Path]) -> None:
    with output.naming(out):
        if out.exists() and not out.is_file():
            raise Unusable(f"{out}: expected the name of a file, not of a folder or a device")
        for path in needed:
            is_same_file = out.exists() and path.exists() and out.samefile(path)
            if is_same_file or os.path.realpath(out) == os.path.realpath(path):
                raise Unusable(f"{out}: the backup would replace {path}, which the gateway needs")
