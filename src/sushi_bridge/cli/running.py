"""What the commands that run or manage a gateway share."""

import gc
import json
import logging
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from sushi_bridge.archive import Archive
from sushi_bridge.config import Config
from sushi_bridge.model.notices import Unusable
from sushi_bridge.providers import transport
from sushi_bridge.store import StoreError
from sushi_bridge.store.database import Database
from sushi_bridge.upgrade import OldStore
from sushi_bridge.workload import limit_heaps


@contextmanager
def needing_the_store() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Unusable(f"cannot use the store: {error}") from None


@contextmanager
def opened_store(settings: Config) -> Iterator[Database]:
    """For a command that manages the store. Its error is printed once, and not logged as well."""
    logging.disable()
    database = Database(settings.state_dir, settings.server.database_url, syncs_each_write=True)
    with needing_the_store(), closing(database):
        yield database


@contextmanager
def opened_archive(settings: Config) -> Iterator[Archive]:
    with opened_store(settings) as database:
        archive = Archive(database)
        database.carry_over = OldStore(archive, time.time)
        database.carry_over(settings)
        yield archive


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = record.msg
        if not isinstance(fields, dict):
            fields = {"message": super().format(record)}
        return json.dumps({"time": time, "level": record.levelname, **fields})


def start_service(level: int = logging.INFO) -> None:
    """Sets the process up for a gateway: its memory, its log and its signals."""
    limit_heaps()
    transport.prepare()
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("sushi_bridge").setLevel(level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # A large report would set off thousands of collections, though it makes no cycles.
    gc.freeze()
    gc.set_threshold(50_000)
