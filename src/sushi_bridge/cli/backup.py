import os
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import click

from sushi_bridge import config
from sushi_bridge.admin.damage import describe_damage
from sushi_bridge.admin.merging import merge_backup
from sushi_bridge.cli import options, output, progress
from sushi_bridge.cli.running import needing_the_store, opened_archive, opened_store
from sushi_bridge.config import Config, loading
from sushi_bridge.config.sources import Sources
from sushi_bridge.model.notices import Unusable
from sushi_bridge.model.times import name_time
from sushi_bridge.store import StoreError, backups, files, migrations, verification
from sushi_bridge.store.backup_format import LATER_VERSION, BackupError, BackupHeader, BackupReader, RowBatch
from sushi_bridge.store.files import key_file
from sushi_bridge.store.keys import VARIABLE, Keys, has_key, key_place, load_keys

_ADVICE = "Put the key that you kept with the backup there, and restore again"
_MEND_IT = (
    "Mend them from an earlier backup with `sushi-bridge restore --merge`. "
    "Or set them aside with `sushi-bridge archive verify`, and harvest or import them again. "
    "If they cannot be had again, remove them with `sushi-bridge archive delete`."
)


@click.command()
@options.config
@click.option("-o", "--output", "out", type=options.FILE, required=True, metavar="OUT")
def run(config_path: Path, out: Path) -> int:
    """Check the store and copy it to a file. The gateway may go on running. The key is not in it, so keep that too."""
    sources = Sources(config_path)
    settings = loading.read(sources)
    needed = [*files.state_files(settings.state_dir), *sources.stamps]
    _check_target(out, needed)
    keys = existing_keys(settings.state_dir, "If a gateway has used this store, give this command the same key")
    now = time.time()
    with opened_store(settings) as database:
        with database.snapshot() as connection:
            snapshot = backups.Snapshot(database, connection, keys, now)
            with progress.waiting("Checking"):
                damage = verification.find_damage(connection, keys)
            damaged = describe_damage(connection, settings, keys, damage)
            if damage.deliveries and not damaged:
                months = len(list(verification.damaged_copies(connection, damage)))
                print(f"Damaged copies whose months have a newer copy: {months}.", file=sys.stderr)
            if damaged:
                raise Unusable(*damaged, _save_the_rest(snapshot, keys, out, needed), _MEND_IT)
            _write(snapshot, keys, out)
        try:
            backups.note_backup(database, now)
        except StoreError as error:
            print(f"The backup is whole, but its time could not be noted in the store: {error}.", file=sys.stderr)
    place = key_place(settings.state_dir)
    print(f"Wrote {out} ({out.stat().st_size:,} bytes).")
    print(f"Keep the key too: the backup does not hold it, and cannot be restored without it. It is in {place}.")
    return 0


def _save_the_rest(snapshot: backups.Snapshot, keys: Keys, out: Path, needed: Iterable[Path]) -> str:
    """Gives the words for what has become of the files."""
    beside = out.with_name(f"{out.name}.damaged")
    try:
        _check_target(beside, needed)
        _write(snapshot, keys, beside)
    except (Unusable, StoreError) as error:
        return f"{out} was not written. Nor could the rest be saved: {error}."
    return f"{out} was not written. The store as it is, with all its other months, is saved in {beside}."


def _write(snapshot: backups.Snapshot, keys: Keys, out: Path) -> None:
    if out.exists() and not snapshot.holds_months():
        with output.naming(out), out.open("rb") as file:
            if backups.may_hold_months(file, keys):
                raise Unusable(
                    f"{out}: the store holds no months, so it does not replace a backup that may hold some. "
                    "Restore that backup if the months are lost, or else give -o another name"
                )
    with closing(snapshot.dump()) as chunks:
        output.replace_file(progress.of_bytes(chunks, "Backing up"), out, is_private=True)
    with output.naming(out):
        files.sync(out.resolve().parent)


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
@click.option("--merge", is_flag=True, help="Add the backup's months to a store that has usage, and mend damaged ones.")
def restore(config_path: Path, backup: Path, *, merge: bool) -> int:
    """Fill an empty store from a backup. It needs the key of the store that was backed up."""
    settings = config.load(config_path)
    with output.naming(backup):
        if backup.exists() and not backup.is_file():
            raise Unusable(f"{backup}: expected a file, not a folder or a pipe")
        size = backup.stat().st_size
        file = backup.open("rb")
    try:
        with file:
            reader = BackupReader(file)
            batches = _checked_batches(reader, size, settings)
            if merge:
                _merge(reader.header, batches, settings)
            else:
                _restore(reader.header, batches, settings)
    except BackupError as error:
        raise Unusable(f"{backup}: {error}. Nothing was changed.") from None
    return 0


def _checked_batches(reader: BackupReader, size: int, settings: Config) -> Iterable[RowBatch]:
    """The whole file is checked before the store is touched."""
    header, place = reader.header, key_place(settings.state_dir)
    if header.revision not in migrations.REVISIONS:
        raise BackupError(LATER_VERSION)
    keys = existing_keys(settings.state_dir, _ADVICE)
    if keys.fingerprint != header.fingerprint:
        raise BackupError(f"the backup was made with another key than the one in {place}. {_ADVICE}")
    reader.verify(progress.of_bytes(reader.frames(), "Checking", size), keys)
    return reader.batches(progress.of_bytes(reader.frames(), "Restoring", size), keys)


def _restore(header: BackupHeader, batches: Iterable[RowBatch], settings: Config) -> None:
    with opened_store(settings) as database:
        backups.restore(database, header, batches, time.time())
    print(f"Restored the backup of {name_time(header.made_at)} into {database.place}.")
    print(f"Keep the key: the store cannot be read without it. It is in {key_place(settings.state_dir)}.")


def _merge(header: BackupHeader, batches: Iterable[RowBatch], settings: Config) -> None:
    with opened_archive(settings) as archive:
        result = merge_backup(archive, settings, header.revision, batches, time.time)
    print(f"Merged the backup of {name_time(header.made_at)} into {archive.database.place}.")
    for heading, lines in [
        ("Added:", result.added),
        ("Mended:", result.mended),
        ("Held back, since a later copy has less. `sushi-bridge archive accept` lets it count:", result.held_back),
    ]:
        if lines:
            print(heading, *lines, sep="\n")
    if result.old_replies:
        print(f"Added replies of version 0.2.0 that wait for their client's credentials: {result.old_replies}.")
        print("Restart any gateway that is running, so that it finds them.")
    if not (result.added or result.mended or result.old_replies):
        print("It had nothing to add or to mend.")
    if result.damage:
        print("Even so,", "\n".join(result.damage), file=sys.stderr)
