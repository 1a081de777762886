"""The files in `state_dir`, and what they tell of a store that cannot be found.

The marker is made empty before the first key and the first store are, and is filled once a store is on the disk. So a
first start that is cut short, or that runs beside another, is never taken for a loss.
"""

import logging
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

_MARKER_TEXT = "sushi-bridge has had a store here. If that is lost, this file keeps it from starting a new one.\n"
_MADE_KEY = re.compile(rb"[0-9a-f]{64}\n")

log = logging.getLogger(__name__)


def key_file(state_dir: Path) -> Path:
    return state_dir / "key"


def sqlite_file(state_dir: Path, ending: str = "") -> Path:
    return state_dir / f"store.sqlite3{ending}"


def _sqlite_files(state_dir: Path) -> list[Path]:
    return [sqlite_file(state_dir, ending) for ending in ("", "-wal", "-shm", "-journal")]


def _marker(state_dir: Path) -> Path:
    return state_dir / "has-store"


def state_files(state_dir: Path) -> list[Path]:
    return [key_file(state_dir), _marker(state_dir), *_sqlite_files(state_dir)]


def _status(path: Path) -> os.stat_result | None:
    with suppress(OSError):
        return path.stat()
    return None


def identity(path: Path) -> tuple[int, int] | None:
    """It changes when another file takes this name. A file that is missing or empty has none."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return (status.st_dev, status.st_ino) if status.st_size else None


def has_had_store(state_dir: Path) -> bool:
    """Versions up to 0.3.0 made no marker, so without one their other files count."""
    # These are looked at first, since a first start elsewhere makes its marker before them.
    has_traces = _has_made_key(state_dir) or any(map(_status, _sqlite_files(state_dir)))
    marker = _status(_marker(state_dir))
    return marker.st_size > 0 if marker else has_traces


def _has_made_key(state_dir: Path) -> bool:
    """Whether the key's file is just as a gateway writes it. One that someone has chosen shows no store."""
    file = key_file(state_dir)
    with suppress(OSError):
        return stat.S_IMODE(file.stat().st_mode) == 0o600 and bool(_MADE_KEY.fullmatch(file.read_bytes()))
    return False


def mark_first_start(state_dir: Path) -> None:
    with suppress(OSError):  # PostgreSQL with a key in the environment needs no folder.
        _make_marker(state_dir)


def is_marked(state_dir: Path) -> bool:
    marker = _status(_marker(state_dir))
    return bool(marker and marker.st_size)


def mark_store(state_dir: Path) -> None:
    try:
        _make_marker(state_dir)
        with _marker(state_dir).open("r+", encoding="utf-8") as file:
            file.write(_MARKER_TEXT)
    except OSError as error:
        log.warning("%s: %s. Without this file, a lost store may go unnoticed.", _marker(state_dir), error.strerror)


def _make_marker(state_dir: Path) -> None:
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    _marker(state_dir).touch(mode=0o600)


def sync(path: Path) -> None:
    """Puts a file's content, or the names in a folder, on the disk. Windows cannot open a folder for that."""
    is_folder = path.is_dir()
    if is_folder and os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_WRONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
